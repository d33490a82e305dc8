"""Where a server of our own keeps its SQLite database."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from sre_core.errors import RunError

_SHARED = (
    "nfs",
    "cifs",
    "smb",
    "afs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "glusterfs",
    "panfs",
    "wekafs",
    "sshfs",
    "9p",
)
"""SQLite's write-ahead log needs memory that all its users share, so on these it stalls or is corrupted."""


def home_for(preferred: Path) -> Path:
    """That folder if it can be written and is on this machine's own disk; else the user's own in a temporary one."""
    if not _is_shared(preferred):
        with suppress(OSError):
            preferred.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=preferred).close()
            return preferred
    roots = [Path(tempfile.gettempdir()), Path("/tmp")]
    home = next((root for root in roots if not _is_shared(root)), roots[0]) / f"sre-prefect-{os.getuid()}"
    try:
        home.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write in {home}: {error.strerror}. Set PREFECT_HOME, or pass --no-prefect.") from None
    if (found := home.lstat()).st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise RunError(f"{home} is not a folder of yours. Set PREFECT_HOME to one on a local disk.")
    return home


def _is_shared(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    # Of two at one place, such as autofs and what it mounted, the later hides the earlier.
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind.removeprefix("fuse.").startswith(_SHARED)
