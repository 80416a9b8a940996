"""Rules that infer the type and the role of each column, the sample groups and the assay type."""
