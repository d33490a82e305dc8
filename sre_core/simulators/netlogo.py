"""NetLogo exits with 0 after a runtime error, and leaves a table that looks like a run that ended early."""

import re

_ERROR = re.compile(
    rb"(?:Run #\d+, )?(?:RUNTIME ERROR|JAVA EXCEPTION)\b.{0,200}|org\.nlogo\.[\w.$]+Exception\b.{0,200}"
)


def runtime_error(log: bytes | bytearray) -> str | None:
    """The line of a run's standard error in which NetLogo says that it failed."""
    match = _ERROR.search(log)
    return match[0].decode(errors="replace").strip() if match else None
