"""The loading stage that joins the history's extra columns and the side tables to the series."""

from collections.abc import Callable

from core.ingestion.assembly.aggregation import AggregationSpec
from core.ingestion.covariates.accumulator import CovariateAccumulator, JoinedCovariates, JoinTimeline
from core.ingestion.covariates.history_columns import IndexedRows, add_history_columns
from core.ingestion.covariates.side_tables import join_side_tables
from core.ingestion.reshaping.updates import UpdateOrder
from core.ingestion.tables.table import Table


def join_covariates(
    *,
    series_table: Table,
    aggregation: AggregationSpec,
    sales_rows: IndexedRows,
    future_rows: IndexedRows | None,
    tables: dict[str, Table],
    timeline: JoinTimeline,
    update_order: UpdateOrder,
    on_history_columns_joined: Callable[[], None],
) -> JoinedCovariates:
    """``on_history_columns_joined`` is called before the side tables are joined, to report progress."""
    accumulator = CovariateAccumulator(series_table)
    add_history_columns(
        accumulator,
        aggregation=aggregation,
        sales_rows=sales_rows,
        future_rows=future_rows,
        timeline=timeline,
    )
    on_history_columns_joined()
    join_side_tables(accumulator, tables, aggregation.import_config, timeline, update_order)
    return accumulator.build_result()
