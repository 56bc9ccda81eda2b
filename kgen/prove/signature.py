"""What a call that has been bound is known to be: its sizes, scalars, choices and arrays, as symbols."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kgen import ir
from kgen.ir.walk import find
from kgen.prove.evaluate import Evaluator
from kgen.prove.terms import ONE, TRUE, ZERO, Symbol, Term, all_of, equal, implies, lift, linear, product, select
from kgen.prove.values import bounds


@dataclass(frozen=True, eq=False)
class Argument:
    array: ir.Array
    contents: Symbol
    shape: Sequence[Term]


@dataclass
class Signature:
    sizes: dict[ir.Var, Term] = field(default_factory=dict)
    scalars: dict[ir.Var, Term] = field(default_factory=dict)
    options: dict[ir.Chosen, Term] = field(default_factory=dict)
    present: dict[str, Term] = field(default_factory=dict)
    """For each optional argument, whether it was passed."""
    arrays: list[Argument] = field(default_factory=list)
    facts: tuple[Term, ...] = ()


def within_limit(shape: Sequence[Term]) -> Term:
    return all_of([*(extent >= 0 for extent in shape), product(shape) <= ir.SIZE_LIMIT])


def _in_host_test(scalar: ir.ScalarParameter) -> ir.Expr | None:
    variable = scalar.variable
    if variable.type not in (ir.I64, ir.BOOL):
        return None
    absent = ir.Const(0 if variable.type == ir.I64 else False, variable.type)
    return ir.Select(ir.Present(scalar.name), variable, absent, variable.type) if scalar.optional else variable


def bind(op: ir.Op, evaluator: Evaluator) -> Signature:
    """Puts the arguments into the evaluator's state."""
    signature, state, symbol = Signature(), evaluator.state, evaluator.knowledge.symbol
    for variable in (size.variable for size in op.sizes):
        signature.sizes[variable] = symbol(variable.name, ZERO, lift(ir.SIZE_LIMIT), "input", variable)()
    for scalar in (parameter for parameter in op.parameters if isinstance(parameter, ir.ScalarParameter)):
        ends = bounds(scalar.element) if scalar.role == "value" else (ZERO, lift(ir.SIZE_LIMIT))
        group = signature.scalars if scalar.role == "value" else signature.sizes
        group[scalar.variable] = symbol(scalar.name, *ends, "input", _in_host_test(scalar))()
    state.values |= signature.sizes | signature.scalars

    for parameter in op.parameters:
        if isinstance(parameter, ir.ChoiceParameter):
            options = [ir.Chosen(parameter.name, option) for option in parameter.options]
            signature.options |= {option: symbol(option.option, ZERO, ONE, "input", option)() for option in options}
            state.assume(equal(linear((signature.options[option], 1) for option in options), 1))
        elif not isinstance(parameter, ir.RankParameter):
            present = ir.Present(parameter.name)
            evaluator.inputs[present] = ONE
            if parameter.optional:
                evaluator.inputs[present] = symbol(parameter.name, ZERO, ONE, "input", present)()
                signature.present[parameter.name] = evaluator.inputs[present] > 0
    evaluator.inputs.update(signature.options.items())

    for array in (parameter.array for parameter in op.parameters if isinstance(parameter, ir.ArrayParameter)):
        state.contents[array] = symbol(array.name, *bounds(array.element), "argument")
        shape, passed = evaluator.shape(array), signature.present.get(array.name, TRUE)
        signature.arrays.append(Argument(array, state.contents[array], shape))
        state.assume(implies(passed, within_limit(shape)))
        for axis, extent in enumerate(shape):
            evaluator.inputs[ir.Extent(array.name, axis)] = select(passed, extent, ZERO)
    for size in op.sizes:
        # For any other size this equation says only what the shapes do.
        if any(extent.argument in signature.present for extent in find(size.value, ir.Extent)):
            state.assume(equal(signature.sizes[size.variable], evaluator.value(size.value)))
    signature.facts = tuple(state.path.facts)
    return signature
