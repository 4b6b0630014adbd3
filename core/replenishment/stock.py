"""The stock and the open orders of each series, on the date from which orders are planned."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Floats
from core.common.notices import Notice
from core.ingestion.config import FileRole, InventoryField
from core.ingestion.dataset import Dataset
from core.ingestion.inventory.records import InventoryTable, convert_to_dates, convert_to_days
from core.pipeline.order_settings import OrderConfig
from core.replenishment.inputs import (
    ItemParameters,
    describe_rows,
    describe_series,
    find_row_series,
    list_tables,
)
from core.replenishment.policy import Supply
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

Field = InventoryField
# An order that is later than this, and than its lead time, is taken to be lost.
MAX_OVERDUE_DAYS = 90
UNMATCHED_NOUN = "{} without a series in the sales"


@dataclass(frozen=True, eq=False)
class Timeline:
    """Converts between days since 1970 and periods since the start of the forecast."""

    panel: Panel

    def convert_to_times(self, days: Floats) -> Floats:
        calendar = self.panel.calendar
        numbers = calendar.compute_period_numbers(convert_to_dates(days))
        starts, stops = (convert_to_days(calendar.compute_start_dates(numbers + offset)) for offset in (0, 1))
        return numbers - self._first_number + (days - starts) / (stops - starts)

    def convert_to_days(self, times: Floats) -> Floats:
        """A time that is NaN stays so."""
        whole_times = np.floor(np.nan_to_num(times))
        numbers = self._first_number + whole_times.astype(int)
        calendar = self.panel.calendar
        starts, stops = (convert_to_days(calendar.compute_start_dates(numbers + offset)) for offset in (0, 1))
        return (starts + (times - whole_times) * (stops - starts)).round(4)

    @property
    def _first_number(self) -> int:
        return self.panel.first_period_number + self.panel.history_length


def find_order_day(dataset: Dataset, config: OrderConfig) -> float:
    """Return the end of the actuals or, if the stock is dated later, its date."""
    days = [
        table.values[Field.STOCK_DATE].max()
        for table in list_tables(dataset, config, FileRole.STOCK)
        if Field.STOCK_DATE in table.values
    ]
    return float(np.nanmax([convert_to_days(dataset.actuals_end), *days]))


def build_supply(parameters: ItemParameters) -> tuple[Supply, list[Notice]]:
    """``on_hand`` is NaN for a series whose stock is not known."""
    panel, config = parameters.panel, parameters.config
    order_day = find_order_day(parameters.dataset, config)
    stock_tables = tuple(list_tables(parameters.dataset, config, FileRole.STOCK))
    file_stock, stock_notices = panel.memoize_result(
        (FileRole.STOCK, stock_tables), lambda: _sum_stock(panel, parameters.dataset, stock_tables, order_day)
    )
    on_hand = np.where(np.isnan(parameters[Field.ON_HAND]), file_stock, parameters[Field.ON_HAND])
    action = (
        "It counts as backorders."
        if config.has_backorders
        else "It counts as none, because unmet demand is lost."
    )
    notices = [
        *stock_notices,
        *describe_series(panel, on_hand < 0, "{} with negative stock", action),
        *describe_series(
            panel,
            np.isnan(on_hand),
            "{} without a figure for stock",
            "No order is suggested until there is one.",
        ),
    ]
    start_time = float(Timeline(panel).convert_to_times(np.array([order_day]))[0])
    parts = [(np.zeros(0, int), np.zeros(0), np.zeros(0))]
    for table in list_open_order_tables(parameters.dataset, config):
        *part, table_notices = _schedule_orders(table, parameters, order_day, start_time)
        parts.append(tuple(part))
        notices += table_notices
    series, times, quantities = map(np.concatenate, zip(*parts, strict=True))
    on_hand = on_hand if config.has_backorders else np.maximum(on_hand, 0)
    return Supply(on_hand, series, times, quantities, start_time, config.has_backorders), notices


def list_open_order_tables(dataset: Dataset, config: OrderConfig) -> list[InventoryTable]:
    """Without a table of open orders, those in the stock tables are used."""
    stock_tables = list_tables(dataset, config, FileRole.STOCK)
    return list_tables(dataset, config, FileRole.OPEN_ORDERS) or [
        table for table in stock_tables if Field.ON_ORDER in table.values
    ]


def _sum_stock(
    panel: Panel, dataset: Dataset, tables: tuple[InventoryTable, ...], order_day: float
) -> tuple[Floats, list[Notice]]:
    notices = []
    frames = [pd.DataFrame({"series": np.zeros(0, int), "units": 0.0, "day": 0.0, "table": 0})]
    # Closing stock may carry the date of its period, so any date in the last one is current.
    min_day = float(convert_to_days(panel.period_edges[panel.history_length - 1]))
    min_day = (
        max(min_day, order_day - panel.period.duration_days + 1e-3)
        if order_day > convert_to_days(dataset.actuals_end)
        else min_day
    )
    for index, table in enumerate(tables):
        series = find_row_series(panel, table)
        days = np.broadcast_to(table.values.get(Field.STOCK_DATE, np.nan), len(series))
        latest_days = pd.Series(days).groupby(series).transform("max").to_numpy()
        is_latest = (series >= 0) & ~(days < latest_days)
        is_outdated = is_latest & (days < min_day)
        notices += [Notice("orders", note) for note in table.notes]
        notices += describe_rows(table, series < 0, UNMATCHED_NOUN, "Not used.")
        action = (
            f"Not used, because orders are planned from {str(convert_to_dates(np.array(order_day)))[:10]}."
        )
        notices += describe_rows(table, is_outdated, "{} of stock from an earlier period", action)
        is_used = is_latest & ~is_outdated
        is_repeat = is_used & pd.Index(np.where(is_used, series, -1)).duplicated()
        notices += describe_rows(
            table, is_repeat, "{} for an item that already has one", "They are added up."
        )
        frame = {"series": series, "units": table.values[Field.ON_HAND], "day": days, "table": index}
        frames.append(pd.DataFrame(frame)[is_used])
    rows = pd.concat(frames, ignore_index=True).dropna(subset="units")
    groups = rows[~(rows["day"] < rows.groupby("series")["day"].transform("max"))].groupby("series")
    all_series = range(panel.series_count)
    is_ambiguous = groups["table"].nunique().reindex(all_series).to_numpy() > 1
    action = "It is not clear which is right, so neither is used. Leave one of the files out."
    notices += describe_series(panel, is_ambiguous, "{} in more than one stock file", action)
    return np.where(is_ambiguous, np.nan, groups["units"].sum().reindex(all_series)), notices


def _schedule_orders(
    table: InventoryTable, parameters: ItemParameters, order_day: float, start_time: float
) -> tuple[np.ndarray, Floats, Floats, list[Notice]]:
    """Return the series, the time and the quantity of each order that counts, and the notices."""
    panel = parameters.panel
    series = find_row_series(panel, table)
    is_stock_table = table.role is FileRole.STOCK
    quantities = table.values[Field.ON_ORDER if is_stock_table else Field.QUANTITY].to_numpy()
    days = np.broadcast_to(table.values.get(Field.DUE_DATE, np.nan), len(series)).astype(float)
    lead_days = np.nan_to_num(parameters[Field.LEAD_TIME][series])
    is_open = (series >= 0) & (quantities > 0)
    is_undated = is_open & np.isnan(days)
    is_lost = is_open & (days < order_day - np.maximum(MAX_OVERDUE_DAYS, lead_days))
    times = Timeline(panel).convert_to_times(np.nan_to_num(days, nan=order_day))
    if _has_period_labels(panel, days[is_open & ~is_undated]):
        times = np.floor(times)
    times[is_undated] = start_time + lead_days[is_undated] / panel.period.duration_days / 2
    notices = [
        *describe_rows(
            table, is_undated, "{} on order without a due date", "They arrive after half the lead time."
        ),
        *describe_rows(
            table, is_open & (days < order_day) & ~is_lost, "{} overdue", "They count as arriving now."
        ),
        *describe_rows(table, is_lost, f"{{}} over {MAX_OVERDUE_DAYS} days overdue", "They are not counted."),
    ]
    if not is_stock_table:
        notices += [Notice("orders", note) for note in table.notes]
        notices += describe_rows(table, series < 0, UNMATCHED_NOUN, "Not used.")
        notices += describe_rows(table, quantities < 0, "{} with a negative quantity", "Not used.")
        notices += describe_rows(
            table, (series >= 0) & np.isnan(quantities), "{} without a quantity", "Not used."
        )
    is_used = is_open & ~is_lost
    return series[is_used], np.maximum(times[is_used], start_time), quantities[is_used], notices


def _has_period_labels(panel: Panel, days: Floats) -> bool:
    """Return whether every due date is written as the sales date their weeks, and so names a whole period."""
    dates = convert_to_dates(days)
    labels = panel.calendar.compute_label_dates(panel.calendar.compute_period_numbers(dates))
    return panel.period is Period.WEEK and bool((labels == dates).all())
