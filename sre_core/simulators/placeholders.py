"""A command's {placeholders}. Braces either hold a name, or are doubled to stand for themselves."""

import difflib
import json
import re
from collections.abc import Collection, Mapping, Sequence

from sre_core.errors import InputError

# `str.format` has the same rule, but would take apart a parameter's name such as "a.b" or "k[1]".
_BRACES = re.compile(r"(?P<doubled>\{\{|\}\})|\{(?P<name>[^{}]+)\}|[{}]")


def fill(argument: str, values: Mapping[str, object]) -> str:
    return _BRACES.sub(lambda match: as_text(values[match["name"]]) if match["name"] else match[0][0], argument)


def as_text(value: object) -> str:
    """A list's items are joined by commas."""
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def placeholders(command: Sequence[str]) -> set[str]:
    return {match["name"] for argument in command for match in _BRACES.finditer(argument) if match["name"]}


def check_placeholders(command: Sequence[str], known: Collection[str], varying: Collection[str] = ()) -> None:
    """`varying` are inputs that change over time."""
    if series := sorted(placeholders(command) & set(varying)):
        raise InputError(
            f"[simulator] command has {{{series[0]}}}, but that input varies over time. Pass {{inputs}}, the path of a "
            "CSV file with the time and every input."
        )

    def escaped(match: re.Match[str]) -> str:
        is_right = match["doubled"] or match["name"] in known
        return match[0] if is_right else match[0].replace("{", "{{").replace("}", "}}")

    for argument in command:
        if stray := next((match[0] for match in _BRACES.finditer(argument) if escaped(match) != match[0]), None):
            close = difflib.get_close_matches(stray[1:-1][:200], known, 1)
            fixed = json.dumps(_BRACES.sub(escaped, argument), ensure_ascii=False)
            raise InputError(
                f"[simulator] command has {stray[:60]!r}, which is none of the placeholders ({', '.join(known)}). "
                + (f"Did you mean {{{close[0]}}}? " if close else "")
                + f"For literal braces, double them{f': write {fixed}' if len(fixed) < 200 else ''}."
            )
