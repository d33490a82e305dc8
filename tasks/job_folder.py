"""What a study shares with its jobs on disk: their keys, their marks of having ended, and their logs."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from distributed import Security

from sre_tasks import lifeline

# It ignores the signal that ends our own job, and acts when its input closes, which `kill -9` brings about too.
_JANITOR = """
trap '' TERM HUP
while read -r line; do jobs=$line; done
for job in $jobs; do "$@" "$job"; done
rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }  # An ending job may have left its mark just then.
"""


class JobFolder:
    """A folder that only its owner can enter. However we end, it is deleted, and the jobs are cancelled."""

    def __init__(self, parent: Path, cancel_command: str) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix=".sre-jobs-", dir=parent.absolute()))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self.path, *shlex.split(cancel_command)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate()

    def answer_for(self, jobs: Iterable[str]) -> None:
        assert self._janitor.stdin
        self._janitor.stdin.write(f"{' '.join(jobs)}\n".encode())

    def new_keys(self) -> Security:
        """TLS that admits only those who can read this folder."""
        made, paths = Security.temporary(), {part: self.path / f"{part}.pem" for part in ("cert", "key")}
        for part, path in paths.items():
            path.touch(0o600)
            path.write_text(getattr(made, f"tls_worker_{part}"))
        roles = ("client", "scheduler", "worker")
        files = {f"tls_{role}_{part}": str(path) for role in roles for part, path in paths.items()}
        return Security(require_encryption=True, tls_ca_file=str(paths["cert"]), **files)

    def marking(self, name: str) -> str:
        """A line for a job's script, by which `has_ended` knows, whatever the queueing system."""
        touch = shlex.join(["touch", str(self.path / name)])
        return f"trap {shlex.quote(f'{touch} 2>/dev/null')} EXIT"

    def has_ended(self, name: str) -> bool:
        return (self.path / name).exists()


def log_of(job: str, folder: Path) -> str:
    """The end of a job's log, under any of the names that the queueing systems give it."""
    number = re.escape(job)
    name = re.compile(rf"(^|[-.]){number}\.(.*\.)?(err|out|stderr|stdout|ER|OU)$|\.[eo]{number}$")
    # Standard error sorts first.
    for path in sorted(path for path in folder.glob("*") if name.search(path.name)):
        with suppress(OSError), path.open("rb") as log:
            if text := lifeline.tail(log).strip():
                return f"Its log, {path.absolute()}, ends:\n{text}"
    return f"It left no log in {folder.absolute()}. Check that the nodes can write there, or set `log_directory`."
