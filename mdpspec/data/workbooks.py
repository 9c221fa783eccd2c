"""The sheets of an Excel workbook, each as CSV text whose lines are the sheet's rows."""

import csv
import io

from mdpspec.support.diagnostics import Source, error
from mdpspec.support.limits import require_within


def read_workbook(path: str, content: bytes) -> dict[str, Source]:
    """Each sheet that is not empty, by its name. A formula gives the value that was saved."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        for name in names:
            sheet, shown = book.get_sheet_by_name(name, load_merged_cells=False), f"{path}#{name}"
            rows, columns = sheet.end or (-1, -1)
            require_within("cells", (rows + 1) * (columns + 1), "the sheet has {} cells", shown)
            text = io.StringIO()
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in cells)
            if text.getvalue().strip('", \n'):
                sheets[name] = Source(shown, text.getvalue())
    except CalamineError as problem:
        hint = "save it as .xlsx, without a password"
        raise error(f"this workbook cannot be read: {problem}", path, hint) from None
    if not sheets:
        raise error("the file is empty", path)
    return sheets


def _text(cell: object) -> str:
    if isinstance(cell, float):
        whole, point, fraction = repr(cell).removesuffix(".0").partition(".")
        # Padded, since 1.234 could be taken for 1234.
        return whole + point + (fraction + "0" if len(fraction) == 3 else fraction)
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # An error has a `value`.
