"""Choosing what to count, for one region, for named regions and for a benchmark."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _native
from ._report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

Events = str | Iterable[str] | None


class Choices(TypedDict, total=False):
    """What may be chosen beside the events. The `RAWPMC_` variables of the environment override these."""

    group: str
    metrics: str
    ring: Literal["user", "kernel", "all"]
    backend: Literal["raw", "perf", "clock"]
    pin: int
    energy: bool


def _options(events: Events, choices: Choices) -> _native.Options:
    return _native.Options(
        events if events is None or isinstance(events, str) else ",".join(events), **choices
    )


class _Thread(threading.local):
    def __init__(self) -> None:
        self.metrics: list[weakref.ref[Metrics]] = []


_thread = _Thread()


class Metrics(_native.Metrics):
    """The counters of this thread. Each `with` block is one region, and replaces the last.

    With no arguments it opens even on a machine with no counters, and `why_absent` says what is missing.
    """

    def __init__(self, events: Events = None, **choices: Unpack[Choices]) -> None:
        self._open(_options(events, choices))
        _thread.metrics = [weakref.ref(metrics) for metrics in [*self._others(), self]]

    def _others(self) -> list[Metrics]:
        """The native `__enter__` keeps these alive during the first region."""
        return [other for alive in _thread.metrics if (other := alive()) is not None and other is not self]

    def report(self, name: str = "region") -> Report:
        """The last region as a result, in which it is called `name`."""
        return Report(self._report(name))

    def __str__(self) -> str:
        return f"invalid: {self.reason}" if self.verdict == "invalid" else str(self.report())

    def _repr_html_(self) -> str | None:
        return None if self.verdict == "invalid" else self.report()._repr_html_()


def configure(
    events: Events = None, *, cpus: Iterable[int] = (), keep_samples: bool = False, **choices: Unpack[Choices]
) -> None:
    """Chooses what named regions count. Call it before the first one."""
    _native.configure(_options(events, choices), list(cpus), keep_samples)


class Benchmark:
    """The figures of one call of a function. `print` gives their table."""

    def __init__(self, finished: _native.Benchmark) -> None:
        self._finished = finished

    def get(self, event: str) -> float | None:
        """The median count of an event in one call, or None. "time" is in nanoseconds."""
        return self._finished.get(event)

    def metric(self, name: str) -> float | None:
        """A derived metric such as "ipc", or None."""
        return self._finished.metric(name)

    @property
    def verdict(self) -> Literal["clean", "switched", "unchecked"]:
        """The worst verdict among the samples that were kept."""
        return self._finished.verdict()

    def report(self, name: str = "benchmark") -> Report:
        """A result to save, whose one region has a call for each iteration of the median sample."""
        return Report(self._finished.report(name))

    def __repr__(self) -> str:
        return self._finished.table().rstrip()


def benchmark(
    function: Callable[[], object], events: Events = None, *, elements: int = 0, **choices: Unpack[Choices]
) -> Benchmark:
    """Calls `function` many times, and gives the counts of one call, less those of an empty Python function.

    `elements` is how many things one call works on, which adds a column to the table.
    """
    import inspect

    lazy = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(is_lazy(function) for is_lazy in lazy):
        raise TypeError(
            "a benchmark would count only the making of a generator or coroutine\n"
            "  try: a function that runs it to its end"
        )
    # A function in C costs less to call than the empty one that is subtracted, and would count too little.
    work = function if isinstance(function, FunctionType) else lambda: function()
    return Benchmark(_native.Benchmark(work, lambda: None, _options(events, choices), elements))
