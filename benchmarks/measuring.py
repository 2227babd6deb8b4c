"""Times commands in turn, so that a slow moment of the machine hits every side alike."""

import json
import statistics
import sys
from dataclasses import dataclass

from tests.support.cluster import finished, spawn

# A child's peak memory starts at its parent's, so a small process of its own starts each command.
_LAUNCHER = """
import json, os, sys, time
started, peak, cpu, code = time.perf_counter(), 0, 0, 0
for words in json.loads(sys.argv[1]):
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(words[0], words, os.environ, file_actions=quiet), 0)
    peak, code = max(peak, usage.ru_maxrss), code or os.waitstatus_to_exitcode(status)
    cpu += usage.ru_utime + usage.ru_stime
print(time.perf_counter() - started, peak / (2**20 if sys.platform == "darwin" else 2**10), cpu)
sys.exit(code)
"""


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Side:
    commands: list
    environment: dict
    exit_code: int = 0

    def run(self):
        commands = json.dumps([list(map(str, words)) for words in self.commands])
        process = spawn([sys.executable, "-S", "-c", _LAUNCHER, commands], self.environment)
        return Sample(*map(float, finished(process, self.exit_code).out.split()))


def in_turn(sides, rounds, prepare=lambda: None):
    """The first round only fills caches."""
    samples = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, side in sides.items():
            prepare()
            samples[name].append(side.run())
    return {name: taken[1:] for name, taken in samples.items()}


@dataclass(frozen=True)
class Row:
    measure: str
    build: str
    ours: list
    theirs: list
    target: float
    unit: str = "seconds"

    @classmethod
    def against_a_limit(cls, measure, build, ours, limit, unit="seconds"):
        return cls(measure, build, ours, [Sample(limit, limit)] * len(ours), 1, unit)

    def __str__(self):
        ours, theirs = ([getattr(each, self.unit) for each in side] for side in (self.ours, self.theirs))
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        ratio, shape = statistics.median(ratios), "{:.3g} MB" if self.unit == "megabytes" else "{:.2f} s"
        cells = (
            *(self.measure, self.build),
            *(shape.format(statistics.median(side)) for side in (ours, theirs)),
            f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{self.target:g}x, {'met' if ratio <= self.target else 'MISSED'}",
        )
        return f"| {' | '.join(cells)} |"


HEADER = "| measure | build | plugin | against | ratio (range) | target |\n" + "| --- " * 6 + "|"
