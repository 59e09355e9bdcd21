"""Formulas that a program wrote into a workbook, and that no spreadsheet has calculated since."""

import io
import re
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

_WORKBOOK = "xl/workbook.xml"


def uncalculated_columns(path: Path, sheet: str) -> set[int]:
    """Their positions. Such a formula has no result, or a 0 in a workbook that asks to be calculated."""
    if not is_zipfile(path):
        return set()
    with ZipFile(path) as archive:
        if _WORKBOOK not in archive.namelist():
            return set()
        book = ElementTree.fromstring(archive.read(_WORKBOOK))
        content = archive.read(_part_of(sheet, book, archive))
    if not re.search(rb"<(\w+:)?f[ >]", content):
        return set()
    is_pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    results: dict[int, set[str | None]] = {}
    for _, row in ElementTree.iterparse(io.BytesIO(content)):
        if row.tag.endswith("}row"):
            for position, cell in enumerate(row):
                if cell.find("{*}f") is not None:
                    result = cell.findtext("{*}v")
                    is_known = result or (result == "" and cell.get("t") == "str")
                    column = _position(cell.attrib["r"]) if "r" in cell.attrib else position
                    results.setdefault(column, set()).add(result if is_known else None)
            row.clear()
    return {column for column, found in results.items() if None in found or (is_pending and found == {"0"})}


def _part_of(sheet: str, book: ElementTree.Element, archive: ZipFile) -> str:
    entry = next(each for each in book.iterfind("{*}sheets/{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return str(PurePosixPath("/xl") / target).lstrip("/")


def _position(address: str) -> int:
    """0 for A7, 26 for AA7."""
    number = 0
    for letter in address.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
