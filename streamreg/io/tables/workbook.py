"""Spreadsheets. A sheet is laid out as freely as a text table, so it is read as one."""

import csv
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from streamreg.io.choice import find_name
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.scratch import Scratch
from streamreg.io.tables.schema import Table
from streamreg.io.tables.text_file import text_table

_MINOR = 0.2  # of the fullest sheet's rows of numbers: with fewer, a sheet holds notes


def workbook_table(path: Path, options: ReadOptions, report: Report) -> Table:
    scratch = Scratch()
    copy = scratch.folder / "sheet.tsv"
    try:
        with path.open("rb") as file:
            sheet = _sheet(CalamineWorkbook.from_filelike(file), options.variable, report)
    except CalamineError as error:
        raise ValueError(f"it is not a whole workbook: {error}") from None
    with copy.open("w", encoding="utf-8-sig", newline="") as file:
        rows = sheet.to_python(skip_empty_area=False)
        left = sheet.start[1] if sheet.start else 0
        csv.writer(file, delimiter="\t").writerows(map(_text, row[left:]) for row in rows)
    table = text_table(copy, options.model_copy(update={"separator": "tab"}), report)
    return table._replace(scratch=scratch)


def _text(cell: object) -> str:
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return " ".join(str(cell).split())


def _sheet(book: CalamineWorkbook, wanted: str | None, report: Report) -> CalamineSheet:
    names = book.sheet_names
    if wanted:
        names = [names[find_name(wanted, names, "sheet")]]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    if len(sheets) > 1:
        counts = {name: _rows_of_numbers(sheet) for name, sheet in sheets.items()}
        names = [name for name in names if counts[name] >= _MINOR * max(counts.values())]
        if len(names) > 1:
            raise ValueError(f"choose a sheet with --variable: {', '.join(map(repr, names))}")
        report.note(f"the sheet {names[0]!r} is read; --variable chooses another")
    return sheets[names[0]]


def _rows_of_numbers(sheet: CalamineSheet) -> int:
    return sum(any(str(cell)[:1].isdigit() for cell in row) for row in sheet.to_python())
