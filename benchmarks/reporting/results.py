"""The figures of a run, as they are saved, and what follows from them for one case."""

from __future__ import annotations

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

KGEN, NUMBA = "kgen", "numba"
CHECKED, UNCHECKED = "checked", "unchecked"
"""kgen's two spellings."""
GRAPH, KERNEL_SUM = "graph", "sum of kernels"
"""The ways to a device time."""


@dataclass
class Timing:
    runtime: str
    spelling: str
    probe: float
    probe_disturbed: bool = False
    samples: list[float] = field(default_factory=list)
    """Seconds for a call in each round. A spelling that was dropped after its probe has none."""
    disturbed_samples: int = 0
    device_samples: list[float] = field(default_factory=list)
    """Seconds that a GPU spends on a call."""
    method: str = ""

    @property
    def is_library(self) -> bool:
        return self.runtime not in (KGEN, NUMBA)

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples) if self.samples else self.probe

    @property
    def spread(self) -> float:
        """How far the typical round lies from the median, as a fraction of it."""
        return statistics.median(abs(sample / self.seconds - 1) for sample in self.samples)


@dataclass
class Measurement:
    op: str
    group: str
    variant: str
    size: str
    timings: list[Timing] = field(default_factory=list)
    argument_bytes: int = 0
    untouched_bytes: int = 0
    result_bytes: int = 0
    peak_bytes: int | None = None
    left_out: list[str] = field(default_factory=list)
    """Figures that are missing without the case having failed, each with its reason."""
    failures: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.op} {self.variant}".rstrip()

    def timing(self, runtime: str, spelling: str | None = None) -> Timing | None:
        """The fastest of a runtime's spellings that ran in the rounds, or the one named."""
        return _fastest([t for t in self.timings if t.runtime == runtime and spelling in (None, t.spelling)])

    @property
    def kgen(self) -> Timing | None:
        return self.timing(KGEN, CHECKED)

    @property
    def library(self) -> Timing | None:
        return _fastest([timing for timing in self.timings if timing.is_library])

    @property
    def is_disturbed(self) -> bool:
        """Whether some median rests on rounds in which threads had to queue for a core."""
        return any(timing.samples and 2 * timing.disturbed_samples >= len(timing.samples) for timing in self.timings)

    def on_device(self) -> Measurement:
        """The same with device times. A ratio is dropped if it would lack the peer with the quickest call, or if it
        would compare the checked and the unchecked op by different methods."""
        ours, peer = self.kgen, self.library

        def is_kept(timing: Timing) -> bool:
            is_fair = bool(peer and peer.method) if timing.is_library else bool(ours and ours.method == timing.method)
            return is_fair and bool(timing.method)

        timings = [replace(timing, samples=timing.device_samples) for timing in self.timings if is_kept(timing)]
        return replace(self, timings=timings)

    def speedup_over(self, other: Timing | None) -> float | None:
        """How many times as fast kgen is. None for a case that failed, which so enters no mean."""
        return other.seconds / self.kgen.seconds if other and self.kgen and not self.failures else None

    @property
    def ratio(self) -> float | None:
        return self.speedup_over(self.library)

    @property
    def numba_ratio(self) -> float | None:
        return self.speedup_over(self.timing(NUMBA))

    @property
    def peer_ratio(self) -> float | None:
        """For a user's kernel, whose peer is either PyTorch or its twin."""
        return self.ratio or self.numba_ratio

    @property
    def check_ratio(self) -> float | None:
        """kgen's time over its time without the checks."""
        speedup = self.speedup_over(self.timing(KGEN, UNCHECKED))
        return speedup and 1 / speedup

    @property
    def bytes_per_second(self) -> float | None:
        """kgen's bandwidth, counting once each byte that must be read or written."""
        least = self.argument_bytes - self.untouched_bytes + self.result_bytes
        return least / self.kgen.seconds if self.kgen else None

    @property
    def scratch_ratio(self) -> float | None:
        """The peak beyond the results, over the size of the arguments and results."""
        if self.peak_bytes is None:
            return None
        return max(self.peak_bytes - self.result_bytes, 0) / (self.argument_bytes + self.result_bytes)


def _fastest(timings: list[Timing]) -> Timing | None:
    return min((timing for timing in timings if timing.samples), key=lambda timing: timing.seconds, default=None)


@dataclass
class Run:
    device: str
    hardware: str
    threads: int
    bandwidth: float
    """Bytes read and written in a second by a plain copy."""
    rounds: int
    versions: dict[str, str | None]
    """By runtime; None for one that isn't installed."""
    measurements: list[Measurement] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> Run:
        fields = json.loads(path.read_text(encoding="utf-8"))
        measurements = [
            Measurement(**{**case, "timings": [Timing(**timing) for timing in case["timings"]]})
            for case in fields["measurements"]
        ]
        return Run(**{**fields, "measurements": measurements})
