"""A result's JSON form as a table, for pandas and for notebooks. Every mark of a figure stays beside it."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

Json = dict[str, Any]
Row = dict[str, Any]

WORST_FIRST = ("invalid", "unchecked", "switched", "clean")
ENERGY_DOMAIN = re.compile(r"(package|cores?|graphics|dram|platform)(-\d+)?")


def title(region: Json) -> str:
    path = " > ".join([*region.get("parents", []), region["name"]])
    return path if region.get("thread") is None else f"{path} [{region['thread']}]"


def regions_frame(document: Json, threads: bool) -> pandas.DataFrame:
    regions = _regions(document, threads)
    notes = [". ".join([*_notes(region), *document.get("notes", [])]) for region in regions]
    columns = {"region": [], "calls": [], "verdict": [], **_columns([_row(region) for region in regions])}
    for name, texts in _columns([region.get("parameters") or {} for region in regions]).items():
        is_taken = name in columns or name == "notes"
        columns[f"{name}-parameter" if is_taken else name] = _as_numbers(texts)
    return _frame(columns | {"notes": notes}).set_index("region")


def timeline_frame(document: Json) -> pandas.DataFrame:
    rows = [
        {"start": period["start"], "end": period["end"], "doubtful": period.get("doubtful", False)}
        | period["totals"]
        | _joules(period)
        for period in document["timeline"]
    ]
    return _frame({"start": [], **_columns(rows)}).set_index("start")


def html_table(document: Json) -> str:
    regions = _regions(document, threads=False)
    rows = [_row(region) for region in regions]
    # The notes name what no region has.
    names = [name for name, cells in _columns(rows).items() if any(cell is not None for cell in cells)]
    lines = [_html_row("th", ["time (ns)" if name == "time" else name for name in names])]
    lines += [_html_row("td", [_text(row.get(name)) for name in names]) for row in rows]

    titles: dict[str, list[str]] = {}
    for region in regions:
        for note in _notes(region):
            titles.setdefault(note, []).append(title(region))
    notes = [note if len(of) == len(rows) else f"{', '.join(of)}: {note}" for note, of in titles.items()]
    notes += [*document.get("notes", []), f"Back end {document['backend']}, ring {document['ring']}"]
    return f"<table>{''.join(lines)}</table>" + "".join(f"<p>{html.escape(note)}</p>" for note in notes)


def _regions(document: Json, threads: bool) -> list[Json]:
    """Without `threads`, a thread's part is left out if it is in a sum. A team's sum may have other parents."""
    regions = document["regions"]
    summed = {region["name"] for region in regions if region.get("thread") is None}
    return [it for it in regions if threads or it.get("thread") is None or it["name"] not in summed]


def _row(region: Json) -> Row:
    verdict = next((it for it in WORST_FIRST if region.get("verdicts", {}).get(it)), "unchecked")
    row = {"region": title(region), "calls": region["calls"], "verdict": verdict}
    row |= {name: value["total"] for name, value in region["values"].items()}
    row |= {name: float(value) for name, value in region.get("metrics", {}).items()}
    row |= _joules(region)
    if region.get("path"):
        row["bottleneck"] = region["path"][-1]
    for name in region.get("unavailable", {}):
        row.setdefault(f"{name}-joules" if ENERGY_DOMAIN.fullmatch(name) else name, None)
    return row


def _joules(part: Json) -> Row:
    return {f"{domain}-joules": figures["joules"] for domain, figures in part.get("energy", {}).items()}


def _notes(region: Json) -> Iterator[str]:
    values, calls = region["values"], region["calls"]
    if 0 < (invalid := region.get("verdicts", {}).get("invalid", 0)) < calls:
        yield f"the figures cover {calls - invalid} of {calls} calls"
    yield from region.get("reasons", [])

    names = {"estimated": list(region.get("estimated_metrics", []))}
    for name, figures in [*values.items(), *region.get("energy", {}).items()]:
        marks = [kind for kind in ("estimated", "modelled") if figures.get(kind)]
        for mark in filter(None, [*marks, figures.get("scope"), *figures.get("marks", [])]):
            names.setdefault(mark, []).append(name)
    for name, reason in region.get("unavailable", {}).items():
        names.setdefault(f"absent: {reason}", []).append(name)
    yield from (f"{', '.join(marked)}: {mark}" for mark, marked in names.items() if marked)


def _columns(rows: list[Row]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _as_numbers(texts: list[Any]) -> list[Any]:
    """The values of a sweep's parameter, as numbers if none is changed by that. "3.10" is a name."""
    if all(text and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?", text) for text in texts):
        return [float(text) if "." in text else int(text) for text in texts]
    return texts


def _frame(columns: dict[str, list[Any]]) -> pandas.DataFrame:
    import pandas

    # The inferred `Int64` keeps every digit of a count, even beside a missing one.
    def array(cells: list[Any]) -> Any:
        is_absent = all(cell is None for cell in cells)
        return pandas.array(cells, dtype="Float64") if is_absent else pandas.array(cells)

    return pandas.DataFrame({name: array(cells) for name, cells in columns.items()})


def _text(cell: object) -> str:
    if cell is None:
        return "-"
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.4g}" if isinstance(cell, float) else str(cell)


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
