"""An op's signature in the grammar of PyTorch's schemas."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any

from kgen.runtime.core.elements import is_float
from kgen.runtime.core.signature import Argument, ArrayArgument, ChoiceArgument, RankArgument, ScalarArgument, Signature


def argument_types(signature: Signature, defaults: Sequence[Any], tensor_scalars: Collection[int]) -> list[str]:
    return [
        ("Tensor" if index in tensor_scalars else _type(argument, index)) + "?" * (default is None)
        for index, (argument, default) in enumerate(zip(signature.arguments, defaults, strict=True))
    ]


def schema_text(signature: Signature, types: Sequence[str], defaults: Sequence[Any]) -> str:
    parameters = [
        f"{kind} {argument.name if argument.name.isascii() else f'argument_{index}'}"
        for index, (argument, kind) in enumerate(zip(signature.arguments, types, strict=True))
    ]
    # PyTorch's grammar has no default for a tensor but None, nor any infinity.
    for index, default in reversed(list(enumerate(defaults))):
        is_spellable = isinstance(default, int | str) and types[index] != "Tensor"
        if not (default is None or (is_spellable and str(default).isascii())):
            break
        parameters[index] += f"={json.dumps(default) if isinstance(default, str) else default}"
    results = ", ".join("Tensor" for _ in signature.results)
    return f"({', '.join(parameters)}) -> {results if len(signature.results) == 1 else f'({results})'}"


def float_results(signature: Signature) -> set[str]:
    """The names of those that may be floats."""
    choices = dict(signature.types) | {derived.name: derived.elements for derived in signature.derived}
    return {one.name for one in signature.results if any(map(is_float, choices.get(one.element, (one.element,))))}


def result_order(signature: Signature) -> list[int]:
    """Results that may be floats go first: `opcheck` adds the others to the first, in place."""
    floats = float_results(signature)
    return sorted(range(len(signature.results)), key=lambda index: signature.results[index].name not in floats)


def _type(argument: Argument, index: int) -> str:
    match argument:
        case ArrayArgument():
            return f"Tensor(a{index}!)" if argument.mutable else "Tensor"
        case ChoiceArgument():
            return "str"
        case RankArgument() | ScalarArgument(role="static"):
            return "int"
    return "SymInt" if argument.element in ("i8", "i16", "i32", "i64") else "Scalar"
