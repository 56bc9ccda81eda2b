"""What the IR's docstrings promise the stages after the checker, as assertions."""

from dataclasses import dataclass, replace

from kgen import ir
from kgen.ir.types import U64, derive, possible, same, wide
from kgen.ir.walk import assigned_in, checks_in, children, find, variables_in, walk


def assert_well_formed(op):
    numbers = [check.number for check in checks_in(op.body)]
    assert len(numbers) == len(set(numbers)), "a check stands in two places"
    given = {size.variable for size in op.sizes}
    for parameter in op.parameters:
        if isinstance(parameter, ir.ScalarParameter):
            given.add(parameter.variable)
        elif isinstance(parameter, ir.ArrayParameter):
            given.add(parameter.array)
    made = [thing for node in walk(op.body) if (thing := _made_by(node))]
    names = [thing.name for thing in (*given, *made)]
    assert len(names) == len(set(names)), "a name is declared twice"
    outermost = {statement.array for statement in op.body if isinstance(statement, ir.Allocate)}
    assert all(result.array in outermost for result in op.results)
    counters = {node.variable for node in walk(op.body) if isinstance(node, ir.Loop | ir.Offsets | ir.Argsort)}
    assert not assigned_in(op.body) & (given | counters)
    for node in walk(op.body):
        _check_types(node)
    _Place(frozenset(given), frozenset(assigned_in(op.body))).block(op.body)


def _made_by(node):
    if isinstance(node, ir.Declare | ir.Loop):
        return node.variable
    return node.array if isinstance(node, ir.Allocate | ir.Offsets | ir.Argsort) else None


def _computes(type_):
    return same(type_, wide(type_))


def _check_types(node):
    match node:
        case ir.Var():
            assert _computes(node.type)
        case ir.Load():
            assert len(node.indices) == len(node.array.shape) == len(node.checks)
            assert all(index.type == ir.I64 or U64 in possible(index.type) for index in node.indices)
        case ir.Binary():
            assert _computes(node.left.type)
            assert node.operator in ("<<", ">>") or same(node.left.type, node.right.type)
            assert same(node.type, derive("floating", node.left.type) if node.operator == "/" else node.left.type)
        case ir.Compare():
            assert _computes(node.left.type) and same(node.left.type, node.right.type)
        case ir.Logic():
            assert node.left.type == node.right.type == ir.BOOL
        case ir.Select():
            assert node.condition.type == ir.BOOL
            assert same(node.then.type, node.type) and same(node.otherwise.type, node.type)
        case ir.If() | ir.While() | ir.Require():
            assert node.condition.type == ir.BOOL
        case ir.Declare() | ir.Assign():
            assert same(node.variable.type, node.value.type)
        case ir.Store():
            assert same(node.target.type, node.value.type)
        case ir.Accumulate():
            assert same(node.target.type, node.value.type) or same(wide(node.target.type), node.value.type)
        case ir.Loop():
            assert node.start.type == node.stop.type == ir.I64
        case ir.Allocate() if node.fill:
            assert same(node.array.element, node.fill.type)


@dataclass(frozen=True)
class _Place:
    visible: frozenset
    changing: frozenset
    loops: tuple = ()
    beyond_parallel: frozenset = frozenset()
    """What was declared outside the innermost parallel loop."""

    def block(self, block):
        place = self
        for statement in block:
            place.statement(statement)
            if not isinstance(statement, ir.Loop) and (thing := _made_by(statement)):
                place = replace(place, visible=place.visible | {thing})
        return place

    def expression(self, expr):
        assert variables_in(expr) | {load.array for load in find(expr, ir.Load)} <= self.visible
        assert all(self.visible.issuperset(check.position) for check in checks_in(expr))

    def plain(self, *exprs):
        for expr in filter(None, exprs):
            self.expression(expr)
            assert expr.type == ir.I64 and not checks_in(expr) and not find(expr, ir.Load)
            assert not variables_in(expr) & self.changing

    def enter(self, kind, variable=None):
        beyond = self.beyond_parallel if kind in ("for", "while") else self.visible
        return _Place(self.visible | {variable}, self.changing, (*self.loops, kind), beyond)

    def statement(self, statement):
        match statement:
            case ir.Declare():
                self.expression(statement.value)
                return
            case ir.Offsets() | ir.Argsort():
                assert not self.loops
                self.plain(statement.count)
                self.enter("parallel", statement.variable).block(statement.body).expression(statement.term)
                return
            case ir.Loop():
                if statement.kind in ("blocks", "threads"):
                    self.plain(statement.start, statement.stop)
                    assert "parallel" not in self.loops and (statement.kind == "blocks" or "blocks" in self.loops)
                assert statement.step is None or statement.kind == "for"
                self.expression((statement.start, statement.stop, statement.step or statement.stop))
                self.enter(statement.kind, statement.variable).block(statement.body)
                return
            case ir.While():
                self.enter("while").block(statement.body)
            case ir.If():
                self.block(statement.then)
                self.block(statement.otherwise)
            case ir.Assign():
                assert statement.variable not in self.beyond_parallel
            case ir.Accumulate(target=ir.Var() as variable):
                assert variable in self.beyond_parallel
            case ir.Allocate():
                self.plain(*statement.array.shape)
            case ir.Settle():
                assert statement.subject in self.visible
            case ir.Verify():
                assert not self.loops and statement.subject in self.visible
                self.plain(statement.low, statement.high, statement.padding)
            case ir.Break():
                assert self.loops[-1] in ("for", "while")
            case ir.Continue():
                assert self.loops
        for child in children(statement):
            if isinstance(child, ir.Expr):
                self.expression(child)
