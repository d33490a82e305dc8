"""A program's input files, with each run's values filled in by Jinja."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from sre_core.errors import InputError


def names_in(file: str, data: bytes, known: Collection[str]) -> set[str]:
    """Those that it uses. It is refused unless all are known."""
    from jinja2 import TemplateSyntaxError, meta

    try:
        names = meta.find_undeclared_variables(_environment(data).parse(_text(data)))
    except TemplateSyntaxError as error:
        raise InputError(
            f"[simulator] templates: {file}, line {error.lineno}: {error.message}. "
            "Put text that is not for Jinja between {% raw %} and {% endraw %}."
        ) from None
    if unknown := sorted(names - set(known)):
        close = difflib.get_close_matches(unknown[0][:200], known, 1)
        raise InputError(
            f"[simulator] templates: {file} uses {unknown[0][:60]!r}, which is none of {', '.join(known)}. "
            + (f"Did you mean {{{{ {close[0]} }}}}?" if close else "Correct it, or add it to [prior].")
        )
    return names


def filled(data: bytes, values: Mapping[str, Any]) -> bytes:
    return _environment(data).from_string(_text(data)).render(values).encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    """Bytes of any encoding that extends ASCII come back as they were."""
    return data.decode(errors="surrogateescape")


def _environment(data: bytes) -> Any:
    from jinja2 import Environment, StrictUndefined  # Only here, since every run's process imports this module.

    return Environment(
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        newline_sequence="\r\n" if b"\r\n" in data else "\n",
        finalize=lambda value: str(value).lower() if isinstance(value, bool) else value,
    )
