"""Tools for testing ops. Only `bad_arguments` comes with the import; the rest loads the compiler when it is used.

| modules | job |
| --- | --- |
| subjects | finds ops and their references |
| demands, sizing, values, variants, strategies | derive calls from a signature |
| calls, targets, oracle | a call, and running it on a target or in the interpreter |
| tolerance, judging | whether the outcomes of one call agree |
| options, checking, trimming | all the calls of one op, and the report with its smallest case |
| spoiling, golden | the bad-argument analysis; a generated package as golden files |
"""

import importlib
from typing import TYPE_CHECKING, Any

from kgen.testing.model.calls import scattered
from kgen.testing.spoiling import bad_arguments

if TYPE_CHECKING:
    from kgen.testing.checking import check_op
    from kgen.testing.golden import assert_up_to_date
    from kgen.testing.model.subjects import find_ops

__all__ = ["assert_up_to_date", "bad_arguments", "check_op", "find_ops", "scattered"]

_ON_DEMAND = {"assert_up_to_date": "golden", "check_op": "checking", "find_ops": "model.subjects"}


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
