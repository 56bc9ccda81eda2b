"""Text to tree: `read_source` reads a spec, and `parse` gives its `tree.File`."""

from kgen.syntax.parser import parse, read_source

__all__ = ["parse", "read_source"]
