"""The state of checking one op: where statements go, which names are in scope, and what encloses the current line.

Checking an expression may emit statements, for a reduction or an inlined call. They go to the current block, so code
that must run later, or only sometimes, is checked inside `capture`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from kgen import ir
from kgen.check.mistakes import Mistake, Reported, TooLarge
from kgen.check.values import Argument, Binding, Scope
from kgen.diagnostics import Diagnostic, Span
from kgen.ir.expressions import Demand, Obligation
from kgen.syntax import limits, tree

if TYPE_CHECKING:
    from kgen.check.results import Results

_T = TypeVar("_T")


@dataclass
class Enclosing:
    """A loop around the current statement."""

    kind: str
    variable: ir.Var | None = None
    """What an error reports as its position; a `while` has none."""
    bounds: tuple[tuple[ir.Expr, ir.Expr], ...] = ()
    """Of each variable of a `blocks` or `threads` loop."""
    alone: bool = True
    """Whether it is its statement's only variable."""
    has_break: bool = False
    reads: dict[ir.Var, Span] = field(default_factory=dict)
    accumulations: dict[ir.Var, tuple[str, Span]] = field(default_factory=dict)

    @property
    def is_parallel(self) -> bool:
        return self.kind not in ("for", "while")


@dataclass
class Frame:
    """The op being checked, or a call being inlined into it."""

    node: tree.Function | None
    file_names: Scope
    call: Span | None
    level: int
    """The number of loops around the call."""
    scopes: list[Scope] = field(default_factory=lambda: [{}])
    expired: dict[str, tuple[Binding, Span]] = field(default_factory=dict)
    """Names whose block has ended, with the statement that it belonged to."""
    results: Results | None = None
    returns: dict[ir.Var, Argument] = field(default_factory=dict)
    """What a def returns, by the marker that stands for each `return`."""


