"""Everything that a generated module uses, under the one name `kg`."""

from typing import Any, Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

from kgen.runtime.binding.binder import Binding as Sizing
from kgen.runtime.core import host_math
from kgen.runtime.core.host_math import *  # noqa: F403
from kgen.runtime.core.signature import (
    ArrayArgument,
    ChoiceArgument,
    DerivedType,
    Line,
    RankArgument,
    Result,
    ScalarArgument,
    Signature,
    Site,
    Size,
    TypeParameter,
)
from kgen.runtime.cuda.call import CudaCall
from kgen.runtime.op import Op

Array: TypeAlias = Any
"""A NumPy or CuPy array. Results are of the arguments' kind."""
ArrayLike: TypeAlias = Any
"""An `Array`, or a list."""
Integer: TypeAlias = SupportsIndex
Scalar: TypeAlias = SupportsFloat

# Names for the flags of a host program's calls.
CAN_FAIL = HAS_WAITS = KEEPS_ORDER = ZEROED = True

__all__ = [
    "CAN_FAIL",
    "HAS_WAITS",
    "KEEPS_ORDER",
    "ZEROED",
    "Array",
    "ArrayArgument",
    "ArrayLike",
    "ChoiceArgument",
    "CudaCall",
    "DerivedType",
    "Integer",
    "Line",
    "Literal",
    "NamedTuple",
    "Op",
    "RankArgument",
    "Result",
    "Scalar",
    "ScalarArgument",
    "Signature",
    "Site",
    "Size",
    "Sizing",
    "TypeParameter",
]
__all__ += host_math.__all__
