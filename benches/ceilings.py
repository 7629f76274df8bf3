#!/usr/bin/env python3
"""Holds each ceiling of `rawpmc roofline` against the best kernel of that kind in Debian's likwid-bench.

usage: [taskset -c CPUS] benches/ceilings.py [--rounds N] [RAWPMC]

Every kernel of likwid-bench gets one trial, on the same CPUs and working set. Then its best few take turns
with rawpmc, and each side keeps its best figure. likwid-bench sleeps for a second in each trial, so this takes
about ten minutes. The status is 1 if a ceiling is below 95 %, or if rawpmc took 10 seconds.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LEAST_SHARE = 0.95
MOST_SECONDS = 10
FINALISTS = 3
# A short trial fits between the turns of other tasks, and a long one hides likwid-bench's own start.
SHORT_SECONDS, LONG_SECONDS = 0.002, 0.05
THREADS = len(os.sched_getaffinity(0))
WIDTHS = {"scalar": "", "128-bit": "_sse", "256-bit": "_avx", "512-bit": "_avx512"}


@dataclass
class Ceiling:
    """One ceiling, with the best figures so far in GFLOP/s or GB/s."""

    key: str
    size: int
    ours: float
    theirs: dict[str, float] = field(default_factory=dict)

    def try_kernel(self, kernel: str, seconds: float) -> None:
        is_flops = self.key.endswith("gflops")
        # A kernel for flops does about four for each byte.
        per_pass = self.size * (4 if is_flops else 1)
        passes = max(1, round(seconds * self.ours * 1e9 / per_pass))
        command = ["likwid-bench", "-t", kernel, "-W", f"N:{self.size}B:{THREADS}", "-i", str(passes)]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        found = re.search(r"^MFlops/s:\s*(\S+)" if is_flops else r"^MByte/s:\s*(\S+)", output, re.MULTILINE)
        if found:
            self.theirs[kernel] = max(self.theirs.get(kernel, 0), float(found[1]) / 1000)
        else:
            print(f"{kernel} gave no figure for {self.key}", file=sys.stderr)

    def ranking(self) -> list[str]:
        return sorted(self.theirs, key=self.theirs.__getitem__, reverse=True)


def likwid_kernels() -> list[str]:
    """Those that this processor can execute."""
    flags = Path("/proc/cpuinfo").read_text().split()
    lacking = [word for word, flag in [("avx512", "avx512f"), ("avx", "avx"), ("fma", "fma")] if flag not in flags]
    listing = subprocess.run(["likwid-bench", "-a"], capture_output=True, text=True, check=True).stdout
    return [name for name in re.findall(r"^(\w+) - ", listing, re.MULTILINE) if not any(it in name for it in lacking)]


def is_of_kind(kernel: str, key: str) -> bool:
    if found := re.fullmatch(r"(dp|sp)-(?:(.+)-)?gflops", key):
        width = WIDTHS[found[2]] if found[2] else "(_sse|_avx|_avx512)?"
        return bool(re.fullmatch(f"peakflops{'_sp' if found[1] == 'sp' else ''}{width}(_fma)?", kernel))
    # A single-precision stream moves the same bytes as its twin. Non-temporal stores bypass the caches.
    if re.search("peakflops|divide|_sp", kernel) or ("_mem" in kernel and not key.startswith("dram")):
        return False
    if "-load-" in key and not re.match("clload|load|sum|ddot", kernel):
        return False
    # These count a whole line for each access, which L1 does not move.
    return not (kernel.startswith("cl") and key.startswith("l1"))


def measure(rawpmc: str) -> tuple[dict[str, Any], float]:
    began = time.monotonic()
    output = subprocess.run([rawpmc, "roofline", "--fresh", "--format", "json"], stdout=subprocess.PIPE, check=True)
    return json.loads(output.stdout), time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("rawpmc", nargs="?", default=str(Path(__file__).parent.parent / "target/release/rawpmc"))
    arguments = parser.parse_args()

    first, longest = measure(arguments.rawpmc)
    sizes, kernels = first["measurement"]["working_sets"], likwid_kernels()
    ceilings = [Ceiling(key, sizes.get(key, sizes["l1-gb-per-s"]), rate) for key, rate in first["ceilings"].items()]
    for ceiling in ceilings:
        for kernel in kernels:
            if is_of_kind(kernel, ceiling.key):
                ceiling.try_kernel(kernel, SHORT_SECONDS)
    for _ in range(arguments.rounds):
        result, seconds = measure(arguments.rawpmc)
        longest = max(longest, seconds)
        for ceiling in ceilings:
            ceiling.ours = max(ceiling.ours, result["ceilings"][ceiling.key])
            for kernel in ceiling.ranking()[:FINALISTS]:
                ceiling.try_kernel(kernel, SHORT_SECONDS)
                ceiling.try_kernel(kernel, LONG_SECONDS)

    print(f"CPU {first['measurement']['cpus']}, {first['measurement']['processor']}")
    print(f"{'Ceiling':20}{'rawpmc':>9}{'likwid':>9}{'Share':>9}  likwid's best kernel")
    shares = []
    for ceiling in ceilings:
        best = ceiling.ranking()[0]
        shares.append(ceiling.ours / ceiling.theirs[best])
        print(f"{ceiling.key:20}{ceiling.ours:9.2f}{ceiling.theirs[best]:9.2f}{100 * shares[-1]:7.1f} %  {best}")
    print(f"rawpmc took at most {longest:.1f} s")
    return int(min(shares) < LEAST_SHARE or longest >= MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
