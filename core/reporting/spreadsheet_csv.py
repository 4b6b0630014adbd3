"""Encodes CSV files for spreadsheet applications, which must not evaluate user text as formulas."""

import pandas as pd

from core.common.formatting import get_decimal_separator

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# NumPy's dtype kinds for booleans, signed and unsigned integers, floats and datetimes.
_NON_TEXT_DTYPE_KINDS = "biufM"


def encode_spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """Encode ``table`` as UTF-8, with the byte-order mark from which Excel detects that encoding.

    The delimiter is a semicolon if the locale's decimal separator is a comma.
    """
    safe_table = table.rename(columns=_sanitize_cell)
    for column_index, dtype in enumerate(table.dtypes):
        if dtype.kind not in _NON_TEXT_DTYPE_KINDS:
            codes, distinct_cells = pd.factorize(table.iloc[:, column_index], use_na_sentinel=False)
            safe_table.isetitem(column_index, distinct_cells.map(_sanitize_cell).to_numpy(object)[codes])
    decimal_separator = get_decimal_separator()
    delimiter = ";" if decimal_separator == "," else ","
    return safe_table.to_csv(index=False, sep=delimiter, decimal=decimal_separator).encode("utf-8-sig")


def _sanitize_cell(cell: object) -> object:
    """Prefix ``cell`` with an apostrophe if it is a string that a spreadsheet could parse as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell
