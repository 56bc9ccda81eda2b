"""How long a call that is too large to interpret may take, and whether its float sums are exact.

Both come from bounds on magnitudes. A bound is infinite unless the value is sure to be a whole number.
"""

import math
from collections import defaultdict

import numpy as np

from kgen import ir
from kgen.ir.types import ELEMENTS, resolve
from kgen.ir.walk import children, variables_in, walk
from tests.fuzz.signatures import SIZES, STATIC_SIZE

_EXACT_IN_F32 = 1 << 24
_LAUNCH = 500
"""In statements."""


class Estimate:
    def __init__(self, op, binding):
        self._types = {name: ELEMENTS[element] for name, element in binding.types.items()}
        given = {parameter.name: value for parameter, value in zip(op.parameters, binding.values, strict=True)}
        self._given = {name: _magnitude(value) for name, value in (given | binding.sizes).items()}
        sizes = (self._given.get(size, 0) for size in (*SIZES, STATIC_SIZE))
        self._longest = 3 * max((1, *sizes, *map(max, binding.shapes.values())))
        """No generated loop is longer."""
        self._sources, self._sums = defaultdict(list), defaultdict(list)
        """By name: the values that a variable or array is given, and the statements that add to it."""
        self._bounds = {}
        for node in walk(op.body):
            self._note(node)
        self._times = dict(self._counted(op.body, 1))
        self.work = sum(self._times.values()) + _LAUNCH * sum(self._times[id(loop)] for loop in _launched(op.body))
        """The most statements that the call runs."""

    @property
    def is_exact(self):
        """Whether every float accumulation gives the same in any order."""
        for name, sums in self._sums.items():
            if self._kind(sums[0][1].type) == "float":
                terms = sum(self._times[id(statement)] * self._bound(term) for statement, term in sums)
                if not self._start(name) + terms < _EXACT_IN_F32:
                    return False
        return True

    def _note(self, node):
        match node:
            case ir.Assign(variable, value) if variable in variables_in(value):
                is_sum = isinstance(value, ir.Binary) and value.operator in ("+", "-") and value.left == variable
                if is_sum:
                    self._sums[variable.name].append((node, value.right))
                else:
                    self._sources[variable.name].append(None)
            case ir.Declare(variable, value) | ir.Assign(variable, value):
                self._sources[variable.name].append(value)
            case ir.Accumulate(target, operator, value):
                name = target.name if isinstance(target, ir.Var) else target.array.name
                if operator in ("+", "-", "*"):
                    self._sums[name].append((node, value))
                self._sources[name] += (
                    [value] if operator in ("min", "max", "last") else [None] * (operator not in "+-")
                )
            case ir.Store(target, value):
                self._sources[target.array.name].append(value)
            case ir.Allocate(array, fill):
                self._sources[array.name].append(fill or ir.Const(0, ir.I64))
            case ir.Loop():
                self._sources[node.variable.name] += [node.start, node.stop]
            case ir.Offsets() | ir.Argsort():
                self._sources[node.variable.name].append(node.count)
            case ir.ArgReduce():
                self._sources[node.best.name].append(node.value)
                self._sources[node.winner.name].append(node.candidate)

    def _kind(self, type_):
        return resolve(type_, self._types).kind

    def _start(self, name):
        """The bound on a variable or array, but for what is added to it."""
        known = [*map(self._bound, self._sources[name]), *[self._given.get(name)] * (name in self._given)]
        return max(known, default=math.inf)

    def _named(self, name):
        if name not in self._bounds:
            self._bounds[name] = math.inf  # while it is worked out, in case it depends on itself
            self._bounds[name] = math.inf if name in self._sums else self._start(name)
        return self._bounds[name]

    def _bound(self, expr):
        match expr:
            case None:
                return math.inf
            case _ if self._kind(expr.type) == "bool":
                return 1
            case ir.Const(value):
                return _magnitude(value)
            case ir.Var(name) | ir.Load(ir.Array(name)):
                return self._named(name)
            case ir.Select(_, left, right) | ir.Binary("min" | "max", left, right):
                return max(self._bound(left), self._bound(right))
            case _ if self._kind(expr.type) == "unsigned":  # it may wrap
                return math.inf
            case ir.Cast(operand) | ir.Unary("-" | "abs", operand):
                return self._bound(operand)
            case ir.Binary("+" | "-", left, right):
                return self._bound(left) + self._bound(right)
            case ir.Binary("*", left, right):
                return max(self._bound(left), 1) * max(self._bound(right), 1)
            case ir.Binary("%" | "//", left, right) if self._kind(expr.type) == "signed":
                return self._bound(right if expr.operator == "%" else left)
        return math.inf

    def _trips(self, stop):
        if isinstance(stop, ir.Binary) and stop.operator == "min":
            return min(self._trips(stop.left), self._trips(stop.right))
        return min(self._bound(stop), self._longest)

    def _counted(self, block, times):
        """Each statement's `id`, and how often it may run."""
        for statement in block:
            yield id(statement), times
            match statement:
                case ir.If():
                    yield from self._counted((*statement.then, *statement.otherwise), times)
                case ir.Loop():
                    yield from self._counted(statement.body, times * self._trips(statement.stop))
                case ir.Offsets() | ir.Argsort():
                    yield id(statement), times * self._trips(statement.count)
                    yield from self._counted(statement.body, times * self._trips(statement.count))
                case ir.While():  # a generated one counts up to an extent, or down from one
                    ends = (
                        end for var in variables_in(statement.condition) for end in self._sources[var.name][:1] or [var]
                    )
                    yield from self._counted(statement.body, times * max(map(self._trips, ends), default=1))
                case ir.Allocate():
                    yield id(statement), times * math.prod(map(self._trips, statement.array.shape))


def _launched(block):
    for statement in block:
        if isinstance(statement, ir.Loop) and statement.is_parallel:
            yield statement
        elif isinstance(statement, ir.Loop | ir.While | ir.If):
            yield from _launched(children(statement))


def _magnitude(value):
    if value is None or isinstance(value, str):
        return 0
    numbers = np.abs(np.asarray(value).astype(np.float64))
    return float(numbers.max(initial=0)) if (numbers == np.floor(numbers)).all() else math.inf
