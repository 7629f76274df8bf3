"""Measuring tests. pytest loads this by itself once the package is installed."""

from collections.abc import Generator, Iterator
from contextlib import nullcontext

import pytest

import rawpmc


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rawpmc", action="store_true", help="make each test a named region of rawpmc")


@pytest.fixture
def rawpmc_region() -> None:
    """Makes the test a named region, without its fixtures. The region's name is the test's node id."""


@pytest.fixture
def rawpmc_metrics() -> Iterator[rawpmc.Metrics]:
    """Counters for a `with` block of the test."""
    metrics = rawpmc.Metrics()
    yield metrics
    metrics.close()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, None]:
    is_wanted = item.config.getoption("--rawpmc") or "rawpmc_region" in getattr(item, "fixturenames", ())
    with rawpmc.region(item.nodeid) if is_wanted else nullcontext():
        yield
