"""Named regions. These tests run against the installed wheel, with `RAWPMC_BACKEND=clock`."""

import asyncio
import inspect
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

import rawpmc


@pytest.fixture(autouse=True)
def forget() -> None:
    rawpmc.regions_reset()


def calls() -> dict[str, tuple[int, int]]:
    """For each region, its calls and how many of them are invalid."""
    regions = [it for it in rawpmc.regions_report().document["regions"] if it["thread"] is None]
    return {
        " > ".join([*it["parents"], it["name"]]): (it["calls"], it["verdicts"].get("invalid", 0))
        for it in regions
    }


def test_regions_nest_recurse_and_end_with_an_exception() -> None:
    @rawpmc.region("down")
    def down(depth: int) -> int:
        return down(depth - 1) if depth else 1 // depth

    with pytest.raises(ZeroDivisionError), rawpmc.region("a name of over sixteen bytes, é"):
        down(1)
    outer = "a name of over sixteen bytes, é"
    assert calls() == {outer: (1, 0), f"{outer} > down": (1, 0), f"{outer} > down > down": (1, 0)}
    assert down.__name__ == "down"


def test_a_decorated_method_keeps_its_arguments_and_signature() -> None:
    class Scale:
        @rawpmc.region("method")
        def apply(self, value: int, *, by: int = 2) -> int:
            return value * by

    assert (Scale().apply(3), Scale().apply(value=3, by=5)) == (6, 15)
    assert list(inspect.signature(Scale().apply).parameters) == ["value", "by"]
    assert calls() == {"method": (2, 0)}


def test_mistakes_raise() -> None:
    with pytest.raises(ValueError):
        rawpmc.region("a\0b")
    with pytest.raises(TypeError, match="generator"):
        rawpmc.region("lazy")(lambda: (yield))
    for decorated in (staticmethod(len), dict):
        with pytest.raises(TypeError, match="one function"):
            rawpmc.region("no function")(decorated)
    with rawpmc.region("mine") as region, ThreadPoolExecutor() as pool, pytest.raises(RuntimeError):
        pool.submit(region.__exit__, None, None, None).result()
    with pytest.raises(ValueError, match="before the first region"):
        rawpmc.configure("page-faults")
    assert calls() == {"mine": (1, 0)}


def test_generators_that_interleave_are_invalid() -> None:
    def steps() -> Iterator[None]:
        with rawpmc.region("steps"):
            yield

    with rawpmc.region("all"):
        first, second = steps(), steps()
        next(first), next(second), list(first), list(second)
    assert calls() == {"all": (1, 0), "all > steps": (1, 1), "all > steps > steps": (1, 1)}


def test_tasks_that_interleave_are_invalid_and_no_others() -> None:
    @rawpmc.region("waits")
    async def waits(turns: int) -> None:
        with rawpmc.region("computes"):
            pass
        for _ in range(turns):
            await asyncio.sleep(0)

    async def main() -> None:
        await asyncio.gather(*[waits(200 - number) for number in range(100)])
        await waits(2)

    with rawpmc.region("all"):
        asyncio.run(main())
    assert calls() == {"all": (1, 0), "all > waits": (101, 100), "all > waits > computes": (101, 0)}
    assert "interleaved" in str(rawpmc.regions_report())


@pytest.mark.parametrize("make", [rawpmc.region, rawpmc.process_region])
def test_a_task_is_marked_if_others_may_have_run(make: Callable[[str], rawpmc.Region]) -> None:
    both, one = f"both of {make.__name__}", f"one of {make.__name__}"

    async def waits(name: str) -> None:
        with make(name):
            await asyncio.sleep(0)

    async def main() -> None:
        await asyncio.gather(waits(both), waits(both))
        await asyncio.gather(waits(one), asyncio.sleep(0))

    asyncio.run(main())
    assert calls() == {both: (2, 2), one: (1, 0)}
    row = rawpmc.regions_report().to_pandas().loc[one]
    # A process-wide region is meant to have the work of all tasks.
    assert (row["verdict"] == "unchecked") == ("suspended" in row["notes"]) == (make is rawpmc.region)


def test_a_forked_child_has_only_its_own_regions() -> None:
    with rawpmc.region("parent"):
        child = os.fork()
    if child == 0:
        try:
            with rawpmc.region("child"):
                pass
            os._exit(calls() != {"child": (1, 0)})
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
