"""Text for Prefect's pages: markdown that keeps users' text as text, and advice for someone who has only the form."""

import re
from collections.abc import Collection, Iterable, Sequence

from sre_core.report.pictures import Picture
from sre_core.report.tables import Table


def literal(text: str) -> str:
    """One line that markdown shows as it is. With backslashes, since Prefect's first UI shows an entity's code."""
    special = r"[\\`*\[\]<>&~|]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+](?![\d.])|^#"
    return re.sub(special, r"\\\g<0>", " ".join(text.strip().splitlines()))


def code(text: object) -> str:
    """A path or a command, to be copied."""
    line = " ".join(str(text).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def table(found: Table) -> str:
    lines = [_row(found.header), "|" + ":--|" * len(found.header), *map(_row, found.rows)]
    return blocks([f"### {literal(found.title)}", "\n".join(lines), literal(found.note)])


def figure(picture: Picture) -> str:
    """In markdown, because an image artifact also prints its whole address."""
    title = literal(picture.title)
    return blocks([f"### {title}", f"![{title}]({picture.uri})", literal(picture.caption)])


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(literal, cells))} |"


def for_form(message: str, fields: Collection[str]) -> str:
    """A message that was written for the terminal, with each flag as the form's field."""

    def field(match: re.Match[str]) -> str:
        name = match[2].replace("-", "_")
        if name not in fields:
            return match[0]
        if name not in ("retry_failed", "accept_changes"):
            return f"{match[1] or ''}{name}"
        return f"switch on {name}" if match[1] == "pass " else f"{match[1] or ''}{name} switched on"

    message = re.sub(r" \(in Python, \w+=True\)| `sre init DIR` writes one\.", "", message)
    message = re.sub(r"`?sre run`?(?: or `run_study`)?(?![ `]\S*[/'])", "calibrate", message)
    message = re.sub(r"`?sre status`?", "the table of failures", message)
    return re.sub(r"(pass |with )?(?<![\w-])--([a-z][a-z-]*)", field, message)
