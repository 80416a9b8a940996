"""Infer the orientation of each table, and match rows across tables by sample ID."""
