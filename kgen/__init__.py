"""Checked GPU and CPU kernels from short specs."""

__version__ = "0.1.0"
