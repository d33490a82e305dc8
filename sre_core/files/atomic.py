"""Writing a file so that a reader, or a crash, sees all of it or none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sre_core.errors import InputError, RunError
from sre_core.files import claims
from sre_core.files.objects import ObjectPath
from sre_core.files.places import Place


@contextmanager
def named_errors(path: Place) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. What was stored before is intact; fix this and run again."
        ) from None


@contextmanager
def _changing(path: Place) -> Iterator[None]:
    """The folder is held by a claim, which another process may have taken over."""
    with named_errors(path):
        if claim := claims.over(path):
            claim.confirm()
        yield


def write_bytes(path: Place, data: bytes) -> None:
    """Write beside `path`, sync, and rename. The leading dot hides the draft from Parquet readers."""
    if isinstance(path, ObjectPath):
        path.write_bytes(data)
        return
    draft = path.with_name(f".{path.name}.draft")
    with _changing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def delete(path: Place) -> None:
    """A file, if it is there."""
    if isinstance(path, ObjectPath):
        path.delete()
        return
    with _changing(path):
        path.unlink(missing_ok=True)


def move(path: Place, target: Place) -> None:
    """A file or a folder. A store cannot rename, so all is copied before any is deleted, and the first goes last."""
    if isinstance(path, ObjectPath):
        files = path.contents()
        for file in files:
            write_bytes(target.parent / (target.name + file.key.removeprefix(path.key)), file.read_bytes())
        for file in reversed(files):
            file.delete()
        return
    assert not isinstance(target, ObjectPath)
    with _changing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


def write_json(path: Place, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())


def read_json(path: Place) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return json.loads(data)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a backup.") from None
