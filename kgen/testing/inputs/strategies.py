"""Hypothesis strategies for the calls of one variant of an op."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from kgen import ir
from kgen.interpret import evaluate_exact
from kgen.ir.walk import rewrite
from kgen.runtime.core.elements import integer_range
from kgen.testing.inputs import values
from kgen.testing.inputs.sizing import meeting, unmet
from kgen.testing.inputs.variants import Dimension, Variant
from kgen.testing.model.calls import Call
from kgen.testing.model.contract import Contract, Rules
from kgen.testing.outcomes.tolerance import rounding_types

_SIZES = (0, 0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 8, 8, 12)
_NONEMPTY_SIZES = (3, 2, 4, 5, 6, 8, 12)
_LONG_SIZES = (17, 33, 70, 129, 300)
"""Sizes just beyond a vector, a warp and a block. A call has one of these at most."""
_MOST_ELEMENTS = 1 << 17


def search(
    strategy: st.SearchStrategy[Call], accepts: Callable[[Call], bool], examples: int, seed: int, shrinks: bool
) -> None:
    """Draws calls until `accepts` is true of one. With `shrinks`, the last that it accepts is the simplest."""
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrinks],
        verbosity=hypothesis.Verbosity.quiet,
    )
    errors = hypothesis.errors
    # A race fails only now and then, and the caller has already recorded that failure.
    with suppress(errors.NoSuchExample, errors.Unsatisfiable, errors.Flaky):
        hypothesis.find(strategy, accepts, settings=settings, random=random.Random(seed))


class Calls:
    """The calls of one variant. With `loose_statics`, static sizes may move to meet the op's conditions."""

    def __init__(
        self, contract: Contract, variant: Variant, strided: bool = False, loose_statics: bool = False
    ) -> None:
        self.contract, self.variant, self.strided = contract, variant, strided
        op = contract.op
        self.types = {name: ir.types.ELEMENTS[value] for (kind, name), value in variant.items() if kind == "type"}
        self.absent = {name for (kind, name), value in variant.items() if kind == "present" and not value}
        self.computes_floats = bool(rounding_types(op, self.types))

        statics = {name: value for (kind, name), value in variant.items() if kind == "static"}
        self.fixed = statics | {name: 1 for (kind, name), value in variant.items() if kind == "rank" and not value}
        self.fixed |= {size.variable.name: 0 for size in op.sizes if size.argument in self.absent}
        sizes = [*(size.variable.name for size in op.sizes), *(s.name for s in contract.scalars if s.role != "value")]
        self.sizes = [name for name in sizes if name not in self.fixed]
        self.free = dict.fromkeys([*self.sizes, *(statics if loose_statics else ())], range(_MOST_ELEMENTS))
        self.scalars = {s.name: self.element(s.element) for s in contract.scalars if s.role == "value"}
        self.free |= {name: integer_range(element) for name, element in self.scalars.items() if element[0] in "iu"}

        self.conditions = tuple(rewrite(condition, self._settled) for condition in contract.conditions)
        self._meeting = cache(lambda conditions, numbers: meeting(conditions, dict(numbers), self.free))

    def element(self, type_: ir.Type) -> str:
        return ir.types.resolve(type_, self.types).name

    def _settled(self, node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Chosen():
                return ir.Const(self.variant[Dimension("choice", node.argument)] == node.option, ir.BOOL)
            case ir.Present():
                return ir.Const(node.argument not in self.absent, ir.BOOL)
        return node

    def nonempty(self) -> st.SearchStrategy[Call]:
        """Plain calls without empty arrays: the likeliest to be valid and non-trivial."""
        return st.composite(lambda draw: self._call(draw, nonempty=True))()

    def valid(self) -> st.SearchStrategy[Call]:
        """Calls that keep the invariants, as far as those can be read off and the sizes allow."""
        return st.composite(lambda draw: self._call(draw))()

    def breaking(self, check: ir.Check) -> st.SearchStrategy[Call]:
        """Calls that are one step from valid ones, in the direction of failing `check`."""
        return st.composite(lambda draw: self._call(draw, nonempty=True, breaks=check))()

    def _call(self, draw: st.DrawFn, nonempty: bool = False, breaks: ir.Check | None = None) -> Call:
        is_wild = not nonempty and draw(st.sampled_from((False, False, True)))
        # An extreme integer that becomes a size could take all the memory that there is.
        allowed = (not self.contract.allocates_by_data, True, not self.computes_floats)
        extremes = values.Extremes(*(is_wild and one for one in allowed))
        numbers = self._numbers(draw, nonempty, extremes)
        test = breaks and self.contract.op.findings.verdict(breaks).test
        if test:
            fails = ir.Unary("not", rewrite(test, self._settled), ir.BOOL)
            numbers = self._meeting((fails,), tuple(numbers.items()))
        else:
            # A call that fails a host test runs on an instance of its own.
            hypothesis.assume(not any(unmet(condition, numbers) for condition in self.conditions))

        known: dict[str, Any] = {parameter.name: True for parameter in self.contract.arrays} | numbers
        known |= {name: value for (kind, name), value in self.variant.items() if kind == "choice"}
        known |= dict.fromkeys(self.absent)
        passed = [parameter for parameter in self.contract.arrays if parameter.name not in self.absent]
        arrays = {parameter.name: self._array(draw, parameter, known, extremes) for parameter in passed}
        if breaks and not test:
            self._spoil(draw, arrays, breaks, known)

        known |= arrays
        for parameter in self.contract.op.parameters:
            if isinstance(parameter, ir.RankParameter):
                rank = self.variant[Dimension("rank", parameter.group)]
                axes = next((arrays[one.name].ndim for one in passed if parameter.group in one.groups), 0)
                known[parameter.name] = rank - axes if draw(st.booleans()) and rank < axes else rank
        # One element is dense however it lies, and a mix of the two would be yet another instance.
        strided = self.strided and all(array.size > 1 or not array.ndim for array in arrays.values())
        return Call({parameter.name: known[parameter.name] for parameter in self.contract.op.parameters}, strided)

    def _numbers(self, draw: st.DrawFn, nonempty: bool, extremes: values.Extremes) -> dict[str, Any]:
        numbers: dict[str, Any] = {}
        for name in self.sizes:
            has_long = any(size in _LONG_SIZES for size in numbers.values())
            numbers[name] = draw(
                st.sampled_from(_NONEMPTY_SIZES if nonempty else _SIZES + _LONG_SIZES * (not has_long))
            )
        sizes = list(numbers.values())
        for name, element in self.scalars.items():
            rules = Rules(frozenset({"range"}))
            numbers[name] = values.elements(draw, element, 1, rules, extremes, sizes).item()
        return self._meeting(self.conditions, tuple((numbers | self.fixed).items()))

    def _array(
        self, draw: st.DrawFn, parameter: ir.ArrayParameter, known: dict[str, Any], extremes: values.Extremes
    ) -> np.ndarray[Any, Any]:
        shape: list[int] = []
        for group, extent in zip(parameter.groups, parameter.array.shape, strict=True):
            rank = self.variant[Dimension("rank", group)] if group else 1
            shape += _factors(evaluate_exact(extent, known), rank)
        hypothesis.assume(min(shape, default=0) >= 0 and math.prod(shape) <= _MOST_ELEMENTS)
        element, rules = self.element(parameter.array.element), self.contract.rules(parameter.name, known)
        sizes = [known[name] or 0 for name in self.sizes]
        return values.elements(draw, element, math.prod(shape), rules, extremes, sizes).reshape(shape)

    def _spoil(self, draw: st.DrawFn, arrays: dict[str, Any], check: ir.Check, known: dict[str, Any]) -> None:
        """Breaks an array's invariant. For a `require` on data, it gives some element a doubtful value."""
        name = next((verify.subject.name for _, verify in self.contract.invariants if verify.check == check), None)
        if name in arrays:
            flat = values.broken(draw, arrays[name].ravel(), check.kind, self.contract.rules(name, known))
            arrays[name] = flat.reshape(arrays[name].shape)
        elif filled := [array for array in arrays.values() if array.size]:
            array = draw(st.sampled_from(filled))
            doubtful = np.array(draw(st.sampled_from((-1, 0, 1, 9, 100)))).astype(array.dtype)
            array.flat[draw(st.integers(0, array.size - 1))] = doubtful


def _factors(size: int, rank: int) -> list[int]:
    """`rank` extents whose product is `size`, which is 1 if there are none."""
    if rank <= 1:
        return [size] * rank
    first = next((factor for factor in (2, 3) if size % factor == 0), 1)
    return [first, *_factors(size // first, rank - 1)]
