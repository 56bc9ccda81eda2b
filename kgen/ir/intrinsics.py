"""The functions of the support headers that passes may call, each `kg::` and its name in templates/kgen.

None of them raises, and none has a check. One that takes an array stays inside it whatever its other arguments are,
unless it has `demands`, which the verifier proves at each call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from kgen.ir.expressions import ArrayRef, Compare, Expr, Intrinsic
from kgen.ir.types import BOOL, F64, I64, U64, Element, Type, derive, kinds, same

OBJECT = Element("auto", "unsigned", 64)
"""The type of a value that only other intrinsics use."""

Operand = Literal["i64", "u64", "f64", "bool", "integer", "T", "array", "object", "carry", "type"]
"""All the `T`s of a call have one type. A `type`'s value means nothing. A `carry` has its intrinsics as methods."""


@dataclass(frozen=True)
class Definition:
    meaning: str
    operands: tuple[Operand, ...]
    result: Element | Literal["T", "element", "given"]
    """`element` is that of the first array, and `given` is whatever the call says."""
    rest: Operand | None = None
    """The kind of any number of further operands."""
    writes: int | None = None
    """The operand that is written to."""
    on_host: bool = False
    """Whether a host program can call it too, in Python as in C++."""
    flags: tuple[str, ...] = ()
    """The names of its bool operands, for generated code."""
    demands: Callable[[Sequence[Expr]], Sequence[Expr]] = lambda _: ()


def _are_alike(arguments: Sequence[Expr]) -> Sequence[Expr]:
    one, other = (argument.array for argument in arguments if isinstance(argument, ArrayRef))
    return [Compare("==", *extents) for extents in zip(one.shape, other.shape, strict=True)]


_PAIR: tuple[Operand, ...] = ("T", "T")
_RANGE: tuple[Operand, ...] = ("i64", "i64")
_CHUNKED: tuple[Operand, ...] = (*_RANGE, "i64", "bool")
_SUBSCRIPTED: tuple[Operand, ...] = ("array",)
_MOVED: tuple[Operand, ...] = ("array", "array", "i64", "i64", "u64")

WRAPPING = {"+": "add", "-": "subtract", "*": "multiply"}
"""The intrinsic that stands in for each operator where it might overflow."""
DIVIDING = {"//": "quotient", "%": "remainder"}
"""The one that does so with the divisor's `reciprocal`."""

