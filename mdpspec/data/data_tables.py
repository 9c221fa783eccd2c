"""A table of data for `file()`: each column by its name, in its own type."""

from typing import TypeAlias

import numpy as np

from mdpspec.data.records import Records, find_header
from mdpspec.data.spreadsheet import Sheet, read_records
from mdpspec.data.summary_rows import check_rows
from mdpspec.support.diagnostics import Diagnostic, error, listing, suggestion

Values: TypeAlias = list[int] | list[float] | list[bool] | list[str]


def read_columns(
    path: str, content: bytes, sheet_name: str = ""
) -> tuple[dict[str, Values], list[Diagnostic]]:
    """The columns, and a warning for whatever else the sheet holds."""
    records = _chosen(path, read_records(path, content), sheet_name)
    sheet = Sheet(records, find_header(records, None))
    sheet.warn_of_titles(sheet.titles())
    numeric = [at for at in range(len(sheet.names)) if sheet.has_numbers(at)]
    labels = [sheet.texts(at) for at in range(len(sheet.names)) if at not in numeric]
    numbers = [sheet.numbers(at, blank=np.nan) for at in numeric]
    with np.errstate(all="ignore"):
        check_rows(sheet, sheet.unnamed + labels, numbers)
    return {name: sheet.values(sheet.find(name)) for name in sheet.names}, sheet.warnings


def _chosen(path: str, sheets: dict[str, Records], name: str) -> Records:
    if name in sheets or (not name and len(sheets) == 1):
        return sheets[name or next(iter(sheets))]
    known = listing(f"`{each}`" for each in sheets)
    if name:
        hint = suggestion(name, sheets) or f"it has {known}"
        raise error(f"the workbook has no sheet `{name}` with data", path, hint)
    hint = f"pick one by ending the file's name in `#{next(iter(sheets))}`"
    raise error(f"the workbook has the sheets {known}", path, hint)
