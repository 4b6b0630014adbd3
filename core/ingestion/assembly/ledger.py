"""The source rows in double precision and at their own dates, from which reported actuals are summed.

The panel is float32, and may have longer periods than the rows, so it cannot tie to a company's books.
"""

from dataclasses import dataclass, field

import numpy as np

from core.common.arrays import Floats, Ints, has_sales
from core.ingestion.assembly.price_list import PriceList
from core.ingestion.assembly.sales_history import SalesHistory
from core.ingestion.assembly.value_matrix import compute_date_range_mask
from core.ingestion.config import NegativePolicy
from core.ingestion.inference.money_columns import MoneyColumns
from core.timeseries.calendar import Period, infer_period
from core.timeseries.dates import DAY, Dates
from core.timeseries.panel import Panel

MAX_EXACT_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class Ledger:
    """The rows that are not zero, in the order of their slots. A slot is a day or a period of the panel."""

    # The start of each slot and the end of the last. They cover the unfinished periods that the panel omits.
    slot_edges: Dates
    # The index of each slot's first row, followed by the row count.
    row_offsets: Ints
    series_indices: Ints
    units: Floats
    # Each row's amount, by money column. It is NaN where the cell is empty.
    amounts: dict[str, Floats] = field(default_factory=dict)
    money_columns: MoneyColumns = field(default_factory=MoneyColumns)
    # The sum of the revenue column as read, before any row was left out.
    source_revenue: float | None = None


def build_ledger(
    history: SalesHistory,
    panel: Panel,
    series_indices: Ints,
    money_columns: MoneyColumns,
    price_lists: list[PriceList],
) -> Ledger | None:
    """Return None if ``panel`` already holds the rows exactly. ``series_indices`` is each row's series, or -1."""
    sales = history.aggregation.sales
    has_day_slots = _needs_day_slots(sales.observed_dates, panel)
    if not (has_day_slots or money_columns.names) and _is_panel_exact(history, panel):
        return None
    slot_edges = _compute_day_edges(history, panel) if has_day_slots else panel.history_edges
    slots = (np.searchsorted(slot_edges, sales.dates, "right") - 1).astype(np.int32)
    is_posted = (slots >= 0) & (slots < len(slot_edges) - 1)
    amounts = {name: money_columns.compute_row_amounts(sales, name) for name in money_columns.names}
    if revenue_name := money_columns.revenue_name:
        for name in money_columns.per_unit_names:
            # A credit without a quantity returns no goods, so it has no cost.
            amounts[name][(amounts[revenue_name] < 0) & ~has_sales(sales.values)] = 0
    is_used = has_sales(sales.values)
    if sales.is_wide:
        columns, rows = np.nonzero(is_used.T & is_posted[:, None] & (series_indices >= 0))
        slots, units = slots[columns], sales.values[rows, columns]
    else:
        for name in money_columns.total_names:
            is_used |= has_sales(amounts[name])
        rows = np.flatnonzero(is_used & is_posted & (series_indices >= 0))
        slots, units = slots[rows], np.nan_to_num(sales.values[rows])
    order = np.argsort(slots, kind="stable")
    rows = rows[order]
    slots, units, series_indices = slots[order], units[order].astype(float), series_indices[rows]
    source_revenue = None
    if revenue_name:
        source_revenue = float(
            np.nansum(money_columns.read_totals(history.source_table, revenue_name, sales.value_name))
        )
    amounts = {name: values[rows] for name, values in amounts.items()}
    for prices in price_lists if has_day_slots else ():
        amounts[prices.name] = units * prices.get_values(series_indices, slot_edges[slots])
    return Ledger(
        slot_edges=slot_edges,
        row_offsets=np.searchsorted(slots, np.arange(len(slot_edges))),
        series_indices=series_indices.astype(np.int32),
        units=units,
        amounts=amounts,
        money_columns=money_columns,
        source_revenue=source_revenue,
    )


def _needs_day_slots(dates: Dates, panel: Panel) -> bool:
    """Return whether the rows have other dates than the panel's periods, which are longer than a day."""
    if panel.period.duration_days <= 1:
        return False
    label_dates = panel.calendar.compute_label_dates(panel.calendar.compute_period_numbers(dates))
    return bool((dates.astype("datetime64[D]") != label_dates).any())


def _is_panel_exact(history: SalesHistory, panel: Panel) -> bool:
    sales = history.aggregation.sales
    if history.aggregation.import_config.negatives is NegativePolicy.ZERO:
        return False
    if sales.is_wide and not history.aggregation.is_aggregated:
        return sales.values.dtype == np.float32
    is_whole = not (np.nan_to_num(sales.values) % 1).any()
    return is_whole and not (abs(panel.values) >= MAX_EXACT_FLOAT32).any()


def _compute_day_edges(history: SalesHistory, panel: Panel) -> Dates:
    """Return the days of the history, and those of the unfinished periods before and after it that have rows."""
    dates = history.aggregation.unfiltered_sales.observed_dates
    source_period = infer_period(dates)
    days = dates[compute_date_range_mask(dates, history.aggregation.import_config)].astype("datetime64[D]")
    start, end = panel.history_edges[[0, -1]].astype("datetime64[D]")
    if days[-1] >= end:
        row_days = 1 if source_period is Period.HOUR else round(source_period.duration_days)
        period_end = panel.period_edges[panel.history_length + 1].astype("datetime64[D]")
        end = max(days[-1] + DAY, min(days[-1] + row_days * DAY, period_end - DAY))
    return np.arange(min(start, days[0]), end + DAY, DAY).astype("datetime64[s]")
