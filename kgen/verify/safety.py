"""Compares what a pass made with what it was given."""

from __future__ import annotations

from collections import defaultdict

from kgen import ir
from kgen.analysis import verdicts
from kgen.analysis.ranges import Ranges
from kgen.ir.build import ZERO
from kgen.ir.printer import format_expr
from kgen.ir.walk import Node
from kgen.verify.errors import Unproved
from kgen.verify.survey import Access, Scope, Survey


def check_safety(op: ir.Op, before: Survey, after: Survey) -> None:
    _check_guards(before, after)
    earlier: defaultdict[tuple[type, int], list[Access]] = defaultdict(list)
    for access in before.accesses:
        if (key := _key(access)) is not None:
            earlier[key].append(access)
    for access in after.accesses:
        index, extent = access.load.indices[access.axis], access.load.array.shape[access.axis]
        olds = earlier.get(_key(access), ())  # type: ignore[arg-type]
        if not (
            _is_justified(op, access, earlier, after)
            or access.place.ranges.is_within(index, extent)
            or any(_is_covered(op, access, old, before, after) for old in olds)
        ):
            problem = f"nothing shows that `{format_expr(access.load)}` is inside its array on axis {access.axis}"
            raise Unproved(access.span, problem)
    for demand, place, span in after.demands:
        if not place.ranges.proves(demand):
            raise Unproved(
                span, f"nothing shows that `{format_expr(demand)}`, which keeps an intrinsic inside its array"
            )


def _check_guards(before: Survey, after: Survey) -> None:
    """A check may go only if an earlier one, of the same thing, stays."""
    for number in before.live.keys() - after.live.keys():
        position, check, node = before.live[number]
        twins = (before.live[other] for other in before.live.keys() & after.live.keys())
        if not any(earlier < position and twin.kind == check.kind and same == node for earlier, twin, same in twins):
            raise Unproved(check.span, f"the {check.kind} check of `{check.span.text}` is no longer made")


def _key(access: Access) -> tuple[type, int] | None:
    why = access.load.checks[access.axis]
    return (
        None if isinstance(why, ir.InRange) else (type(why), (why if isinstance(why, ir.Check) else why.check).number)
    )


def _is_justified(op: ir.Op, access: Access, earlier: dict[tuple[type, int], list[Access]], after: Survey) -> bool:
    why, key = access.load.checks[access.axis], _key(access)
    if key is None:
        return False
    if isinstance(why, ir.Guarded):
        return (why.check.number, access.load.indices[access.axis]) in access.place.guards
    if isinstance(why, ir.Check) and verdicts.is_live(op, why):
        return True
    if isinstance(why, ir.Implied) and (not earlier.get(key) or earlier.get((ir.Check, key[1]))):
        return True  # it may be this pass that vouches for it
    olds = earlier.get(key, ())
    return any(old.place.scopes.keys() <= access.place.scopes.keys() and _is_alike(access, old, after) for old in olds)


def _is_alike(new: Access, old: Access, after: Survey) -> bool:
    """Whether the guards that came before it still do, or can't fail here, and the axis is no shorter."""
    passed, ranges = old.place.last_guard, new.place.ranges
    while passed and (guard := after.live.get(passed.check.number)) and guard[0] >= new.checks_before:
        if not _cannot_fail(passed.check, passed.node, ranges):
            return False
        passed = passed.earlier
    extent, old_extent = new.load.array.shape[new.axis], old.load.array.shape[old.axis]
    return extent == old_extent or ranges.proves(ir.Compare("<=", old_extent, extent))


def _cannot_fail(check: ir.Check, node: Node, ranges: Ranges) -> bool:
    if not isinstance(node, ir.Binary) or node.type != ir.I64:
        return False
    if check.kind == "division":
        return ranges.proves(ir.Compare("!=", node.right, ZERO))
    return (
        check.kind == "overflow" and node.operator in ("+", "-", "*") and ranges.is_bounded(node, ir.I64.bounds[1] - 1)
    )


def _is_covered(op: ir.Op, new: Access, old: Access, before: Survey, after: Survey) -> bool:
    """For an access that has left some scopes: their premises hold, or the same access was proved in the other arms."""

    def is_twin(other: Access) -> bool:
        why = other.load.checks[other.axis]
        is_same = other.place.moment is old.place.moment and other.axis == old.axis and other.load == old.load
        return is_same and isinstance(why, ir.Check) and not verdicts.is_live(op, why)

    def left_by(other: Access) -> set[Scope]:
        scopes = other.place.scopes.items()
        return {
            scope for scope, premise in scopes if scope not in new.place.scopes and not new.place.ranges.proves(premise)
        }

    if isinstance(old.load.checks[old.axis], ir.Guarded):
        return False
    if _is_alike(new, old, after) and not left_by(old):
        return True
    return _leave_no_gap([left_by(one) for one in filter(is_twin, before.accesses) if _is_alike(new, one, after)])


def _leave_no_gap(paths: list[set[Scope]]) -> bool:
    """Whether every way through the branches takes one of the paths."""
    if not (paths and all(paths)):
        return bool(paths)
    shortest = min(paths, key=len)
    origin, _ = min(shortest)
    return all(
        _leave_no_gap(
            [path - {(origin, taken)} for path in paths if path.isdisjoint({(origin, other), (origin, "after")})]
        )
        for taken, other in (("then", "else"), ("else", "then"))
    )
