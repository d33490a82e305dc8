"""A sheet of an Excel or OpenDocument workbook as a table."""

import io
import zipfile
from datetime import date

from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, SheetVisibleEnum, load_workbook

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.header import Expected, holds_table, named_row, table_of
from sre_core.series.numbers import unambiguous
from sre_core.series.settings import TextFormat
from sre_core.series.table import SHEET, Row, Table, listed, matching, quoted

_UNPACKED = 10
"""A sheet's XML is about this many times the size of the same table as CSV."""


def read_workbook(data: bytes, source: str, style: TextFormat, expected: Expected) -> Table:
    try:
        sheets = _sheets(data, source, style, expected.max_bytes)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} cannot be read as a spreadsheet ({error!s:.200}). If it is an archive, unpack it; "
            "else save the table as CSV."
        ) from None
    names = [name for name, rows in sheets.items() if holds_table(rows)] or list(sheets)
    names = [name for name in names if named_row(sheets[name], expected.names) is not None] or names
    if len(names) != 1:
        raise InputError(f"{source} has the sheets {listed(names)}. Name the one to read as `sheet`.")
    return table_of(sheets[names[0]], f"{source}, sheet {quoted(names[0])}", SHEET, expected)


def _sheets(data: bytes, source: str, style: TextFormat, max_bytes: int) -> dict[str, list[Row]]:
    """The rows of the sheet that `style` names, or else of each visible one."""
    parts = zipfile.ZipFile(io.BytesIO(data)).infolist() if data.startswith(b"PK") else []
    if sum(part.file_size for part in parts) > _UNPACKED * max_bytes:
        raise InputError(
            f"{source} unpacks to more than the limit of {_UNPACKED * max_bytes >> 20} MB. Keep only the sheet in use."
        )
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
        if (cells := cells + sheet.height * sheet.width) > limits.most_cells(max_bytes):
            raise InputError(
                f"{source} spans more than the limit of {limits.most_cells(max_bytes):,} cells. "
                "Keep only the columns and rows in use."
            )
        sheets[name] = _rows(sheet, style)
    return sheets


def _rows(sheet: CalamineSheet, style: TextFormat) -> list[Row]:
    grid = [[_text(cell, style.decimal or ".") for cell in row] for row in sheet.to_python()]
    rows = enumerate(grid, sheet.start[0] + 1 if sheet.start else 1)
    return [(number, cells) for number, cells in rows if any(cells) and number > (style.skip or 0)]


def _text(cell: object, decimal: str) -> str:
    """Cells are read like those of a text file, since a column may mix numbers with "<5", or with "1,234" as text."""
    if isinstance(cell, float):
        return unambiguous(cell, decimal)
    return cell.isoformat() if isinstance(cell, date) else str(cell).strip()
