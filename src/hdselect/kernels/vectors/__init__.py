"""SIMD primitives, and the vector arithmetic built on them."""
