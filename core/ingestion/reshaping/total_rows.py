"""Finds the total and subtotal rows of a history table, which would count its sales twice."""

import re

import numpy as np
import pyarrow.compute as pc

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints
from core.common.notices import AmbiguousInputError, Answer, SuggestedFix, quote_text
from core.ingestion.reshaping.aggregates import NAMED_TOLERANCE, find_aggregates
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

MAX_LABELS = 100_000
SAMPLE_PERIODS = 60
# A row called Total that reaches this fraction of the others is more likely an inexact total than a brand.
MIN_DOUBTFUL_RATIO = 0.9
# The same for the last row, whose formula may leave out the rows that were inserted later.
MIN_DOUBTFUL_LAST_ROW_RATIO = 0.5
_TOTAL_WORDS = keywords.TOTAL_KEYWORDS.replace(" ", "|")
_TOTAL_LABEL_PATTERN = re.compile(rf"(grand |sub[ -]?)?({_TOTAL_WORDS})\b.*|.* (total|summe|gesamt):?")
_PLAIN_TOTAL_PATTERN = re.compile(rf"(grand )?({_TOTAL_WORDS}):?")
_MEMO_LABEL_PATTERN = re.compile(
    r"(.* )?(average|avg|mean|cumulative|running total|ytd|target|budget|plan|forecast|variance|growth|change"
    r"|difference|check|share|(last|prior|previous) year"
    r"|durchschnitt|kumuliert|vorjahr|moyenne|cumul|promedio)\b.*|.*%.*"
)
# These can also begin the name of a product, so they count only where the numbers agree.
_COLLECTIVE_LABEL_PATTERN = re.compile(
    r"\W*(all|alle|tod[oa]s|tous|toutes|tutt[ie]|все|overall|company|consolidated|combined|national|world\w*)\b.*"
)


def find_total_rows(
    table: Table, label_columns: list[Column], values: Floats, date_column: Column | None, policy: str | None
) -> Bools:
    """Return a mask of the total rows. ``values`` has a column per period if ``date_column`` is None.

    Raises AmbiguousInputError for an inexact total, unless ``policy`` is "drop" or "keep".
    """
    label_columns = [column for column in label_columns if len(column.raw_values) < MAX_LABELS]
    undated_mask = np.zeros(len(table), bool)
    if date_column:
        undated_mask = np.isnat(date_column.date_candidates[0])[date_column.codes]
    named_columns = [*label_columns, date_column] if date_column else label_columns
    labelled_mask = _match_labels(named_columns, _TOTAL_LABEL_PATTERN, len(table))
    total_mask = labelled_mask & undated_mask
    if policy == "keep":
        return total_mask
    row_sums = np.nansum(values.reshape(len(values), -1), axis=1, dtype=float)

    def compute_ratio(row_mask: Bools) -> float:
        detail_sum = row_sums[~(row_mask | total_mask)].sum()
        return row_sums[row_mask].sum() / detail_sum if detail_sum else 0

    candidate_mask = labelled_mask | undated_mask
    if candidate_mask.any() and not candidate_mask.all():
        # Subtotals and a grand total together are an integer multiple of the detail rows.
        ratio = compute_ratio(candidate_mask)
        if ratio > 0.5 and abs(ratio - round(ratio)) < NAMED_TOLERANCE:
            total_mask = candidate_mask
        # A row with a name and no number at all is a total whose formulas have not been calculated.
        total_mask |= labelled_mask & np.isnan(values.reshape(len(values), -1)).all(axis=1)

    cells = _sample_cells(values, date_column, ~(total_mask | undated_mask))
    for column in label_columns[:MAX_INFERENCE_COLUMNS]:
        if column.distinct_count > 1 and not column.is_date and (column.is_integer or not column.is_numeric):
            total_mask = total_mask | _find_aggregate_rows(column, *cells)

    if total_mask.any() and (not date_column or table.is_melted):
        # Rows such as Average and Target follow the total of a sheet.
        is_below_total = table.row_numbers > table.row_numbers[total_mask].min()
        total_mask |= is_below_total & _match_labels(label_columns, _MEMO_LABEL_PATTERN, len(table))

    doubtful_mask = labelled_mask & ~total_mask
    if doubtful_mask.any():
        doubtful_mask &= _match_labels(label_columns, _PLAIN_TOTAL_PATTERN, len(table))
        if policy == "drop":
            return total_mask | doubtful_mask
        is_last_row = doubtful_mask[-1] and not date_column
        if compute_ratio(doubtful_mask) >= (
            MIN_DOUBTFUL_LAST_ROW_RATIO if is_last_row else MIN_DOUBTFUL_RATIO
        ):
            raise _build_question(table, label_columns, doubtful_mask, row_sums * ~total_mask)
    return total_mask


