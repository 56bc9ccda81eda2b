"""Many seeds, and the sum of their reports."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.fuzz import features
from tests.fuzz.cases import case_of
from tests.fuzz.specs import generate
from tests.fuzz.workers import Worker

_BATCH_SIZE = 50
LONGEST = 900
"""In characters. The few longer specs would take most of the time."""


@dataclass
class Totals:
    specs: Counter = field(default_factory=Counter)
    calls: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    features: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)

    def add(self, case, report):
        if report.failure:
            self.failures.append((case, report.failure))
            return
        self.specs[report.stage] += 1
        if report.stage == "ran":
            self.calls += report.calls
            self.runs += report.runs
            self.features.update(report.features)
            self.specs["raised"] += any(ending.startswith("raised") for ending in report.calls)
            self.specs.update(report.calls.keys() & {"returned", "raised in the body"})
            self.specs.update(case.modes)

    def summary(self):
        specs = self.specs

        def share(name):
            return f"{specs[name]} ({specs[name] / max(specs['ran'], 1):.0%})"

        lines = [
            f"{len(self.failures)} specs failed",
            f"{specs['ran']} distinct specs agreed on the interpreter, the CPU and the simulator",
            f"  a call returned in {share('returned')}, and raised in {share('raised')}"
            f", from the op's own body in {share('raised in the body')}",
            f"  optimised: {share('optimised')}, with every check guarded: {share('guards_all')}"
            f", with lowered thresholds: {share('lowered')}, and fixed widths: {share('fixes_widths')}"
            f", deterministic: {share('deterministic')}",
            f"others: {specs['refused']} refused by the prover, {specs['mistyped']} by the checker"
            f", {specs['uncalled']} with no call to compare",
            "calls: " + ", ".join(f"{count} {ending}" for ending, count in self.calls.most_common()),
            "runs: " + ", ".join(f"{count} {how}" for how, count in sorted(self.runs.items())),
        ]
        tables = {"constructs": features.CONSTRUCTS, "verdicts": features.VERDICTS, "rules": features.RULES}
        for title, names in tables.items():
            counts = sorted((self.features[name], name) for name in names)
            covered = sum(count > 0 for count, _ in counts)
            lines.append(f"{title}, {covered} of {len(counts)}: " + ", ".join(f"{name} {n}" for n, name in counts))
        return "\n".join(lines)


def distinct_cases(first_seed, optimised_share=0.0, longest=LONGEST):
    seen, seed = set(), first_seed
    while True:
        text, _ = generate(seed)
        if len(text) <= longest and text not in seen:
            seen.add(text)
            yield case_of(seed, optimised_share)
        seed += 1


def run(cases, count, jobs=1, on_report=lambda case, report, worker: None):
    """Goes on until at least `count` specs have run or failed."""
    totals, lock = Totals(), threading.Lock()

    def next_batch():
        with lock:
            missing = max(count - totals.specs["ran"] - len(totals.failures), 0)
            return list(itertools.islice(cases, min(missing + missing // 4, _BATCH_SIZE)))

    def work():
        with Worker() as worker:
            while batch := next_batch():
                for case, report in zip(batch, worker.run(batch), strict=True):
                    with lock:
                        totals.add(case, report)
                    on_report(case, report, worker)

    with ThreadPoolExecutor(jobs) as threads:
        for job in [threads.submit(work) for _ in range(jobs)]:
            job.result()
    return totals


def describe(case, failure):
    call = [f"{name} = {argument!r}" for name, argument in case.calls[0].items()] if len(case.calls) == 1 else []
    heading = f"seed {case.seed}{''.join(f', {mode}' for mode in case.modes)}: {failure.kind}"
    return "\n".join([heading, case.text.rstrip(), *call, failure.details, ""])
