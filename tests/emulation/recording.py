"""Notes the calls that ops get on this machine's CPU, with their instances and outcomes."""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

import kgen
from kgen.runtime.binding.binder import CAREFUL
from kgen.runtime.core.modes import MODE, ORDINARY
from kgen.runtime.cpu.op import CpuOp
from kgen.runtime.op import Op
from kgen.runtime.portable import PortableOp, Texts
from tests.emulation.calls import Call, Memory, Outcome

_MOST_BYTES, _MOST_CALLS = 3 << 20, 40
"""Of an op's arguments in one call, and of its calls."""


@dataclass
class Recording:
    name: str
    texts: Texts
    macros: tuple[str, ...]
    instances: set = field(default_factory=set)
    calls: dict[bytes, Call] = field(default_factory=dict)


class Recorder:
    def __init__(self):
        self.recordings = {}
        self._texts, self._choices, self._careful, self._setting = {}, [], None, None

    @contextmanager
    def noting(self, name, tolerance_of, macros=()):
        """`tolerance_of` takes the name of an array of floats and its values. It gives None if they must be exact."""
        with mock.patch.object(self, "_setting", (name, tolerance_of, macros)):
            yield

    @contextmanager
    def listening(self):
        """Ops must be loaded inside this."""
        load, slow_path, recipe = PortableOp.__init__, Op.slow_path, CpuOp.recipe

        def loaded(portable, texts):
            load(portable, texts)
            self._texts[portable.kgen_op] = texts._replace(cuda="")

        def chosen(cpu, binding, objects, choice, **others):
            self._choices.append(choice)
            self._careful = binding.instance(CAREFUL)
            return recipe(cpu, binding, objects, choice, **others)

        def called(op, *arguments, **keywords):
            if not self._setting or not _can_travel(arguments):
                return slow_path(op, *arguments, **keywords)
            before, self._choices = tuple(Memory.of(one) if type(one) is np.ndarray else one for one in arguments), []
            try:
                results = slow_path(op, *arguments, **keywords)
            except kgen.KernelError as error:
                self._note(op, before, Outcome.of(op.signature, arguments, error))
                raise
            self._note(op, before, Outcome.of(op.signature, arguments, results))
            return results

        with (
            mock.patch.object(PortableOp, "__init__", loaded),
            mock.patch.object(Op, "slow_path", called),
            mock.patch.multiple(CpuOp, recipe=chosen, entry=lambda cpu, signature, slow_path, again: slow_path),
        ):
            yield

    def _note(self, op, arguments, outcome):
        if not self._choices:
            return
        name, tolerance_of, macros = self._setting
        texts = self._texts.get(op) or Texts(op.signature.name, op.module_file.read_text(), "", op.texts[".cpp"])
        recording = self.recordings.setdefault(texts, Recording(name or texts.name, texts, macros))
        if len(recording.calls) < _MOST_CALLS:
            floats = {name: array for name, array in outcome.arrays.items() if array.dtype.kind in "fV"}
            tolerances = {name: found for name, array in floats.items() if (found := tolerance_of(name, array))}
            call = Call(arguments, self._choices[0], MODE.get(ORDINARY).deterministic, outcome, tolerances)
            recording.calls.setdefault(pickle.dumps(call[:2]), call)
            recording.instances |= {choice.instance for choice in self._choices}
            if outcome.error:  # it says where, if a loop that was scalar here runs in lanes there
                recording.instances.add(self._careful)


def _can_travel(arguments):
    """Copies of arrays would no longer share memory."""
    arrays = [one for one in arguments if type(one) is np.ndarray]
    others = [one for one in arguments if type(one) is not np.ndarray]
    return (
        all(isinstance(one, int | float | str | list | np.generic | None) for one in others)
        and sum(np.ptp(np.lib.array_utils.byte_bounds(array)) for array in arrays) <= _MOST_BYTES
        and not any(np.may_share_memory(one, other) for at, one in enumerate(arrays) for other in arrays[:at])
    )
