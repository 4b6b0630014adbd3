"""Dictionary encoding of text columns."""

import pytest

from core.ingestion.tables.column import Column


@pytest.mark.parametrize("last_cell", ["60000", "7", "x", ""])
def test_build_from_texts_with_many_row_numbers_preserves_cells(last_cell):
    cells = [*map(str, range(60_000)), last_cell]
    column = Column.build_from_texts("id", cells)
    assert column.cells.tolist() == cells
    assert column.distinct_count == len(set(cells))
