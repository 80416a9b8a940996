"""Simulated data with a known truth. Every generator returns a `Simulation`."""

from hdselect.datasets.blocks import BLOCK_DESIGNS, make_blocks
from hdselect.datasets.designs import make_semi_real, make_sparse, make_spls_design
from hdselect.datasets.simulation import Simulation, simulate

__all__ = [
    "BLOCK_DESIGNS",
    "Simulation",
    "make_blocks",
    "make_semi_real",
    "make_sparse",
    "make_spls_design",
    "simulate",
]
