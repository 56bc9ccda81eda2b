"""The calls that are derived from a signature. Nothing here is compiled."""

import ml_dtypes
import numpy as np
import pytest

import kgen.testing
from kgen.testing.inputs.strategies import Calls, search
from kgen.testing.inputs.variants import Dimension, covering, dimensions
from kgen.testing.model.calls import Call
from kgen.testing.model.contract import Contract
from kgen.testing.outcomes.judging import Judge, failed_check

INVARIANTS = """
op ruled[I: index](
    ids: sorted I[K] in -3..N,
    slot: unique I[K] in 0..N or -1,
    starts: I[R + 1] partitions 0..K,
    keys: sorted f32[N],
    shift: i64 in 10..20,
):
    require K >= 2 and N > K
"""


def drawn(strategy, seed=0, examples=60):
    calls = []
    search(strategy, lambda call: bool(calls.append(call)), examples, seed, shrinks=False)
    assert len(calls) >= 5
    return calls


def usual_calls(subject, **options):
    variant = {dimension: values[0] for dimension, values in dimensions(subject.op).items()}
    return Calls(Contract(subject.op), variant, **options)


def test_valid_calls_keep_every_invariant(write_op):
    calls = [call.values for call in drawn(usual_calls(write_op(INVARIANTS)).valid())]
    for ids, slot, starts, keys, shift in map(dict.values, calls):
        live = slot[slot != -1].tolist()
        assert ids.tolist() == sorted(ids) and set(ids) <= set(range(-3, len(keys)))
        assert len(set(live)) == len(live) and set(live) <= set(range(len(keys)))
        assert len(starts) == 1 or (starts.tolist() == sorted(starts) and (starts[0], starts[-1]) == (0, len(ids)))
        assert np.array_equal(keys, np.sort(keys), equal_nan=True)
        assert 10 <= shift < 20 and 2 <= len(ids) < len(keys)
    assert any(-1 in call["slot"] for call in calls)
    assert any(len(call["keys"]) - 1 in call["ids"] for call in calls)
    assert any(np.isnan(call["keys"]).any() for call in calls)
    assert any(len(call["keys"]) > 32 for call in calls)


def test_each_invariant_is_broken_alone(write_op):
    subject = write_op(INVARIANTS)
    calls = usual_calls(subject)
    judge = Judge(subject, calls.contract, steps=1000)
    assert len(calls.contract.breakable) == 8
    for check in calls.contract.breakable:
        failing = [
            call
            for call in drawn(calls.breaking(check), examples=15)
            if failed_check(judge.judge(call, []).error) == check
        ]
        assert any(judge.breaks_only(call, check) for call in failing), check


def test_breaking_two_is_not_breaking_one(write_op):
    subject = write_op("op ordered(ids: sorted i64[K] in 0..4):\n    pass")
    judge = Judge(subject, Contract(subject.op), steps=1000)
    in_range = judge.contract.breakable[0]
    assert judge.breaks_only(Call({"ids": np.array([0, 9])}), in_range)
    assert not judge.breaks_only(Call({"ids": np.array([9, 0])}), in_range)


@pytest.mark.parametrize(
    "condition",
    [
        "M % 128 == 0 and N % 96 == 0",
        "M == N * heads and heads >= 2",
        "M % heads == 0 and N > M + 40",
        "M == 5000 or (N == 7 and heads == 31)",
        "not (M < 20 or N != 2 * M)",
    ],
)
def test_sizes_move_to_meet_a_require(write_op, condition):
    subject = write_op(f"op sized(a: u8[M], b: u8[N], heads: size):\n    require {condition}")
    for call in drawn(usual_calls(subject).nonempty(), examples=10):
        a, b, heads = call.values.values()
        assert a.size and b.size and eval(condition, {"M": len(a), "N": len(b), "heads": heads})


def test_the_calls_of_a_variant_share_an_instance(write_op):
    spec = """
        op shaped[T: any, S: static](x: T[*A, N, *B], y: T[*B, S] = none, axis: rank(A) = 0, m: "a" | "b" = "b"):
            pass
    """
    subject = write_op(spec)
    judge = Judge(subject, Contract(subject.op), steps=1000)
    variants = list(covering(dimensions(subject.op), lambda variant: variant, 1, seed=0))[:4]
    instances = []
    for variant in variants:
        bindings = [judge.bind(call) for call in drawn(Calls(judge.contract, variant).valid(), examples=20)]
        instances += {binding.instance(0) for binding in bindings}
    assert len(instances) == len(set(instances)) == len(variants)


def test_variants_cover_every_value_that_has_valid_calls():
    element, mode = Dimension("type", "T"), Dimension("choice", "mode")
    values = {element: ("f32", "i64", "u8", "f16"), mode: ("sum", "mean", "never")}

    def probe(variant):
        is_valid = variant[mode] == "sum" or (variant[mode] == "mean" and variant[element].startswith("f"))
        return variant if is_valid else None

    variants = list(covering(values, probe, 1, seed=0))
    assert variants[0] == {element: "f32", mode: "sum"}
    assert {variant[element] for variant in variants} == set(values[element])
    assert {variant[mode] for variant in variants} == {"sum", "mean"}


def test_a_seed_gives_the_same_calls(write_op):
    calls = usual_calls(write_op(INVARIANTS))
    first, again, other = (repr(drawn(calls.valid(), seed, examples=10)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "array",
    [
        np.array([[np.nan, -np.inf], [0.1, -0.0]], ml_dtypes.bfloat16),
        np.array([0.1, 1e-45], np.float32),
        np.array(2**64 - 1, np.uint64),
        np.array([True, False]),
        np.zeros((0, 3), np.int8),
    ],
    ids=lambda array: array.dtype.name,
)
@pytest.mark.parametrize("strided", [False, True])
def test_a_printed_case_has_the_same_bits(write_op, array, strided):
    write_op("op keep[T: any](x: T[*A], by: f64):\n    pass", "def keep(x, by):\n    pass")
    names = {}
    exec(Call({"x": array, "by": -np.inf}, strided).as_python("specs/one.kg", "keep", "reference", 0), names)
    x, by = names["arguments"]
    assert (x.dtype, x.shape, x.tobytes(), by) == (array.dtype, array.shape, array.tobytes(), -np.inf)
    assert x.flags.c_contiguous == (not strided or array.size < 2)


def test_scattered_keeps_the_values():
    array = np.arange(6).reshape(2, 3)
    assert kgen.testing.scattered(array).tolist() == array.tolist()
    assert kgen.testing.scattered(array).strides == (-48, -16)
