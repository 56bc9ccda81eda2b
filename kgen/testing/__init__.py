"""Tools for testing ops."""

from kgen.testing.spoiling import bad_arguments

__all__ = ["bad_arguments"]
