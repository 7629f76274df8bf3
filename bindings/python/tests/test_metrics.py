"""`Metrics`, `benchmark` and the list of events."""

import asyncio
import mmap
import os
import subprocess
import sys
import weakref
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


def test_threads_open_counters_at_once_and_the_interpreter_ends_among_open_regions() -> None:
    program = """if True:
        import sys, threading, time, rawpmc
        sys.setswitchinterval(1e-6)

        def measure(rounds):
            for _ in rounds:
                with rawpmc.Metrics(), rawpmc.region("it"): pass

        threads = [threading.Thread(target=measure, args=[range(5)]) for _ in range(20)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(rawpmc.regions_report().calls("it"))

        def unfinished():
            with rawpmc.Metrics(), rawpmc.region("unfinished"): yield

        generator = unfinished()
        next(generator)
        for _ in range(3): threading.Thread(target=measure, args=[range(10**9)], daemon=True).start()

        @rawpmc.region("waits")
        def wait():
            while True: time.sleep(0.001)

        threading.Thread(target=wait, daemon=True).start()
        threading.Thread(target=rawpmc.benchmark, args=[wait], daemon=True).start()
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"100\n", b"")


@pytest.mark.parametrize("imports", ["rawpmc", "rawpmc, asyncio"])
def test_a_region_may_be_entered_while_the_interpreter_ends(imports: str) -> None:
    program = f"""if True:
        import os, {imports}

        class Last:
            def __del__(self, region=rawpmc.region, write=os.write):
                with region("last"): write(1, b"ran")

        last = Last()
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"ran", b"")


def test_a_task_that_was_suspended_gets_no_counts() -> None:
    async def measured(waits: bool) -> tuple[bool, bool]:
        with rawpmc.Metrics() as m:
            if waits:
                await asyncio.sleep(0)
        return m.verdict == "invalid", m.get("time") is None

    async def unmarked() -> None:
        touch(100)

    async def together() -> list[object]:
        return list(await asyncio.gather(measured(True), unmarked(), measured(False)))

    assert asyncio.run(together()) == [(True, True), None, (False, False)]


def test_the_last_metrics_of_a_variable_is_closed_after_the_region() -> None:
    m = rawpmc.Metrics()
    last = weakref.ref(m)
    with rawpmc.Metrics() as m:
        assert last() is not None
    assert last() is None


def test_a_benchmark_gives_one_call_and_passes_exceptions_on() -> None:
    result = rawpmc.benchmark(lambda: touch(10), "page-faults")
    assert result.get("page-faults") == pytest.approx(10, abs=0.5)
    assert result.get("instructions") is None
    with pytest.raises(ZeroDivisionError):
        rawpmc.benchmark(lambda: 1 // 0)
    with pytest.raises(TypeError, match="coroutine"):
        rawpmc.benchmark(asyncio.sleep)  # type: ignore[arg-type]


def test_events_are_listed() -> None:
    found = rawpmc.events("L2_RQSTS.MISS", model="skylake")
    assert "0x3f24" in [event["config"] for event in found]
