"""What calamine does not tell of a sheet, found in the XML of an .xlsx or .ods file."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_EMPTY_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_FORMULA_VALUE = re.compile(rb'<c r="(\w+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)<v>([^<]*)</v>')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def uncalculated_cell(path: Path, sheet: str) -> str | None:
    """Return a cell of an .xlsx file, such as C2, whose formula has no stored result."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book = archive.read("xl/workbook.xml")
        entry = next(e for e in ElementTree.fromstring(book).iter() if _is_sheet(e, sheet))
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(e.attrib["Target"] for e in links if e.get("Id") == link)
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b"</f>" not in cells:
        return None
    if empty := _EMPTY_FORMULA.search(cells):
        return empty[1].decode()
    # Some programs store 0 for every result, and ask the spreadsheet to calculate on opening.
    results = _FORMULA_VALUE.findall(cells) if b'fullCalcOnLoad="1"' in book else []
    return results[0][0].decode() if {value for _, value in results} == {b"0"} else None


def _is_sheet(element: ElementTree.Element, name: str) -> bool:
    return element.tag.endswith("}sheet") and element.get("name") == name


def ods_merged_ranges(path: Path, sheet: str) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Return the first and the last cell of each range that is merged down a column."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table")
    ranges, i = [], 0
    for row in next(t for t in tables if t.get(f"{_ODS}name") == sheet).iter(f"{_ODS}table-row"):
        j = 0
        for cell in row:
            if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                ranges.append(((i, j), (i + height - 1, j)))
            j += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        i += int(row.get(f"{_ODS}number-rows-repeated", 1))
    return ranges
