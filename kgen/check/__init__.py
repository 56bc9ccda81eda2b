"""Tree to typed IR: names, shapes, types and inlining.

| modules | job |
| --- | --- |
| files | a file's names, imports and constants |
| ops, signatures, shapes, invariants, results | an op's signature, invariants and results |
| statements, assignments, branches, loops | statements |
| expressions, names, conditions, type_tests, calls, reductions, arrays | expressions |
| helpers, returns, op_calls | inlining |
| conversions, arithmetic, sizes | the rules for numbers |
| context, values, variables, mistakes | what they all share |

Expressions, calls and statements contain each other, so their modules import each other whole.
"""

from kgen.check.files import Checked, check_source

__all__ = ["Checked", "check_source"]
