"""Hardware performance counters and energy for one region of Python code.

with rawpmc.Metrics() as m:
    work()
print(m.get("instructions"))

with rawpmc.region("work"):     # added up over all calls and threads; `rawpmc run` prints it
    work()
"""

import os
from contextlib import closing
from typing import Any

from . import _calibration as _calibration
from . import _native, _workers
from ._command import command, events
from ._errors import Error
from ._measuring import Benchmark, Metrics, benchmark, configure
from ._native import Region, process_region, region, regions_reset, work
from ._report import Report, load, regions_report

__all__ = [
    "Benchmark",
    "Error",
    "Metrics",
    "Region",
    "Report",
    "benchmark",
    "command",
    "configure",
    "events",
    "load",
    "process_region",
    "region",
    "regions_report",
    "regions_reset",
    "work",
]
__version__ = _native.VERSION

os.register_at_fork(after_in_child=_native.after_fork)
os.register_at_fork(after_in_child=_workers.watch)
_workers.watch()


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext rawpmc` calls this. It adds the cell magic `%%rawpmc [EVENTS]`, which measures a cell."""

    def measure(line: str, cell: str) -> Report:
        code = compile(shell.transform_cell(cell), "<cell>", "exec")
        names = shell.user_global_ns, shell.user_ns
        # The shell keeps the frames of a cell that fails, and they must not keep the counters.
        with closing(Metrics(line.strip() or None)) as metrics:
            with metrics:
                exec(code, *names)  # noqa: S102
            return metrics.report("cell")

    shell.register_magic_function(measure, magic_kind="cell", magic_name="rawpmc")
