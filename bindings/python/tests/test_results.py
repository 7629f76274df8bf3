"""Saved results, pandas, notebooks and pytest."""

import subprocess
import sys
from pathlib import Path

import pandas
import pytest
from IPython.core.interactiveshell import InteractiveShell

import rawpmc

EXAMPLE = Path(__file__).parents[1] / "examples" / "product.py"


def run(directory: Path, *arguments: str | Path) -> rawpmc.Report:
    """The result of this interpreter under `rawpmc run`."""
    saved = directory / "run.json"
    subprocess.run(
        [rawpmc.command(), "run", "-o", saved, "--", sys.executable, *arguments], check=True, cwd=directory
    )
    return rawpmc.load(saved)


def test_the_example_is_measured_under_run(tmp_path: Path) -> None:
    report = run(tmp_path, EXAMPLE)
    assert report.to_pandas().loc["total > product", "declared-flops"] == 3 * 2 * 200**3
    assert "product" in str(report)
    report.save(tmp_path / "page.html")
    assert "<html" in (tmp_path / "page.html").read_text()


def test_a_frame_keeps_every_digit_and_has_no_zero_for_an_absent_count(tmp_path: Path) -> None:
    (tmp_path / "made.json").write_text(
        """{"format": 1, "backend": "perf", "ring": "user", "regions": [
            {"name": "<b>", "calls": 1, "values": {"instructions": {"total": 9007199254740993}}},
            {"name": "none", "calls": 1, "values": {}, "unavailable": {"instructions": "no counter"}}]}"""
    )
    report = rawpmc.load(tmp_path / "made.json")
    assert list(report.to_pandas()["instructions"]) == [2**53 + 1, pandas.NA]
    assert "no counter" in str(report.to_pandas().loc["none", "notes"])
    assert "&lt;b&gt;" in report._repr_html_() and "no counter" in report._repr_html_()


def test_bad_files_raise(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError):
        rawpmc.load(tmp_path / "none.json")
    with pytest.raises(rawpmc.Error, match="product.py"):
        rawpmc.load(EXAMPLE)
    with pytest.raises(OSError):
        rawpmc.regions_report().save(tmp_path / "no" / "such.json")


def test_the_cell_magic_measures_a_cell() -> None:
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext rawpmc").raise_error()
    report = shell.run_cell("%%rawpmc page-faults\nanswer = 6 * 7").result
    assert isinstance(report, rawpmc.Report) and report.total("cell", "page-faults") is not None
    assert shell.user_ns["answer"] == 42


@pytest.mark.parametrize(("options", "others"), [([], None), (["--rawpmc"], 1)])
def test_tests_become_regions(tmp_path: Path, options: list[str], others: int | None) -> None:
    (tmp_path / "test_it.py").write_text(
        "def test_one(rawpmc_region): pass\n"
        "def test_two(rawpmc_metrics):\n"
        "    with rawpmc_metrics: pass\n"
        "    assert rawpmc_metrics.get('time') is not None\n"
    )
    report = run(tmp_path, "-m", "pytest", *options)
    assert (report.calls("total > test_it.py::test_one"), report.calls("total > test_it.py::test_two")) == (
        1,
        others,
    )
