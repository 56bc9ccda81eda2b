"""Holds only the rows of a `mut` argument that a statement updates in a wider type, and not the whole array.

    parallel k in 0..K, d in 0..D:          key[k] = ids[k], for each k
        table[ids[k], d] += x[k, d]         slot[k] = the first k with that key
    settle table                            held[k, :] = table[key[k], :], widened, where slot[k] == k
                                            parallel k in 0..K, d in 0..D:
                                                held[slot[k], d] += x[k, d]
                                            table[key[k], :] = held[k, :], rounded, where slot[k] == k

Each place that the subscripts may be evaluated at is an *entry*. A row that is held but gets no update stays as it was.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from kgen import ir
from kgen.analysis import contention, coverage, dependence, effects, signature, verdicts
from kgen.analysis.placement import is_computable
from kgen.analysis.ranges import Ranges
from kgen.analysis.speculation import Foresight
from kgen.ir import build
from kgen.ir.build import ONE, ZERO, arithmetic, intrinsic
from kgen.ir.plan import Axis
from kgen.ir.walk import find, rewrite, substitute, variables_in
from kgen.passes.widen import hold

_MOST_PLACES = 8
_ENTRY_ELEMENTS = ir.Const(24, ir.I64)
"""What an entry's key, slot and share of the table cost, in 16-bit elements."""
_LEAST_ON_A_GPU = ir.Const(1 << 16, ir.I64)
"""In elements. To widen a smaller array whole takes fewer launches, and no longer."""


@dataclass(frozen=True)
class _Place:
    """The subscripts that pick a row, for each point of a nest."""

    nest: tuple[Axis, ...]
    subscripts: tuple[ir.Expr, ...]


class _Clamping(Foresight):
    def loaded(self, load: ir.Load) -> ir.Expr:
        extents = load.array.shape
        indices = (
            build.clamped(at, ZERO, arithmetic("-", end, ONE)) for at, end in zip(load.indices, extents, strict=True)
        )
        has_elements = build.both(*(ir.Compare(">", extent, ZERO) for extent in extents))
        return ir.Select(has_elements, build.element(load.array, *indices), ir.Const(0, load.type), load.type)


def _is_inside(indices: Sequence[ir.Expr], extents: Sequence[ir.Expr]) -> ir.Expr:
    pairs = zip(indices, extents, strict=True)
    return build.both(*(one for at, end in pairs for one in (ir.Compare(">=", at, ZERO), ir.Compare("<", at, end))))


def _flat(indices: Sequence[ir.Expr], extents: Sequence[ir.Expr]) -> ir.Expr:
    flat = indices[0] if indices else ZERO
    for index, extent in zip(indices[1:], extents[1:], strict=True):
        flat = arithmetic("+", arithmetic("*", flat, extent), index)
    return flat


def _count(extents: Sequence[ir.Expr]) -> ir.Expr:
    return extents[0] if len(extents) == 1 else intrinsic("count", *extents) if extents else ONE


def touched_rows(op: ir.Op, statement: ir.Statement, array: ir.Array, host: Set[ir.Var]) -> TouchedRows | None:
    """If the statement only accumulates into `array`, at rows that can be told ahead of it."""
    targets = [step.target for one, step in effects.accumulations(statement) if one == array]
    if array not in contention.accumulators((statement,)):
        return None
    loops = {loop.variable: loop for loop in find(statement, ir.Loop)}
    subscripts = [target.indices for target in targets if isinstance(target, ir.Load)]

    definitions = effects.definitions_in(statement)

    def is_swept(axis: int) -> bool:
        """By a variable that has no say in the other subscripts."""
        return all(
            isinstance(at := indices[axis], ir.Var)
            and at in loops
            and (loops[at].start, loops[at].stop) == (ZERO, array.shape[axis])
            and at not in variables_in(effects.spelled_out(indices[:axis] + indices[axis + 1 :], definitions))
            for indices in subscripts
        )

    axes = tuple(axis for axis in range(len(array.shape)) if not is_swept(axis))
    rows = dict.fromkeys(tuple(indices[axis] for axis in axes) for indices in subscripts)
    places = {row: place for row in rows if (place := _place(op, statement, row, loops, host))}
    if not axes or len(places) < len(rows) or len(rows) > _MOST_PLACES:
        return None
    return TouchedRows(op, statement, array, axes, places)


