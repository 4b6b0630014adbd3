"""Identifies tables by their columns, so that next month's files are recognised under different file names."""

import re

from core.common import keywords
from core.ingestion.reshaping.wide_tables import find_period_columns
from core.ingestion.tables.table import Table

# Maps each table name to a string that is derived from the table's column names.
type TableSignatures = dict[str, str]


def compute_table_signatures(tables: dict[str, Table], raw_texts: dict[str, str]) -> TableSignatures:
    """Return the signature of each table: its normalised column names, sorted and joined by "|".

    Period columns are excluded, because those of a wide table change every month. A file that is only in
    ``raw_texts`` could not be parsed, and its signature is its first line without digits.
    """
    signatures = {name: re.sub(r"\d", "", text.partition("\n")[0]) for name, text in raw_texts.items()}
    for name, table in tables.items():
        column_names = table.columns.keys() - find_period_columns(table, tables.values())
        signatures[name] = "|".join(sorted(map(keywords.normalize_name, column_names)))
    return signatures
