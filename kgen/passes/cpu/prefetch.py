"""Software prefetching: asks the CPU for the elements that later iterations will reach through an index array.

    for k in 0..K:                      for k in 0..K:
        out[k] = x[idx[k]]                  if x is larger than the caches:
                                                prefetch(x, peek(idx, k + distance))
                                            out[k] = x[idx[k]]

An inner loop over a segment has its two ends fetched, and a search its first probe.

The subscripts of the later iteration are speculative, and nothing in them is checked: `peek` gives 0 outside its array,
arithmetic wraps, and a prefetch can't fault. Prefetching slows a loop whose data is cached, hence the test of the size.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace

from kgen import ir
from kgen.analysis import effects, signature
from kgen.analysis.affine import constant_gap
from kgen.ir import build, types
from kgen.ir.build import intrinsic
from kgen.ir.intrinsics import WRAPPING
from kgen.ir.plan import Kernel, Plan
from kgen.ir.walk import (
    Tree,
    arrays_read,
    arrays_written,
    assigned_in,
    find,
    header_of,
    map_children,
    once_per_op,
    reads_in,
    rewrite,
    substitute,
    variables_in,
    walk,
    with_blocks,
)

_STREAM_DISTANCE, _SAMPLE_STEP = ir.Const(512, ir.I64), ir.Const(7, ir.I64)

_SLOWER = 8
"""How much longer an iteration takes if it has a segment or a search."""
_MOST_STEPS = 400
"""In nodes, for one subscript."""


class _Unforeseeable(Exception):
    """A value can't be worked out for a later iteration, or not safely."""


def follows_indices(loop: ir.Loop) -> bool:
    """Whether some subscript comes from a load that moves with the loop, which keeps it from being vectorised."""
    loaded: set[ir.Var] = set()

    def is_loaded(tree: Tree) -> bool:
        return bool(variables_in(tree) & loaded) or any(loop.variable in variables_in(load) for load in reads_in(tree))

    for declare in find(loop.body, ir.Declare):
        if is_loaded(declare.value):
            loaded.add(declare.variable)
    return any(is_loaded(load.indices) for load in find(loop.body, ir.Load))


def _is_short(declare: ir.Declare) -> bool:
    return sum(1 for _ in walk(declare)) <= effects.LONGEST_DEFINITION


def _walks(index: ir.Expr, variable: ir.Var) -> bool:
    return constant_gap(index, variable) is not None


@once_per_op
def _ordered_arrays(op: ir.Op) -> Set[object]:
    """Arrays of indices that never decrease, which the hardware's own prefetcher follows."""
    ordered = {v.subject for v in find(op.body, ir.Verify) if v.check.kind in ("sorted", "partitions")}
    return ordered | {offsets.array for offsets in find(op.body, ir.Offsets)}


def add_prefetches(plan: Plan, kernel: Kernel) -> ir.Block:
    op, block = plan.op, kernel.body
    declared = find(kernel.opening, ir.Declare)
    task_starts = {one.variable for one in declared if getattr(one.value, "name", None) == "task_start"}

    def visit(statements: ir.Block, around: frozenset[ir.Var]) -> ir.Block:
        return tuple(change(statement, around) for statement in statements)

    def change(statement: ir.Statement, around: frozenset[ir.Var]) -> ir.Statement:
        inside = around | {statement.variable} if isinstance(statement, ir.Loop) and statement.is_parallel else around
        return _with_prefetches(with_blocks(statement, lambda body: visit(body, inside)), op, task_starts, around)

    return visit(block, frozenset())


def is_request(statement: ir.Statement) -> bool:
    """Whether the statement does nothing but prefetch."""
    has_effects = effects.holds(statement, ir.Store, ir.Accumulate, ir.Assign, ir.Loop, ir.While, ir.Guard)
    return isinstance(statement, ir.If) and not has_effects and _prefetches(statement)


def _prefetches(statement: ir.If) -> bool:
    names = {getattr(one.value, "name", None) for one in find(statement, ir.Evaluate)}
    return names == {"prefetch"} and not any(effects.jumps_out_of((statement,))) and not find(statement, ir.ArgReduce)


def _with_prefetches(statement: ir.Statement, op: ir.Op, task_starts: Set[ir.Var], around: Set[ir.Var]) -> ir.Statement:
    """`around` has the variables of the parallel loops around it, whose neighbouring iterations may run in step."""
    if not isinstance(statement, ir.Loop) or statement.step:
        return statement
    optional = signature.optional_arrays(op)
    lookahead = _Lookahead(statement, _ordered_arrays(op), optional, statement.start in task_starts, around)
    if not (requests := lookahead.requests()):
        return statement

    def if_passed(request: ir.Statement) -> ir.Statement:
        passed = build.both(
            *(ir.Present(one.array.name) for one in find(request, ir.ArrayRef) if one.array in optional)
        )
        return request if passed == build.TRUE else ir.If(passed, (request,), (), request.span)

    opening = with_blocks(requests, lambda block: tuple(map(if_passed, block)))
    loop = with_blocks(statement, lambda body: (opening, *body))
    if lookahead.columns and not (
        lookahead.samples or lookahead.waits
    ):  # two versions, since even the test slows short, cached rows
        return ir.If(requests.condition, (loop,), (statement,), loop.span)
    return ir.If(build.TRUE, (*lookahead.samples.values(), loop), (), loop.span) if lookahead.samples else loop


