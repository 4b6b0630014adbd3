"""The loading stage that parses the history table, and resolves its aggregation and its period range."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from core.common.notices import InputError, Notice
from core.ingestion.assembly.aggregation import AggregationSpec, build_aggregation_spec
from core.ingestion.assembly.history_table import HistoryTable
from core.ingestion.assembly.input_tables import InputTables
from core.ingestion.assembly.sales_rules import SalesRules
from core.ingestion.assembly.series_index import build_spelling_notices
from core.ingestion.assembly.value_matrix import PeriodRange, compute_history_range
from core.ingestion.config import ImportConfig
from core.ingestion.reshaping.filters import list_filtered_columns, validate_exclusions
from core.ingestion.reshaping.sales import read_sales
from core.ingestion.reshaping.total_rows import is_total_label
from core.ingestion.tables.table import SKIP_UNREADABLE_FIX, SKIP_UNREADABLE_HINT, Table


@dataclass(frozen=True, eq=False)
class SalesHistory:
    source: HistoryTable
    # The rows that the control total counts.
    source_table: Table
    aggregation: AggregationSpec
    period_range: PeriodRange
    # The first and last dates that have a value, before deduplication and filters.
    first_date: np.datetime64
    last_date: np.datetime64
    # Includes the notices of ``source`` and ``aggregation``.
    notices: tuple[Notice, ...]


def build_sales_history(
    history_table: HistoryTable, inputs: InputTables, on_inference: Callable[[ImportConfig], None]
) -> SalesHistory:
    """``on_inference`` receives the import options as soon as the keys and the period are inferred."""
    import_config = history_table.import_config
    validate_exclusions(
        history_table.table, import_config, list_filtered_columns(import_config, history_table.table)
    )
    selects_total = any(map(is_total_label, chain.from_iterable(import_config.filters.values())))
    source_sales, control_totals, parse_notices = read_sales(
        history_table.table,
        date_column_name=history_table.date_column_name,
        value_column_name=history_table.value_column_name,
        all_tables=inputs.tables.values(),
        total_row_policy="keep" if selects_total else import_config.total_rows,
    )
    rules = SalesRules(source_sales, control_totals, import_config)
    rules.reverse_negative_sales()
    rules.apply_statuses()
    rules.drop_placeholder_periods()
    if not len(rules.sales.observed_dates):
        raise InputError("none of its sales rows has a value.", source_sales.table.name)
    aggregation = build_aggregation_spec(
        rules.sales,
        control_totals=rules.control_totals,
        future_table=inputs.future_table,
        has_requested_rows=bool(inputs.future_table or inputs.template_table),
        import_config=import_config,
        update_order=inputs.update_order,
    )
    # A status can still be chosen after its rows have been left out.
    aggregation = replace(
        aggregation, row_filter_choices=aggregation.row_filter_choices | rules.status_choices
    )
    on_inference(aggregation.import_config)
    _reject_error_cells(aggregation)
    period_range, range_notices = compute_history_range(
        aggregation.unfiltered_sales, aggregation.calendar, aggregation.import_config
    )
    return SalesHistory(
        source=history_table,
        source_table=source_sales.table,
        aggregation=aggregation,
        period_range=period_range,
        first_date=rules.sales.observed_dates[0],
        last_date=rules.sales.observed_dates[-1],
        notices=(
            *history_table.notices,
            *parse_notices,
            *rules.notices,
            *aggregation.notices,
            *range_notices,
            *build_spelling_notices(aggregation.sales.table, aggregation.key_names),
        ),
    )


def _reject_error_cells(aggregation: AggregationSpec) -> None:
    """Raise InputError for a cell that would merge different series, or count as no sales in a sum."""
    sales = aggregation.sales
    table = sales.table
    if table.skipped_cell_notices is not None:
        return
    for column in map(table.__getitem__, aggregation.key_names):
        is_rounded = pc.match_substring_regex(column.trimmed_values, r"^\d[.,]\d+E\+\d\d$").to_numpy(
            zero_copy_only=False
        )
        hint = "Export the file again, with this column as text."
        table.reject_invalid_values(
            column, is_rounded, cause="is an id that a spreadsheet has rounded", hint=hint
        )
        is_error = column.error_value_mask & ~column.null_value_mask
        table.reject_invalid_values(column, is_error, cause="is not a name", hint="Correct the file.")
    for column in sales.value_columns if aggregation.is_aggregated else ():
        table.reject_invalid_values(
            column,
            column.error_value_mask,
            cause="is not a number",
            hint=SKIP_UNREADABLE_HINT,
            suggested_fixes=(SKIP_UNREADABLE_FIX,),
        )
