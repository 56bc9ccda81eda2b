"""A call's arguments from `--sizes`, with no memory behind its arrays."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen import ir
from kgen.interpret import evaluate_exact
from kgen.ir import types
from kgen.ir.walk import variables_in
from kgen.runtime.core.elements import dtype_of

_PREFERRED = ("f32", "i32")
_ADDRESSES = itertools.cycle(range(1 << 52, 1 << 60, 1 << 52))
"""Far enough apart that no two arguments overlap."""


class BadSizes(ValueError):
    pass


def parse_sizes(text: str, ops: Sequence[ir.Op]) -> dict[str, str]:
    pairs = [[side.strip() for side in pair.split("=")] for pair in text.split(",") if pair.strip()]
    if odd := [pair for pair in pairs if len(pair) != 2 or not all(pair)]:
        raise BadSizes(f"write each size as NAME=VALUE, not {'='.join(odd[0])!r}")
    known = dict.fromkeys(name for op in ops for name in _names_of(op))
    if unknown := [name for name, _ in pairs if name not in known]:
        raise BadSizes(f"there is no {unknown[0]}; there are {', '.join(known)}")
    return dict(pairs)


def _names_of(op: ir.Op) -> list[str]:
    """Those that `--sizes` may give a value."""
    others = (one for one in op.parameters if not isinstance(one, ir.RankParameter))
    settable = [one for one in others if not isinstance(one, ir.ArrayParameter) or one.optional]
    return [one.name for one in (*op.type_parameters, *(size.variable for size in op.sizes), *settable)]


def without_memory(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    """A dense array that must never be read or printed."""
    interface = {
        "version": 3,
        "shape": tuple(shape),
        "typestr": f"|V{dtype.itemsize}",
        "data": (next(_ADDRESSES), False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def arguments_for(op: ir.Op, given: Mapping[str, str]) -> list[Any]:
    """A group has one axis if its size is given, and otherwise none."""
    chosen = {parameter.name: _element(parameter, given) for parameter in op.type_parameters}
    arrays = [one for one in op.parameters if isinstance(one, ir.ArrayParameter) and given.get(one.name) != "none"]
    groups = {group for one in arrays for group in one.groups if group}
    numbers: dict[str, Any] = dict.fromkeys(groups, 1)
    for one in op.parameters:
        if isinstance(one, ir.ScalarParameter) and (one.default is not None or one.role == "value"):
            numbers[one.name] = 1 if one.default is None else one.default
    scalars = [one.variable for one in op.parameters if isinstance(one, ir.ScalarParameter)]
    for variable in (*scalars, *(size.variable for size in op.sizes)):
        if variable.name in given:
            numbers[variable.name] = _number(variable.name, given[variable.name], is_size=variable not in scalars)
    wanted = {
        variable.name for variable in (*scalars, *variables_in(tuple(e for one in arrays for e in one.array.shape)))
    }
    if missing := sorted(wanted - numbers.keys()):
        raise BadSizes(f"{op.name} also needs {', '.join(missing)}")

    def value(one: ir.Parameter) -> Any:
        match one:
            case ir.ArrayParameter() if one in arrays:
                axes = zip(one.array.shape, one.groups, strict=True)
                shape = [evaluate_exact(extent, numbers) for extent, group in axes if not group or group in given]
                if not 0 <= math.prod(shape) <= ir.SIZE_LIMIT or min(shape, default=0) < 0:
                    raise BadSizes(f"{op.name}: {one.name} can't have the shape {tuple(shape)}")
                return without_memory(shape, dtype_of(types.resolve(one.array.element, chosen).name))
            case ir.ScalarParameter():
                return numbers[one.name]
            case ir.RankParameter():
                return int(one.group in given)
            case ir.ChoiceParameter():
                return given.get(one.name, one.default or one.options[0])
        return None

    return list(map(value, op.parameters))


def _element(parameter: ir.TypeParameter, given: Mapping[str, str]) -> ir.Element:
    choices = {choice.name: choice for choice in parameter.choices}
    name = given.get(parameter.name) or next(one for one in (*_PREFERRED, *choices) if one in choices)
    if name not in choices:
        raise BadSizes(f"{parameter.name} must be one of {', '.join(choices)}, not {name}")
    return choices[name]


def _number(name: str, text: str, is_size: bool) -> Any:
    try:
        value = ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        value = text
    if not (type(value) is int if is_size else isinstance(value, int | float | None)):
        raise BadSizes(f"{name} must be {'an integer' if is_size else 'a number'}, not {text}")
    return value
