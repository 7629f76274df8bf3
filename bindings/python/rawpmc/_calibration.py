"""Empty regions. The library subtracts what they count, which is mostly the interpreter's work for a `with`."""

from ._native import Metrics, region


def empty_with(metrics: Metrics) -> None:
    with metrics:
        pass


def empty_region() -> None:
    with region("empty"):
        pass


def nested_regions() -> None:
    with region("outer"), region("inner"):
        pass
