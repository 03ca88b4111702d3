"""The parts of compare.py, and what all the benchmarks share."""
