"""Picking rows by their labels."""

from collections.abc import Mapping, Sequence

from sre_core.errors import InputError
from sre_core.series.settings import Label
from sre_core.series.tables.numbers import floats_or_none
from sre_core.series.tables.table import Table, listed, plain, quoted


def kept(table: Table, where: Mapping[str, Label | list[Label]]) -> Table:
    for name, wanted in where.items():
        cells = table.columns[table.find(name, "Correct `where`.")]
        labels, held = wanted if isinstance(wanted, list) and wanted else [wanted], list(dict.fromkeys(cells))
        if absent := [label for label in labels if not rows_with(held, [label])]:
            raise InputError(
                f"{table.source}: no row has {quoted(str(absent[0]))} in the column {quoted(name)}, which holds "
                f"{listed(held)}. Correct `where`."
            )
        table = table.take(rows_with(cells, labels))
    return table


def rows_with(cells: Sequence[str], labels: Sequence[object]) -> list[int]:
    """A label that is a number is found however it is written, as 5, 05 or 5.0."""
    keys = {_key(str(label)) for label in labels}
    numbers = {label for label in labels if type(label) in (int, float)}
    found = {cell for cell in set(cells) if _key(cell) in keys or (numbers and _value(cell) in numbers)}
    return [row for row, cell in enumerate(cells) if cell in found]


def distinct(cells: Sequence[str]) -> list[str]:
    """Each label as it is first written."""
    labels: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        labels.setdefault(_key(cell), cell)
    return list(labels.values())


def _key(label: str) -> str:
    """Labels are typed row by row, so "North" and "north." in one column are the same."""
    return plain(label).removesuffix(".")


def _value(cell: str) -> float | None:
    values = floats_or_none([cell])
    return None if values is None else float(values[0])
