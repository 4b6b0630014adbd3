"""Turns the headings that divide a report into blocks, such as one per product, into a column."""

from dataclasses import replace

import numpy as np

from core.common import keywords
from core.common.notices import Notice, format_count, format_list, quote_text
from core.ingestion.reshaping.melting import make_unique_column_name
from core.ingestion.tables.table import Table

SECTION_COLUMN_NAME = "Section"


def add_section_column(table: Table) -> tuple[Table, list[Notice]]:
    """If ``table`` starts with a row that holds only a name, label the rows under each such row with that name."""
    columns = list(table.columns.values())
    first_cells = [column for column in columns if not column.blank_value_mask[column.codes[0]]]
    if len(first_cells) != 1 or len(columns) < 2:
        return table, []
    heading_column = first_cells[0]
    has_other_cell = np.zeros(len(table), bool)
    for column in columns:
        if column is not heading_column:
            has_other_cell |= column.filled_row_mask
    is_name = np.isnan(heading_column.distinct_numbers) & np.isnat(heading_column.date_candidates[0])
    is_total = np.array(
        [keywords.contains_keyword(text, keywords.TOTAL_KEYWORDS) for text in heading_column.distinct_texts]
    )[heading_column.codes]
    is_heading = is_name[heading_column.codes] & ~has_other_cell
    is_detail = has_other_cell & ~is_total
    has_own_labels = (heading_column.filled_row_mask & is_detail).any()
    if not is_heading[0] or np.count_nonzero(is_heading[:-1] & is_detail[1:]) < 2:
        return table, []
    heading_rows = np.maximum.accumulate(np.where(is_heading, np.arange(len(table)), 0))

    name = make_unique_column_name(table, SECTION_COLUMN_NAME)
    if not has_own_labels:
        # The total of a block keeps its own label, by which it is left out.
        heading_rows = np.where(is_total, np.arange(len(table)), heading_rows)
        name = heading_column.name if table.raw_headers.get(heading_column.name) else name
        table = table.drop_columns([heading_column.name])
    sections = replace(heading_column.select_rows(heading_rows), name=name)
    table = replace(table, columns={name: sections} | table.columns)
    headings = dict.fromkeys(map(quote_text, heading_column.cells[is_heading]))
    heading_count = int(is_heading.sum())
    message = (
        f"{table.name}: {format_count(heading_count, 'heading')} ({format_list(headings, 3)}) name the rows under "
        f"them, as the column {quote_text(name)}."
    )
    notice = Notice("sections", message, heading_count, table.format_row_locations(is_heading))
    return table.select_rows(~is_heading), [notice]
