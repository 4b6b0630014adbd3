"""The loading stage that filters series, applies the negative value policy and completes the control totals."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Bools, Ints
from core.common.notices import InputError, Notice, SuggestedFix, format_count, format_list, quote_text
from core.ingestion.assembly.aggregation import AggregationSpec
from core.ingestion.assembly.missing_values import apply_negative_value_policy
from core.ingestion.assembly.provenance import RowProvenance
from core.ingestion.assembly.quality_checks import find_short_series
from core.ingestion.assembly.sales_history import SalesHistory
from core.ingestion.assembly.value_matrix import compute_date_range_mask
from core.ingestion.reshaping.filters import compute_filter_mask, list_filtered_columns, validate_exclusions
from core.ingestion.tables.control_totals import (
    NEGATIVES_REASON,
    SERIES_FILTER_REASON,
    UNFINISHED_REASON,
    ControlTotals,
)
from core.ingestion.tables.table import Table
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class SelectedSeries:
    panel: Panel
    provenance: RowProvenance
    # Which series of the unfiltered panel are in ``panel``.
    series_mask: Bools
    control_totals: ControlTotals
    filter_notices: tuple[Notice, ...]
    negative_value_notices: tuple[Notice, ...]


def select_panel_series(
    panel: Panel,
    *,
    series_table: Table,
    history: SalesHistory,
    provenance: RowProvenance,
    sales_period_numbers: Ints,
) -> SelectedSeries:
    """Return the series of ``panel`` that pass the filters on keys, static features and history length.

    If every series passes, ``panel`` is not copied, so the negative value policy modifies it in place.
    """
    aggregation = history.aggregation
    sales = aggregation.sales
    row_series_indices = provenance.series_indices
    all_dates_mask = np.ones(len(sales.dates), bool)

    series_mask = _compute_series_filter_mask(series_table, aggregation)
    control_totals = aggregation.control_totals.reduce_used_totals(
        *sales.compute_totals(series_mask[row_series_indices], all_dates_mask), SERIES_FILTER_REASON
    )
    filter_notices = []
    if aggregation.import_config.short == "drop":
        short_mask = find_short_series(panel.values) & series_mask
        if short_mask.any() and (series_mask & ~short_mask).any():
            series_mask = series_mask & ~short_mask
            filter_notices.append(_build_dropped_series_notice(sales.table, short_mask, row_series_indices))
            control_totals = control_totals.reduce_used_totals(
                *sales.compute_totals(series_mask[row_series_indices], all_dates_mask), "Short series"
            )
    control_totals = _exclude_dates_outside_history(
        control_totals, history, series_mask[row_series_indices], sales_period_numbers
    )

    if not series_mask.all():
        panel = panel.select_series(series_mask)
        provenance = provenance.select_series(series_mask)
    negative_value_notices, zeroed_total = apply_negative_value_policy(
        panel, aggregation.import_config.negatives, provenance
    )
    used_totals = control_totals.used_totals
    control_totals = control_totals.reduce_used_totals(
        used_totals.row_count, used_totals.total - zeroed_total, NEGATIVES_REASON
    )
    return SelectedSeries(
        panel=panel,
        provenance=provenance,
        series_mask=series_mask,
        control_totals=control_totals,
        filter_notices=tuple(filter_notices),
        negative_value_notices=tuple(negative_value_notices),
    )


def _compute_series_filter_mask(series_table: Table, aggregation: AggregationSpec) -> Bools:
    """Evaluate the filters that have not already been applied to rows."""
    import_config = aggregation.import_config
    names = [
        name for name in list_filtered_columns(import_config) if name not in aggregation.row_filter_columns
    ]
    if unknown_names := [name for name in names if not series_table.find_column(name)]:
        choices = format_list(dict.fromkeys([*series_table.columns, *aggregation.sales.table.columns]), 20)
        raise InputError(
            f"There is no column {quote_text(unknown_names[0])} to filter by. Choose from: {choices}."
        )
    side_names = set(names) - set(list_filtered_columns(import_config, aggregation.sales.table))
    validate_exclusions(series_table, import_config, side_names)
    return compute_filter_mask(series_table, import_config, names)


def _build_dropped_series_notice(sales_table: Table, short_mask: Bools, row_series_indices: Ints) -> Notice:
    return Notice(
        cause="short",
        message=f"Left out {format_count(short_mask.sum(), 'short series', 'short series')}.",
        occurrence_count=int(short_mask.sum()),
        locations=sales_table.format_row_locations(short_mask[row_series_indices]),
        suggested_fixes=(SuggestedFix("Keep them", "short", "keep"),),
    )


def _exclude_dates_outside_history(
    control_totals: ControlTotals, history: SalesHistory, row_mask: Bools, sales_period_numbers: Ints
) -> ControlTotals:
    """Return ``control_totals`` without the dates outside the date range, and then without partial periods."""
    aggregation = history.aggregation
    sales = aggregation.sales
    in_history = sales_period_numbers >= history.period_range.first_period_number
    in_history &= sales_period_numbers <= history.period_range.last_period_number
    in_date_range = compute_date_range_mask(sales.dates, aggregation.import_config)
    in_date_range &= sales.dates <= aggregation.unfiltered_sales.observed_dates[-1]
    control_totals = control_totals.reduce_used_totals(
        *sales.compute_totals(row_mask, in_history | in_date_range), "Outside the history's dates"
    )
    return control_totals.reduce_used_totals(*sales.compute_totals(row_mask, in_history), UNFINISHED_REASON)
