"""Random specs, proved and then run in the interpreter: no verdict may be contradicted by a real call.

The specs are strewn with probes, checks that are nearly true. A call turns on one of them, so that a probe that fails
hides no other.
"""

import contextlib
import itertools
import random
from collections import Counter

import numpy as np
import pytest

from kgen.diagnostics import SpecError
from kgen.interpret import Fault, OutOfSteps, evaluate_exact, interpret
from kgen.interpret.arithmetic import dtype_of
from kgen.ir.types import CLASSES
from kgen.ir.walk import checks_in
from kgen.prove import prove
from tests.support.interpreted import checked_ops

SIGNATURE = """op random_op[I: int](
    data: i64[N], idx: I[K] in 0..N, ids: sorted i32[K], perm: unique i32[N] in 0..N or -1,
    ptr: i32[R + 1] partitions 0..K, k: i64, probe: i64,
) -> (out: i64[N]):
    tmp = zeros(i64, N)
"""
EXTENTS = {"data": "N", "idx": "K", "ids": "K", "perm": "N", "ptr": "R + 1", "tmp": "N"}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.lines, self.probes, self.serial = [], 0, itertools.count()
        self.extents = dict(EXTENTS)

    def atom(self, names):
        return self.pick(names[-3:] * 3 + ["N", "K", "R", "k", "0", "1", "2", "-1"])

    def load(self, names, banned=()):
        array = self.pick([name for name in self.extents if name not in banned])
        return f"i64(({array}[{self.near(names)}] ?? {self.pick('01')}))"

    def near(self, names):
        return self.atom(names) + self.pick(["", "", "", " + 1", " - 1"])

    def number(self, names, banned=(), depth=2):
        if depth == 0 or self.random.random() < 0.35:
            return self.near(names) if self.random.random() < 0.6 else self.load(names, banned)
        a, b = (f"({self.number(names, banned, depth - 1)})" for _ in range(2))
        small, divisor = self.pick(["2", "3", "4", "-2", "-3"]), self.pick(["(N + 1)", "(-K - 1)", "(R + 2)"])
        return self.pick(
            [
                *(f"{a} {operator} {b}" for operator in "+-*&|^"),
                *(f"{a} {operator} {right}" for operator in ("//", "%") for right in (small, divisor)),
                *(f"{a} {operator} {small}" for operator in "*&|^"),
                *(f"{function}({a}, {b})" for function in ("min", "max")),
                *(f"{a} {operator} ({b} % 3)" for operator in ("<<", ">>")),
                f"cdiv({a}, {self.pick([small, divisor])})",
                f"abs({a})",
                f"~{a}",
                f"i64(u8({a}) {self.pick('+-*')} u8({b}))",
                f"{a} if {self.condition(names, banned)} else {b}",
            ]
        )

    def condition(self, names, banned=()):
        left = self.load(names, banned) if self.random.random() < 0.3 else self.pick(names[-3:] or ["k"])
        return f"{left} {self.pick(['<', '<=', '>', '>=', '<', '>=', '==', '!='])} {self.near(names)}"

    def span(self, names):
        return f"{self.pick(['0', '0', self.near(names)])}..{self.pick(['N', 'K', 'R', self.near(names)])}"

    def emit(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def probe(self, depth, names, banned):
        for _ in range(3):
            self.probes += 1
            array = self.pick([name for name in self.extents if name not in banned])
            subscript = f"seen{self.probes} = {array}[{self.near(names)} + k * {self.pick('001')}]"
            check = f"require {self.condition(names, banned)}" if self.random.random() < 0.9 else subscript
            self.emit(depth, f"if probe == {self.probes}:", f"    {check}")

    def block(self, depth, names, mutable=(), jumps=(), banned=()):
        """`banned` has the arrays that an enclosing parallel loop accumulates into."""
        names, mutable = list(names), list(mutable)
        for _ in range(self.random.randint(2, 4) if depth < 3 else 1):
            kinds = ["declare", "reduce", "write", *["assign"] * 4 * bool(mutable), *["jump"] * bool(jumps)]
            kinds += ["if", "for", "for", "while", "parallel"] * (depth < 3) + ["scan", "all"] * (depth == 1)
            name, kind = f"v{next(self.serial)}", self.pick(kinds)
            inner = [*names, f"i{name}"]
            each = f"for i{name} in {self.span(names)}"
            where = self.pick(["", f" if {self.condition(inner, banned)}"])
            if kind == "declare":
                self.emit(depth, f"{name} = {self.number(names, banned)}")
            elif kind == "reduce":
                reduction = self.pick(["sum", "min", "max", "argmin", "argmax"])
                term = self.pick([f"i{name}", "1", self.load(inner, banned)])
                self.emit(depth, f"{name} = min(max({reduction}({term} {each}{where}), -9), 9)")
            elif kind == "assign":
                change = self.pick(["+= 1", "+= 1", "+= 2", "-= 1", f"= {self.number(names, banned, 1)}"])
                self.emit(depth, f"{self.pick(mutable)} {change}")
            elif kind == "write":
                operator = banned[1] if banned else self.pick(["=", "=", "+=", "max="])
                at, value = self.near(names), self.pick(["1", self.number(names, banned, 1)])
                self.emit(depth, f"if 0 <= {at} < N:", f"    tmp[{at}] {operator} {value}")
            elif kind == "jump":
                self.emit(depth, f"if {self.condition(names, banned)}:", f"    {self.pick(jumps)}")
            elif kind == "if":
                for head in (f"if {self.condition(names, banned)}:", "else:"):
                    self.emit(depth, head)
                    self.block(depth + 1, names, mutable, jumps, banned)
            elif kind == "parallel":
                self.emit(depth, f"parallel {each[4:]}:")
                self.block(depth + 1, inner, (), ["continue"], banned or ("tmp", self.pick(["+=", "min=", "last="])))
            elif kind in ("for", "while"):
                self.emit(depth, f"{name} = {self.near(names)}")
                if kind == "for":
                    self.emit(depth, f"{each}{self.pick(['', '', ' step 2', ' step R + 1'])}:")
                else:
                    self.emit(depth, f"while {name} < {self.near(names)}:", f"    {name} += {self.pick('12')}")
                inside = [*(inner if kind == "for" else names), name]
                self.block(depth + 1, inside, [*mutable, name], ["break", "continue"], banned)
            elif kind == "scan":
                scan, term = self.pick(["offsets", "argsort"]), self.number(inner, depth=1)
                self.emit(depth, f"{name} = {scan}({term} for i{name} in 0..N)")
                self.extents[name] = "N"
            elif kind == "all":
                self.emit(depth, f"require all((data[i{name}] ?? 0) >= {self.pick(['-1', '0'])} {each}{where})")
            if kind in ("declare", "reduce", "for", "while"):
                names.append(name)
                mutable.append(name)
            self.probe(depth, names, banned)


def random_call(rng):
    n, r = map(int, rng.integers(0, 5, 2))
    k = int(rng.integers(0, 5)) if n and r else 0
    element = CLASSES["int"][rng.integers(8)]
    arrays = {
        "data": rng.integers(rng.choice([-2, 0]), 5, n),
        "idx": rng.integers(0, max(n, 1), k).astype(dtype_of(element)),
        "ids": np.sort(rng.integers(-1, 5, k)).astype(np.int32),
        "perm": np.where(rng.random(n) < 0.2, -1, rng.permutation(n)).astype(np.int32),
        "ptr": np.array([0, *np.sort(rng.integers(0, k + 1, max(r - 1, 0))), k][: r + 1], np.int32),
    }
    return {"I": element}, {"N": n, "K": k, "R": r, "k": int(rng.integers(-3, 6)), **arrays}


def tally_of(seed, calls_per_probe=6):
    """Counts the verdicts and faults of one random spec, and asserts that they agree."""
    writer = Writer(seed)
    writer.block(1, [])
    text = SIGNATURE + "\n".join(writer.lines) + "\n"
    try:
        op = prove(checked_ops(text)["random_op"])
    except SpecError:
        return Counter(refused=1)
    verdicts = [op.findings.verdict(check) for check in checks_in(op.body) if check.kind == "require"]
    tally, rng = Counter(verdict.place for verdict in verdicts), np.random.default_rng(seed)
    tests = [verdict.test for verdict in op.findings.verdicts.values() if verdict.place == "host"]
    for probe in list(range(1, writer.probes + 1)) * calls_per_probe:
        types, values = random_call(rng)
        values["probe"] = probe
        try:
            with contextlib.suppress(OutOfSteps):
                interpret(op, types, values, max_steps=3000)
                assert all(evaluate_exact(test, values) for test in tests), f"a valid call is refused\n{values}\n{text}"
        except Fault as fault:
            verdict = op.findings.verdict(fault.check)
            is_caught = verdict.place == "kernel" or (
                verdict.place == "host" and not evaluate_exact(verdict.test, values)
            )
            assert is_caught, f"{fault}\n{values}\n{text}"
            tally[f"{verdict.place} fault"] += 1
    return tally


def test_no_call_contradicts_a_verdict():
    tally = sum(map(tally_of, range(12)), Counter())
    assert tally["refused"] <= 4
    assert min(tally[key] for key in ("proved", "host", "kernel", "host fault", "kernel fault")) >= 10, tally


def random_subscript(writer):
    scaled = writer.pick(["i", "2 * i", "3 * i", "i * K", "N - i", "i // 2", "(i + k) % N", "i ^ 1", "idx[i % K]"])
    loaded = writer.pick(["perm[i]", "ptr[i % (R + 1)]", "starts[i]", "order[i]", "ids[i % K] + i"])
    return f"i64({writer.pick([scaled, scaled, loaded])}) + {writer.pick(['0', '0', '1', 'j', 'j', 'j * N'])}"


@pytest.mark.parametrize("seed", range(3))
def test_iterations_said_to_be_apart_never_meet(seed):
    writer, rng, outcomes = Writer(seed), np.random.default_rng(seed), Counter()
    for _ in range(15):
        at = random_subscript(writer)
        text = f"""{SIGNATURE}
    starts = offsets({writer.pick(["2", "data[i]", "abs(data[i])", "max(data[i], 1)"])} for i in 0..N)
    order = argsort(data[i] for i in 0..N)
    lowest = full(i64, N, 99)
    highest = zeros(i64, 99)
    parallel i in 0..N:
        for j in 0..{writer.pick(["1", "2", "K", "data[i]"])}:
            if {writer.pick(["true", "perm[i] >= 0", "data[i] > 0"])} and 0 <= {at} < 99:
                lowest[{at}] min= i
                highest[{at}] max= i
    require all(highest[p] <= lowest[p] for p in 0..99), "two iterations met"
"""
        op = prove(checked_ops(text)["random_op"])
        is_apart = any(array == "lowest" for _, array in op.findings.uncontended)
        have_met = False
        for types, values in (random_call(rng) for _ in range(20)):
            try:
                interpret(op, types, values | {"probe": 0})
            except Fault as fault:
                have_met |= fault.check.message is not None
        assert not (is_apart and have_met), text
        outcomes[is_apart, have_met] += 1
    assert outcomes[True, False] and outcomes[False, True]
