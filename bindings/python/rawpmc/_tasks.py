"""Finds the regions that interleave in an asyncio event loop.

A call interleaves if its task was suspended during it, and another task was in a region meanwhile.
"""

import asyncio
import threading


class _Thread(threading.local):
    def __init__(self) -> None:
        self.open_calls: dict[int, int] = {}
        self.last_task = 0
        # How often a region was entered by another task than the one before it.
        self.task_changes = 0
        # It advances when the loop gets control, and so between a task's suspension and its resumption.
        self.turns = 0
        self.watched_loop: asyncio.AbstractEventLoop | None = None

    def next_turn(self) -> None:
        self.turns += 1
        self.watched_loop = None


_thread = _Thread()


class Call:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.task = current_task()
        _thread.open_calls[self.task] = _thread.open_calls.get(self.task, 0) + 1
        _thread.task_changes += self.task != _thread.last_task
        _thread.last_task = self.task
        if _thread.watched_loop is not loop:
            _thread.watched_loop = loop
            loop.call_soon(_thread.next_turn)
        self.began_among_others = len(_thread.open_calls) > 1
        self.task_changes = _thread.task_changes
        self.turns = _thread.turns

    def end(self) -> bool:
        """Returns whether the call interleaved."""
        remaining = _thread.open_calls.pop(self.task) - 1
        if remaining:
            _thread.open_calls[self.task] = remaining
        met_others = self.began_among_others or self.task_changes != _thread.task_changes
        return met_others and self.turns != _thread.turns


def begin() -> Call | None:
    loop = asyncio._get_running_loop()
    return None if loop is None else Call(loop)


def current_task() -> int:
    """A number for the running task. All plain callbacks of a loop share one, and it is 0 outside a loop."""
    loop = asyncio._get_running_loop()
    return 0 if loop is None else id(asyncio.current_task(loop))
