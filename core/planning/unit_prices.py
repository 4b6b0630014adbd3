"""The value of one unit in revenue and in margin, for every series and period."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    compute_observed_mean,
    compute_observed_median,
    divide_safely,
    fill_forward,
    iter_row_blocks,
)
from core.ingestion.dataset import Dataset
from core.pipeline.planning_config import FinanceConfig, Measure, PastUnitValues
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import AdoptedScenario
from core.planning.money_columns import SelectedColumns, find_unit_value_columns, select_money_columns
from core.planning.scenario_alignment import align_scenario_values
from core.timeseries.panel import Covariate, Panel

# The averaging window for an unknown future unit value is the longer of these two.
RECENT_WINDOW_DAYS = 28
MIN_RECENT_PERIODS = 4
# A step is a change of price that is this many times the series' usual change between periods.
STEP_THRESHOLD = 4
# A new price must have sold this fraction of a usual period's units, so that one odd order does not set it.
MIN_NEW_PRICE_VOLUME = 0.5
# Fractions of the usual price.
MIN_CUT = 0.08
DEEP_CUT = 0.25
# Promotions in more of the periods are part of the usual price, as their units are of the forecast.
MAX_PROMOTED_FRACTION = 1 / 3


@dataclass(frozen=True, eq=False)
class Valuation:
    """A value is NaN, and never zero, where the price or cost is missing."""

    dataset: Dataset
    columns: SelectedColumns
    past_unit_values: tuple[PastUnitValues, ...] = ()
    adopted_scenarios: tuple[AdoptedScenario, ...] = ()
    _covariates: dict[str, Covariate] = field(default_factory=dict, init=False)

    @classmethod
    def build_from_config(cls, dataset: Dataset, finance: FinanceConfig) -> Valuation:
        return cls(dataset, select_money_columns(dataset, finance), finance.past_unit_values)

    def get_covariate(self, column_name: str) -> Covariate:
        """Return the unit values of ``column_name``, carried forward and extended over the horizon."""
        if column_name not in self._covariates:
            panel = self.dataset.panel
            covariate = find_unit_value_columns(self.dataset)[column_name]
            records = [record for record in self.past_unit_values if record.column_name == column_name]
            if records and column_name in panel.static_features and not covariate.column_indices.any():
                covariate = _apply_past_values(covariate, records, panel)
            covariate = extend_unit_values(covariate, panel)
            for scenario in self.adopted_scenarios:
                if column_name in scenario.covariate_values:
                    covariate = _apply_adopted_values(covariate, scenario, panel)
            self._covariates[column_name] = covariate
        return self._covariates[column_name]

    def compute_unit_values(self, measure: Measure, series_indices: Ints, period_indices: Ints) -> Floats:
        """Return the value of one unit in ``measure``, as an array that broadcasts to series × periods."""
        if measure is Measure.UNITS:
            return np.ones((1, len(period_indices)))
        columns = self.columns
        cells = series_indices[:, None], period_indices
        revenue = self.get_covariate(columns.price).get_values(*cells).astype(float)
        if columns.revenue and columns.revenue != columns.price:
            planned_revenue = revenue * self._realized_shares[series_indices, None]
            is_planned = (period_indices >= self.dataset.panel.history_length) & ~np.isnan(planned_revenue)
            revenue = np.where(
                is_planned, planned_revenue, self.get_covariate(columns.revenue).get_values(*cells)
            )
        cost = self.get_covariate(columns.cost).get_values(*cells) if columns.cost else np.nan
        return select_measure(measure, 1, revenue, cost)

    @cached_property
    def _realized_shares(self) -> Floats:
        """Each series' recent revenue as a share of its units at the price, which is below 1 after discounts."""
        panel = self.dataset.panel
        periods = np.arange(panel.history_length)[-_count_recent_periods(panel) :]
        cells = np.arange(panel.series_count)[:, None], periods
        revenue = self.get_covariate(self.columns.revenue).get_values(*cells)
        prices = self.get_covariate(self.columns.price).get_values(*cells)
        weights = np.fmax(panel.values[:, periods], 1e-9, dtype=float) * ~np.isnan(revenue + prices)
        return divide_safely(np.nansum(weights * revenue, axis=1), np.nansum(weights * prices, axis=1), 1)


