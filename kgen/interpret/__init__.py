"""The oracle: an op read top to bottom, one iteration after another, with every check made.

It is slow and plain on purpose, and shares nothing but the IR with the stages that it judges.
"""

from kgen.interpret.exact import evaluate_exact
from kgen.interpret.faults import Fault, OutOfSteps
from kgen.interpret.statements import interpret

__all__ = ["Fault", "OutOfSteps", "evaluate_exact", "interpret"]
