"""Results, as Python reads, shows and saves them."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native, _tables
from ._command import StrPath, output_of
from ._tables import Json

if TYPE_CHECKING:
    import pandas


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
        return _tables.regions_frame(self.document, threads)

    def timeline_to_pandas(self) -> pandas.DataFrame:
        """A row for each period of a result of `rawpmc run -I`, by its start in nanoseconds."""
        if "timeline" not in self.document:
            raise ValueError("this result has no timeline\n  try: rawpmc run -I MS -o FILE.json")
        return _tables.timeline_frame(self.document)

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
        return _tables.html_table(self.document)

    def __reduce__(self) -> tuple[type[Report], tuple[str]]:
        return Report, (self._json,)

    def _convert(self, option: str) -> str:
        import tempfile

        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as file:
            file.write(self._json)
            file.flush()
            return output_of("report", option, file.name)

    def _region(self, title: str) -> Json:
        return next((region for region in self.document["regions"] if _tables.title(region) == title), {})

    def _value(self, title: str, event: str) -> Json:
        """Finds an event as the library does: by its name, then by its term `name=`, then by its label."""
        region, wanted = self._region(title), event.lower()
        values: dict[str, Json] = region.get("values", {})
        if event in values or event in region.get("unavailable", {}):
            return values.get(event, {})
        given = re.compile(rf"[/,]name={re.escape(wanted)}[/,]")
        found = [value for name, value in values.items() if name.lower() == wanted]
        found += [value for name, value in values.items() if given.search(name.lower())]
        found += [value for value in values.values() if value.get("label", "").lower() == wanted]
        return found[0] if found else {}


def load(path: StrPath, *more: StrPath) -> Report:
    """Reads a saved JSON result with the other files of its job, as `rawpmc report` does. It merges several."""
    for file in (path, *more):
        # A missing file raises Python's own error.
        os.stat(file)
    return Report(output_of("report", "--format=json", "--", path, *more))


def regions_report() -> Report:
    """The results of every call of a named region that has ended, on all threads."""
    return Report(_native.regions_report())
