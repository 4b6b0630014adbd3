"""Reads from an .xlsx file's XML what calamine does not report: its extent, formulas and zero-padded formats."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

from core.common.formatting import format_localized
from core.common.notices import InputError
from core.ingestion.readers.archives import check_unpacked_size
from core.ingestion.tables.number_parser import UNCALCULATED_FORMULA

MAX_SHEET_CELLS = 50_000_000
_DIMENSION_SEARCH_BYTES = 4096
# Both patterns match sheet XML, and capture the column letters and the row number of a cell.
_DIMENSION_PATTERN = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL_PATTERN = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
# These capture a cell's column letters and row number, and then its attributes and its stored value.
_CELL_START = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]+)(\d+)")([^>]*[^/>])>'
_STORED_VALUE = rb"(?:<(?:\w+:)?v>([^<]*))"
_FORMULA_CELL_PATTERN = re.compile(
    _CELL_START + rb"<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)" + _STORED_VALUE + rb"?"
)
_VALUE_CELL_PATTERN = re.compile(_CELL_START + _STORED_VALUE)


def check_size_limits(name: str, data: bytes) -> None:
    """Raise ``InputError`` if a zip-based workbook exceeds the limit on unpacked size or ``MAX_SHEET_CELLS``.

    A sheet is read as a dense rectangle, so a single cell far from A1 could exhaust the memory.
    """
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked_size(name, sum(member.file_size for member in archive.infolist()))
        for member_path in archive.namelist():
            if "worksheets/" in member_path and member_path.endswith(".xml"):
                _check_sheet_extent(name, archive, member_path)


def _check_sheet_extent(name: str, archive: zipfile.ZipFile, sheet_path: str) -> None:
    with archive.open(sheet_path) as stream:
        declared_corners = _DIMENSION_PATTERN.findall(stream.read(_DIMENSION_SEARCH_BYTES))
    if declared_corners:
        declared_cell_count, _ = _compute_extent(declared_corners)
        if declared_cell_count <= MAX_SHEET_CELLS:
            return
    # The declared dimension may be missing, or may include cells that have a format but no value.
    filled_cells = (match.groups() for match in _FILLED_CELL_PATTERN.finditer(archive.read(sheet_path)))
    cell_count, corner = _compute_extent(filled_cells)
    if cell_count > MAX_SHEET_CELLS:
        cause = (
            f"a sheet reaches cell {corner}, which exceeds the limit of {format_localized(MAX_SHEET_CELLS)} "
            "cells. Delete the cells outside its table."
        )
        raise InputError(cause, name)


def _compute_extent(cell_references: Iterable[tuple[bytes, ...]]) -> tuple[int, str]:
    """Return the cell count and bottom-right cell of the rectangle from A1 that contains ``cell_references``.

    Each reference is a pair of column letters and row number, such as ``(b"AB", b"12")``.
    """
    last_column = b"A"
    last_row = 1
    for column, row in cell_references:
        if (len(column), column) > (len(last_column), last_column):
            last_column = column
        last_row = max(last_row, int(row))
    return _parse_column_number(last_column) * last_row, f"{last_column.decode()}{last_row}"


def _parse_column_number(letters: bytes) -> int:
    """Column letters are base-26 digits, with A = 1."""
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def iter_cell_corrections(data: bytes, sheet_title: str) -> Iterator[tuple[int, int, str]]:
    """Yield (row index, column index, text) for each formula without a result and each zero-padded number."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        paths = {PurePosixPath(path).name: path for path in archive.namelist()}
        workbook = ElementTree.fromstring(archive.read(paths["workbook.xml"]))
        relationships = ElementTree.fromstring(archive.read(paths["workbook.xml.rels"]))
        sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_title)
        sheet_id = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
        target = next(item.attrib["Target"] for item in relationships if item.get("Id") == sheet_id)
        xml = archive.read(paths[PurePosixPath(target).name])
        widths = _read_padded_widths(archive.read(paths["styles.xml"])) if "styles.xml" in paths else {}

    formulas = _FORMULA_CELL_PATTERN.findall(xml) if b"</f>" in xml or b":f>" in xml else []
    # Some writers store 0 for every formula, and ask the spreadsheet to calculate on opening.
    has_placeholders = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and all(
        value in (b"", b"0") for *_, value in formulas
    )
    for letters, row_number, attributes, value in formulas:
        if (has_placeholders or not value) and b't="str"' not in attributes:
            yield int(row_number) - 1, _parse_column_number(letters) - 1, UNCALCULATED_FORMULA
    for letters, row_number, attributes, value in _VALUE_CELL_PATTERN.findall(xml) if widths else ():
        style = re.search(rb'\bs="(\d+)"', attributes)
        is_number = b't="' not in attributes or b't="n"' in attributes
        if style and is_number and value.isdigit() and (width := widths.get(int(style[1]))):
            yield int(row_number) - 1, _parse_column_number(letters) - 1, value.decode().zfill(width)


def _read_padded_widths(styles_xml: bytes) -> dict[int, int]:
    """Return the digit count of each cell style whose number format is only zeros, such as 00000."""
    styles = ElementTree.fromstring(styles_xml)
    widths_by_format = {
        number_format.get("numFmtId"): len(code)
        for number_format in styles.iterfind("{*}numFmts/*")
        if re.fullmatch("0{2,30}", code := number_format.get("formatCode", ""))
    }
    return {
        index: widths_by_format[style.get("numFmtId")]
        for index, style in enumerate(styles.iterfind("{*}cellXfs/*"))
        if style.get("numFmtId") in widths_by_format
    }