class _Lookahead:
    def __init__(
        self, loop: ir.Loop, ordered: Set[object], optional: Set[ir.Array], spans_task: bool, around: Set[ir.Var]
    ) -> None:
        self.around = around
        self.ordered, self.optional, self.spans_task = ordered, optional, spans_task
        self.samples: dict[ir.Expr, ir.Declare] = {}
        self.disturbances: dict[ir.Expr, None] = {}
        self.loop, self.local = loop, effects.allocated_in(loop)
        self.written, self.inner = arrays_written(loop), effects.declared_in(loop.body) | assigned_in(loop)
        self.columns = {inner.variable for inner in find(loop.body, ir.Loop)}
        self.definitions = effects.definitions_in(loop)
        inner = find(loop.body, ir.Loop)
        searches = [one for one in inner if any(type(jump) is ir.Break for jump in effects.jumps_out_of(one.body))]
        self.segments = {one.variable: one for one in inner if one not in searches and self.jumps(one.start)}
        self.waits = bool(searches or self.segments) or effects.holds(loop.body, ir.While)
        """Whether a mispredicted branch ends each iteration, so that the processor can't run ahead by itself."""
        if searches or effects.holds(loop.body, ir.While):
            firsts = {one.variable: one.value for one in loop.body if isinstance(one, ir.Declare) and _is_short(one)}
            self.definitions |= firsts | {one.variable: one.start for one in searches}
            self.columns -= {one.variable for one in searches}

    def jumps(self, start: ir.Expr) -> bool:
        """Whether a segment is picked by an index. Those of consecutive rows follow each other in memory."""
        variable = self.loop.variable
        try:
            peeks = (one for one in find(self.ahead(start, variable), ir.Intrinsic) if one.name == "peek")
        except _Unforeseeable:
            return False
        return any(self.depth(index, variable) for peek in peeks for index in peek.arguments[1:])

    def ends(self, load: ir.Load) -> list[ir.Load]:
        """Those of the segment that the load goes along, or else the load."""
        for variable, segment in self.segments.items():
            if load.indices and _walks(load.indices[0], variable) and len(load.indices) == 1:
                ends = (segment.start, build.arithmetic("-", segment.stop, build.ONE))
                return [substitute(load, {variable: end}) for end in ends]
        return [load]

    def requests(self) -> ir.If | None:
        found: dict[ir.Statement, None] = {}
        for load, conditions in self.accesses(self.loop.body, ()):
            with suppress(_Unforeseeable):
                for end in self.ends(load):
                    found |= dict.fromkeys(self.request(end, conditions))
        if not found:
            return None
        streams = (
            load
            for load in reads_in(self.loop.body)
            if load.indices and _walks(load.indices[0], self.loop.variable) and load.array not in self.local
        )
        found |= dict.fromkeys(map(self.stream_request, () if self.waits else streams))
        return ir.If(build.either(*self.disturbances), tuple(found), (), self.loop.span)

    def accesses(
        self, block: ir.Block, conditions: tuple[ir.Expr, ...]
    ) -> Iterator[tuple[ir.Load, tuple[ir.Expr, ...]]]:
        for statement in block:
            if isinstance(statement, ir.If) and effects.holds(statement.condition, ir.Math, ir.Intrinsic):
                continue  # a condition that can't be evaluated ahead, as around an inner loop's prefetch
            yield from ((load, conditions) for load in find(header_of(statement), ir.Load))
            if isinstance(statement, ir.If):
                yield from self.accesses(statement.then, (*conditions, statement.condition))
                yield from self.accesses(statement.otherwise, (*conditions, build.negation(statement.condition)))
            elif isinstance(statement, ir.Loop | ir.While):
                yield from self.accesses(statement.body, conditions)

    def request(self, load: ir.Load, conditions: tuple[ir.Expr, ...]) -> Iterator[ir.Statement]:
        variable = self.loop.variable
        is_row = bool(load.indices) and any(_walks(load.indices[-1], column) for column in self.columns | self.around)
        indices = (*load.indices[:-1], build.ZERO) if is_row else load.indices
        depth = max((self.depth(self.ahead(index, variable), variable) for index in indices), default=0)
        if not depth or load.array in self.local or load.array.space in ("shared", "private"):
            return
        # An index that is itself loaded through an index must have been fetched by then.
        whole, row = ir.ArrayRef(load.array), ir.Const(is_row, ir.BOOL)
        span, name = self.loop.span, self.loop.variable.name
        later = ir.Var(f"{name}@ahead")
        distance = intrinsic("lookahead", whole, row, ir.Const(depth * (_SLOWER if self.waits else 1), ir.I64))
        peeks: dict[ir.Expr, ir.Var] = {intrinsic("add", self.loop.variable, distance): later}

        def name_peek(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Intrinsic) and node.name == "peek":
                return peeks.setdefault(node, ir.Var(f"peeked#{ir.spelled(name)}{len(peeks)}", node.type))
            return node

        wanted = build.both(*(self.ahead(c, later) for c in conditions if self.depth(self.ahead(c, later), later)))
        prefetch = rewrite(
            intrinsic("prefetch", whole, row, wanted, *(self.ahead(index, later) for index in indices)), name_peek
        )
        body: ir.Block = (
            *(ir.Declare(variable, value, span) for value, variable in peeks.items()),
            ir.Evaluate(prefetch, span),
        )
        if self.waits and not is_row:
            self.disturbances[stalls := intrinsic("stalls", whole)] = None
            yield ir.If(stalls, body, (), span)
        else:
            self.disturbances[intrinsic("disturbs_streams", whole, row)] = None
            yield ir.If(self.is_worth_it(load.array, row, indices), body, (), span)

    def is_worth_it(self, array: ir.Array, row: ir.Expr, indices: tuple[ir.Expr, ...]) -> ir.Expr:
        """A task's outer loop samples its subscripts first: the hardware follows those that rise in small steps."""
        loop, whole = self.loop, ir.ArrayRef(array)
        is_far = intrinsic("is_far", whole, row)
        if not self.spans_task:
            return is_far
        middle = intrinsic("halfway", loop.start, loop.stop)
        places = (intrinsic("add", base, step) for base in (loop.start, middle) for step in (build.ZERO, _SAMPLE_STEP))
        addresses = [
            intrinsic("address_of", whole, *(self.ahead(index, place) for index in indices)) for place in places
        ]
        if arrays_read(tuple(addresses)) & self.optional:
            return is_far
        test = build.both(is_far, intrinsic("jumps", whole, row, *addresses))
        name = f"{ir.spelled(array.name)}_is_scattered#{loop.variable.name}{len(self.samples)}"
        return self.samples.setdefault(test, ir.Declare(ir.Var(name, ir.BOOL), test, loop.span)).variable

    def stream_request(self, load: ir.Load) -> ir.Statement:
        """Scattered misses keep the hardware from following the arrays that are read in order, so ask for them too."""
        later = intrinsic("add", self.loop.variable, _STREAM_DISTANCE)
        indices: tuple[ir.Expr, ...] = (later, *[build.ZERO] * (len(load.indices) - 1))
        return ir.Evaluate(
            intrinsic("prefetch", ir.ArrayRef(load.array), build.FALSE, build.TRUE, *indices), self.loop.span
        )

    def depth(self, expr: ir.Expr, variable: ir.Var) -> int:
        """How many loads lie between the variable and this value."""
        if variable not in variables_in(expr):
            return 0
        below = max((self.depth(operand, variable) for operand in header_of(expr)), default=0)
        return below + (
            isinstance(expr, ir.Intrinsic)
            and expr.name == "peek"
            and not arrays_read(expr.arguments[0]) <= self.ordered
        )

    def ahead(self, expr: ir.Expr, later: ir.Expr) -> ir.Expr:
        steps = itertools.count()

        def visit(node: ir.Expr) -> ir.Expr:
            match node:
                case _ if next(steps) > _MOST_STEPS:
                    pass
                case ir.Var() if node == self.loop.variable:
                    return later
                case ir.Var() if node in self.definitions:
                    return visit(self.definitions[node])
                case ir.Var() if node not in self.inner:
                    return node
                case ir.Load() if node.array not in self.written | self.local and "float" not in types.kinds(node.type):
                    return intrinsic("peek", ir.ArrayRef(node.array), *map(visit, node.indices))
                case ir.Binary() if node.operator in WRAPPING and node.type == ir.I64:
                    return intrinsic(WRAPPING[node.operator], visit(node.left), visit(node.right))
                case ir.Binary("<<" | ">>", type=ir.I64 | types.U64 | types.U32) if node.right.type == ir.I64:
                    count = build.arithmetic(
                        "&", visit(node.right), ir.Const(31 if node.type == types.U32 else 63, ir.I64)
                    )
                    return replace(node, left=visit(node.left), right=count, checks=())
                case ir.Binary("+" | "-" | "*" | "%" | "&" | "|" | "^", type=ir.I64 | types.U64 | types.U32):
                    return replace(map_children(node, visit), checks=())
                case ir.Cast() if "float" not in types.kinds(node.type) | types.kinds(node.operand.type):
                    return ir.Cast(visit(node.operand), node.type)
                case (
                    ir.Const()
                    | ir.Chosen()
                    | ir.Present()
                    | ir.IsType()
                    | ir.Binary(operator="min" | "max" | "//" | "%", type=ir.I64)
                    | ir.Compare()
                    | ir.Logic()
                    | ir.Select()
                    | ir.Unary(operator="not")
                ):
                    return map_children(node, visit)
            raise _Unforeseeable

        return visit(expr)
