"""The IR's type rules."""

from __future__ import annotations

from kgen import ir
from kgen.ir.intrinsics import is_well_typed
from kgen.ir.types import I128, U64, derive, possible, same, wide
from kgen.ir.walk import Node


def _computes(type_: ir.Type) -> bool:
    return same(type_, wide(type_))


def has_valid_types(node: Node) -> bool:
    """Of the node itself. One of a kind that isn't listed here has none."""
    match node:
        case ir.Var() | ir.Const() | ir.Cast():
            return True
        case ir.Load():
            is_complete = len(node.indices) == len(node.array.shape) == len(node.checks)
            return is_complete and all(index.type == ir.I64 or U64 in possible(index.type) for index in node.indices)
        case ir.Binary():
            left = node.left.type
            result = derive("floating", left) if node.operator == "/" else left
            return (
                _computes(left)
                and same(node.type, result)
                and (node.operator in ("<<", ">>") or same(left, node.right.type))
            )
        case ir.Compare():
            return _computes(node.left.type) and same(node.left.type, node.right.type)
        case ir.Unary():
            return same(node.type, node.operand.type) and (node.operator != "not" or node.type == ir.BOOL)
        case ir.Logic():
            return node.left.type == node.right.type == ir.BOOL
        case ir.Select():
            return (
                node.condition.type == ir.BOOL
                and same(node.then.type, node.type)
                and same(node.otherwise.type, node.type)
            )
        case ir.Math():
            return ir.MATH_ARITY.get(node.function) == len(node.arguments)
        case ir.Intrinsic():
            return is_well_typed(node)
        case ir.If() | ir.While() | ir.Require():
            return node.condition.type == ir.BOOL
        case ir.Guard():
            return node.fails.type == node.can_fail.type == ir.BOOL
        case ir.Declare() | ir.Assign():
            return same(node.variable.type, node.value.type)
        case ir.Store():
            return same(node.target.type, node.value.type)
        case ir.Accumulate():
            # A total may be held in a wider type than its terms, and be accumulated into another.
            widest = (derive("exact", derive("extended", one.type)) for one in (node.target, node.value))
            return same(*widest) or I128 in possible(node.target.type)
        case ir.Loop():
            return node.variable.type == node.start.type == node.stop.type == (node.step or node.stop).type == ir.I64
        case ir.Allocate():
            return node.fill is None or same(node.array.element, node.fill.type)
        case ir.ArgReduce():
            return same(node.best.type, node.value.type)
        case ir.Offsets():
            return node.count.type == node.term.type == ir.I64
        case ir.Argsort():
            return node.count.type == ir.I64
    return isinstance(node, _UNCONSTRAINED)


_UNCONSTRAINED = (
    *(ir.Limit, ir.Chosen, ir.Present, ir.IsType, ir.ArrayRef),
    *(ir.Break, ir.Continue, ir.Verify, ir.Settle, ir.Evaluate, ir.Barrier, ir.ForEachSlot),
)
