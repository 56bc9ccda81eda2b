"""Derives calls from an op's signature, and shrinks those that fail."""
