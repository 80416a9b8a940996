"""Agglomerative clustering of columns."""
