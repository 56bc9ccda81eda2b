"""Makes everything explicit (guards, barriers, atomics, the host program) in the small C-like form of `code`."""

from kgen.lower.program import Lowered, Program, lower

__all__ = ["Lowered", "Program", "lower"]
