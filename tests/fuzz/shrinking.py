"""Cuts a failing case down, as long as it fails in the same way: first to one small call, then to a small spec."""

import re
from dataclasses import replace

from kgen.check import check_source
from kgen.diagnostics import Source, SpecError
from kgen.syntax import parse, tree
from tests.fuzz.inputs import Caller, size_of
from tests.fuzz.signatures import words_in
from tests.fuzz.specs import generate

_OTHER_CALLS = 60
_MOST_TRIALS = 120


def shrink(case, failure, run):
    """The smallest case found, and its failure. `run` gives the reports on a list of cases."""
    shrinker = _Shrinker(case, failure, run)
    for target in case.targets:
        if shrinker.tries(targets=(target,)):
            break
    for mode in case.modes:
        shrinker.tries(**{mode: False})
    shrinker.choose_call()
    for candidates in (_without_statements, _simpler_expressions, _without_statements):
        shrinker.simplify(candidates)
    shrinker.choose_call()
    return shrinker.case, shrinker.failure


class _Shrinker:
    def __init__(self, case, failure, run):
        self.case, self.failure, self.run = case, failure, run
        self.trials = 0

    def tries(self, **changes):
        """Keeps the changes if the case still fails."""
        case = replace(self.case, **changes)
        used = words_in(case.text[case.text.rindex("op ") :].partition("\n)")[0])
        case = replace(case, calls=tuple({k: v for k, v in call.items() if k in used} for call in case.calls))
        self.trials += 1
        failure = self.run([case])[0].failure
        if fails := bool(failure and failure.kind == self.failure.kind):
            self.case, self.failure = case, failure
        return fails

    def choose_call(self):
        """Halves a list of calls, smallest first, until one is left."""
        caller = Caller(generate(self.case.seed)[1], self.case.seed)
        scales = ["short"] * _OTHER_CALLS + ["long"] * (_OTHER_CALLS // 3)
        calls = sorted([*self.case.calls, *map(caller.call, scales)], key=size_of)
        while len(calls) > 1:
            half = len(calls) // 2
            calls = calls[:half] if self.tries(calls=tuple(calls[:half])) else calls[half:]
        self.tries(calls=tuple(calls))

    def simplify(self, candidates):
        """After a success it goes on from the same place in the new text's candidates."""
        position, texts = 0, list(candidates(self.case.text))
        while position < len(texts) and self.trials < _MOST_TRIALS:
            if _is_well_typed(texts[position]) and self.tries(text=_without_unused(texts[position])):
                texts = list(candidates(self.case.text))
            else:
                position += 1


def _is_well_typed(text):
    try:
        checked = check_source(Source("<spec>", text))
    except SpecError:
        return False
    return checked.ops and not checked.diagnostics


def _without_statements(text):
    """Each line goes with its block, or gives way to it, or loses its invariants."""
    lines = text.splitlines(keepends=True)
    for start, line in enumerate(lines):
        indent = " " * (len(line) - len(line.lstrip()) + 1)
        end = next((number for number in range(start + 1, len(lines)) if not lines[number].startswith(indent)), None)
        before, inside, after = lines[:start], lines[start + 1 : end], lines[end:] if end else []
        if not line.startswith(("op ", ")")):
            yield "".join(before + after)
        if inside and line.startswith(" "):
            yield "".join(before + [inner[4:] for inner in inside] + after)
        if (plain := re.sub(r"(sorted |unique )?(\w+\[.*\]) (in|partitions) .*,$", r"\2,", line)) != line:
            yield "".join([*before, plain, *inside, *after])


def _simpler_expressions(text):
    """Each expression gives way to 1, or to one of its parts."""
    lines = text.splitlines(keepends=True)
    nodes = [node for node in tree.walk(parse(Source("<spec>", text))) if isinstance(node, tree.Expression)]
    for node in nodes:
        span = node.span
        line = lines[span.line - 1]
        if line.rstrip().endswith(",") or not line.startswith(" ") or not re.search(r"\W", span.text):
            continue
        parts = [part.span.text for part in tree.walk(node) if isinstance(part, tree.Expression)]
        for part in list(dict.fromkeys(["1", *(part for part in parts if len(part) < len(span.text))]))[:4]:
            changed = line[: span.column - 1] + part + line[span.end_column - 1 :]
            yield "".join([*lines[: span.line - 1], changed, *lines[span.line :]])


def _without_unused(text):
    """Drops the arguments and results that nothing mentions, unless one of them is what gives a size."""
    for line in text.splitlines(keepends=True):
        if (name := re.match(r"    (\w+): .*,$", line)) and len(re.findall(rf"\b{name[1]}\b", text)) == 1:
            shorter = text.replace(line, "").replace(") -> (\n):", "):")
            text = shorter if _is_well_typed(shorter) else text
    return text
