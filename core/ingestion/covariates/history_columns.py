"""Converts the history's extra columns, extended by the rows to forecast, to static features and covariates."""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely, fill_forward
from core.common.group_codes import is_constant_within_groups
from core.common.notices import Notice, format_list, quote_text
from core.ingestion.assembly.aggregation import AggregationSpec
from core.ingestion.assembly.series_index import find_static_feature_rows
from core.ingestion.config import ColumnRole
from core.ingestion.covariates.accumulator import CovariateAccumulator, JoinTimeline
from core.ingestion.covariates.placement import GridPlacement
from core.ingestion.inference.column_roles import (
    find_reassigned_series,
    infer_history_column_role,
    infer_wide_column_role,
)
from core.ingestion.inference.columns import is_row_number_column
from core.ingestion.inference.money_columns import MoneyColumns, find_money_columns
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.panel import Covariate

_IDLE_ROW_WEIGHT = 2.0**-60


@dataclass(frozen=True, eq=False)
class IndexedRows:
    """A table with the series index and the date of each row. A wide table has a date per period column."""

    table: Table
    series_indices: Ints
    dates: np.ndarray


@dataclass(frozen=True, eq=False)
class _ExtendedColumn:
    """A history column, followed by the column of the same name in the rows to forecast, if there is one."""

    history_column: Column
    column: Column
    source_tables: list[Table]
    series_indices: Ints
    dates: np.ndarray


def add_history_columns(
    accumulator: CovariateAccumulator,
    *,
    aggregation: AggregationSpec,
    sales_rows: IndexedRows,
    future_rows: IndexedRows | None,
    timeline: JoinTimeline,
) -> None:
    """Add every column except the date, the value and the keys, according to its configured or inferred role."""
    sales = aggregation.sales
    columns = [column for column in sales.extra_columns if column.name not in aggregation.key_names]
    roles = aggregation.import_config.roles
    accumulator.money_columns = find_money_columns(
        sales,
        [
            column
            for column in columns
            if roles.get((sales.table.name, column.name)) is not ColumnRole.IGNORED
        ],
        sales_rows.series_indices,
    )
    for column in columns:
        role_key = (sales.table.name, column.name)
        if (
            role_key not in aggregation.import_config.roles
            and not sales.is_wide
            and is_row_number_column(column)
        ):
            accumulator.roles[role_key] = ColumnRole.IGNORED
            continue
        extended = _extend_column(column, sales_rows, future_rows)
        if sales.is_wide:
            _add_wide_table_column(accumulator, extended, aggregation, sales_rows.series_indices, timeline)
        else:
            _add_long_table_column(accumulator, extended, aggregation, timeline)


def _extend_column(
    history_column: Column, sales_rows: IndexedRows, future_rows: IndexedRows | None
) -> _ExtendedColumn:
    sources = [sales_rows]
    column = history_column
    if future_rows and future_rows.table.find_column(history_column.name):
        sources.append(future_rows)
        column = Column.concatenate_columns([source.table[history_column.name] for source in sources])
    return _ExtendedColumn(
        history_column=history_column,
        column=column,
        source_tables=[source.table for source in sources],
        series_indices=np.concatenate([source.series_indices for source in sources]),
        dates=np.concatenate([source.dates for source in sources]),
    )


def _add_wide_table_column(
    accumulator: CovariateAccumulator,
    extended: _ExtendedColumn,
    aggregation: AggregationSpec,
    sales_series_indices: Ints,
    timeline: JoinTimeline,
) -> None:
    """A wide table's column has no dates, so it is a static weight, a static feature or ignored."""
    history_column = extended.history_column
    inferred_role = ColumnRole.IGNORED
    if is_constant_within_groups(extended.column.group_indices, extended.series_indices):
        inferred_role = infer_wide_column_role(history_column)
    role = _assign_role(accumulator, extended, aggregation, inferred_role)
    if role is ColumnRole.WEIGHT:
        source_rows = find_static_feature_rows(
            accumulator.series_table, aggregation.key_names, history_column, sales_series_indices
        )
        accumulator.add_static_weight(
            aggregation.sales.table, history_column.name, source_rows, len(timeline.period_numbers)
        )
    elif role is not ColumnRole.IGNORED:
        _add_static_feature(accumulator, extended, aggregation)


