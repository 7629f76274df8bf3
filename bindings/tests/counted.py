"""Holds Python's counts and costs to their limits. It needs the emulator, and prints the figures.

If PyPI's cirron or python-papi is installed, that is measured too. They need a free counter, and PAPI needs
`kernel.perf_event_paranoid` to be 2 or less, so set that and `RAWPMC_EVENTS=instructions,cycles,branches`.
"""

import importlib.util
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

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


def bare() -> None:
    for _ in range(ROUNDS):
        pass


def named(make: Callable[[str], Manager]) -> None:
    for _ in range(ROUNDS):
        with make("empty"):
            pass


def reused(manager: Manager, rounds: int = ROUNDS) -> None:
    for _ in range(rounds):
        with manager:
            pass


@rawpmc.region("decorated")
def decorated() -> None:
    pass


def calls(function: Callable[[], object], rounds: int = ROUNDS) -> None:
    for _ in range(rounds):
        function()


def cost(ruler: rawpmc.Metrics, loop: Callable[[], object], rounds: int = ROUNDS) -> int:
    return int(statistics.median(counted(ruler, loop) for _ in range(3))) // rounds


def median(title: str) -> int:
    count = rawpmc.regions_report().median(title, "instructions")
    assert count is not None, title
    return count


def check_loops(ruler: rawpmc.Metrics) -> None:
    for _ in range(5):
        with rawpmc.region("python-loop"):
            probe.spin()
    benchmark = rawpmc.benchmark(probe.spin, "instructions").get("instructions")
    loops = [counted(ruler, probe.spin), median("python-loop"), benchmark]
    print(f"python on {ruler.backend}: loops {loops}")
    assert all(count is not None and 0 <= count - LOOP < LOOP / 1000 for count in loops)


def check_empty_regions(ruler: rawpmc.Metrics) -> None:
    named(rawpmc.region)
    calls(decorated)
    for _ in range(3):
        # The last `m` must not be closed inside the region.
        with rawpmc.Metrics() as m:
            pass
    warm = [[empty_count(ruler) for _ in range(FEW)][-1], median("empty")]
    others = [m.get("instructions"), median("decorated")]
    print(f"empty regions: warm {warm}; a new Metrics and a decorated function {others}")
    assert all(count < 100 for count in warm)
    assert all(count is not None and count < 500 for count in others)


def check_nesting() -> None:
    """A region around empty ones counts about what its own loop does."""
    loops: dict[str, Callable[[], object]] = {
        "bare": bare,
        "named": partial(named, rawpmc.region),
        "reused": partial(reused, rawpmc.region("kept")),
        "calls": partial(calls, decorated),
    }
    for name, loop in [*loops.items()] * 3:
        with rawpmc.region(name):
            loop()
    extra = {name: (median(name) - median("bare")) // ROUNDS for name in loops}
    print(f"an inner region adds {extra}")
    assert abs(extra["named"]) < 100 and 0 <= extra["reused"] < 400 and 0 <= extra["calls"] < 2000


def check_a_tracer_that_ends() -> None:
    """Its work must not be subtracted from later regions."""

    def tracer(_frame: object, event: str, _argument: object) -> Any:
        if event == "line":
            sum(range(100))
        return tracer

    sys.settrace(tracer)
    metrics = rawpmc.Metrics()
    sys.settrace(None)
    assert abs(counted(metrics, probe.spin) - LOOP) < LOOP / 1000


def check_costs(ruler: rawpmc.Metrics) -> None:
    in_c = cost(ruler, partial(named, probe.empty)), cost(ruler, partial(reused, probe.empty("")))
    costs = [
        ("with region(name)", cost(ruler, partial(named, rawpmc.region)), in_c[0]),
        ("with a_region", cost(ruler, partial(reused, rawpmc.region("kept"))), in_c[1]),
        ("with a_metrics", cost(ruler, partial(reused, rawpmc.Metrics())), in_c[1]),
    ]
    peers = {name: cost(ruler, loop, FEW) for name, loop in peer_loops(ruler)}
    print(f"costs, and those in C: {costs} {peers or ''}")
    assert all(ours <= 2 * theirs for _, ours, theirs in costs)
    assert all(ours < theirs for _, ours, _ in costs for theirs in peers.values())


def peer_loops(ruler: rawpmc.Metrics) -> Iterator[tuple[str, Callable[[], object]]]:
    """Loops of `FEW` empty regions. They need perf, which a CPU that is set up does not have."""
    if ruler.backend == "perf" and importlib.util.find_spec("cirron"):
        yield "cirron", partial(reused, importlib.import_module("cirron").Collector(), FEW)
    if ruler.backend == "perf" and importlib.util.find_spec("pypapi"):
        papi = importlib.import_module("pypapi.papi_low")
        papi.library_init()
        events = papi.create_eventset()
        papi.add_named_event(events, "PAPI_TOT_INS")
        papi.start(events)
        before = papi.read(events)[0]
        probe.spin()
        assert abs(papi.read(events)[0] - before - LOOP) < LOOP / 10
        yield "two reads of python-papi", partial(calls, partial(papi.read, events), 2 * FEW)
        papi.stop(events)


def main() -> None:
    probe.use_realistic_rates()
    ruler = rawpmc.Metrics()
    check_loops(ruler)
    check_empty_regions(ruler)
    check_nesting()
    check_a_tracer_that_ends()
    check_costs(ruler)
    # Once this is imported, as in pytest or a notebook, each region asks whether an event loop runs.
    importlib.import_module("asyncio")
    check_costs(ruler)


main()
