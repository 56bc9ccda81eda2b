"""Turns what a caller passes into arrays and numbers, and binds the type parameters."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from kgen.runtime.core.devices import HOST, Memory
from kgen.runtime.core.elements import dtype_name, dtype_of, element_of, fitted, is_float
from kgen.runtime.core.errors import refusal
from kgen.runtime.core.frozen import Facts, Frozen
from kgen.runtime.core.signature import ArrayArgument, ChoiceArgument, RankArgument, ScalarArgument, Signature
from kgen.runtime.interop.admission import admitted, described, is_literal
from kgen.runtime.interop.memory import memory_of
from kgen.runtime.interop.tensors import Unusable, is_tensor

SIZE_LIMIT = 1 << 48
_PREFERRED = {"b": ("bool",), "i": ("i64", "i32", "u64", "f64", "f32"), "f": ("f64", "f32", "bf16", "f16")}


class Conversion:
    """Arrays bind the types first. Lists and scalars then convert to them, and bind only what is left."""

    def __init__(self, signature: Signature, arguments: Sequence[Any]) -> None:
        self.signature, self.values = signature, list(arguments)
        self.choices = dict(signature.types)
        self.types: dict[str, str] = {}
        self.binders: dict[str, str] = {}
        self.of_derived_types: list[tuple[int, ArrayArgument]] = []
        self.memory: Memory = HOST
        self.first_array: str | None = None
        self.is_lent = False
        """Whether an array is a view of another library's memory on a GPU."""
        self.own_elements: dict[int, str] = {}
        """The element type of each scalar that came with a dtype, by argument index."""
        self.typing_scalars: list[int] = []
        """The indices of the scalars whose dtype helped to bind a type parameter."""
        self.facts: dict[int, Facts] = {}
        """Those of the frozen arguments, by index."""
        loose: list[tuple[int, ArrayArgument | ScalarArgument]] = []
        for index, (argument, value) in enumerate(zip(signature.arguments, arguments, strict=True)):
            if isinstance(argument, ChoiceArgument):
                self.choice(index, argument)
            elif isinstance(argument, RankArgument):
                self.values[index] = self.integer(index)
            elif value is None and argument.optional:
                continue
            elif isinstance(argument, ScalarArgument):
                is_integer = argument.element not in self.choices and argument.element[0] in "iu"
                self.values[index] = self.integer(index) if is_integer else self.number(index)
                loose.append((index, argument))
            elif not self.array(index, argument):
                loose.append((index, argument))
        for name in self.choices:
            if name not in self.types:
                self.types[name] = self.infer(name, [(index, one) for index, one in loose if one.element == name])
        for name, parameter, elements in signature.derived:
            self.types[name] = elements[self.choices[parameter].index(self.types[parameter])]
        for index, array in self.of_derived_types:
            self.bind_type(index, array)
        for index, argument in loose:
            (self.fit_scalar if isinstance(argument, ScalarArgument) else self.fit_list)(index, argument)  # type: ignore[arg-type]

    def refuse(self, index: int, status: str, problem: str, **attributes: Any) -> Exception:
        return refusal(self.signature, index, status, problem, **attributes)

    def admit(self, index: int, is_written: bool = False) -> Any:
        try:
            return admitted(self.values[index], is_written)
        except Unusable as unusable:
            raise self.refuse(index, unusable.status, unusable.problem) from None

    def choice(self, index: int, argument: ChoiceArgument) -> None:
        value = self.values[index]
        if not isinstance(value, str) or value not in argument.options:
            options = ", ".join(map(repr, argument.options))
            raise self.refuse(
                index,
                "invalid_value",
                f"is {described(value)}, but must be one of {options}",
                value=value if isinstance(value, str) else None,
            )
        self.values[index] = argument.options[argument.options.index(value)]

    def number(self, index: int) -> float:
        value = self.values[index]
        if getattr(value, "shape", None) == ():
            view = self.admit(index)  # `item` alone would drop a gradient or a mask
            # Dates and long doubles have items too, which would lose their unit or their digits.
            if (element := element_of(view.dtype)) is None:
                raise self.refuse(index, "type_mismatch", f"has dtype {view.dtype}, which kgen has no type for")
            self.own_elements[index] = element
            value = (value if is_tensor(value) else view).item()  # a tensor knows its stream
        elif not hasattr(value, "shape") and not isinstance(value, int) and hasattr(type(value), "__index__"):
            value = operator.index(value)
        if not isinstance(value, int | float):
            raise self.refuse(index, "type_mismatch", f"must be a number, not {described(value)}")
        return value

    def integer(self, index: int) -> int:
        value = self.number(index)
        if isinstance(value, bool | float):
            raise self.refuse(index, "type_mismatch", f"must be an integer, not {value!r}", value=value)
        return operator.index(value)

    def array(self, index: int, argument: ArrayArgument) -> bool:
        """Returns whether the value is an array with a dtype of its own, as a list isn't."""
        value = self.values[index]
        if value is None:
            raise self.refuse(index, "invalid_pointer", "is None, but must be an array")
        array = self.values[index] = self.admit(index, argument.mutable)
        if is_literal(value):
            return False
        if type(value) is Frozen:
            self.facts[index], value = value._facts, value._array
        memory = memory_of(array) or HOST
        if memory_of(value) is None:
            if array.shape == () and element_of(array.dtype) is None:
                raise self.refuse(index, "type_mismatch", f"must be an array, not {described(value)}")
            self.is_lent |= memory is not HOST
        self.place(index, memory)
        if any(derived.name == argument.element for derived in self.signature.derived):
            self.of_derived_types.append((index, argument))
        else:
            self.bind_type(index, argument)
        return True

    def place(self, index: int, memory: Memory) -> None:
        if self.first_array is None:
            self.memory, self.first_array = memory, self.signature.arguments[index].name
        elif memory is not self.memory:
            raise self.refuse(
                index, "invalid_value", f"is on {memory.name}, but {self.first_array} is on {self.memory.name}"
            )

    def bind_type(self, index: int, argument: ArrayArgument) -> None:
        dtype, name = self.values[index].dtype, argument.element
        element = element_of(dtype)
        allowed = (self.types[name],) if name in self.types else self.choices.get(name, (name,))
        if element is None or element not in allowed:
            like = f", like {self.binders[name]}" if name in self.binders else ""
            raise self.refuse(index, "type_mismatch", f"has dtype {dtype}, but must be {_listed(allowed)}{like}")
        if name in self.choices:
            self.types[name] = element
            self.binders.setdefault(name, argument.name)

    def infer(self, name: str, users: list[tuple[int, ArrayArgument | ScalarArgument]]) -> str:
        """Lists decide if there are any with elements, as arrays would. Otherwise scalars do, by dtype or by kind."""
        lists = [self.values[index] for index, one in users if isinstance(one, ArrayArgument)]
        samples = [array for array in lists if array.size]
        own = {element_of(array.dtype) for array in samples}
        typed = []
        if not samples:
            scalars = [index for index, one in users if isinstance(one, ScalarArgument)]
            samples = [np.asarray(self.values[index]) for index in scalars]
            typed = [index for index in scalars if index in self.own_elements]
        kinds = {_kind_of(sample) for sample in samples}
        kind = "f" if "f" in kinds or not kinds else "b" if kinds == {"b"} else "i"
        self.typing_scalars += typed
        own |= {self.own_elements[index] for index in typed if _kind_of(np.asarray(self.values[index])) == kind}
        preferred = (*(own if len(own) == 1 else ()), *_PREFERRED[kind], *_PREFERRED["i"], *self.choices[name])
        return next(element for element in preferred if element and element in self.choices[name])

    def fit_scalar(self, index: int, argument: ScalarArgument) -> None:
        value, element = self.values[index], self.types.get(argument.element, argument.element)
        if argument.role != "value" and not 0 <= value <= SIZE_LIMIT:
            problem = "can't be negative" if value < 0 else "can't be above 2**48"
            raise self.refuse(index, "invalid_size", f"is {described(value)}, but a size {problem}", value=value)
        self.values[index] = fitted(value, element)
        if self.values[index] is None:
            raise self.refuse(
                index, "invalid_value", f"is {described(value)}, which doesn't fit {dtype_name(element)}", value=value
            )

    def fit_list(self, index: int, argument: ArrayArgument) -> None:
        array, element = self.values[index], self.types.get(argument.element, argument.element)
        kind = _kind_of(array)
        accepted = "b" if element == "bool" else "if" if is_float(element) else "i"
        if array.size and kind not in accepted:
            held = {"b": "bools", "i": "integers", "f": "floats"}.get(kind, "something other than plain numbers")
            raise self.refuse(index, "type_mismatch", f"holds {held}, but must be an array of {dtype_name(element)}")
        finite = array[np.isfinite(array)] if kind == "f" else array
        for extreme in np.array([finite.min(), finite.max()], array.dtype).tolist() if finite.size else ():
            if fitted(extreme, element) is None:
                problem = f"holds {described(extreme)}, which doesn't fit {dtype_name(element)}"
                raise self.refuse(index, "invalid_value", problem, value=extreme)
        self.values[index] = self.memory.upload(array.astype(dtype_of(element)))


def _kind_of(array: Any) -> str:
    """`b`, `i` or `f` for bools, integers and floats."""
    if array.dtype == object:
        return "i" if all(isinstance(item, int) for item in array.flat) else "O"
    element = element_of(array.dtype)
    return "O" if element is None else "f" if is_float(element) else element[0].replace("u", "i")


def _listed(elements: Sequence[str]) -> str:
    *others, last = map(dtype_name, elements)
    return f"{', '.join(others)} or {last}" if others else last
