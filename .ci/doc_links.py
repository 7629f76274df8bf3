#!/usr/bin/env python3
"""Fails if a Markdown page names a file of the checkout, or a heading, that does not exist.

Run it from the top of the checkout. Given a directory of installed pages, it checks their links instead.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
# A path in backquotes is checked if it begins with one of these directories.
PATH = re.compile(r"`((?:\.ci|benches|bindings|capi|crates|docs|events|examples|fuzz|setup|src|tests)/[\w./@-]*)[` ]")


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


def broken_links(page: Path) -> Iterator[str]:
    for file, anchor in LINK.findall(prose(page)):
        target = page.parent / file if file else page
        if not target.exists():
            yield f"{page}: there is no {file}"
        elif anchor and anchor not in anchors(target):
            yield f"{page}: there is no heading {file}#{anchor}"


def faults(page: Path) -> Iterator[str]:
    yield from broken_links(page)
    for path in PATH.findall(prose(page)):
        if not Path(path).exists() and not (page.parent / path).exists():
            yield f"{page}: there is no {path}"


def main() -> int:
    if len(sys.argv) > 1:
        found = [fault for page in Path(sys.argv[1]).rglob("*.md") for fault in broken_links(page)]
    else:
        pages = subprocess.check_output(["git", "ls-files", "*.md"], text=True).splitlines()
        found = [fault for page in pages for fault in faults(Path(page))]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
