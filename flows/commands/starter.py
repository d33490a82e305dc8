"""`sre init`."""

import shlex
from importlib.resources import files
from pathlib import Path

from sre_core.errors import InputError
from sre_core.files import atomic
from sre_flows.commands.display import line

_FILES = ("study.toml", "model.py", "observed.csv")


def init(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already. Choose another folder; nothing was written.")
    for name in _FILES:
        atomic.write_bytes(folder / name, (files("sre_flows") / "starter" / name).read_bytes())
    line(f"Wrote {', '.join(_FILES)} in {folder.resolve()}. Next:")
    line("  " + shlex.join(["sre", "check", str(folder / "study.toml")]))
    line("  " + shlex.join(["sre", "run", str(folder / "study.toml"), "--out", str(folder / "runs")]))
