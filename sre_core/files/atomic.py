"""Writing a file so that a reader, or a crash, sees all of it or none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sre_core.errors import InputError, RunError


@contextmanager
def named_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. What was stored before is intact; fix this and run again."
        ) from None


def write_bytes(path: Path, data: bytes) -> None:
    """Write beside `path`, sync, and rename. The leading dot hides the draft from Parquet readers."""
    draft = path.with_name(f".{path.name}.draft")
    with named_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a backup.") from None