def _place(
    op: ir.Op, statement: ir.Statement, row: tuple[ir.Expr, ...], loops: Mapping[ir.Var, ir.Loop], host: Set[ir.Var]
) -> _Place | None:
    row = effects.spelled_out(row, effects.definitions_in(statement))
    changing = dependence.changed_in((statement,)) | dependence.made_in((statement,)) | signature.optional_arrays(op)
    varying = {subject for subject in changing if isinstance(subject, ir.Var)}
    nest, sizes = [], signature.size_variables(op)
    for loop in (loop for variable, loop in loops.items() if variable in variables_in(row)):
        # What a variable subscripts bounds it too, or else the statement raises.
        walked = (
            extent
            for index in row
            for load in coverage.unconditional_loads(index)
            if load.array not in changing
            for at, extent in zip(load.indices, load.array.shape, strict=True)
            if at == loop.variable
        )
        is_plain = isinstance(loop.start, ir.Const) and loop.start.value >= 0
        is_known = is_computable(loop.stop, host - varying) and not verdicts.live_checks(op, loop.stop)
        own = (
            (loop.stop if loop.stop in sizes else arithmetic("max", loop.stop, ZERO)) if is_plain and is_known else None
        )
        if (stop := own or next(walked, None)) is None:
            return None
        nest.append(Axis(loop.variable, ZERO, stop))
    unreadable = {subject for subject in changing if isinstance(subject, ir.Array)}
    foresight = _Clamping(Ranges.around(op, ()), varying - loops.keys(), unreadable)
    subscripts = tuple(filter(None, (foresight.value(build.converted(index, ir.I64)) for index in row)))
    return _Place(tuple(nest), subscripts) if len(subscripts) == len(row) else None


@dataclass(frozen=True)
class TouchedRows:
    op: ir.Op
    statement: ir.Statement
    array: ir.Array
    axes: tuple[int, ...]
    """Those that pick a row. The statement sweeps the others."""
    places: Mapping[tuple[ir.Expr, ...], _Place]

    @property
    def picked(self) -> list[ir.Expr]:
        return [self.array.shape[axis] for axis in self.axes]

    @property
    def swept(self) -> list[ir.Expr]:
        return [extent for axis, extent in enumerate(self.array.shape) if axis not in self.axes]

    @property
    def counts(self) -> list[ir.Expr]:
        return [_count([axis.stop for axis in place.nest]) for place in self.places.values()]

    def are_few(self, on_cpu: bool) -> ir.Expr:
        """Whether the scratch would be smaller than the array."""
        most = reduce(partial(arithmetic, "max"), dict.fromkeys(self.counts))
        each = arithmetic("max", intrinsic("count", ir.Const(8, ir.I64), *self.swept), _ENTRY_ELEMENTS)
        elements = intrinsic("count", *self.array.shape)
        is_few = ir.Compare("<", intrinsic("count", ir.Const(len(self.places), ir.I64), most, each), elements)
        has_rows = ir.Compare(">=", _count(self.swept), ir.Const(4, ir.I64))  # each row has 8 bytes in the table
        is_there = ir.Present(self.array.name) if self.array in signature.optional_arrays(self.op) else build.TRUE
        on_gpu = (ir.Compare(">", elements, _LEAST_ON_A_GPU), build.folded(has_rows))
        return build.both(is_there, is_few, *(() if on_cpu else on_gpu))

    def held_as(self, element: ir.Type, number: int, on_cpu: bool) -> tuple[ir.Block, ir.Statement, ir.Block]:
        """What goes before the statement, the statement, and what follows it."""
        builder = _Builder(self, element, number)
        finding = builder.by_hashing() if on_cpu else builder.by_table()
        opening = (*builder.opening, *finding, *builder.copying("widen", is_back=False))
        return opening, builder.redirected(), builder.copying("round", is_back=True)


