"""From what a user typed to a folder or a file, on a disk or in an object store."""

import os
import re
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from sre_core.errors import InputError
from sre_core.files.objects import ObjectPath

Place = Path | ObjectPath

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_FORM = (
    "The URL must be s3://bucket/prefix, with only letters, digits, dots and hyphens in the bucket's name, "
    "and no `..` or control character in the prefix."
)


def locate(out: str | os.PathLike[str] | Place) -> Place:
    """The absolute place. It asks no object store anything."""
    return as_typed(out).resolve()


def as_typed(out: str | os.PathLike[str] | Place) -> Place:
    """The same place as `locate` gives, but a relative path stays relative, for showing to the user."""
    if isinstance(out, ObjectPath):
        return out
    text = os.fspath(out)
    if (url := _url(text.strip())) and url.scheme == "s3":
        return _in_bucket(url, text.strip())
    if text and os.path.lexists(exact := _expanded(text)):
        return exact
    if url:
        raise InputError(f"{url.scheme}:// is not supported. Give a folder on a disk, or s3://bucket/prefix.")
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


def _url(text: str) -> SplitResult | None:
    """None for a path, such as "run:2". One slash will do, since `Path("s3://bucket")` drops the other."""
    try:
        url = urlsplit(text, allow_fragments=False)
    except ValueError:
        raise InputError(_FORM) from None
    return url if len(url.scheme) > 1 and (url.netloc or url.path[:1] in ("", "/")) else None


def _in_bucket(url: SplitResult, text: str) -> ObjectPath:
    """No message repeats the URL, which may hold a secret. Only its `text` still has any line breaks."""
    bucket, *parts = [part for part in f"{url.netloc}/{url.path}".split("/") if part not in ("", ".")] or [""]
    if ":" in bucket or "@" in bucket or "?" in text:
        raise InputError(
            "An s3:// URL takes a bucket and a prefix, and no credentials, port or options. Set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or use the files in ~/.aws."
        )
    if not re.fullmatch(r"[\w.-]{1,255}", bucket, re.ASCII) or ".." in parts or _CONTROL.search(text):
        raise InputError(_FORM)
    return ObjectPath(bucket, "/".join(parts))
