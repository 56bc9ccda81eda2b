"""Any text gives well-formed ops or diagnostics, and no op goes missing in silence."""

import random
import re
from pathlib import Path

import pytest

from kgen.check import check_source
from kgen.diagnostics import Source
from kgen.syntax import parse, tree
from tests.support.spec_cases import read_cases
from tests.support.well_formed import assert_well_formed

SPECS = [source.text for path in sorted(Path(__file__).parent.glob("*/*.kg")) for _, source in read_cases(path)]
TOKEN = re.compile(r"\w+|\s+|\.\.|\?\?|[-+*/<>=!]+|.")
TOKENS = sorted({token for spec in SPECS for token in TOKEN.findall(spec)})


def check_anything(text):
    source = Source("fuzz.kg", text)
    checked = check_source(source)
    for diagnostic in checked.diagnostics:
        assert diagnostic.hint and diagnostic.message in str(diagnostic)
    if not checked.diagnostics:
        assert len(checked.ops) == sum(isinstance(item, tree.Op) for item in parse(source).items)
    for op in checked.ops:
        assert_well_formed(op)


def mutated(rng):
    """Most changes keep the syntax, so that they reach the checker."""
    text = rng.choice(SPECS)
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        parts = text.splitlines(keepends=True) if kind < 0.25 else TOKEN.findall(text)
        places = [n for n, part in enumerate(parts) if part.isidentifier() or part.isdigit()] if kind > 0.4 else []
        here, there = (rng.choice(places or range(len(parts))) for _ in range(2))
        parts[here] = rng.choice([parts[there], parts[there], "" if kind < 0.25 else rng.choice(TOKENS)])
        text = "".join(parts) or "\n"
    return text


@pytest.mark.parametrize("seed", range(4))
def test_mutated_specs(seed):
    rng = random.Random(seed)
    for _ in range(200):
        check_anything(mutated(rng))


def test_arbitrary_text():
    rng = random.Random(0)
    pieces = [*TOKENS, *map(chr, range(256)), "\u2028", "\ufeff", "\ud800", "ｉｆ", "\U0001f600", '"""']  # noqa: RUF001
    for _ in range(500):
        check_anything(rng.choice(["", "op f():\n    "]) + "".join(rng.choices(pieces, k=rng.randrange(12))))
