"""Empty regions. The library subtracts what they count, which is mostly the interpreter's work for a `with`.

No tracer sees their lines. A debugger's cost would otherwise be subtracted long after it had let the program go.
"""

import sys

from ._native import Metrics, region


def _hide_from_tracer() -> None:
    sys._getframe(1).f_trace_lines = False


def empty_with(metrics: Metrics) -> None:
    _hide_from_tracer()
    with metrics:
        pass


def empty_region() -> None:
    _hide_from_tracer()
    with region("empty"):
        pass


def nested_regions() -> None:
    _hide_from_tracer()
    # A local name is the cheapest way to the function, so no program has more subtracted than it ran.
    make = region
    with make("outer"), make("inner"):
        pass
