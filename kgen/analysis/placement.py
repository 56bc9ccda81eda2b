"""Where an op's top-level scalars live.

The host computes integers and bools from sizes and scalar arguments. What comes from arrays stays on the device, in a
cell, unless a shape needs it: reading it back makes a GPU wait.
"""

from __future__ import annotations

from collections.abc import Iterator, Set

from kgen import ir
from kgen.analysis import effects, signature, verdicts
from kgen.ir.intrinsics import INTRINSICS
from kgen.ir.plan import THOROUGH, Scalars
from kgen.ir.walk import assigned_in, blocks_of, find, variables_in, walk

_HOST_TYPES = (ir.I64, ir.BOOL)


def is_computable(tree: ir.Expr | tuple[ir.Expr, ...], host: Set[ir.Var]) -> bool:
    """Whether the host can evaluate this. For these nodes, Python's integers give what C++'s do."""
    return all(
        isinstance(node, ir.Expr)
        and node.type in _HOST_TYPES
        and not isinstance(node, ir.Load | ir.Math)
        and not (isinstance(node, ir.Intrinsic) and not INTRINSICS[node.name].on_host)
        and not (isinstance(node, ir.Var) and node not in host)
        and not (isinstance(node, ir.Binary) and node.operator == "**")
        for node in walk(tree)
    )


def known_ahead(block: ir.Block, host: Set[ir.Var]) -> Set[ir.Var]:
    """The host's variables that a kernel of this block neither makes nor changes."""
    return host - effects.declared_in(block) - assigned_in(block)


def needs_host(statement: ir.Statement) -> bool:
    """Whether a top-level statement holds more than one thread should do."""
    match statement:
        case ir.Loop() | ir.While():
            return any(loop.is_parallel for loop in find(statement, ir.Loop))
        case ir.If():
            return any(needs_host(inner) for inner in statement.then + statement.otherwise)
        case ir.Verify():
            return isinstance(statement.subject, ir.Array)
    return isinstance(statement, ir.Allocate | ir.Settle | ir.Offsets | ir.Argsort | ir.Break | ir.Continue)


def is_host_control(statement: ir.Statement, host: Set[ir.Var]) -> bool:
    """Whether the host runs a top-level `if` or sequential loop, and launches what is in it."""
    match statement:
        case ir.If():
            return needs_host(statement) or is_computable(statement.condition, host)
        case ir.Loop(kind="for") | ir.While():
            return needs_host(statement)
    return False


def parallel_steps(loop: ir.Loop | ir.While) -> list[ir.Loop]:
    """The outermost parallel loops in a sequential one, or none if anything else in it needs the host."""
    steps = list(_outside_parallel_loops(loop.body))
    loops = [step for step in steps if isinstance(step, ir.Loop) and step.is_parallel]
    needs_the_host = any(
        isinstance(one, ir.Allocate | ir.Offsets | ir.Argsort | ir.Verify | ir.Settle) for one in steps
    )
    return [] if needs_the_host or any(one.kind == "blocks" for one in loops) else loops


def _outside_parallel_loops(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        if not (isinstance(statement, ir.Loop) and statement.is_parallel):
            for inner in blocks_of(statement):
                yield from _outside_parallel_loops(inner)


def _top_level(block: ir.Block, host: Set[ir.Var]) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        if is_host_control(statement, host):
            for inner in blocks_of(statement):
                yield from _top_level(inner, host)


def place_scalars(op: ir.Op, body: ir.Block) -> Scalars:
    changing = assigned_in(body)
    in_shapes = {variable for node in find(body, ir.Allocate) for variable in variables_in(node.array.shape)}
    for node in (*find(body, ir.Offsets), *find(body, ir.Argsort)):
        in_shapes |= variables_in(node.count)  # type: ignore[attr-defined]

    host = {
        variable
        for variable in signature.signature_variables(op) | effects.declared_in(body) | {THOROUGH}
        if variable.type in _HOST_TYPES
    }
    while _demote(body, host, in_shapes - changing):
        pass

    static = signature.static_variables(op)
    available = set(signature.signature_variables(op) | host) - changing
    recomputed, cells = [], set()
    for declare in _top_level(body, host):
        if not isinstance(declare, ir.Declare):
            continue
        variable, is_fixed = declare.variable, declare.variable not in changing
        if variable in host:
            if is_fixed and effects.depends_only_on(declare.value, static):
                static.add(variable)
                recomputed.append(declare)
        elif is_fixed and effects.depends_only_on(declare.value, available) and not verdicts.live_checks(op, declare):
            available.add(variable)
            recomputed.append(declare)
        else:
            cells.add(variable)
    return Scalars(frozenset(host), frozenset(cells), tuple(dict.fromkeys(recomputed)), frozenset(static))


def _demote(body: ir.Block, host: set[ir.Var], read_back: Set[ir.Var]) -> bool:
    """Takes what must be on the device out of `host`, and says whether there was any."""
    before = len(host)
    for statement in _top_level(body, host):
        if isinstance(statement, ir.Declare | ir.Assign):
            if statement.variable not in read_back and not is_computable(statement.value, host):
                host.discard(statement.variable)
        elif not is_host_control(statement, host):
            host -= assigned_in(statement) | effects.declared_in(statement)
    return len(host) < before