def select_measure(measure: Measure, units: Floats | float, revenue: Floats, cost: Floats | float) -> Floats:
    """Return ``measure``, which is not UNITS, for cells with these amounts."""
    match measure:
        case Measure.REVENUE:
            return revenue
        case Measure.MARGIN:
            return revenue - cost
        case Measure.UNPRICED_UNITS:
            return np.where(np.isnan(revenue), units, 0.0)
        case _:
            return np.where(np.isnan(cost), revenue, 0.0)


def _apply_adopted_values(covariate: Covariate, scenario: AdoptedScenario, panel: Panel) -> Covariate:
    values = covariate.values[covariate.row_indices]
    column_indices = covariate.column_indices % values.shape[1]
    adopted_values = align_scenario_values(scenario, scenario.covariate_values[covariate.name], panel)
    future_values = np.where(
        np.isnan(adopted_values), values[:, column_indices[panel.history_length :]], adopted_values
    )
    column_indices[panel.history_length :] = values.shape[1] + np.arange(panel.horizon)
    return Covariate(
        covariate.name,
        np.hstack([values, future_values]),
        np.arange(panel.series_count),
        column_indices,
        True,
    )


def _apply_past_values(covariate: Covariate, records: list[PastUnitValues], panel: Panel) -> Covariate:
    """Give the static ``covariate`` a column for each of ``records``, before that of its current values."""
    current_values = covariate.values[covariate.row_indices, 0]
    columns = [current_values]
    for record in reversed(records):
        series_codes, record_codes = SeriesLookup(panel).match_keys(record.keys)
        values = pd.Series(record.values, record_codes).groupby(level=0).first().reindex(series_codes)
        columns.insert(0, np.where(np.isin(series_codes, record_codes), values, columns[0]))
    stops = np.array([parse_timestamp(record.stop) for record in records])
    return Covariate(
        name=covariate.name,
        values=np.column_stack(columns),
        row_indices=np.arange(panel.series_count),
        column_indices=np.searchsorted(stops, panel.period_edges[:-1], "right"),
        is_known_future=True,
    )


def extend_unit_values(covariate: Covariate, panel: Panel) -> Covariate:
    """Carry each value forward, and give a past covariate its current value over the horizon.

    No value is carried backward, because a later price would then restate a closed period.
    """
    # Consecutive periods that share a column in ``covariate`` also share one in the result.
    is_run_start = np.diff(covariate.column_indices, prepend=-2) != 0
    values = fill_forward(covariate.values.take(covariate.column_indices[is_run_start], axis=1))
    column_indices = is_run_start.cumsum() - 1
    if covariate.is_known_future:
        return Covariate(covariate.name, values, covariate.row_indices, column_indices, is_known_future=True)

    values = values[covariate.row_indices].astype(float, copy=False)
    recent_count = _count_recent_periods(panel)
    periods = np.arange(panel.history_length)[-max(panel.period.periods_per_year, 2 * recent_count) :]
    current_values = [
        _estimate_current_values(
            values[rows][:, column_indices[periods]],
            np.fmax(panel.values[rows][:, periods], 0, dtype=float),
            recent_count,
            max(2, round(RECENT_WINDOW_DAYS / panel.period.duration_days)),
        )
        for rows in iter_row_blocks(panel.series_count, len(periods))
    ]
    column_indices[panel.history_length :] = values.shape[1]
    return Covariate(
        name=covariate.name,
        values=np.column_stack([values, np.concatenate(current_values)]),
        row_indices=np.arange(panel.series_count),
        column_indices=column_indices,
        is_known_future=True,
    )


def _count_recent_periods(panel: Panel) -> int:
    return max(MIN_RECENT_PERIODS, round(RECENT_WINDOW_DAYS / panel.period.duration_days))


