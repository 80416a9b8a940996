"""Least-squares elastic nets from cross-products, whose cost does not depend on the number of samples."""
