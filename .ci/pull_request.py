#!/usr/bin/env python3
"""Checks the GitHub Actions job of docs/pull-requests.md, and gates rawpmc's own reader with its steps.

Run it from the top of the checkout, with the path of a built `rawpmc`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

PAGE = Path("docs/pull-requests.md")
READER = "crates/read/examples/reader-cost.rs"
REGRESSION = 3
LOOP = "int main(void) { for (volatile int round = 0; round < %d; round++); }\n"


def workflow() -> str:
    (text,) = re.findall(r"^```yaml\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return str(text)


def git(directory: Path, *arguments: str | Path) -> str:
    identity = ["-c", "user.name=ci", "-c", "user.email=ci", "-c", "advice.detachedHead=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=directory, text=True).strip()


def run_job(checkout: Path, rawpmc: Path, **variables: str) -> int:
    """Runs the job's scripts as GitHub does, but for the one that installs. Gives the status of the first to fail."""
    (job,) = yaml.safe_load(workflow())["jobs"].values()
    with tempfile.TemporaryDirectory() as temporary:
        summary = Path(temporary, "summary.md")
        summary.touch()
        runner = {"RUNNER_TEMP": temporary, "GITHUB_STEP_SUMMARY": str(summary)}
        path = {"PATH": f"{rawpmc.parent}:{os.environ['PATH']}"}
        environment = os.environ | job["env"] | runner | path | variables
        status = 0
        for step in job["steps"]:
            if status == 0 and "run" in step and step.get("id") != "install":
                shell = ["bash", "-e", "-c", step["run"]]
                status = subprocess.run(shell, cwd=checkout, env=environment, check=False).returncode
        print(summary.read_text().partition("<details>")[0])
    return status


def a_slower_loop_fails(rawpmc: Path, directory: Path) -> bool:
    git(directory, "init", "--quiet")
    for rounds in (500_000, 510_000):
        Path(directory, "bench.c").write_text(LOOP % rounds)
        git(directory, "add", "bench.c")
        git(directory, "commit", "--quiet", "--message", f"Make {rounds} rounds")
    return run_job(directory, rawpmc, BUILD="cc -O2 -static bench.c -o bench") == REGRESSION


def the_reader_passes(rawpmc: Path, directory: Path) -> bool:
    """The baseline is not the parent commit, so that small rises cannot add up unseen."""
    here = Path.cwd()
    git(directory, "clone", "--quiet", "--shared", here, ".")
    git(directory, "checkout", "--quiet", git(here, "stash", "create") or git(here, "rev-parse", "HEAD"))
    base = git(directory, "log", "--max-count=1", "--format=%H", "--", READER)
    build = "cargo build --quiet --locked --release --package rawpmc-read --example reader-cost --target-dir target"
    return run_job(directory, rawpmc, BASE=base, BUILD=build, BENCH="target/release/examples/reader-cost") == 0


def main() -> None:
    rawpmc = Path(sys.argv[1]).resolve()
    if shutil.which("actionlint"):
        subprocess.run(["actionlint", "-"], input=workflow(), text=True, check=True)
    else:
        print("SKIPPED (actionlint is not installed)")
    for check in (a_slower_loop_fails, the_reader_passes):
        with tempfile.TemporaryDirectory() as directory:
            if not check(rawpmc, Path(directory)):
                sys.exit(f"error: it is not so that {check.__name__.replace('_', ' ')}")


if __name__ == "__main__":
    main()
