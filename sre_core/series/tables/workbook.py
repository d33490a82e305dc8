"""A sheet of an Excel or OpenDocument workbook as a table."""

import io
import zipfile
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, SheetVisibleEnum, load_workbook

from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.tables import formulas
from sre_core.series.tables.cells import UNSAVED, Cell, as_cell
from sre_core.series.tables.formulas import Position
from sre_core.series.tables.header import Expected, holds_table, named_row, table_of
from sre_core.series.tables.table import SHEET, Row, Table, listed, matching, quoted

_UNPACKED = 10
"""A sheet's XML is about this many times the size of the same table as CSV."""


def read_workbook(data: bytes, source: str, style: TextFormat, expected: Expected) -> Table:
    try:
        sheets = _sheets(data, source, style, expected)
    except (CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise InputError(
            f"{source} cannot be read as a spreadsheet ({error!s:.200}). If it is an archive, unpack it; "
            "else save the table as CSV."
        ) from None
    names = [name for name, rows in sheets.items() if holds_table(rows)] or list(sheets)
    names = [name for name in names if named_row(sheets[name], expected.names) is not None] or names
    if len(names) != 1:
        raise InputError(f"{source} has the sheets {listed(names)}. Name the one to read as `sheet`.")
    return table_of(sheets[names[0]], f"{source}, sheet {quoted(names[0])}", SHEET, expected)


def _sheets(data: bytes, source: str, style: TextFormat, expected: Expected) -> dict[str, list[Row]]:
    """The rows of the sheet that `style` names, or else of each visible one."""
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    if archive and sum(part.file_size for part in archive.infolist()) > (most := _UNPACKED * expected.max_bytes):
        raise InputError(f"{source} unpacks to more than the limit of {most >> 20} MB. Keep only the sheet in use.")
    book = load_workbook(io.BytesIO(data))
    if style.sheet is None:
        shown = (one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible)
        names = [one.name for one in shown if one.typ == SheetTypeEnum.WorkSheet]
    elif not (names := [book.sheet_names[i] for i in matching(style.sheet, book.sheet_names)]):
        raise InputError(
            f"{source} has no sheet {quoted(style.sheet)}; its sheets are {listed(book.sheet_names)}. Correct `sheet`."
        )
    sheets, cells = {}, 0
    for name in names:
        sheet = book.get_sheet_by_name(name)
        expected.require_room(cells := cells + sheet.height * sheet.width, source)
        sheets[name] = _rows(sheet, formulas.unsaved(archive, name) if archive else [], style.skip or 0)
    return sheets


def _rows(sheet: CalamineSheet, unsaved: list[Position], skip: int) -> list[Row]:
    top, left = sheet.start or (0, 0)
    margin = max(0, left - min((column for _, column in unsaved), default=left))
    rows = {i: [""] * margin + [as_cell(value) for value in row] for i, row in enumerate(sheet.to_python(), top)}
    for i, j in unsaved:  # Spelt as a number, so that its column counts as one of values, and is refused if it is used.
        cells, j = rows.setdefault(i, []), j - left + margin
        cells += [""] * (j + 1 - len(cells))
        cells[j] = Cell("0", UNSAVED)
    return [(i + 1, cells) for i, cells in sorted(rows.items()) if any(cells) and i >= skip]
