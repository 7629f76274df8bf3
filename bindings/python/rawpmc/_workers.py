"""Saves the regions of `multiprocessing`'s forked workers, which end by `os._exit` and so skip the library's exit."""

import sys

from . import _native

# Finalizers run from the highest priority down, and those of the standard library have -5 or more.
LAST = -100


def watch() -> None:
    """Has this process save its regions if it is such a worker, or is about to become one."""
    if "multiprocessing.util" not in sys.modules:
        return
    from multiprocessing import parent_process, util

    # A worker forgets all finalizers as it starts, and then calls what is registered here.
    util.register_after_fork(_native, _save_at_end)
    if parent_process() is not None:
        _save_at_end(_native)


def _save_at_end(_owner: object) -> None:
    from multiprocessing import get_start_method, util

    if get_start_method(allow_none=True) != "spawn":
        util.Finalize(None, _save, exitpriority=LAST)


def _save() -> None:
    import signal

    # A pool that is terminated signals the workers that are ending anyway, and would leave half-made files.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    _native.regions_finish()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
