"""Builds the wheel with maturin, once the command and the C library are where maturin packs them."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

HERE = Path(__file__).resolve().parent


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    built = Path(subprocess.check_output([HERE.parent / "build-native"], text=True).rstrip("\n"))
    scripts = HERE / "rawpmc.data" / "scripts"
    scripts.mkdir(parents=True, exist_ok=True)
    shutil.copy(built / "rawpmc", scripts)
    shutil.copy(built / "librawpmc_c.so", HERE / "rawpmc" / "librawpmc.so.0")
    for licence in HERE.parents[1].glob("LICENSE-*"):
        shutil.copy(licence, HERE)
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


class UnsupportedOperation(Exception):
    """PEP 517 has a front end look for this name."""


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    raise UnsupportedOperation("the package is built from the whole checkout\n  try: python -m build --wheel")
