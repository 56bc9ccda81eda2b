"""Text in, text out: each file of cases/ is named after a pass, and shows what that pass changes."""

import difflib
from functools import partial
from pathlib import Path

import pytest

from kgen.check import check_source
from kgen.driver.in_memory import prove_text
from kgen.explain.schedules import schedule_of
from kgen.ir.printer import format_op
from kgen.passes.normalize import AFTER_PROOF
from kgen.passes.pipeline import CPU, GPU, make_plan
from kgen.prove import prove
from tests.support.spec_cases import report


def changed_by(normalize, source):
    (checked,) = check_source(source).ops
    op = proved = prove(checked)
    for earlier in AFTER_PROOF[: AFTER_PROOF.index(normalize)]:
        op = earlier(op)
    for target in (CPU, GPU):
        make_plan(proved, target)  # which verifies each pass
    before, after = (format_op(one).splitlines()[1 + len(op.sizes) :] for one in (op, normalize(op)))
    return "\n".join(line for line in difflib.ndiff(before, after) if not line.startswith("?"))


@pytest.mark.parametrize("normalize", AFTER_PROOF, ids=lambda normalize: normalize.__name__)
def test_a_pass_makes_its_changes(normalize, golden):
    path = Path(__file__).with_name("cases") / f"{normalize.__name__}.kg"
    golden(path.with_suffix(".txt"), report(path, partial(changed_by, normalize)))


@pytest.mark.parametrize("target", [CPU, GPU], ids=lambda target: target.name)
def test_a_guarded_nest_is_reordered_in_ordinary_calls(target):
    *_, op = prove_text(Path(__file__).with_name("meaning.kg").read_text(encoding="utf-8"))
    assert schedule_of(op, target)[-1].text.endswith("over k in 0..K, d in 0..D")
