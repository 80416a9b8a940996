"""Checks on input values: missing-value codes, aggregate rows, confounding and distribution shift."""
