"""Tree to typed IR: names, shapes, types and inlining.

| modules | job |
| --- | --- |
| files | a file's names, imports and constants |
| signatures, shapes, ops, results | an op's signature, invariants and results |
| statements, assignments, branches, loops | statements |
| expressions, conditions, calls, reductions, arrays | expressions |
| helpers, op_calls | inlining |
| conversions, arithmetic, sizes | the rules for numbers |
| context, values, mistakes | what they all share |

Expressions, calls and statements contain each other, so their modules import each other whole.
"""

from kgen.check.files import Checked, check_source

__all__ = ["Checked", "check_source"]
