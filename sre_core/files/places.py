"""From what a user typed to a folder or a file, on a disk or in an object store."""

import os
import re
from pathlib import Path

from sre_core.errors import InputError
from sre_core.files.objects import ObjectPath

Place = Path | ObjectPath

_URL = re.compile(r"([a-z][a-z0-9+.-]+):(?:/+|$)(.*)", re.IGNORECASE | re.DOTALL)
"""One slash will do, since `Path("s3://bucket")` drops the other."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def locate(out: str | os.PathLike[str] | Place) -> Place:
    """The absolute place. It asks no object store anything."""
    return as_typed(out).resolve()


def as_typed(out: str | os.PathLike[str] | Place) -> Place:
    """The same place as `locate` gives, but a relative path stays relative, for showing to the user."""
    if isinstance(out, ObjectPath):
        return out
    text = os.fspath(out)
    url = _URL.fullmatch(text.strip())
    if url and url[1].lower() == "s3":
        return _in_bucket(url[2])
    if text and os.path.lexists(exact := _expanded(text)):
        return exact
    if url:
        raise InputError(f"{url[1]}:// is not supported. Give a folder on a disk, or s3://bucket/prefix.")
    if not text.strip():
        raise InputError("The name of the folder or file is blank.")
    path = _expanded(text.strip())
    if any(_CONTROL.search(part.name) and not os.path.lexists(part) for part in (path, *path.parents)):
        raise InputError(f"{text.strip()!r} holds a line break or another control character. Type the name again.")
    return path


def find(folder: Place, pattern: str) -> list[Place]:
    """What matches a glob, in order."""
    found: list[Place] = [*folder.glob(pattern)]
    return sorted(found, key=str)


def _expanded(text: str) -> Path:
    """`Path.expanduser` would raise an error for a name such as ~old."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _in_bucket(text: str) -> ObjectPath:
    """No message repeats the URL, which may hold a secret."""
    bucket, _, prefix = text.partition("/")
    if re.search("[:@]", bucket) or "?" in text:
        raise InputError(
            "An s3:// URL takes a bucket and a prefix, and no credentials, port or options. Set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or use the files in ~/.aws."
        )
    parts = [part for part in prefix.split("/") if part not in ("", ".")]
    if not re.fullmatch(r"[\w.-]{1,255}", bucket, re.ASCII) or ".." in parts or _CONTROL.search(prefix):
        raise InputError(
            "The URL must be s3://bucket/prefix, with only letters, digits, dots and hyphens in the bucket's name, "
            "and no `..` or control character in the prefix."
        )
    return ObjectPath(bucket, "/".join(parts))