INTRINSICS = {
    # Arithmetic that is defined for any operands.
    "add": Definition("a + b, which wraps", _PAIR, "T"),
    "subtract": Definition("a - b, which wraps", _PAIR, "T"),
    "multiply": Definition("a * b, which wraps", _PAIR, "T"),
    "negate": Definition("-a, which wraps", ("T",), "T"),
    "reciprocal": Definition("the factor that divides by an integer", ("T",), U64),
    "quotient": Definition("a // b, given b's reciprocal", (*_PAIR, "u64"), "T"),
    "remainder": Definition("a % b, likewise", (*_PAIR, "u64"), "T"),
    "choose": Definition("a if c else b, with both evaluated and no branch", ("bool", *_PAIR), "T"),
    "blend": Definition("the same in scalar code, which no C++ compiler can make a branch of", ("bool", *_PAIR), "T"),
    "same_bits": Definition("whether a and b have the same bits", _PAIR, BOOL),
    "precedes": Definition("whether a sorts strictly before b, NaN last", _PAIR, BOOL),
    "ArgMin::beats": Definition("whether a takes an argmin from b", _PAIR, BOOL),
    "ArgMax::beats": Definition("whether a takes an argmax from b", _PAIR, BOOL),
    "outside": Definition("not 0 <= a < extent", ("integer", "i64"), BOOL),
    "below": Definition("a < b", ("integer", "i64"), BOOL),
    "differs": Definition("a != b", ("integer", "i64"), BOOL),
    "lowest_bit": Definition("the position of the lowest set bit", ("u64",), I64),
    # The tests of guards, which are false for a type that can't fail them.
    **{
        f"{operation}_overflows": Definition("whether the exact result leaves 64 bits", _PAIR, BOOL)
        for operation in ("add", "subtract", "multiply", "divide", "power")
    },
    "shift_overflows": Definition("whether a << n does", ("T", "integer"), BOOL),
    "negate_overflows": Definition("whether -a does", ("T",), BOOL),
    "divides_by_zero": Definition("whether a is an integer 0", ("T",), BOOL),
    "is_negative_integer": Definition("whether a is one", ("T",), BOOL),
    "misfits": Definition("whether a value doesn't fit a type", ("T", "type"), BOOL),
    "width": Definition("a type's bits", ("type",), I64),
    "clamp": Definition("a, or 0 if it is outside its range, which the thread then reports", ("T", "bool"), "T"),
    "is_settled": Definition(
        "whether a frozen argument settles the check of this number", ("i64",), BOOL, on_host=True
    ),
    "is_replay": Definition("whether the call is being repeated, after a fault", (), BOOL, on_host=True),
    "is_overtaken": Definition("now and then, whether an earlier iteration has failed", (), BOOL),
    # Ranges.
    "extent": Definition("max(stop - start, 0), which saturates", _RANGE, I64, on_host=True),
    "count": Definition("the product of extents, which saturates", (), I64, "i64", on_host=True),
    "advance": Definition("min(a + step, stop), for a < stop and step > 0, without overflow", ("i64",) * 3, I64),
    "halfway": Definition("the middle of start..stop", _RANGE, I64),
    "until_wrap": Definition("ring - place, or 1 for an empty ring", _RANGE, I64),
    "fixed_extent": Definition("stop - start in an instance that fixes it, and otherwise -1", _RANGE, I64),
    "slots_for": Definition("the size of a hash table for so many elements", ("i64",), I64),
    # Estimates.
    "trips": Definition("the length of start..stop", _RANGE, F64),
    "per": Definition("a total over so many iterations", ("f64", "f64"), F64),
    "vectorised": Definition("what so many trips cost in vectors", ("f64",), F64),
    "copying": Definition("what copying so many elements of a's type costs", ("f64", "T"), F64),
    # The CPU's tasks and vectors.
    "task_start": Definition("where this task starts on a numbered axis, start..stop", ("i64",) * 3, I64),
    "task_stop": Definition("where it stops", ("i64",) * 3, I64),
    "owned_first": Definition("the first subscript that this task owns, of an extent", ("i64",), I64),
    "owned_last": Definition("the last", ("i64",), I64),
    "back_up": Definition(
        "saves a box in a numbered undo log: a start and a length on each axis", ("i64",), I64, "i64"
    ),
    "back_up_element": Definition("saves one element there", ("i64",), I64, "i64"),
    "may_be_row": Definition("whether a fixed extent, or -1, may be long enough for a vector", ("i64",), BOOL),
    "tile": Definition("how many iterations run in step, of a fixed extent or -1: 1 to 128", ("i64",), I64),
    "lane_count": Definition(
        "if wanted, how many lanes fill so many registers with elements of so many bits, of a fixed extent or -1; or 1",
        ("bool", "i64", "i64", "i64"),
        I64,
        flags=("is_wanted",),
    ),
    "stays_whole": Definition(
        "whether tasks leave an axis of a fixed extent, or -1, uncut", ("i64", "bool"), BOOL, flags=("is_outermost",)
    ),
    "is_contiguous": Definition("whether an argument isn't strided, or else its last axis", ("array", "bool"), BOOL),
    "vector_bits": Definition("the size of a vector register", (), I64),
    "limit_wait": Definition(
        "starts the vector afresh, lane by lane, if some have long waited for this loop", (), OBJECT
    ),
    "as_bits": Definition("64 bools as a word", ("array",), U64),
    "can_compact": Definition("whether compress and expand suit two arrays and a row", ("array", "array", "i64"), BOOL),
    "compress": Definition("to[count...] = from[position + each set bit]; how many", _MOVED, I64, writes=0),
    "expand": Definition("to[position + each set bit] = from[count...]; how many", _MOVED, I64, writes=0),
    "swap": Definition(
        "makes two arrays of the host trade their memory", ("array", "array"), OBJECT, demands=_are_alike
    ),
    # Time steps.
    "threads": Definition("on the host, how many the call may use", (), I64),
    "stencil_rows": Definition("how many rows a stencil's tile has, or 0 for no tiles", ("i64",) * 5, I64),
    "stencil_steps": Definition("how many steps it takes at once, at least 1", _RANGE, I64),
    # Contractions.
    "is_worth_tiling": Definition("whether one is, of so many rows, columns and terms", ("i64",) * 3, BOOL),
    "is_worth_copying": Definition("whether windows are, for so many rows, from so long a row", ("i64",) * 2, BOOL),
    "register_rows": Definition("how many rows of sums are in registers at once", (), I64),
    "strip": Definition("how many columns are, of a's type", ("T",), I64),
    "tile_columns": Definition("the most columns of a tile, of a's type", ("T",), I64),
    "tile_rows": Definition(
        "the most rows", (*("i64",) * 4, "bool", "bool"), I64, flags=("has_whole_rows", "is_triangle")
    ),
    "piece_length": Definition("the length of an axis's pieces, at least 1", ("i64",) * 4, I64),
    **{
        f"add_{terms}": Definition(
            "adds such terms of two operands to totals of so many rows, so many to each",
            ("array", "array", "array", "i64", "i64", "bool", "bool", "bool"),
            OBJECT,
            writes=0,
            flags=("left_along_depth", "right_along_depth", "is_first"),
        )
        for terms in ("products", "squared_differences", "absolute_differences")
    },
    "carry_over": Definition(
        "adds totals to those carried in f64", ("array", "array", "bool"), OBJECT, writes=0, flags=("is_first",)
    ),
    # Long f32 sums.
    "take": Definition("empties the sum into its carry", ("carry",), OBJECT),
    "make_room": Definition("does so if so many more terms would make the chain too long", ("carry", "i64"), OBJECT),
    "forget": Definition("drops what is carried for a sum or element that has a new value", ("carry", "T"), OBJECT),
    "total": Definition("a sum or element, with what is carried for it", ("carry", "T"), "T"),
    "chunk_stop": Definition("where start..stop must pause, at so many terms each", _CHUNKED, I64, flags=("in_f32",)),
    "is_long": Definition("whether that is before its stop", _CHUNKED, BOOL, flags=("in_f32",)),
    # Speculative accesses.
    "peek": Definition("an element, or 0 outside the array", _SUBSCRIPTED, "element", "integer"),
    "address_of": Definition("where an element would be", _SUBSCRIPTED, U64, "integer"),
    "address_if": Definition("the same if wanted, or else a harmless address", ("bool", "array"), U64, "integer"),
    "fetch": Definition("what lies at an address from address_if", ("array", "u64"), "element"),
    "prefetch": Definition(
        "asks for an element or its row", ("array", "bool", "bool"), I64, "integer", flags=("is_row", "wanted")
    ),
    "lookahead": Definition(
        "how far ahead to prefetch, through so many loads", ("array", "bool", "i64"), I64, flags=("is_row",)
    ),
    "is_far": Definition(
        "whether its elements or rows lie beyond the caches", ("array", "bool"), BOOL, flags=("is_row",)
    ),
    "disturbs_streams": Definition(
        "whether reading them keeps streams from being followed", ("array", "bool"), BOOL, flags=("is_row",)
    ),
    "stalls": Definition("whether they lie beyond a core's own cache", ("array",), BOOL),
    "jumps": Definition("whether sampled addresses lie far apart", ("array", "bool"), BOOL, "u64"),
    # A GPU's blocks.
    "most_blocks": Definition("the most blocks of a grid", (), I64),
    "rounds": Definition("how many of so many iterations one thread of a block runs", ("i64",), I64),
    "this_round": Definition("which of those it is running", ("i64",), I64),
    "is_leader": Definition("whether this is the first thread of its team", (), BOOL),
    "in_flight": Definition("how many trips of a batched loop a lane makes at once", (), I64),
    "slots": Definition("the width of the thread's pack", (), I64),
    "fits_a_block": Definition("whether one block should run such steps, which may each wait", ("f64", "bool"), BOOL),
    "is_flat": Definition("whether the call is large, and this size is fixed at 1", ("i64",), BOOL),
    "counted_before": Definition("how many of a group's conditions hold before a position", ("u64", "i64"), I64),
    "is_counted": Definition("whether the one at the position does", ("u64", "i64"), BOOL),
}


