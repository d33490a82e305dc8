"""A path in an S3 bucket, with as much of `pathlib.Path` as a run folder needs. Nothing is cached."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath
from typing import Any, TypeVar

from sre_core.errors import RunError
from sre_core.files import claims, s3

_T = TypeVar("_T")

PATIENCE_SECONDS = 120.0, 3600.0
"""A writer waits for a lost store as long as it had been at work, since that is what is at stake, within these."""
_RETRY_SECONDS = 1.0
_CONFLICTS = 5
"""A write meets one if the object is older than the claim, and more only if a request that was given up lands late."""


@dataclass(frozen=True)
class ObjectPath:
    """It is no `os.PathLike`, so that nothing can mistake it for a path on this machine."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(self.bucket, self._prefix + name)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(self.bucket, self.key.rpartition("/")[0])

    def resolve(self) -> "ObjectPath":
        return self

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def is_file(self) -> bool:
        return self._version() is not None

    def is_dir(self) -> bool:
        return not self.key or any(self._list())

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        first, _, rest = pattern.partition("/")
        if rest and not re.search(r"[*?[]", first):
            yield from (self / first).glob(rest)
            return
        for key, _ in self._list():
            if (name := key.removeprefix(self._prefix).removesuffix("/")) and fnmatchcase(name, first):
                yield from (self / name).glob(rest) if rest else [self / name]

    def read_bytes(self) -> bytes:
        return self._request("get_object", Key=self.key)["Body"]

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, data: bytes) -> None:
        """A reader sees the old object or the new one."""
        if claim := claims.over(self):
            self.write_under(claim, data)
        else:
            self._request("put_object", Key=self.key, Body=data)

    def write_under(self, claim: claims.Claim, data: bytes) -> None:
        """The write names the version that it replaces, which was known before the claim was confirmed.

        So however late it arrives, it cannot undo the work of a writer that has taken over.
        """
        version = claim.versions.get(self.key)
        for _ in range(_CONFLICTS):
            with suppress(s3.Conflict, FileNotFoundError):
                put = partial(s3.replace, self.bucket, self.key, version, data)
                claim.versions[self.key] = _patiently(claim, put, changes=True)
                return
            version = self._version()
        raise RunError(f"Cannot write {self}: something else keeps changing it. Stop that, and run again.")

    def delete(self) -> None:
        """If it is there."""
        _patiently(claims.over(self), partial(s3.request, "delete_object", self.bucket, Key=self.key), changes=True)

    def contents(self) -> list["ObjectPath"]:
        """Every object below this path, in order, or else the one at it. A key that ends in a slash marks a folder."""
        below = sorted(key for key, _ in self._list(deep=True) if not key.endswith("/"))
        return [ObjectPath(self.bucket, key) for key in below] or [self] * self.is_file()

    @property
    def _prefix(self) -> str:
        return self.key and f"{self.key}/"

    def _version(self) -> str | None:
        """By listing, since the answer to HEAD does not tell a missing object from a missing bucket."""
        return dict(self.parent._list()).get(self.key)

    def _list(self, deep: bool = False) -> Iterator[tuple[str, str | None]]:
        """The keys in this folder, with their versions; a folder's has none.

        The prefix always ends in a slash: a policy may allow no other, and some stores take no other.
        """
        page = {} if deep else {"Delimiter": "/"}
        while True:
            answer = self._request("list_objects_v2", Prefix=self._prefix, **page)
            yield from ((one["Key"], one["ETag"]) for one in answer.get("Contents", ()))
            yield from ((one["Prefix"], None) for one in answer.get("CommonPrefixes", ()))
            if not answer.get("IsTruncated"):
                return
            page["ContinuationToken"] = answer["NextContinuationToken"]

    def _request(self, operation: str, **parameters: Any) -> dict[str, Any]:
        return _patiently(claims.over(self), partial(s3.request, operation, self.bucket, **parameters))


def _patiently(claim: claims.Claim | None, action: Callable[[], _T], changes: bool = False) -> _T:
    """The holder of a claim waits out an outage, and confirms it before each try at a change. Others try once."""
    if claim is None:
        return action()
    (least, most), start, told = PATIENCE_SECONDS, time.monotonic(), False
    patience = min(max(start - claim.since, least), most)
    while True:
        try:
            if changes:
                claim.confirm()
            return action()
        except s3.Refused as error:  # The input was good when the claim was taken.
            raise RunError(str(error)) from None
        except s3.Unreachable as error:
            if time.monotonic() - start > patience:
                raise s3.Unreachable(
                    f"{error} Gave up after {patience / 60:.0f} min; nothing stored is lost."
                ) from None
            if not told:
                told = True
                logging.getLogger("sre_core").warning("%s Trying again.", error)
        time.sleep(_RETRY_SECONDS)