def _estimate_current_values(
    prices: Floats, units: Floats, recent_count: int, min_lasting_count: int
) -> Floats:
    """Return each row's mean price over its recent periods, weighted by units, since its last lasting step."""
    period_indices = np.arange(prices.shape[1])
    prices = _replace_temporary_cuts(prices, units, min_lasting_count)
    usual_units = compute_observed_mean(np.where(units > 0, units, np.nan))
    later_units = units[:, ::-1].cumsum(axis=1)[:, ::-1] - units
    # The window of a slow seller goes back until it holds several usual sales, so that no odd order sets the price.
    is_recent = (period_indices >= prices.shape[1] - recent_count) | (
        later_units < (MIN_RECENT_PERIODS - 1) * usual_units[:, None]
    )
    weights = units * (is_recent & ~np.isnan(prices) & _find_current_periods(prices, units, usual_units))
    # The mean is taken around the last price, so that a constant price stays exact.
    last_prices = prices[:, -1]
    deviations = np.nansum(weights * (prices - last_prices[:, None]), axis=1)
    return last_prices + divide_safely(deviations, weights.sum(axis=1), 0)


def _compute_usual_changes(prices: Floats, units: Floats) -> Floats:
    changes = abs(np.diff(prices, prepend=prices[:, :1]))
    return np.nan_to_num(compute_observed_median(np.where(units > 0, changes, np.nan)))[:, None]


def _replace_temporary_cuts(prices: Floats, units: Floats, min_lasting_count: int) -> Floats:
    """Give each period of an occasional promotion the price before it.

    A cut at the end is temporary if an earlier one lasted as long, or if it is deep and has lasted fewer than
    ``min_lasting_count`` periods.
    """
    usual_prices = compute_observed_median(np.where(units > 0, prices, np.nan))[:, None]
    min_cuts = np.maximum(MIN_CUT * usual_prices, STEP_THRESHOLD * _compute_usual_changes(prices, units))
    is_cut = prices < usual_prices - min_cuts
    is_cut &= np.logical_or.accumulate(~is_cut & ~np.isnan(prices), axis=1)
    period_indices = np.arange(prices.shape[1])
    run_starts = np.maximum.accumulate(np.where(is_cut, 0, period_indices), axis=1)
    run_lengths = period_indices - run_starts
    is_last_run = is_cut & (run_starts == run_starts[:, -1:])
    is_deep = prices[:, -1] < (1 - DEEP_CUT) * usual_prices[:, 0]
    is_lasting = (
        (run_lengths[:, -1] > np.where(is_last_run, 0, run_lengths).max(axis=1))
        & (~is_deep | (run_lengths[:, -1] >= min_lasting_count))
        & (prices[:, -1] > 0)
    )
    is_cut &= ~(is_last_run & is_lasting[:, None])
    is_cut &= is_cut.mean(axis=1, keepdims=True) <= MAX_PROMOTED_FRACTION
    return np.where(is_cut, np.take_along_axis(prices, run_starts, axis=1), prices)


def _find_current_periods(prices: Floats, units: Floats, usual_units: Floats) -> Bools:
    """Mark the periods since each row's last step, or all of them if that step is likely to be reversed."""
    period_indices = np.arange(prices.shape[1])
    changes = np.diff(prices, prepend=prices[:, :1])
    is_step = abs(changes) > STEP_THRESHOLD * _compute_usual_changes(prices, units) + 1e-6 * abs(prices)
    step_indices = np.where(is_step, period_indices, 0).max(axis=1, keepdims=True)
    is_current = period_indices >= step_indices
    earlier_steps = np.where(is_step & ~is_current, changes, 0)
    has_promotions = (earlier_steps > 0).any(axis=1) & (earlier_steps < 0).any(axis=1)
    is_record = prices[:, -1] > np.fmax.reduce(np.where(is_current, np.nan, prices), axis=1)
    has_volume = (units * is_current).sum(axis=1) >= MIN_NEW_PRICE_VOLUME * usual_units
    return is_current | ~(has_volume & (is_record | ~has_promotions))[:, None]