class Context:
    def __init__(self, file_names: Scope, node: tree.Function | None = None) -> None:
        self.frames = [Frame(node, file_names, None, 0)]
        self.loops: list[Enclosing] = []
        self.statements: list[ir.Statement] = []
        self.diagnostics: list[Diagnostic] = []
        self.failures = 0
        self.in_body = False
        self.present: frozenset[str] = frozenset()
        """The optional arguments known to be passed."""
        self.implications: dict[ir.Var, tuple[frozenset[str], frozenset[str]]] = {}
        """Those known to be passed when a bool is true, and when it is false."""
        self.counted: dict[ir.Var, ir.Var] = {}
        """For a loop that counts from 0 in place of the spec's, the spec's variable."""
        self.changing: set[ir.Var] = set()
        self.signature_sizes: set[ir.Var] = set()
        self.static: set[ir.Var] = set()
        self.in_blocks: set[ir.Var] = set()
        """The variables declared by or inside a `blocks` loop."""
        self.in_loops: set[ir.Var] = set()
        """Those declared by or inside any loop."""
        self.before_loops: list[ir.Statement] = []
        """What is to stand before the outermost of the current loops."""
        self.ranges: dict[ir.Var, tuple[int, int]] = {}
        self.formulas: dict[ir.Var, ir.Expr] = {}
        """Of the variables that only name some arithmetic on others."""
        self.mentioned: set[str] = set()
        """The arrays named so far."""
        self.private_bounds: dict[str, tuple[tuple[ir.Expr, ir.Expr], ...]] = {}
        self._name_counts: Counter[str] = Counter()
        self._checks = self._size = self._depth = 0

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def attempt(self, action: Callable[[], _T]) -> _T | None:
        """The result of `action`, or None once its mistake is recorded."""
        try:
            return action()
        except TooLarge:
            raise
        except Mistake as mistake:
            self.report(mistake)
        except Reported:
            self.failures += 1
        return None

    def report(self, mistake: Mistake) -> None:
        calls = [frame.call for frame in reversed(self.frames) if frame.call]
        notes = tuple(
            f"in the call at {call.source.name}:{call.line}" for call in dict.fromkeys(calls[:2] + calls[-1:])
        )
        self.diagnostics.append(replace(mistake.diagnostic, notes=notes))
        self.failures += 1

    @contextmanager
    def nested(self, span: Span, levels: int = 1) -> Iterator[None]:
        """Counts a step of the checker's recursion against the limits."""
        self._size += 1
        if self._size > limits.INLINED_SIZE:
            outermost = next((frame.call for frame in self.frames if frame.call), span)
            message = (
                f"with its calls inlined, this op has more than {limits.INLINED_SIZE:,} statements and expressions"
            )
            raise TooLarge(outermost, message, "use a loop where the code repeats, or split the op")
        if self._depth + levels > limits.NESTING:
            message = f"blocks, `elif`s, expressions and calls nest more than {limits.NESTING} deep here"
            raise TooLarge(span, message, "give the inner parts names, or split the op")
        self._depth += levels
        try:
            yield
        finally:
            self._depth -= levels

    def unique(self, name: str, temporary: bool = False) -> str:
        """`name`, numbered unless it is the user's and the first of its spelling."""
        count = self._name_counts[name] = self._name_counts[name] + 1
        return f"{name}#{count}" if temporary or count > 1 else name

    def variable(self, name: str, type_: ir.Type = ir.I64, temporary: bool = False) -> ir.Var:
        variable = ir.Var(self.unique(name, temporary), type_)
        if self.inside("blocks"):
            self.in_blocks.add(variable)
        if self.loops:
            self.in_loops.add(variable)
        return variable

    def check(
        self,
        kind: Obligation | Demand,
        span: Span,
        subject: str | None = None,
        axis: int | None = None,
        message: str | None = None,
    ) -> ir.Check:
        self._checks += 1
        position = tuple(loop.variable for loop in self.loops if loop.variable)
        return ir.Check(self._checks, kind, span, position, subject, axis, message)

    def emit(self, *statements: ir.Statement) -> None:
        self.statements.extend(statements)

    def emit_if(self, condition: ir.Expr | None, statements: list[ir.Statement], span: Span) -> None:
        if condition is None or not statements:
            self.emit(*statements)
        else:
            self.emit(ir.If(condition, tuple(statements), (), span))

    @contextmanager
    def capture(self, present: frozenset[str] = frozenset()) -> Iterator[list[ir.Statement]]:
        """Collects the statements emitted meanwhile, which run only if the arguments in `present` were passed."""
        outer, outer_present = self.statements, self.present
        self.statements, self.present = [], outer_present | present
        try:
            yield self.statements
        finally:
            self.statements, self.present = outer, outer_present

    @contextmanager
    def scope(self, owner: Span) -> Iterator[Scope]:
        frame = self.frame
        frame.scopes.append({})
        try:
            yield frame.scopes[-1]
        finally:
            frame.expired.update({name: (binding, owner) for name, binding in frame.scopes.pop().items()})

    @contextmanager
    def call(self, node: tree.Function, file_names: Scope, span: Span) -> Iterator[Frame]:
        """Enters a def or an op that is being inlined."""
        chain = [frame.node for frame in self.frames if frame.node]
        if node in chain:
            cycle = " -> ".join(function.name.text for function in (*chain[chain.index(node) :], node))
            raise Mistake(
                span, f"`{node.name.text}` calls itself: {cycle}", "calls are inlined, so write a loop instead"
            )
        self.frames.append(Frame(node, file_names, span, len(self.loops)))
        try:
            with self.nested(span):
                yield self.frame
        finally:
            self.frames.pop()

    def local(self, name: str) -> Binding | None:
        return next((scope[name] for scope in reversed(self.frame.scopes) if name in scope), None)

    def bind(self, name: str, binding: Binding) -> None:
        self.frame.scopes[-1][name] = binding

    def inside(self, *kinds: str) -> Enclosing | None:
        """The innermost loop of one of `kinds`."""
        return next((loop for loop in reversed(self.loops) if loop.kind in kinds), None)

    def parallel_since(self, level: int) -> Enclosing | None:
        """The outermost parallel loop that is inside `level` loops."""
        return next((loop for loop in self.loops[level:] if loop.is_parallel), None)
