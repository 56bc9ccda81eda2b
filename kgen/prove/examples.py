"""Small calls that show a mistake: found by the solver, and for a failing check, confirmed by the interpreter."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgen import ir
from kgen.interpret import Fault, OutOfSteps, interpret
from kgen.interpret.arithmetic import dtype_of
from kgen.prove.execute import Execution
from kgen.prove.paths import Claim
from kgen.prove.signature import Argument
from kgen.prove.solver import solve
from kgen.prove.terms import Term, all_of, applications, within
from kgen.prove.values import is_whole, selector

Model = Mapping[Term, int]

_BOUNDS = (1, 2, 3, 4, 8, 32, 128, 1024)
_MOST_ELEMENTS = 1 << 21
_MOST_STEPS = 200_000


def small_model(execution: Execution, formulas: Sequence[Term], watch: Sequence[Term]) -> Model | None:
    """A model of `formulas` with sizes and then data as near 0 as is easy. It has `watch`, and all of the inputs."""
    signature = execution.signature
    formulas = [*formulas, *execution.knowledge.instances(formulas)]
    data = [term for term in applications(*formulas) if term.symbol.role == "argument"]
    inputs = [*signature.sizes.values(), *signature.scalars.values(), *signature.options.values()]
    watch = [*watch, *inputs, *signature.present.values(), *data, *(index for term in data for index in term.args)]
    answer = solve(formulas, watch)
    for group in (signature.sizes.values(), [*signature.scalars.values(), *data]):
        for bound in _BOUNDS:
            small = all_of(within(term, 0 if bound == 1 else -bound, bound + 1) for term in group)
            if (smaller := solve([*formulas, small], watch)).status == "possible":
                formulas.append(small)
                answer = smaller
                break
    return answer.values if answer.status == "possible" else None


def describe_call(execution: Execution, model: Model, mentioned: Sequence[Term]) -> list[str]:
    """The sizes in a model, and those other inputs that the terms in `mentioned` depend on."""
    signature, relevant = execution.signature, applications(*mentioned)
    parts = [f"{ir.spelled(variable.name)} = {model[term]}" for variable, term in signature.sizes.items()]
    for variable, term in signature.scalars.items():
        if term in relevant and is_whole(variable.type):
            value = str(bool(model[term])).lower() if variable.type == ir.BOOL else model[term]
            parts.append(f"{variable.name} = {value}")
    chosen = {option.argument for option, term in signature.options.items() if term in relevant}
    parts += [f'{o.argument} = "{o.option}"' for o, t in signature.options.items() if o.argument in chosen and model[t]]
    for name, passed in signature.present.items():
        if applications(passed)[0] in relevant:
            parts.append(f"{name} is {'not ' if model[passed] else ''}none")
    for argument in signature.arrays:
        if is_whole(argument.array.element):
            elements = _elements(argument, {term: model[term] for term in relevant if term in model}, model)
            for position, number in sorted(elements.items()):
                value = str(bool(number)).lower() if argument.array.element == ir.BOOL else number
                parts.append(f"{argument.array.name}[{', '.join(map(str, position))}] = {value}")
    return parts


def _elements(argument: Argument, values: Model, model: Model) -> dict[tuple[int, ...], int]:
    loads = (term for term in values if term.op == "apply" and term.symbol is argument.contents)
    return {tuple(model[index] for index in load.args): values[load] for load in loads}


def confirmed_failure(op: ir.Op, execution: Execution, claim: Claim) -> tuple[Fault, list[str]] | None:
    """A fault of the claim's check that the interpreter really raised, and the call that made it."""
    signature = execution.signature
    ends = [end for v in execution.verified for end in (v.allowed.low, v.allowed.high) if end is not None]
    extents = [extent for argument in signature.arrays for extent in argument.shape]
    watch = [*map(selector, op.type_parameters), *extents, *ends]
    model = small_model(execution, [*claim.path.facts, ~claim.goal], watch)
    if model is None or any(model[size] > _BOUNDS[-1] for size in signature.sizes.values()):
        return None

    types = {parameter.name: parameter.choices[model[selector(parameter)]] for parameter in op.type_parameters}
    values: dict[str, Any] = {variable.name: model[term] for variable, term in signature.sizes.items()}
    values |= {
        variable.name: model[term] if is_whole(variable.type) else 1 for variable, term in signature.scalars.items()
    }
    values |= {option.argument: option.option for option, term in signature.options.items() if model[term]}
    absent = [name for name, passed in signature.present.items() if not model[passed]]
    for argument in signature.arrays:
        if argument.array.name not in absent:
            if math.prod(model[extent] for extent in argument.shape) > _MOST_ELEMENTS:
                return None
            element = ir.types.resolve(argument.array.element, types)
            values[argument.array.name] = _contents(argument, execution, model).astype(dtype_of(element))
    try:
        interpret(op, types, values | dict.fromkeys(absent), max_steps=_MOST_STEPS)
    except Fault as fault:
        if fault.check == claim.check:
            return fault, describe_call(execution, model, [claim.path.reach, claim.goal])
    except (OutOfSteps, MemoryError):
        pass
    return None


def _contents(argument: Argument, execution: Execution, model: Model) -> np.ndarray[Any, Any]:
    """The elements that the model has, among others that are likely to meet the array's invariants."""
    shape = [model[extent] for extent in argument.shape]
    invariants = {v.check.kind: v.allowed for v in reversed(execution.verified) if v.array == argument.array}
    ends = invariants.get("partitions") or invariants.get("range")
    low = model[ends.low] if ends and ends.low is not None else 0
    contents = (low + np.arange(math.prod(shape)) * ("unique" in invariants)).reshape(shape)
    if is_whole(argument.array.element):
        for position, value in _elements(argument, model, model).items():
            if all(0 <= index < extent for index, extent in zip(position, shape, strict=True)):
                contents[position] = np.array(value).astype(np.int64)
    return np.maximum.accumulate(contents) if invariants.keys() & {"sorted", "partitions"} else contents
