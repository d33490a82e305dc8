"""Eurostat's TSV: the labels share the first cell, with commas between them, and a value may have flags after it."""

import re

from sre_core.series.tables.table import Row

_HEADER = re.compile(r"[\w,]+\\time(_period)? *\t", re.IGNORECASE)
_FLAGS = re.compile(r" [a-z@A-Z]+$")


def is_header(line: str) -> bool:
    return bool(_HEADER.match(line))


def unpacked(rows: list[Row]) -> list[Row]:
    return [
        (number, [*labels.partition("\\")[0].split(","), *(_FLAGS.sub("", cell) for cell in cells)])
        for number, (labels, *cells) in rows
    ]
