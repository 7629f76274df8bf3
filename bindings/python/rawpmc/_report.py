"""Results, as Python reads, shows and saves them."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._command import StrPath, output_of

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

WORST_FIRST = ("invalid", "unchecked", "switched", "clean")


class Report:
    """The results of some regions. `print` gives their table, and a notebook shows one too."""

    def __init__(self, source: _native.Report | str) -> None:
        self._native = None if isinstance(source, str) else source
        self._json = source if isinstance(source, str) else source.json()
        self.document: dict[str, Any] = json.loads(self._json)
        """All of the result, with the keys of its JSON form."""

    def calls(self, title: str) -> int | None:
        """How often a region ran. A title is such as "solve > sort", or "sort [worker]" for a thread's part."""
        return self._region(title).get("calls")

    def total(self, title: str, event: str) -> int | None:
        """An event's sum over the calls of a region, or None if it was not measured."""
        return self._value(title, event).get("total")

    def median(self, title: str, event: str) -> int | None:
        """An event's count in the median call of a region, or None if it was not measured."""
        return self._value(title, event).get("median")

    def to_pandas(self, *, threads: bool = False) -> pandas.DataFrame:
        """A row for each region, with its totals, metrics and joules. An absent figure is `pandas.NA`.

        With `threads`, each thread's part of a region follows the sum, so the rows no longer add up.
        """
        import pandas

        rows = list(self._rows(threads))
        # A column of `Int64` keeps every digit of a count, even beside a missing one.
        columns = {name: pandas.array([row.get(name) for row in rows]) for name in _columns(rows)}
        return pandas.DataFrame(columns).set_index("region") if rows else pandas.DataFrame()

    def save(self, path: StrPath) -> None:
        """Saves as JSON, CSV or a web page if `path` ends in .json, .csv or .html, and else as the table."""
        if self._native and Path(path).suffix.lower() != ".html":
            self._native.save(os.fsencode(path))
        else:
            self._convert(f"--output={os.fspath(path)}")

    def __str__(self) -> str:
        return (self._native.table() if self._native else self._convert("--format=table")).rstrip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = list(self._rows(threads=False))
        columns = _columns(rows, without="notes")
        lines = [_html_row("th", columns)]
        lines += [_html_row("td", [_text(row.get(name)) for name in columns]) for row in rows]
        notes = dict.fromkeys([f"{row['region']}: {row['notes']}" for row in rows if row["notes"]])
        notes |= dict.fromkeys(self.document.get("notes", []))
        return f"<table>{''.join(lines)}</table>" + "".join(f"<p>{html.escape(it)}</p>" for it in notes)

    def _convert(self, option: str) -> str:
        import tempfile

        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as file:
            file.write(self._json)
            file.flush()
            return output_of("report", option, file.name)

    def _region(self, title: str) -> Row:
        return next((region for region in self.document["regions"] if _title(region) == title), {})

    def _value(self, title: str, event: str) -> Row:
        values: dict[str, Row] = self._region(title).get("values", {})
        for name, value in values.items():
            if event.lower() in (name.lower(), value.get("label", name).lower()):
                return value
        return {}

    def _rows(self, threads: bool) -> Iterator[Row]:
        regions = self.document["regions"]
        summed = {region["name"] for region in regions if region.get("thread") is None}
        for region in regions:
            if threads or region.get("thread") is None or region["name"] not in summed:
                yield _row(region)


def _title(region: Row) -> str:
    path = " > ".join([*region.get("parents", []), region["name"]])
    return path if region.get("thread") is None else f"{path} [{region['thread']}]"


def _row(region: Row) -> Row:
    values, energy = region["values"], region.get("energy", {})
    verdict = next((it for it in WORST_FIRST if region.get("verdicts", {}).get(it)), "unchecked")
    row = {"region": _title(region), "calls": region["calls"], "verdict": verdict}
    row |= region.get("parameters") or {}
    row |= {name: value["total"] for name, value in values.items()}
    row |= region.get("metrics", {})
    row |= {f"{domain}-joules": figures["joules"] for domain, figures in energy.items()}

    estimated = [name for name, value in values.items() if value.get("estimated")]
    estimated += region.get("estimated_metrics", [])
    absent: dict[str, list[str]] = {}
    for name, reason in region.get("unavailable", {}).items():
        absent.setdefault(reason, []).append(name)
    notes = [*region.get("reasons", []), *([f"estimated: {', '.join(estimated)}"] if estimated else [])]
    marked = {**values, **energy}
    notes += [f"{name}: {mark}" for name, figures in marked.items() for mark in figures.get("marks", [])]
    notes += [f"absent: {', '.join(names)}: {reason}" for reason, names in absent.items()]
    return row | {"notes": ". ".join(notes)}


def _columns(rows: list[Row], without: str = "") -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row if name != without)
    return sorted(names, key=lambda name: name == "notes")


def _text(cell: object) -> str:
    if cell is None:
        return "-"
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.4g}" if isinstance(cell, float) else str(cell)


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def load(path: StrPath, *more: StrPath) -> Report:
    """Reads a saved JSON result with the other files of its job, as `rawpmc report` does. It merges several."""
    for file in (path, *more):
        # A missing file raises Python's own error.
        os.stat(file)
    return Report(output_of("report", "--format=json", "--", path, *more))


def regions_report() -> Report:
    """The results of every call of a named region that has ended, on all threads."""
    return Report(_native.regions_report())
