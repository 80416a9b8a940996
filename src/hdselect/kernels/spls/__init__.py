"""Sparse PLS: direction vectors, SIMPLS, and paths over the (K, eta) grid."""
