"""How large a spec may be. Each limit is far above what people write; past it, the refusal is quick."""

CHARACTERS = 1_000_000
"""In one file."""

NESTING = 64
"""Blocks, loop variables, `elif`s, brackets and calls inside each other, counted through inlined calls."""

INLINED_SIZE = 50_000
"""Statements and expressions in one op, with its calls inlined."""

IMPORT_DEPTH = 32
"""Files in a chain of imports."""

PARAMETERS = 100
"""Of one op, its type parameters and results included."""

AXES = 32
"""Of one array."""

MIXED_INSTANCES = 7_000
"""Combinations of the type parameters that meet in one expression."""

CONSTANT_BITS = 512
"""Of an integer constant, or of a step in working one out."""

EXPRESSION_DEPTH = 24
"""A deeper expression is split by a temporary, so a long `a + b + ...` is no error."""

IR_DEPTH = 100
"""Of a checked op's statements and expressions together. Later stages recurse over them."""