def _add_long_table_column(
    accumulator: CovariateAccumulator,
    extended: _ExtendedColumn,
    aggregation: AggregationSpec,
    timeline: JoinTimeline,
) -> None:
    column = extended.column
    name = extended.history_column.name
    period_indices = timeline.calendar.compute_period_numbers(extended.dates) - timeline.period_numbers[0]
    future_codes = column.codes[period_indices >= timeline.future_start_index]
    has_future_values = bool((~column.null_value_mask[future_codes]).any())
    inferred_role = infer_history_column_role(
        column, extended.series_indices, extended.dates, has_future_values, aggregation.is_aggregated
    )
    money_columns = accumulator.money_columns
    money_name = (
        money_columns.revenue_name if money_columns.discount and money_columns.discount.name == name else name
    )
    is_total = money_name in money_columns.total_names
    # A fixed price is a static feature, which also reaches the series that have no rows.
    if is_total or (name in money_columns.names and inferred_role is not ColumnRole.STATIC):
        series_placement = GridPlacement(
            row_group_indices=extended.series_indices,
            row_slot_indices=period_indices,
            series_group_indices=np.arange(len(accumulator.series_table)),
            period_slot_indices=np.arange(len(timeline.period_numbers)),
        )
        accumulator.unit_values.append(
            Covariate(
                name=money_name,
                values=_compute_unit_values(
                    replace(column, name=money_name), series_placement, aggregation.sales, money_columns
                ),
                row_indices=series_placement.series_group_indices,
                column_indices=series_placement.period_slot_indices,
                is_known_future=has_future_values and not is_total,
            )
        )

    reassigned_series = extended.series_indices[:0]
    if inferred_role is not ColumnRole.STATIC:
        reassigned_series = find_reassigned_series(column, extended.series_indices, extended.dates)
    role = _assign_role(
        accumulator, extended, aggregation, ColumnRole.STATIC if len(reassigned_series) else inferred_role
    )
    if role is ColumnRole.STATIC and len(reassigned_series):
        _add_reassigned_feature(accumulator, extended, aggregation, reassigned_series)
    elif role is ColumnRole.STATIC:
        _add_static_feature(accumulator, extended, aggregation)
    elif role is not ColumnRole.IGNORED:
        numbers = column.numbers if column.is_numeric else None
        placement = _build_coarsest_placement(
            extended,
            series_table=accumulator.series_table,
            key_names=aggregation.key_names,
            period_indices=period_indices,
            period_count=len(timeline.period_numbers),
        )
        covariate = placement.build_covariate(
            name, column, numbers, is_known_future=role is not ColumnRole.PAST
        )
        if numbers is not None:
            history_numbers = numbers[: len(extended.history_column.codes)]
            filled_values = _fill_absent_cells(covariate.values, history_numbers, period_indices.max())
            covariate = replace(covariate, values=filled_values)
        accumulator.add_covariate(aggregation.sales.table.name, covariate, role, timeline.history_length)


def _assign_role(
    accumulator: CovariateAccumulator,
    extended: _ExtendedColumn,
    aggregation: AggregationSpec,
    inferred_role: ColumnRole,
) -> ColumnRole:
    """Record and return the configured role, or else ``inferred_role``, and validate the numbers that it uses."""
    name = extended.history_column.name
    role_key = (aggregation.sales.table.name, name)
    role = aggregation.import_config.roles.get(role_key, inferred_role)
    accumulator.roles[role_key] = role
    if role not in (ColumnRole.IGNORED, ColumnRole.STATIC) and extended.column.is_numeric:
        for table in extended.source_tables:
            # Parsing reports unreadable cells with their file and row.
            table.parse_number_column(name)
    return role


