"""Whole specs, and the statements that stand only at an op's top level."""

from dataclasses import replace

from kgen import ir
from kgen.ir.types import I64
from tests.fuzz import chain_idioms, cpu_idioms, cuda_idioms, expressions, idioms, nest_idioms, statements, updates
from tests.fuzz.expressions import value
from tests.fuzz.scopes import Draft, File, Scope
from tests.fuzz.signatures import SIZES, Variable, are_known_at_call, words_in
from tests.fuzz.statements import block, indented, threads_loop

OP_NAME = "fuzzed"


def generate(seed):
    """A spec whose last op is `OP_NAME`, and that op's signature."""
    file = File(seed)
    dice = file.dice
    op = Draft(file, fuel=dice.choice((0, 1, 2, 3, 4, 5, 7)), mutates=dice.chance(0.25))
    body = _body(op, _TOP_LEVEL | {_op_call: 1} | FURTHER_SHAPES, dice.choice((1, 1, 1, 2, 2, 3)))
    if not any(line.startswith("op ") for line in file.preamble):
        op.signature.groups = [size for size in SIZES if dice.chance(0.12) and op.signature.may_be_group(size)][:2]
    body[:0] = ['"""Text such as */ and {{ stays text."""'] * dice.chance(0.02)
    lines = [*file.preamble, *["@proved"] * dice.chance(0.015), *_op_lines(op, OP_NAME, body)]
    return "\n".join(lines) + "\n", op.signature


def _body(op, makers, statement_count):
    scope, lines = Scope(op), []
    for _ in range(statement_count):
        lines += scope.attempt(makers)
    if not op.signature.results and not any(argument.writable for argument in op.signature.arguments):
        lines += statements.parallel_loop(scope)
    _bind_type_parameters(scope, [*op.opening, *lines])
    return [*op.opening, *lines]


def _bind_type_parameters(scope, body):
    """Each needs an array that says what it is."""
    signature = scope.op.signature
    for element in scope.file.elements:
        is_used = element.name in words_in(" ".join(body)) or element in signature.type_parameters()
        is_bound = any(argument.element == element and argument.shape for argument in signature.arguments)
        if isinstance(element, ir.TypeParameter) and is_used and not is_bound:
            scope.argument("x", element, ("N",))


def _op_lines(op, name, body):
    return [*op.signature.lines(name, body), *(f"    {line}" for line in body)]


def _scalar_then_loop(scope):
    return statements.statement(scope) + statements.parallel_loop(scope)


def _host_control(scope):
    """A sequential loop or a branch around kernels."""
    if scope.dice.chance(0.5):
        header, inner = statements.loop_header(scope, "for")
    else:
        test, inner = expressions.guarded(scope, 1)
        header = f"if {test}"
    before = statements.statement(inner) if scope.dice.chance(0.5) else []
    return indented(header, before + inner.attempt({statements.parallel_loop: 5, _blocks: 1, idioms.scan: 1}))


def _blocks(scope):
    dice, file = scope.dice, scope.file
    team = (scope.extent(), *["2"] * dice.chance(0.15))
    header, inner = statements.grid_header(scope, "blocks", (scope.extent(), *["2"] * dice.chance(0.1)))
    inner.block_team, inner.nesting, lines = team, 1, []
    element, depth = scope.element(), len(inner.loops)
    items = Variable(file.name("items"), element, (dice.choice("12S"),), writable=True, depth=depth, team=team)
    stage = Variable(file.name("stage"), element, team, writable=True, depth=depth)
    for array, space in ((items, "private"), (stage, "shared")):
        if dice.chance(0.5 if array.team else 0.85):
            lines.append(f"{array.name} = {space}({element.name}, {', '.join(array.shape)})")
            inner.local_arrays.append(array)
    lines += threads_loop(inner)
    if len(inner.local_arrays) - len(scope.local_arrays) == 2 and len(team) == 1 and dice.chance(0.2):
        helper = dice.choice(("rotate", "offset"))
        alias = file.name(helper)
        file.preamble.insert(0, f"from kgen.shuffle import {helper} as {alias}")
        lines.append(f"{alias}({items.name}, {stage.name}, {value(inner, I64, 0)})")
    lines += block(inner) if dice.chance(0.6) else []
    return indented(header, lines + threads_loop(inner) + _show(inner, stage))


