"""Detects stock-outs and discontinued series.

Each detector uses only the history that it is given, so detection is repeated at every cutoff.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from core.common import keywords
from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    apply_blockwise,
    compute_observed_mean,
    divide_safely,
    has_sales,
    iter_row_blocks,
)
from core.preprocessing.closures import AVAILABILITY_KEYWORDS, find_flag_values
from core.timeseries.calendar import Period
from core.timeseries.panel import Covariate, Panel

# A run of zeros is significant if its probability at the series' sale rate is below this level.
ZERO_RUN_SIGNIFICANCE = 1e-4
# Runs are stock-outs in a series with few of them and few other zeros for each sale, or with hardly any other zeros.
MAX_EXCEPTIONAL_RUN_COUNT = 2
MAX_EXCEPTIONAL_ZERO_RATE = 0.3
MAX_STEADY_ZERO_RATE = 0.02
MAX_FLAGGED_SALES_RATIO = 0.7
MIN_INACTIVE_DAYS = 182
MIN_INACTIVE_PERIODS = 6
MIN_NONZERO_PERIODS = 4
MIN_STEADY_SALES = 5


def detect_stock_outs(panel: Panel) -> Bools:
    """Return a series × history mask of the significantly long runs of zeros between two sales, or flagged.

    Zeros that recur in an adjacent year, and periods in which no series has sales, are not stock-outs. Nor are
    the runs of a series that often pauses: they will recur, and a model that had not seen them would forecast too much.
    """
    is_trading_period = has_sales(panel.values).any(axis=0)
    has_zeros = (panel.values == 0).any(axis=1)
    cell_mask = _detect_in_blocks(
        panel, has_zeros, partial(_detect_block_stock_outs, panel, is_trading_period)
    )
    for covariate in panel.covariates:
        if keywords.contains_keyword(covariate.name, AVAILABILITY_KEYWORDS):
            cell_mask |= _detect_flagged_stock_outs(panel, covariate)
    return cell_mask


def _detect_flagged_stock_outs(panel: Panel, covariate: Covariate) -> Bools:
    """Return the periods in which a flag has the value that goes with far lower sales, whether or not they are zero."""
    flags = covariate.get_values(np.arange(panel.series_count)[:, None], np.arange(panel.history_length))
    if flag_values := find_flag_values(flags):
        means = [
            compute_observed_mean(np.where(flags == value, panel.values, np.nan)) for value in flag_values
        ]
        has_both_values = ~np.isnan(means[0] + means[1])
        totals = [series_means[has_both_values].sum() for series_means in means]
        if min(totals) < MAX_FLAGGED_SALES_RATIO * max(totals):
            return (flags == flag_values[np.argmin(totals)]) & ~np.isnan(panel.values)
    return np.zeros(panel.values.shape, bool)


def _detect_block_stock_outs(panel: Panel, is_trading_period: Bools, series_indices: Ints) -> Bools:
    values = panel.values[series_indices]
    is_zero = (values == 0) & is_trading_period
    is_sale = has_sales(values)
    run_lengths = _compute_zero_run_lengths(is_zero, is_sale)
    periods = np.arange(panel.history_length)
    first_sale = is_sale.argmax(axis=1)[:, None]
    sales_end = panel.history_length - _count_periods_since_sale(is_sale)[:, None]
    is_zero &= (periods > first_sale) & (periods < sales_end)
    sale_counts = is_sale.sum(axis=1, keepdims=True)
    # The zero rate excludes the run under test, because a long run would otherwise make itself probable.
    other_zero_counts = np.maximum(is_zero.sum(axis=1, keepdims=True) - run_lengths, 0) + 1
    # Neither one night in hourly data nor any run in a series that seldom sells is a stock-out.
    min_run_length = 24 if panel.period is Period.HOUR else 2
    sells_often = sale_counts >= np.maximum(other_zero_counts, 12)
    log_probabilities = run_lengths * np.log(other_zero_counts / (other_zero_counts + sale_counts + 1))
    is_significant = log_probabilities < np.log(ZERO_RUN_SIGNIFICANCE)
    is_stock_out = is_zero & (run_lengths >= min_run_length) & sells_often & is_significant
    run_counts = np.rint((is_stock_out / np.maximum(run_lengths, 1)).sum(axis=1, keepdims=True))
    other_zero_rates = divide_safely((is_zero & ~is_stock_out).sum(axis=1, keepdims=True), sale_counts, 0)
    is_exceptional = (run_counts <= MAX_EXCEPTIONAL_RUN_COUNT) & (
        other_zero_rates <= MAX_EXCEPTIONAL_ZERO_RATE
    )
    is_stock_out &= is_exceptional | (other_zero_rates <= MAX_STEADY_ZERO_RATE)
    return is_stock_out & ~_is_set_in_adjacent_year(is_stock_out, panel.period)


def _compute_zero_run_lengths(is_zero: Bools, is_sale: Bools) -> Ints:
    """Return, for each cell, the number of zeros between the previous sale and the next one."""
    zero_counts = np.cumsum(is_zero, axis=1, dtype=np.int32)
    at_previous_sale = np.maximum.accumulate(np.where(is_sale, zero_counts, 0), axis=1)
    reversed_counts = np.where(is_sale, zero_counts, zero_counts[:, -1:])[:, ::-1]
    at_next_sale = np.minimum.accumulate(reversed_counts, axis=1)[:, ::-1]
    return at_next_sale - at_previous_sale


@apply_blockwise
def detect_discontinued_series(values: Floats, period: Period) -> Bools:
    """Return a mask of the series in ``values`` (series × periods) that have stopped selling.

    Such a series ends with at least half a year of zeros that are significant at its earlier sale rate, and that
    are not explained by its selling only in another season.
    """
    is_sale = has_sales(values)
    inactive_lengths = _count_periods_since_sale(is_sale)
    min_inactive_length = compute_inactivity_threshold(period)
    history_length = values.shape[1]
    year_length = period.periods_per_year
    is_candidate = (inactive_lengths >= min_inactive_length) & (is_sale.sum(axis=1) >= MIN_NONZERO_PERIODS)
    is_discontinued = np.zeros(len(values), bool)
    for series_index in np.flatnonzero(is_candidate):
        sale_mask = is_sale[series_index]
        inactive_length = inactive_lengths[series_index]
        sales_end = history_length - inactive_length
        active_sale_mask = sale_mask[sale_mask.argmax() : sales_end]
        sale_rate = active_sale_mask.sum() / (len(active_sale_mask) + 10)
        zero_count = np.count_nonzero(values[series_index, sales_end:] == 0)
        prior_year_periods = slice(max(0, sales_end - year_length), max(0, history_length - year_length))
        prior_year_sale_count = sale_mask[prior_year_periods].sum()
        is_in_season = (
            inactive_length >= year_length or prior_year_sale_count >= sale_rate * inactive_length / 2
        )
        # A series that sold many units in every period has no zeros by chance, however short its history is.
        active_values = values[series_index, sale_mask.argmax() : sales_end]
        always_sold = np.nanmin(active_values) >= MIN_STEADY_SALES and sale_mask.sum() >= MIN_INACTIVE_PERIODS
        is_significant = always_sold or (1 - sale_rate) ** zero_count < ZERO_RUN_SIGNIFICANCE
        is_discontinued[series_index] = zero_count >= min_inactive_length and is_significant and is_in_season
    return is_discontinued


def compute_inactivity_threshold(period: Period) -> int:
    """Return the minimum number of periods without sales for a series to count as discontinued."""
    return max(MIN_INACTIVE_PERIODS, round(MIN_INACTIVE_DAYS / period.duration_days))


def _count_periods_since_sale(is_sale: Bools) -> Ints:
    """Return the number of periods after the last sale of each series, or 0 if it has none."""
    return is_sale[:, ::-1].argmax(axis=1)


def _is_set_in_adjacent_year(mask: Bools, period: Period) -> Bools:
    """Return, for each cell, whether ``mask`` is set one year earlier or later.

    Periods of up to a week have a tolerance of one period, because holidays move between years.
    """
    is_set = np.zeros_like(mask)
    if period.periods_per_year <= 1:
        return is_set
    offsets = (-1, 0, 1) if period.duration_days <= 7 else (0,)
    for offset in offsets:
        lag = period.periods_per_year + offset
        is_set[:, lag:] |= mask[:, :-lag]
        is_set[:, :-lag] |= mask[:, lag:]
    return is_set


def _detect_in_blocks(panel: Panel, series_mask: Bools, detect_cells: Callable[[Ints], Bools]) -> Bools:
    """Return a series × history mask, calling ``detect_cells`` on blocks of the series in ``series_mask``."""
    cell_mask = np.zeros(panel.values.shape, bool)
    series_indices = np.flatnonzero(series_mask)
    for block in iter_row_blocks(len(series_indices), panel.history_length):
        cell_mask[series_indices[block]] = detect_cells(series_indices[block])
    return cell_mask
