"""Finds the calls of regions during which their asyncio task was suspended, so that others could run."""

import asyncio
import threading


class _Thread(threading.local):
    def __init__(self) -> None:
        # It advances when the loop gets control, and so between a task's suspension and its resumption.
        self.turns = 0
        self.watched_loop: asyncio.AbstractEventLoop | None = None

    def next_turn(self) -> None:
        self.turns += 1
        self.watched_loop = None


_thread = _Thread()


class Call:
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.task = current_task()
        if _thread.watched_loop is not loop:
            _thread.watched_loop = loop
            loop.call_soon(_thread.next_turn)
        self.turns = _thread.turns

    def was_suspended(self) -> bool:
        return self.turns != _thread.turns


def current_task() -> int:
    """A number for the running task. All plain callbacks of a loop share one."""
    return id(asyncio.current_task())
