"""`Metrics`, `benchmark` and the list of events."""

import asyncio
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import rawpmc


def touch(pages: int) -> None:
    with mmap.mmap(-1, pages * 4096) as memory:
        for page in range(pages):
            memory[page * 4096] = 1


def test_it_counts_and_says_what_is_absent() -> None:
    with rawpmc.Metrics() as m:
        touch(300)
    assert m.get("page-faults") == pytest.approx(300, abs=20)
    assert m.get("instructions") is None
    assert "clock" in str(m.why_absent("instructions"))
    assert "Absent: instructions" in str(m)
    assert m.report("touch").total("touch", "Page-Faults") == m.get("page-faults")


def test_what_cannot_be_opened_raises() -> None:
    with pytest.raises(rawpmc.Error) as refusal:
        rawpmc.Metrics(["instructions"])
    assert refusal.value.code != "unknown"
    with pytest.raises(ValueError, match="user, kernel, all"):
        rawpmc.Metrics(ring="outer")  # type: ignore[arg-type]


def test_misuse_raises_and_spoils_nothing() -> None:
    with rawpmc.Metrics() as m:
        for misuse in (m.__enter__, m.close, lambda: m.get("time")):
            with pytest.raises(RuntimeError, match="in its region"):
                misuse()
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="another thread"):
        pool.submit(m.__enter__).result()
    if (child := os.fork()) == 0:
        try:
            m.get("time")
        except RuntimeError as error:
            os._exit("fork" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert m.get("time") is not None
    m.close()
    m.close()
    with pytest.raises(ValueError, match="closed"):
        m.get("time")


def test_tasks_that_interleave_get_no_counts() -> None:
    async def measured() -> tuple[bool, bool]:
        with rawpmc.Metrics() as m:
            await asyncio.sleep(0)
        return m.verdict == "invalid", m.get("time") is None

    async def together() -> list[tuple[bool, bool]]:
        return list(await asyncio.gather(measured(), measured()))

    assert asyncio.run(together()) == [(True, True)] * 2
    assert asyncio.run(measured()) == (False, False)


def test_a_benchmark_gives_one_call_and_passes_exceptions_on() -> None:
    result = rawpmc.benchmark(lambda: touch(10), "page-faults")
    assert result.get("page-faults") == pytest.approx(10, abs=0.5)
    assert result.get("instructions") is None
    with pytest.raises(ZeroDivisionError):
        rawpmc.benchmark(lambda: 1 // 0)


def test_events_are_listed() -> None:
    found = rawpmc.events("L2_RQSTS.MISS", model="skylake")
    assert "0x3f24" in [event["config"] for event in found]