class _Builder:
    """Each array has a spare last place, so that a subscript can always be clamped into it."""

    def __init__(self, rows: TouchedRows, element: ir.Type, number: int) -> None:
        self.rows, self.span, self.array = rows, rows.statement.span, rows.array
        self.tag, self.numbers = f"rows{number}", itertools.count(1)
        totals = list(itertools.accumulate(rows.counts, partial(arithmetic, "+")))
        self.bases, self.opening = [ZERO, *totals[:-1]], list[ir.Statement]()
        self.lasts: dict[ir.Array, ir.Expr] = {}
        self.entries, self.no_key = self.size("entries", totals[-1]), self.size("rows", _count(rows.picked))
        self.keys, self.slots = (self.scratch(f"{name}#{self.tag}", self.entries) for name in ("keys", "slots"))
        self.held = self.scratch(f"{self.array.name}@{self.tag}", self.entries, *rows.swept, element=element)

    def variable(self, name: str) -> ir.Var:
        return ir.Var(f"{name}#{self.tag}_{next(self.numbers)}")

    def size(self, name: str, value: ir.Expr) -> ir.Var:
        self.opening.append(ir.Declare(variable := self.variable(name), arithmetic("max", value, ZERO), self.span))
        return variable

    def scratch(
        self, name: str, last: ir.Expr, *row: ir.Expr, element: ir.Type = ir.I64, zeroed: bool = False
    ) -> ir.Array:
        array = ir.Array(name, element, (arithmetic("+", last, ONE), *row), "scratch")
        self.opening.append(ir.Allocate(array, None, self.span, zeroed=None if zeroed else build.FALSE))
        self.lasts[array] = last
        return array

    def at(self, array: ir.Array, index: ir.Expr, *others: ir.Expr) -> ir.Load:
        return build.element(array, build.clamped(index, ZERO, self.lasts[array]), *others)

    def store(self, target: ir.Load, value: ir.Expr) -> ir.Statement:
        return ir.Store(target, build.converted(value, target.type), self.span)

    def declared(self, variables: Iterable[ir.Var], values: Iterable[ir.Expr]) -> ir.Block:
        return tuple(ir.Declare(*pair, self.span) for pair in zip(variables, values, strict=True))

    def over(self, nest: Sequence[Axis], label: str, *body: ir.Statement) -> ir.Block:
        return build.nested(nest, body, self.span, f"{label}_{ir.spelled(self.array.name)}")

    def each_entry(self) -> tuple[ir.Var, Axis]:
        return (entry := self.variable("entry")), Axis(entry, ZERO, self.entries)

    def entry_of(self, base: ir.Expr, nest: Sequence[Axis]) -> ir.Expr:
        return arithmetic("+", _flat([axis.variable for axis in nest], [axis.stop for axis in nest]), base)

    def keying(self, table: ir.Array | None = None) -> ir.Block:
        """A row outside the array, for which the statement raises or does nothing, has the key after the last."""
        result: list[ir.Statement] = []
        for base, place in zip(self.bases, self.rows.places.values(), strict=True):
            nest = [Axis(self.variable(ir.spelled(axis.variable.name)), ZERO, axis.stop) for axis in place.nest]
            renamed: dict[ir.Var, ir.Expr] = {
                old.variable: new.variable for old, new in zip(place.nest, nest, strict=True)
            }
            row, key = [self.variable("row") for _ in place.subscripts], self.variable("key")
            flat = ir.Select(_is_inside(row, self.rows.picked), _flat(row, self.rows.picked), self.no_key, ir.I64)
            result += self.over(
                nest,
                "key",
                *self.declared((*row, key), (*substitute(place.subscripts, renamed), flat)),
                self.store(self.at(self.keys, self.entry_of(base, nest)), key),
                *([self.store(self.at(table, key), self.entries)] if table else []),
            )
        return tuple(result)

    def by_table(self) -> ir.Block:
        """In parallel. The table has a place for each row, but only those of the keys are ever touched."""
        table = self.scratch(f"firsts#{self.tag}", self.no_key)
        (one, ones), (other, others) = self.each_entry(), self.each_entry()
        first = ir.Accumulate(self.at(table, build.element(self.keys, one)), "min", one, self.span)
        slot = self.store(build.element(self.slots, other), self.at(table, build.element(self.keys, other)))
        return (*self.keying(table), *self.over([ones], "first", first), *self.over([others], "slot", slot))

    def by_hashing(self) -> ir.Block:
        """On one thread, with open addressing. The table holds entries plus one, and is less than half full."""
        last = self.size("last", arithmetic("+", self.entries, self.entries))
        table, span = self.scratch(f"firsts#{self.tag}", last, zeroed=True), self.span
        entry, key, place = map(self.variable, ("entry", "key", "place"))
        mixed = intrinsic("multiply", key, ir.Const(0x9E3779B97F4A7C15 - (1 << 64), ir.I64))
        start = arithmetic("%", arithmetic(">>", mixed, ir.Const(16, ir.I64)), table.shape[0])
        found, first = self.at(table, place), arithmetic("-", self.at(table, place), ONE)
        is_other = build.both(ir.Compare("!=", found, ZERO), ir.Compare("!=", self.at(self.keys, first), key))
        after = ir.Select(ir.Compare("<", place, last), arithmetic("+", place, ONE), ZERO, ir.I64)
        body = (
            *self.declared((key, place), (build.element(self.keys, entry), start)),
            ir.While(is_other, (ir.Assign(place, after, span),), span),
            ir.If(ir.Compare("==", found, ZERO), (self.store(found, arithmetic("+", entry, ONE)),), (), span),
            self.store(build.element(self.slots, entry), first),
        )
        return (*self.keying(), ir.Loop("for", entry, ZERO, self.entries, body, span))

    def copying(self, label: str, is_back: bool) -> ir.Block:
        """Between the argument and what is held, for each entry that is the first with its key."""
        rows, (entry, entries) = self.rows, self.each_entry()
        swept = [Axis(self.variable("i"), ZERO, extent) for extent in rows.swept]
        key = rest = self.at(self.keys, entry)
        values: list[ir.Expr] = []
        for extent in reversed(rows.picked[1:]):
            values.insert(0, arithmetic("%", rest, extent))
            rest = arithmetic("//", rest, extent)  # type: ignore[assignment]
        row = [self.variable("row") for _ in rows.axes]
        picks, others = iter(row), (axis.variable for axis in swept)
        indices = (next(picks if axis in rows.axes else others) for axis in range(len(self.array.shape)))
        ends = self.at(self.held, entry, *(axis.variable for axis in swept)), build.element(self.array, *indices)
        is_first = build.both(ir.Compare("==", self.at(self.slots, entry), entry), ir.Compare("<", key, self.no_key))
        copy = self.store(*(ends[::-1] if is_back else ends))
        if_first = (*self.declared(row, (rest, *values)), ir.If(_is_inside(row, rows.picked), (copy,), (), self.span))
        return self.over([entries, *swept], label, ir.If(is_first, if_first, (), self.span))

    def redirected(self) -> ir.Statement:
        rows = self.rows
        entries = {
            row: self.entry_of(base, place.nest)
            for base, (row, place) in zip(self.bases, rows.places.items(), strict=True)
        }
        wide = build.stand_in(self.array, self.tag, self.held.element)

        def change(node: Any) -> Any:
            if not (isinstance(node, ir.Accumulate) and isinstance(node.target, ir.Load) and node.target.array == wide):
                return node
            indices = node.target.indices
            slot = self.at(self.slots, entries[tuple(indices[axis] for axis in rows.axes)])
            swept = [axis for axis in range(len(indices)) if axis not in rows.axes]
            subscripts = (build.clamped(slot, ZERO, self.entries), *(indices[axis] for axis in swept))
            checks = (ir.IN_RANGE, *(node.target.checks[axis] for axis in swept))
            step = replace(node, target=ir.Load(self.held, subscripts, checks))
            tested = ir.Evaluate(replace(node.target, array=self.array), node.span)
            return (tested, step) if verdicts.live_checks(rows.op, tested) else step

        (statement,) = rewrite(hold((rows.statement,), self.array, wide), change)
        return statement


def updates_each_once(op: ir.Op, statement: ir.Statement, array: ir.Array) -> bool:
    """Whether no element gets two accumulations, so that to round at once is to round once."""
    steps = list(effects.accumulations_under_loops((statement,), array))
    return len(steps) == 1 and all(dependence.is_apart(op, loop, array) for loop in steps[0][1])