def _add_static_feature(
    accumulator: CovariateAccumulator, extended: _ExtendedColumn, aggregation: AggregationSpec
) -> None:
    source_rows = find_static_feature_rows(
        accumulator.series_table, aggregation.key_names, extended.column, extended.series_indices
    )
    accumulator.add_static_feature(aggregation.sales.table.name, extended.column, source_rows)


def _add_reassigned_feature(
    accumulator: CovariateAccumulator,
    extended: _ExtendedColumn,
    aggregation: AggregationSpec,
    series_indices: Ints,
) -> None:
    """Give each series its latest label, and report the ``series_indices`` that have had another."""
    order = np.argsort(extended.dates, kind="stable")[::-1]
    latest_first = replace(
        extended, column=extended.column.select_rows(order), series_indices=extended.series_indices[order]
    )
    _add_static_feature(accumulator, latest_first, aggregation)
    keys = (accumulator.series_table[name].cells[series_indices] for name in aggregation.key_names)
    message = (
        f"{quote_text(extended.column.name)} has changed for {format_list(map(' · '.join, zip(*keys, strict=True)))}. "
        "Each series keeps its whole history, under its latest value."
    )
    accumulator.notices.append(Notice("reassigned", message, len(series_indices)))


def _compute_unit_values(
    column: Column, placement: GridPlacement, sales: SalesTable, money_columns: MoneyColumns
) -> Floats:
    """Return each cell's mean value of a unit, weighted by the units sold, without the returns."""
    padding = (0, len(column.codes) - len(sales.values))
    units = np.pad(np.nan_to_num(sales.values), padding)
    numbers = column.numbers
    if column.name in money_columns.total_names:
        numbers = divide_safely(np.pad(money_columns.compute_row_amounts(sales, column.name), padding), units)
    # A row without sales still gives the price of a period that has no other row.
    return placement.compute_means(
        np.where(units < 0, np.nan, numbers), units + _IDLE_ROW_WEIGHT * (units == 0)
    )


def _build_coarsest_placement(
    extended: _ExtendedColumn,
    *,
    series_table: Table,
    key_names: tuple[str, ...],
    period_indices: Ints,
    period_count: int,
) -> GridPlacement:
    """Return the coarsest grouping (all series, one key, each series) with one value per group and period.

    A holiday flag is equal for all series, for example, so a series without a row on that day still gets it.
    """
    series_indices = extended.series_indices
    key_columns = sorted((series_table[name] for name in key_names), key=lambda column: column.distinct_count)
    for series_groups in (
        np.zeros(len(series_table), int),
        *(column.group_indices for column in key_columns),
    ):
        cell_codes = (
            series_groups[series_indices].astype(np.int64) * (np.ptp(period_indices) + 1)
            + period_indices
            - period_indices.min()
        )
        if is_constant_within_groups(extended.column.group_indices, cell_codes):
            row_groups = series_groups[series_indices]
            break
    else:
        series_groups = np.arange(len(series_table))
        row_groups = series_indices
    return GridPlacement(
        row_group_indices=row_groups,
        row_slot_indices=period_indices,
        series_group_indices=series_groups,
        period_slot_indices=np.arange(period_count),
    )


def _fill_absent_cells(grid: Floats, history_numbers: Floats, last_period_index: int) -> Floats:
    """Return a copy of ``grid`` with the missing values up to ``last_period_index`` filled.

    A missing value where a row is absent would reveal to a model that nothing sold, which future values never do.
    Columns that are often zero or empty, such as flags and counts, get zero. Others, such as prices, are
    forward-filled.
    """
    observed = history_numbers[~np.isnan(history_numbers)]
    fill_with_zero = (
        not len(observed) or np.mean(observed == 0) > 0.2 or len(observed) < 0.5 * len(history_numbers)
    )
    filled_grid = grid.copy()
    region = np.s_[:-1, : min(last_period_index + 1, grid.shape[1] - 1)]
    filled_grid[region] = np.nan_to_num(grid[region]) if fill_with_zero else fill_forward(grid[region])
    return filled_grid
