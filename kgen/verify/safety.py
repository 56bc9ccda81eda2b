"""Compares what a pass made with what it was given."""

from __future__ import annotations

from collections import defaultdict

from kgen import ir
from kgen.analysis import verdicts
from kgen.ir.printer import format_expr
from kgen.verify.errors import Invalid
from kgen.verify.survey import Access, Survey


def check_safety(op: ir.Op, before: Survey, after: Survey, restructures: bool = False) -> None:
    _check_guards(before, after)
    earlier: defaultdict[tuple[type, int], list[Access]] = defaultdict(list)
    for access in before.accesses:
        if (key := _key(access)) is not None:
            earlier[key].append(access)
    for access in after.accesses:
        if restructures and _key(access) in earlier:
            continue
        index, extent = access.load.indices[access.axis], access.load.array.shape[access.axis]
        if not _is_justified(op, access, earlier, after) and not access.place.ranges.is_within(index, extent):
            problem = f"nothing shows that `{format_expr(access.load)}` is inside its array on axis {access.axis}"
            raise Invalid(access.span, problem)
    for demand, place, span in after.demands:
        if not place.ranges.proves(demand):
            raise Invalid(
                span, f"nothing shows that `{format_expr(demand)}`, which keeps an intrinsic inside its array"
            )


def _check_guards(before: Survey, after: Survey) -> None:
    """A check may go only if an earlier one, of the same thing, stays."""
    for number in before.live.keys() - after.live.keys():
        position, check, node = before.live[number]
        twins = (before.live[other] for other in before.live.keys() & after.live.keys())
        if not any(earlier < position and twin.kind == check.kind and same == node for earlier, twin, same in twins):
            raise Invalid(check.span, f"the {check.kind} check of `{check.span.text}` is no longer made")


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
    return any(_stands_as(access, old, after) for old in earlier.get(key, ()))


def _stands_as(new: Access, old: Access, after: Survey) -> bool:
    """Whether all that could be assumed at the old place still can, and the axis is no shorter."""
    guard = after.live.get(old.place.last_guard) if old.place.last_guard is not None else None
    extent, old_extent = new.load.array.shape[new.axis], old.load.array.shape[old.axis]
    return (
        old.place.scopes <= new.place.scopes
        and (guard is None or guard[0] < new.checks_before)
        and (extent == old_extent or new.place.ranges.proves(ir.Compare("<=", old_extent, extent)))
    )
