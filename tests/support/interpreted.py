"""Calling a checked op through the interpreter as one calls a generated op, for valid arguments."""

import math

import numpy as np

from kgen import ir
from kgen.check import check_source
from kgen.diagnostics import Source, SpecError
from kgen.interpret import evaluate_exact, interpret
from kgen.interpret.arithmetic import dtype_of


def checked_ops(text, folder=None):
    checked = check_source(Source("test.kg", text), folder)
    if checked.diagnostics:
        raise SpecError(checked.diagnostics)
    return {op.name: op for op in checked.ops}


def call(op, *arguments, max_steps=None, **named):
    """Binds types, groups and sizes, and returns one result bare or several as a tuple."""
    values = {parameter.name: getattr(parameter, "default", None) for parameter in op.parameters}
    values |= dict(zip(values, arguments, strict=False)) | named
    ranks = {p.group: values[p.name] for p in op.parameters if isinstance(p, ir.RankParameter)}
    types, groups = {}, {}
    arrays = [p for p in op.parameters if isinstance(p, ir.ArrayParameter) and values[p.name] is not None]
    # An array with few groups settles their ranks for one with more.
    for parameter in sorted(arrays, key=lambda parameter: sum(map(bool, parameter.groups))):
        array, element = np.asarray(values[parameter.name]), parameter.array.element
        if isinstance(element, ir.TypeParameter):
            types[element.name] = next(choice for choice in element.choices if dtype_of(choice) == array.dtype)
        values[parameter.name] = array.reshape(_collapse(array.shape, parameter.groups, ranks, groups))
    for size in op.sizes:
        values[size.variable.name] = evaluate_exact(size.value, values)

    collapsed = interpret(op, types, values, max_steps=max_steps)
    results = []
    for result in op.results:
        array = collapsed[result.name]
        axes = (groups[group] if group else (n,) for group, n in zip(result.groups, array.shape, strict=True))
        results.append(array.reshape(sum(axes, ())))
    return results[0] if len(results) == 1 else tuple(results)


def _collapse(shape, axis_groups, ranks, groups):
    """`shape` with each group as one axis. Records the groups' ranks and extents."""
    spare = len(shape) - sum(ranks.get(group, 0) if group else 1 for group in axis_groups)
    collapsed = []
    for group in axis_groups:
        rank = ranks.setdefault(group, spare) if group else 1
        groups[group], shape = shape[:rank], shape[rank:]
        collapsed.append(math.prod(groups[group]))
    return collapsed
