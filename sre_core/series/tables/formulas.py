"""Finding a workbook's formulas that have no saved value. The library that reads cells gives a blank or 0 for them."""

import posixpath
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_ODF = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODF_VALUE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]|:formula=")

Position = tuple[int, int]
"""A cell's row and column, from 0."""


def unsaved(archive: ZipFile, sheet: str) -> list[Position]:
    if "xl/workbook.xml" in archive.namelist():
        return _in_excel(archive, sheet)
    return list(_in_open_document(archive, sheet)) if "content.xml" in archive.namelist() else []


def _in_excel(archive: ZipFile, sheet: str) -> list[Position]:
    """Some writers save 0 for every formula, and ask the spreadsheet to work them out when it opens the file."""
    book, links = (ElementTree.fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels"))
    link = next(one.get(_LINK) for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
    target = next((one.get("Target", "") for one in links if one.get("Id") == link), None)
    if not target or not _FORMULA.search(data := archive.read(posixpath.join("/xl", target).removeprefix("/"))):
        return []
    saved: dict[Position, str] = {}
    for i, row in enumerate(ElementTree.fromstring(data).iterfind(".//{*}row")):
        for j, cell in enumerate(row):
            if cell.find("{*}f") is not None:
                # Only a formula that gives text can have given none.
                saved[_position(cell.get("r", "")) or (i, j)] = cell.findtext("{*}v") or " " * (cell.get("t") == "str")
    stale = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
    return [place for place, text in saved.items() if not text or (stale and set(saved.values()) <= {"", "0"})]


def _position(reference: str) -> Position | None:
    if not (found := re.fullmatch(r"([A-Z]{1,3})(\d+)", reference)):
        return None
    return int(found[2]) - 1, sum(26**i * (ord(letter) - 64) for i, letter in enumerate(found[1][::-1])) - 1


def _in_open_document(archive: ZipFile, sheet: str) -> Iterator[Position]:
    if not _FORMULA.search(data := archive.read("content.xml")):
        return
    i = 0
    for row in (
        row
        for table in ElementTree.fromstring(data).iter(f"{_ODF}table")
        if table.get(f"{_ODF}name") == sheet
        for row in table.iter(f"{_ODF}table-row")
    ):
        j = 0
        for cell in row:
            if cell.get(f"{_ODF}formula") and not cell.get(_ODF_VALUE) and not len(cell):
                yield i, j
            j += int(cell.get(f"{_ODF}number-columns-repeated", 1))
        i += int(row.get(f"{_ODF}number-rows-repeated", 1))
