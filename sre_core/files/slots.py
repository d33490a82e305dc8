"""Where a claim is kept: in a bucket, or on a disk."""

import errno
import secrets
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from sre_core.errors import InputError
from sre_core.files import s3
from sre_core.files.objects import ObjectPath

_RENAMING = threading.Lock()
"""A listing may miss a file that is being renamed, and the holder would then take its own claim for lost."""


@dataclass(frozen=True)
class ObjectSlot:
    path: ObjectPath

    def read(self) -> tuple[str, str | None]:
        try:
            answer = s3.request("get_object", self.path.bucket, Key=self.path.key)
        except FileNotFoundError:
            return "", None
        return answer["Body"].decode(errors="replace"), answer["ETag"]

    def swap(self, version: str | None, text: str) -> None:
        with suppress(s3.Conflict, FileNotFoundError):
            self._put(version, text)

    def require_conditions(self) -> None:
        """Some stores ignore the condition on a write, and would let two writers in."""
        text, _ = self.read()
        for wrong in (None, f'"{"0" * 32}"'):
            with suppress(s3.Conflict):
                self._put(wrong, text)
                raise InputError(
                    f"The store of {self.path.parent} ignores conditional writes (If-Match and If-None-Match), so it "
                    "cannot keep a second writer out. Upgrade it, or choose another --out folder."
                )

    def _put(self, version: str | None, text: str) -> None:
        s3.replace(self.path.bucket, self.path.key, version, text.encode())


@dataclass(frozen=True)
class FolderSlot:
    """The text is the name of the folder's only file. A rename is atomic, and fails once the old name is gone."""

    path: Path

    def read(self) -> tuple[str, str | None]:
        with _RENAMING:
            name = next((file.name for file in self.path.glob("*")), None)
        return unquote(name or ""), name

    def swap(self, version: str | None, text: str) -> None:
        name = quote(text, safe=", ")
        with suppress(FileNotFoundError), _RENAMING:
            if version is None:
                self._start(name)
            elif name:
                (self.path / version).rename(self.path / name)
            else:
                (self.path / version).unlink()

    def _start(self, name: str) -> None:
        """A folder can be renamed over an empty one only."""
        draft = self.path.with_name(f"{self.path.name}.{secrets.token_hex(8)}")
        draft.mkdir()
        try:
            (draft / name).touch()
            draft.rename(self.path)
        except OSError as error:
            shutil.rmtree(draft)
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
