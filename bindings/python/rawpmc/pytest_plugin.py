"""Measuring tests. pytest loads this by itself once the package is installed."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest

import rawpmc
from rawpmc._native import cut_short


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
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if not item.config.getoption("--rawpmc") and "rawpmc_region" not in getattr(item, "fixturenames", ()):
        yield
        return
    with rawpmc.region(item.nodeid) as region:
        outcome = yield
        # A test that fails or skips itself has done only part of its work, and would look fast.
        if outcome.excinfo:
            cut_short(region)
