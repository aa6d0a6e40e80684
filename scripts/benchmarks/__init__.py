"""The rows of scripts/benchmark.py, and the peers that they run beside finener."""
