"""Timings against other packages (peers), and long statistical runs. Run `python -m benchmarks --help`."""
