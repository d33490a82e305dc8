"""Trials that are kept as they finish, so that a benchmark resumes, and several copies of it can share a folder."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd


def resumed(
    path: Path, keys: Sequence[str], wanted: Iterable[tuple[Any, ...]], trial: Callable[..., Any]
) -> pd.DataFrame:
    """A row for each wanted key: the key, and the dict that `trial` gives for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    rows = []
    for key in wanted:
        done = {tuple(row[name] for name in keys): row for row in map(json.loads, path.read_text().splitlines())}
        if key not in done:
            done[key] = dict(zip(keys, key, strict=True)) | trial(*key)
            with path.open("a") as file:
                print(json.dumps(done[key]), file=file)
        rows.append(done[key])
    return pd.DataFrame(rows)
