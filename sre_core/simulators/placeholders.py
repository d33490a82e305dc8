"""What a command's {placeholders} say: which are mistyped, and which parameters none of them passes."""

import difflib
import re
from collections.abc import Collection, Sequence

from sre_core.errors import InputError
from sre_core.series.tables.table import quoted
from sre_core.simulators.program import PLACEHOLDER

_CODE = re.compile(r"""["'$;=(),:*+\\|<>&]|^[\W\d]+$""")
"""Marks of the braces that belong to a script, JSON or a pattern, such as awk's {print $1}."""


def unused_parameters(command: Sequence[str] | None, names: Collection[str]) -> list[str]:
    """The names that an executable never gets. A Python simulator, which has no command, gets them all."""
    used = {match[1] for argument in command or () for match in PLACEHOLDER.finditer(argument)}
    return [name for name in names if name not in used] if command else []


def check_placeholders(command: Sequence[str], parameters: Collection[str]) -> None:
    known = [*parameters, "seed", "output"]
    unused = unused_parameters(command, known)
    for match in (match for argument in command for match in PLACEHOLDER.finditer(argument)):
        if match[1] and match[1] not in known and _is_meant_as_name(match[1], known, unused, parameters):
            close = difflib.get_close_matches(match[1][:200], known, 1)
            raise InputError(
                f"[simulator] command has {quoted(match[0])[1:-1]}, which is none of {', '.join(known)}. "
                + (f"Did you mean {{{close[0]}}}? " if close else "")
                + "For a literal brace, double it."
            )


def _is_meant_as_name(text: str, known: Sequence[str], unused: Sequence[str], parameters: Collection[str]) -> bool:
    if re.split("[:!]", text)[0].strip() in unused or text.strip() in known:  # As in {rate:.3f} and { rate }.
        return True
    if not _CODE.search(text):
        return " " not in text or any(name in parameters for name in unused)
    return bool(difflib.get_close_matches(text[:200], unused, 1, cutoff=0.75))