def call(name: str, *arguments: Expr, type_: Type | None = None) -> Intrinsic:
    return Intrinsic(name, arguments, type_ or _result(INTRINSICS[name], arguments))


def _kinds(definition: Definition, count: int) -> list[Operand | None]:
    return [*definition.operands, *[definition.rest] * (count - len(definition.operands))]


def _result(definition: Definition, arguments: Sequence[Expr]) -> Type:
    if isinstance(definition.result, Element):
        return definition.result
    return arguments[definition.operands.index("T" if definition.result == "T" else "array")].type


def is_well_typed(intrinsic: Intrinsic) -> bool:
    definition, arguments = INTRINSICS.get(intrinsic.name), intrinsic.arguments
    if definition is None or len(arguments) < len(definition.operands):
        return False
    operands = list(zip(_kinds(definition, len(arguments)), arguments, strict=True))
    alike = [argument.type for kind, argument in operands if kind == "T"]
    return (
        all(_fits(kind, argument) for kind, argument in operands)
        and all(same(derive("wide", type_), derive("wide", alike[0])) for type_ in alike)
        and (definition.result == "given" or same(intrinsic.type, _result(definition, arguments)))
    )


def _fits(kind: Operand | None, argument: Expr) -> bool:
    if kind is None or (kind == "array") != isinstance(argument, ArrayRef):
        return False
    if kind == "integer":
        return kinds(argument.type) <= {"signed", "unsigned"}
    return kind in ("T", "array", "type") or argument.type == {"i64": I64, "u64": U64, "f64": F64, "bool": BOOL}.get(
        kind, OBJECT
    )
