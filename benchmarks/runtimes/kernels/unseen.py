"""Numba twins of benchmarks/specs/unseen/, with the decorators of jit.py. Each returns what its spec returns."""
