"""A column that names each row's time zone."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from sre_core.errors import InputError
from sre_core.series.tables.spelling import words
from sre_core.series.tables.table import Table, listed

_NAMES = ("tz", "tz cd", "tz code", "tzid", "timezone", "time zone", "utc offset", "tz offset", "zeitzone")
_SUMMER = {"CEST": "CET", "EEST": "EET", "WEST": "WET", "BST": "GMT", "IST": "GMT", "MESZ": "MEZ"}
"""Summer times, and the standard times that they are an hour ahead of. Others are named as EDT is after EST."""
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+]?)(\d\d?)(?::?([0-5]\d))?")


def is_zone(name: str) -> bool:
    return " ".join(words(name)) in _NAMES


def in_zones(dates: Sequence[datetime], table: Table, column: int) -> list[datetime]:
    """Each as far ahead of the place's standard time as its row's zone is, so that `origin` stays a local time."""
    cells = table.columns[column]
    if (len(names := sorted(set(cells))) == 1 and "/" not in names[0]) or dates[0].tzinfo:
        return list(dates)
    zones = {name: _zone(name, names) for name in names}
    if None in zones.values():
        raise InputError(
            f"{table.subject(column)} holds the zones {listed(names)}, which do not "
            "say how far apart their clocks are. Write each as its offset, such as +01:00."
        )
    local = (moment.replace(tzinfo=zones[cell]) for moment, cell in zip(dates, cells, strict=True))
    offsets = [moment.utcoffset() or timedelta() for moment in local]
    least = min(offsets)
    return [moment.replace(tzinfo=timezone(offset - least)) for moment, offset in zip(dates, offsets, strict=True)]


def _zone(name: str, names: list[str]) -> tzinfo | None:
    """CST is used in several parts of the world, so abbreviations give only the difference."""
    if (found := _OFFSET.fullmatch(name)) and int(found[2]) < 24:
        return timezone((-1 if found[1] == "-" else 1) * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)))
    if len(names) == 2 and any(_standard(a) == b for a, b in (names, names[::-1])):
        return timezone(timedelta(hours=_standard(name) in names))
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name) if "/" in name or name == "UTC" else None
    return None


def _standard(name: str) -> str | None:
    return _SUMMER.get(name, f"{name[:-2]}ST" if name.endswith("DT") else None)
