"""Prints a sheet of a workbook as CSV: `python -P workbooks.py FILE [SHEET]`.

It runs as a process of its own, with limited memory. Calamine holds a whole sheet as a grid, so one cell in
the far corner of a tiny file would ask for gigabytes.
"""

import csv
import resource
import sys
from contextlib import suppress

_MEMORY = 900 * 2**20


def main(path: str, name: str) -> None:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    with open(path, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = [name] if name in book.sheet_names else shown
    sheets = [
        sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
    ]
    if len(sheets) > 1:
        sys.exit(
            f"it has several sheets; pass {' or '.join(f'--part {sheet.name!r}' for sheet in sheets[:20])}"
        )
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(map(_cell, row) for sheet in sheets for row in sheet.iter_rows())


def _cell(value: object) -> object:
    """A spreadsheet keeps 15 digits, so a longer whole number comes out as the rounded one that it is."""
    return f"{value:.15g}" if isinstance(value, float) else value


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(f"it is damaged, too large or not a workbook ({error!r:.200})")
