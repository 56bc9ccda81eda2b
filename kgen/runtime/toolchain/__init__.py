"""Compiles C++ and CUDA, and caches the results on disk."""
