"""Selects the sales rows to use, and the keys and period to aggregate them by."""

from dataclasses import dataclass, replace

from core.common.group_codes import combine_codes, is_constant_within_groups
from core.common.notices import InputError, Notice, SuggestedFix, quote_text
from core.ingestion.assembly.deduplication import apply_updates, deduplicate_rows
from core.ingestion.config import ImportConfig
from core.ingestion.inference.columns import infer_finest_keys
from core.ingestion.inference.grouping import Grouping, OrderLineAnalyzer
from core.ingestion.inference.measures import add_measure_filter
from core.ingestion.inference.timing import infer_weeks_dated_by_end
from core.ingestion.inference.units import find_unit_columns
from core.ingestion.reshaping.filters import (
    collect_filter_choices,
    compute_filter_mask,
    list_filtered_columns,
)
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.reshaping.updates import UpdateOrder
from core.ingestion.tables.control_totals import ROW_FILTER_REASON, ControlTotals
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar, Period, infer_period


@dataclass(frozen=True, eq=False)
class AggregationSpec:
    import_config: ImportConfig
    sales: SalesTable
    # The calendar is inferred from these rows, because a filter must not move the end of the history.
    unfiltered_sales: SalesTable
    calendar: Calendar
    has_order_lines: bool
    # Whether several rows are summed into one series and period.
    is_aggregated: bool
    # The filters already applied to rows. The others select whole series, which keeps a template complete.
    row_filter_columns: list[str]
    row_filter_choices: dict[str, list[str]]
    suggested_groupings: tuple[Grouping, ...]
    # The totals after deduplication and row filters.
    control_totals: ControlTotals
    notices: tuple[Notice, ...]

    @property
    def key_names(self) -> tuple[str, ...]:
        return self.import_config.by or ()

    @property
    def last_observed_period_number(self) -> int:
        """The number of the last period that has a value, regardless of filters."""
        return int(self.calendar.compute_period_numbers(self.unfiltered_sales.observed_dates[-1:])[0])


def build_aggregation_spec(
    source_sales: SalesTable,
    *,
    control_totals: ControlTotals,
    future_table: Table | None,
    has_requested_rows: bool,
    import_config: ImportConfig,
    update_order: UpdateOrder,
) -> AggregationSpec:
    """``has_requested_rows`` is true if the input includes rows to forecast or a template."""
    late_mask = None
    if (
        not source_sales.is_wide
        and (closed_mask := update_order.find_closed_rows(source_sales.table, source_sales.dates)).any()
    ):
        # With the restating rows, no columns would seem to identify a row.
        finest_keys = infer_finest_keys(source_sales.select_rows(~closed_mask), future_table)
        cell_keys = (import_config.by or ()) if finest_keys is None else finest_keys
        source_sales, late_mask = apply_updates(source_sales, cell_keys, update_order)
        control_totals = control_totals.reduce_used_totals(
            source_sales.table.source_row_count, source_sales.total, "Superseded in an update"
        )
    else:
        finest_keys = infer_finest_keys(source_sales, future_table)
    unfiltered_sales, notices = deduplicate_rows(
        source_sales, finest_keys, import_config.duplicates, late_mask
    )
    control_totals = control_totals.reduce_used_totals(
        unfiltered_sales.table.source_row_count, unfiltered_sales.total, "Repeated rows"
    )
    if not has_requested_rows:
        import_config, measure_notices = add_measure_filter(unfiltered_sales.extra_columns, import_config)
        notices += measure_notices
    unit_names = [] if has_requested_rows else find_unit_columns(unfiltered_sales, import_config)
    keys = finest_keys if import_config.by is None else _resolve_key_names(unfiltered_sales, import_config.by)
    row_filter_columns = [
        name
        for name in list_filtered_columns(import_config)
        if _is_varying_within_series(unfiltered_sales, name, keys if has_requested_rows else None)
    ]
    sales = unfiltered_sales.select_rows(
        compute_filter_mask(unfiltered_sales.table, import_config, row_filter_columns)
    )
    control_totals = control_totals.reduce_used_totals(
        sales.table.source_row_count, sales.total, ROW_FILTER_REASON
    )
    if not len(sales.observed_dates):
        raise InputError("no row that passes the filters has a value.", sales.table.name)

    observed_dates = unfiltered_sales.observed_dates
    source_period = infer_period(observed_dates)
    period = import_config.period or source_period
    suggested_groupings: tuple[Grouping, ...] = ()
    if finest_keys is None and not sales.is_wide:
        analyzer = OrderLineAnalyzer(sales)
        period = import_config.period or analyzer.infer_period(keys or ())
        suggested_groupings = tuple(analyzer.suggest_groupings())
        if keys is None and not has_requested_rows:
            keys = analyzer.infer_keys(period)
            if keys:
                notices.append(_build_grouping_notice(keys[0], period))
    keys = keys or ()
    keys += tuple(name for name in unit_names if _is_varying_within_series(sales, name, keys))
    weeks_dated_by_end = import_config.weeks_dated_by_end
    if weeks_dated_by_end is None:
        weeks_dated_by_end = infer_weeks_dated_by_end(observed_dates, import_config.date or "")
    calendar = Calendar.infer_from_dates(
        observed_dates, period, weeks_dated_by_end and period.is_week_based, import_config.week_start
    )
    is_aggregated = (
        finest_keys is None or period is not source_period or _are_keys_coarser(sales, keys, finest_keys)
    )
    filterable_columns = [
        column
        for column in unfiltered_sales.extra_columns
        if not (has_requested_rows and column.name in keys)
    ]
    return AggregationSpec(
        import_config=replace(import_config, by=keys, period=period, weeks_dated_by_end=weeks_dated_by_end),
        sales=sales,
        unfiltered_sales=unfiltered_sales,
        calendar=calendar,
        has_order_lines=finest_keys is None,
        is_aggregated=is_aggregated,
        row_filter_columns=row_filter_columns,
        row_filter_choices=collect_filter_choices(filterable_columns),
        suggested_groupings=suggested_groupings,
        control_totals=control_totals,
        notices=tuple(notices),
    )


def _build_grouping_notice(key_name: str, period: Period) -> Notice:
    message = (
        f"The order lines are summed by {key_name} and {period.noun}, which is dense enough to forecast."
    )
    return Notice("grouping", message, suggested_fixes=(SuggestedFix("Forecast only the total", "by", ()),))


def _is_varying_within_series(sales: SalesTable, column_name: str, keys: tuple[str, ...] | None) -> bool:
    """Return whether ``sales`` has the column and, unless ``keys`` is None, the keys do not determine it."""
    column = sales.table.find_column(column_name)
    if column is None or keys is None:
        return column is not None
    series_codes = combine_codes((sales.table[key].group_indices for key in keys), len(sales.table))
    return not is_constant_within_groups(column.group_indices, series_codes)


def _resolve_key_names(sales: SalesTable, configured_keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the distinct ``configured_keys`` as the table spells them."""
    keys = tuple(dict.fromkeys(sales.table[name].name for name in configured_keys))
    if reserved_names := sales.date_and_value_columns.intersection(keys):
        raise InputError(
            f"{quote_text(min(reserved_names))} holds the dates or values, so it cannot identify a series.",
            sales.table.name,
        )
    return keys


def _are_keys_coarser(sales: SalesTable, keys: tuple[str, ...], finest_keys: tuple[str, ...]) -> bool:
    return any(_is_varying_within_series(sales, name, keys) for name in set(finest_keys) - set(keys))