def _show(scope, stage):
    """Copies a shared array to a result, each element by another thread than may have written it."""
    counters = [index for index in scope.indices if index.is_counter and index.separates]
    if stage not in scope.local_arrays:
        return []
    names = [scope.file.name("t") for _ in stage.shape]
    axes = list(zip(names, stage.shape, strict=True))
    result = scope.result(stage.element, (*(index.extent for index in counters), *stage.shape))
    place = f"{result.name}[{', '.join([*(index.text for index in counters), *names])}]"
    mirrored = ", ".join(f"{extent} - 1 - {name}" for name, extent in axes)
    header = "threads " + ", ".join(f"{name} in 0..{extent}" for name, extent in axes)
    return indented(header, [f"{place} = {stage.name}[{mirrored}]"])


def _constant(scope):
    name = scope.file.name("LIMIT")
    scope.file.preamble.insert(0, f"const {name} = {scope.dice.choice(('2', '1 << 4', '-3'))}")
    return [statements.new_scalar(scope, I64, f"{value(scope, I64, 0)} + {name}"), *statements.parallel_loop(scope)]


def _copy(scope):
    """A result that starts as a copy of a whole array."""
    arrays = [array for array in scope.arrays if array.shape and are_known_at_call(*array.shape)]
    source = scope.dice.choice(arrays) if arrays else scope.argument("x", scope.element(), (scope.extent(),))
    scope.op.arrays.append(result := scope.result(source.element, source.shape))
    return [f"{result.name} = {source.name}", *statements.parallel_loop(scope)]


def _op_call(scope):
    """Calls a new op, passing on arguments of its own, which it may state less about."""
    file, signature = scope.file, scope.op.signature
    callee, name = Draft(file, fuel=1, mutates=scope.op.mutates), file.name("callee")
    body = _body(callee, {statements.parallel_loop: 5, idioms.rows: 1, idioms.sort: 1}, 1)
    file.preamble += _op_lines(callee, name, body)
    passed = callee.signature
    for argument in passed.arguments:
        is_stated = not argument.indexes or scope.dice.chance(0.5)
        signature.arguments.append(argument if is_stated else replace(argument, stated=None))
    signature.choices |= passed.choices
    names = [*(argument.name for argument in passed.arguments), *passed.passed_sizes, *passed.choices]
    call = f"{name}({', '.join(f'{name}={name}' for name in names)})"
    if not passed.results:
        return [call]
    if any(result.name.startswith(statements.ROUGH) for result in passed.results) or scope.dice.chance(0.4):
        signature.results += passed.results
    else:
        scope.local_arrays += [replace(result, writable=False) for result in passed.results if result.shape]
    return [f"{', '.join(result.name for result in passed.results)} = {call}", *statements.parallel_loop(scope)]


_TOP_LEVEL = {
    statements.parallel_loop: 9,
    statements.statement: 3,
    _scalar_then_loop: 2,
    _host_control: 1.5,
    idioms.rows: 2,
    idioms.filtered: 1,
    idioms.rivals: 0.6,
    idioms.searches: 0.5,
    idioms.short_nest: 0.6,
    _blocks: 3,
    idioms.scan: 0.4,
    idioms.expansion: 1.3,
    idioms.sort: 0.7,
    cpu_idioms.stencil: 0.4,
    cpu_idioms.boundaries: 0.6,
    cpu_idioms.validation: 1,
    cpu_idioms.first_position: 0.6,
    cpu_idioms.ragged_rows: 0.5,
    cpu_idioms.reread_rows: 0.5,
    cpu_idioms.selection: 0.3,
    cpu_idioms.padded_rows: 0.3,
    cpu_idioms.copies: 0.6,
    cuda_idioms.selection: 0.5,
    cuda_idioms.elementwise: 0.7,
    cuda_idioms.row_after_index: 0.5,
    cuda_idioms.padded_tiles: 0.4,
    cuda_idioms.run_starts: 0.5,
    _constant: 0.3,
    _copy: 0.5,
    statements.require: 0.4,
}
# New shapes go here. The searches for planted bugs leave these out, so that their seeds keep their specs.
FURTHER_SHAPES = {
    updates.few_rows: 3,
    updates.one_row_each: 0.6,
    updates.recurrence: 0.6,
    updates.writes_then_tests: 3,
    idioms.checked_sum: 0.5,
    idioms.flattened: 0.3,
    idioms.flags: 0.3,
    chain_idioms.recurrence: 0.4,
    chain_idioms.merge: 0.3,
    chain_idioms.descent: 0.2,
    chain_idioms.byte_window: 0.4,
    chain_idioms.window_sum: 0.2,
    nest_idioms.contraction: 0.6,
    nest_idioms.time_steps: 0.5,
    nest_idioms.sweeps: 0.5,
    cuda_idioms.row_passes: 0.8,
}
