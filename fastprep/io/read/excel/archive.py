"""Validates a workbook's ZIP archive, with checks that the workbook parser does not make."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from fastprep.errors import DataError
from fastprep.io.read.options import ReadOptions
from fastprep.messages import Option

_BYTES_PER_CELL = 32
_BLOCK_BYTES = 1 << 20
_WORKBOOK = "xl/workbook.xml"
_RELATIONSHIPS = "xl/_rels/workbook.xml.rels"
_FORMULA_WITHOUT_VALUE = re.compile(
    rb"<(?:\w+:)?c\b([^>]*+)>\s*<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*"
    rb"(<(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>))?\s*</(?:\w+:)?c>"
)


def check_archive(archive: zipfile.ZipFile, name: str, options: ReadOptions) -> None:
    """Check the uncompressed size, and each member's CRC."""
    if sum(member.file_size for member in archive.infolist()) > options.max_workbook_bytes:
        raise build_size_error(name, options)
    if (member_name := archive.testzip()) is not None:
        raise DataError(
            t"{name} is damaged: its member {member_name!r} fails the CRC check. Get it again.",
            code="checksum_mismatch",
        )
    for member in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            with archive.open(member) as sheet:
                last_cell = re.search(rb'<dimension ref="\w+:([A-Z]+)([0-9]+)"', sheet.read(4096))
            # A sheet is loaded as a full rectangle, however few of its cells are filled.
            if last_cell and _estimate_bytes([last_cell.groups()]) > options.max_workbook_bytes:
                references = re.findall(rb'<c r="([A-Z]+)([0-9]+)"[^>/]*>', archive.read(member))
                if _estimate_bytes(references) > options.max_workbook_bytes:
                    raise build_size_error(name, options)


def _estimate_bytes(references: list[Any]) -> int:
    """Estimate the memory for a sheet that spans `references`, such as `(b"AB", b"12")`."""
    columns = (column for column, _ in references)
    letters = max(columns, key=lambda column: (len(column), column), default=b"")
    column_count = 0
    for letter in letters:
        column_count = 26 * column_count + letter - ord("A") + 1
    return column_count * max((int(row) for _, row in references), default=0) * _BYTES_PER_CELL


def build_size_error(name: str, options: ReadOptions) -> DataError:
    return DataError(
        t"{name} decompresses to more than the limit of {options.max_workbook_bytes:,} bytes. "
        t"Save the sheet as CSV, or raise {Option('max_workbook_bytes')}.",
        code="workbook_too_large",
    )


def check_formulas(
    archive: zipfile.ZipFile, name: str, sheet: str, row_count: int, options: ReadOptions
) -> None:
    """Raise for a formula without a cached value, which the parser would read as an empty cell.

    `row_count` is the last row with a value. Rows that `skip` or `footer` omit are not checked.
    """
    if (member := _find_sheet_member(archive, sheet)) is None:
        return
    for cell in _find_uncached_formulas(archive, member):
        row = int(digits[0]) if (digits := re.search(r"[0-9]+", cell)) else None
        is_above = row is not None and row <= (options.skip or 0)
        is_below = row and options.footer is not None and row > row_count - options.footer
        if not (is_above or is_below):
            raise DataError(
                t"Cell {cell} of sheet {sheet!r} in {name} is a formula with no cached value. "
                t"Open and save the workbook in a spreadsheet program to calculate it. If the "
                t"row is outside the table, set {Option('skip')} or {Option('footer')}.",
                code="formula_not_cached",
            )


def _find_sheet_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Return the path of a sheet's XML, or None if the workbook is not in that format."""
    if not {_WORKBOOK, _RELATIONSHIPS} <= set(members := archive.namelist()):
        return None
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    for element in ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet"):
        for key, value in element.items():
            if key.endswith("}id") and element.get("name") == sheet:
                path = posixpath.normpath(posixpath.join("/xl", targets.get(value, "")))[1:]
                return path if path in members else None
    return None


def _find_uncached_formulas(archive: zipfile.ZipFile, member: str) -> Iterator[str]:
    """Yield the reference of each cell that has a formula and no value."""
    with archive.open(member) as stream:
        remainder = b""
        while block := stream.read(_BLOCK_BYTES):
            rows, _, remainder = (remainder + block).rpartition(b"row>")
            if b"<f" not in rows and b":f" not in rows:
                continue
            for attributes, empty_value in _FORMULA_WITHOUT_VALUE.findall(rows):
                if not (empty_value and re.search(rb"""\bt=["']str""", attributes)):  # Text ""
                    reference = re.search(rb"""\br=["'](\w+)""", attributes)
                    yield reference[1].decode() if reference else "(unnamed)"
