"""Holds Python's counts and costs to their limits. It needs the emulator, and prints the figures.

If PyPI's cirron is installed, that is measured too.
"""

import importlib.util
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import probe

import rawpmc

LOOP = 2_000_001
ROUNDS = 1000
FEW = 20
Manager = AbstractContextManager[object]


def counted(metrics: rawpmc.Metrics, work: Callable[[], object]) -> int:
    with metrics:
        work()
    count = metrics.get("instructions")
    assert count is not None, metrics
    return count


def empty_count(metrics: rawpmc.Metrics) -> int:
    with metrics:
        pass
    count = metrics.get("instructions")
    assert count is not None, metrics
    return count


def named(make: Callable[[str], Manager]) -> None:
    for _ in range(ROUNDS):
        with make("empty"):
            pass


def reused(manager: Manager, rounds: int = ROUNDS) -> None:
    for _ in range(rounds):
        with manager:
            pass


def main() -> None:
    ruler = rawpmc.Metrics()

    def cost(loop: Callable[[], object], rounds: int = ROUNDS) -> int:
        return int(statistics.median(counted(ruler, loop) for _ in range(3))) // rounds

    for _ in range(5):
        with rawpmc.region("python-loop"):
            probe.spin()
    in_c = cost(partial(named, probe.empty)), cost(partial(reused, probe.empty("")))
    costs = [
        ("with region(name)", cost(partial(named, rawpmc.region)), in_c[0]),
        ("with a_region", cost(partial(reused, rawpmc.region("kept"))), in_c[1]),
        ("with a_metrics", cost(partial(reused, rawpmc.Metrics())), in_c[1]),
    ]
    report = rawpmc.regions_report()
    loops = [counted(ruler, probe.spin), report.median("python-loop", "instructions")]
    empties = [[empty_count(ruler) for _ in range(20)][-1], report.median("empty", "instructions")]
    benchmark = rawpmc.benchmark(lambda: probe.spin()).get("instructions")
    print(
        f"python on {ruler.backend}: loops {loops}, empty regions {empties}; costs, and those in C: {costs}"
    )
    if importlib.util.find_spec("cirron"):
        theirs = cost(partial(reused, importlib.import_module("cirron").Collector(), FEW), FEW)
        print(f"cirron costs {theirs}")
        assert all(ours < theirs for _, ours, _ in costs)
    assert all(count is not None and abs(count - LOOP) < LOOP / 1000 for count in [*loops, benchmark])
    assert all(count is not None and count < 100 for count in empties)
    assert all(ours <= 2 * theirs for _, ours, theirs in costs)


main()