def is_total_label(text: str) -> bool:
    return bool(
        _TOTAL_LABEL_PATTERN.fullmatch(text.lower()) or _COLLECTIVE_LABEL_PATTERN.fullmatch(text.lower())
    )


def _match_labels(columns: list[Column], pattern: re.Pattern[str], row_count: int) -> Bools:
    row_mask = np.zeros(row_count, bool)
    for column in columns:
        if pc.all(pc.ascii_is_decimal(column.raw_values)).as_py():
            continue
        is_match = np.array([bool(pattern.fullmatch(text)) for text in column.normalized_texts])
        if is_match.any():
            row_mask |= is_match[column.codes]
    return row_mask


def _sample_cells(values: Floats, date_column: Column | None, row_mask: Bools) -> tuple[Ints, Ints, Floats]:
    """Return the row, period index and value of the cells in ``row_mask``, for about SAMPLE_PERIODS periods."""
    if date_column:
        stride = 1 + len(date_column.raw_values) // SAMPLE_PERIODS
        rows = np.flatnonzero(row_mask & (date_column.codes % stride == 0) & ~np.isnan(values))
        return rows, date_column.codes[rows].astype(int) // stride, values[rows]
    sample = values[:, :: 1 + values.shape[1] // SAMPLE_PERIODS]
    rows, period_indices = np.nonzero(row_mask[:, None] & ~np.isnan(sample))
    return rows, period_indices, sample[rows, period_indices]


def _find_aggregate_rows(column: Column, rows: Ints, period_indices: Ints, values: Floats) -> Bools:
    shape = column.distinct_count, int(period_indices.max(initial=0)) + 1
    cell_indices = column.group_indices[rows].astype(np.int64) * shape[1] + period_indices
    sums = np.bincount(cell_indices, values, shape[0] * shape[1]).astype(float)
    sums[np.bincount(cell_indices, minlength=len(sums)) == 0] = np.nan
    label_codes = np.zeros(shape[0], int)
    label_codes[column.group_indices[rows]] = column.codes[rows]
    aggregates = find_aggregates(
        sums.reshape(shape), lambda group: is_total_label(column.normalized_texts[label_codes[group]])
    )
    return np.isin(column.group_indices, list(aggregates))


def _build_question(
    table: Table, columns: list[Column], row_mask: Bools, row_sums: Floats
) -> AmbiguousInputError:
    row = int(row_mask.argmax())
    texts = (column.distinct_texts[column.codes[row]] for column in columns)
    label = next(
        text for text in texts if _PLAIN_TOTAL_PATTERN.fullmatch(keywords.normalize_name(text).rstrip("."))
    )
    question = (
        f"{quote_text(label)} (row {table.row_numbers[row]}) is not the sum of the other rows. "
        "Is it a total, or a series of its own?"
    )
    suggested_answers = [
        Answer(
            SuggestedFix("A total: leave it out", "total_rows", "drop"),
            "--total-rows drop",
            row_sums[~row_mask].sum(),
        ),
        Answer(SuggestedFix("A series: keep it", "total_rows", "keep"), "--total-rows keep", row_sums.sum()),
    ]
    return AmbiguousInputError(question, table.get_file_name(row), suggested_answers)
