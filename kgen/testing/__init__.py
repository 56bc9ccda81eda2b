"""Tools for testing ops. Only `bad_arguments` comes with the import; the rest loads the compiler when it is used.

| modules | job |
| --- | --- |
| model/ | an op with its reference and contract, a call, and the options of a run |
| inputs/ | derives calls from a signature, and shrinks those that fail |
| outcomes/ | runs a call on each target and in the interpreter, and compares the outcomes |
| checking | all the calls of one op, and the report with its smallest case |
| bad_calls, golden | the bad-argument analysis; a generated package as golden files |
"""

import importlib
from typing import TYPE_CHECKING, Any

from kgen.testing.bad_calls import bad_arguments
from kgen.testing.model.calls import scattered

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
