"""Saved results, pandas, notebooks and pytest."""

import pickle
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
from IPython.core.interactiveshell import InteractiveShell

import rawpmc

EXAMPLE = Path(__file__).parents[1] / "examples" / "product.py"
RELEASED = Path(__file__).parents[3] / "setup" / "tests" / "results" / "format-1.json"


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


def test_every_mark_reaches_the_frame_and_the_notebook(tmp_path: Path) -> None:
    (tmp_path / "made.json").write_text(
        """{"format": 1, "backend": "simulated", "ring": "user", "notes": ["a remark"], "regions": [
            {"name": "it", "calls": 5, "verdicts": {"clean": 3, "invalid": 2}, "reasons": ["a cause"],
             "values": {"llc-misses": {"total": 7, "label": "LLC Misses (modelled)", "modelled": true},
                        "loads": {"total": 9, "estimated": true}},
             "energy": {"package": {"joules": 1.5, "watts": 3, "marks": ["too short"]}},
             "unavailable": {"cycles": "no counter", "dram": "no domain"}}]}"""
    )
    report = rawpmc.load(tmp_path / "made.json")
    row = report.to_pandas().loc["it"]
    assert row["cycles"] is pandas.NA and row["dram-joules"] is pandas.NA
    marks = ["3 of 5 calls", "a cause", "misses: modelled", "loads: estimated", "package: too short"]
    for mark in [*marks, "package: whole package", "cycles: absent: no counter", "a remark"]:
        assert mark in row["notes"] and mark in report._repr_html_()
    assert "simulated" in report._repr_html_()


def test_no_label_stands_in_for_an_event(tmp_path: Path) -> None:
    (tmp_path / "made.json").write_text(
        """{"format": 1, "backend": "perf", "ring": "user", "regions": [
            {"name": "it", "calls": 1, "unavailable": {"cycles": "no counter"}, "values": {
             "a": {"label": "Cycles", "total": 1}, "b": {"label": "loads", "total": 2}, "Loads": {"total": 3},
             "cpu/event=1,name=mine/": {"total": 4}}}]}"""
    )
    report = rawpmc.load(tmp_path / "made.json")
    assert [report.total("it", event) for event in ("cycles", "loads", "mine")] == [None, 3, 4]


def test_a_released_file_opens_and_a_report_can_be_pickled() -> None:
    assert rawpmc.load(RELEASED).to_pandas().loc["solve [worker]", "package-joules"] == 0.5
    report = rawpmc.regions_report()
    assert pickle.loads(pickle.dumps(report)).document == report.document


def test_sweeps_and_timelines_become_frames(tmp_path: Path) -> None:
    def result(*arguments: str) -> rawpmc.Report:
        subprocess.run([rawpmc.command(), "run", "-o", tmp_path / "it.json", *arguments], check=True)
        return rawpmc.load(tmp_path / "it.json")

    sweep = result("-L", "calls", "10,9", "-L", "v", "3.10", "--", "true", "{calls}", "{v}").to_pandas()
    assert sweep[["calls", "calls-parameter", "v"]].values.tolist() == [[1, 10, "3.10"], [1, 9, "3.10"]]
    watched = result("-I", "10", "--", "sleep", "0.05")
    assert watched.timeline_to_pandas()["page-faults"].sum() == watched.total("total", "page-faults")


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("at_the_top", ["import rawpmc", ""])
def test_workers_save_their_regions(tmp_path: Path, method: str, at_the_top: str) -> None:
    (tmp_path / "pool.py").write_text(
        f"""{at_the_top}
import concurrent.futures, multiprocessing

def job(_):
    import rawpmc
    with rawpmc.region("job"): pass

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("{method}")) as pool:
        list(pool.map(job, range(10)))
"""
    )
    assert run(tmp_path, "pool.py").calls("total > job") == 10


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
        "import pytest\n"
        "def test_half(rawpmc_region): pytest.skip()\n"
        "def test_one(rawpmc_region): pass\n"
        "def test_two(rawpmc_metrics):\n"
        "    with rawpmc_metrics: pass\n"
        "    assert rawpmc_metrics.get('time') is not None\n"
    )
    report = run(tmp_path, "-m", "pytest", *options)
    assert report.to_pandas().loc["total > test_it.py::test_half", "verdict"] == "invalid"
    assert (report.calls("total > test_it.py::test_one"), report.calls("total > test_it.py::test_two")) == (
        1,
        others,
    )
