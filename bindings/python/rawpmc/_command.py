"""The `rawpmc` command that came with this package. It lists events, and reads and converts saved results."""

import functools
import json
import os
from pathlib import Path
from typing import Any

from ._errors import Error

StrPath = str | os.PathLike[str]


@functools.cache
def command() -> Path:
    """The path of the command, which need not be on `PATH`."""
    # It is slow to import, and most programs never need it.
    from importlib import metadata

    for file in metadata.files("rawpmc") or []:
        path = Path(str(file.locate())).resolve()
        if file.name == "rawpmc" and path.is_file():
            return path
    raise Error("the rawpmc command is missing\n  try: pip install the package again")


def output_of(*arguments: StrPath) -> str:
    import subprocess

    done = subprocess.run([command(), *arguments], capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        # Notes may come before the error.
        raise Error(f"\n{done.stderr}".split("\nerror: ", 1)[-1].strip())
    return done.stdout


def events(*words: str, model: str | None = None) -> list[dict[str, Any]]:
    """The events whose name or description has all these words, as `rawpmc list --format json` gives them.

    `model` names another processor, such as "skylake". Each event also has the key "table", since a hybrid
    processor has one for each kind of core.
    """
    options = [] if model is None else [f"--model={model}"]
    tables = json.loads(output_of("list", "--format=json", *options, "--", *words))["tables"]
    return [{**event, "table": table["table"]} for table in tables for event in table["events"]]
