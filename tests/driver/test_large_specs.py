"""What the language's limits allow builds, imports and runs, with work that grows in step with the spec."""

import cProfile
import pstats

import numpy as np
import pytest

import kgen
from kgen.driver.pipeline import files_of
from kgen.emit import python
from kgen.prove import prove
from tests.support.interpreted import call, checked_ops

HEAD = "op f(x: i64[N], k: i64) -> (out: i64[N]):\n"
LOOP = HEAD + "    parallel i in 0..N:\n"
ADD = "parallel i in 0..N: out[i] += x[i] * total"
X = np.array([2, 0, 1])


def repeated(line, count):
    return "".join(line.format(n=n, next=n + 1) for n in range(count))


def nested(headers, *body):
    """Each of the innermost block's jumps is followed by more work at every level."""
    lines = [" " * (1 + depth) + header.format(n=depth) for depth, header in enumerate(headers)]
    lines += [" " * (1 + len(headers)) + line for line in body]
    lines += [" " * depth + "total += 1" for depth in range(len(headers), 0, -1)]
    return "\n".join((HEAD + " total = 1", *lines, " " + ADD))


DEEP = {
    "for": nested(["for t{n} in 0..1:"] * 20 + ["for last in 0..k:"], "total += last", ADD),
    "while": nested(["for t{n} in 0..1:"] * 14 + ["while total < 200 - {n}:"] * 7, "total *= 2", ADD),
    "jumps": nested(
        ["for t{n} in 0..1:"] * 15 + ["for t in 0..9:"], "if t == 1: continue", "if t == k: break", "total += t", ADD
    ),
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_host_programs(target, name):
    assert target(kgen.compile(DEEP[name]).f, X, 3).tolist() == call(checked_ops(DEEP[name])["f"], X, 3).tolist()


def test_a_fault_leaves_a_deep_host_program(target):
    deep = kgen.compile(nested(["for t{n} in 0..1:"] * 20, "total += 6 // k", ADD)).f
    with pytest.raises(kgen.NumericError):
        target(deep, X, 0)


def test_a_module_that_python_refuses_is_not_built(monkeypatch):
    monkeypatch.setattr(python, "_MOST_LOOPS", 99)
    with pytest.raises(kgen.SpecError, match="`f` is too deep for Python"):
        files_of(prove(checked_ops(DEEP["for"])["f"]))


def interleaved(count, stride):
    return f"op f(x: i64[N]) -> (out: i64[N * {count}]):\n    parallel i in 0..N:\n" + repeated(
        f"        out[i * {stride} + {{n}}] = x[i]\n", count
    )


def test_many_accesses_race_only_if_two_meet():
    prove(checked_ops(interleaved(40, 40))["f"])
    with pytest.raises(kgen.SpecError, match="collide on `out`") as caught:
        prove(checked_ops(interleaved(40, 39))["f"])
    assert [diagnostic.span.line for diagnostic in caught.value.diagnostics] == [42]


@pytest.mark.parametrize(("stride", "is_contended"), [(12, False), (11, True)])
def test_many_accumulations_are_contended_only_if_two_meet(stride, is_contended):
    op = prove(checked_ops(interleaved(12, stride).replace(" = x", " += x"))["f"])
    assert (("i", "out") not in op.findings.uncontended) == is_contended


def test_one_access_does_not_learn_from_the_branch_of_another():
    stores = "        if i == 0: out[0] = x[i]\n" + repeated("        if i == {next}: out[0] = x[i]\n", 10)
    with pytest.raises(kgen.SpecError, match="collide on `out`"):
        prove(checked_ops(LOOP + stores)["f"])


def test_a_long_computation_keeps_its_proofs():
    chain = "        v0 = i\n" + repeated("        v{next} = v{n} // 2\n", 20) + "        w0 = v20\n"
    chain += repeated("        w{next} = min(w{n}, x[i] % 1000 + {n})\n", 80)
    prove(checked_ops(f"@proved\n{LOOP}{chain}        out[i] = x[w80]\n")["f"])


def test_an_early_law_reaches_past_many_others():
    spec = "@proved\nop f(x: f32[N], p: sorted i64[3] in 0..N) -> (out: f32[N], marks: i64[100]):\n"
    prove(checked_ops(spec + repeated("    marks[{n}] = 1\n", 100) + "    out[p[1] - p[0]] = 1\n")["f"])


GROWING = {
    "updates": lambda n: LOOP + repeated("        out[i] = out[i] ^ {n}\n", n),
    "interleaved": lambda n: interleaved(n, n),
}


def chain(step, count, result):
    steps = repeated("        v{next} = " + step + "\n", count)
    return f"{LOOP}        v0 = i\n{steps}        out[i] = {result.format(count)}\n"


LONG = {
    "chain": lambda n: chain("v{n} ^ {n}", n, "v{}"),
    "sums": lambda n: "op f(x: f32[N]) -> (out: f32):\n" + repeated("    out += sum(x[j] for j in 0..N)\n", n // 2),
    "loops": lambda n: HEAD + repeated("    parallel i in 0..N: out[i] |= x[i] ^ {n}\n", n // 2),
}


def calls_to(function, *arguments):
    """Unlike time, the same in every run."""
    profile = cProfile.Profile()
    profile.runcall(function, *arguments)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_in_step(name):
    small, large = (calls_to(prove, checked_ops(GROWING[name](count))["f"]) for count in (25, 100))
    assert large < 5 * small


@pytest.mark.parametrize("name", LONG)
def test_scheduling_grows_in_step(name):
    small, large = (calls_to(files_of, prove(checked_ops(LONG[name](count))["f"])) for count in (20, 80))
    assert large < 4.5 * small


@pytest.mark.parametrize(("step", "count"), [("v{n} + 1", 400), ("x[v{n}] ?? v{n}", 40)])
def test_a_subscript_at_the_end_of_a_long_chain(step, count):
    files = files_of(prove(checked_ops(chain(step, count, "x[v{}] ?? 7"))["f"]))
    assert len(files["f.cpp"]) < 1000 * count
