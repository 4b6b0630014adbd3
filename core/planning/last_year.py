"""Compares the outlook with last year like for like: on the series and days for which both are known."""

import numpy as np

from core.common.arrays import Bools, Floats, Ints
from core.pipeline.planning_config import Measure
from core.planning.amounts import sum_prorated_outlook
from core.planning.plan import Plan
from core.timeseries.dates import DAY, Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.resampler import PeriodResampler


class LastYearComparison:
    """Splits ``date_ranges`` into intervals, in each of which a series is either wholly comparable or not at all."""

    def __init__(self, plan: Plan, measure: Measure, series_indices: Ints, date_ranges: DateRanges) -> None:
        self._plan = plan
        self._series_indices = series_indices
        self._date_ranges = date_ranges
        known_edges, is_unknown = self._find_unknown_cells(measure)
        is_change = np.diff(is_unknown, axis=1).any(axis=0)
        # No date after the end of the actuals can be last year.
        is_change[-1] = True
        changes = known_edges[1:-1][is_change]
        edges, prior_edges = _split_off_extra_weeks(date_ranges)
        inner_edges = np.append(changes, self._map_dates(changes, prior_edges, edges))
        inner_edges = np.setdiff1d(inner_edges.clip(edges[0], edges[-1]), edges)
        order = np.argsort(np.append(edges, inner_edges), kind="stable")
        self._edges = np.append(edges, inner_edges)[order]
        prior_edges = np.append(prior_edges, self._map_dates(inner_edges, edges, prior_edges))[order]
        self._prior_edges = np.maximum.accumulate(prior_edges)

        def sample_intervals(interval_edges: Dates) -> Bools:
            midpoints = interval_edges[:-1] + np.diff(interval_edges) // 2
            return is_unknown[:, np.searchsorted(known_edges[1:-1], midpoints, "right")]

        is_recorded = self._prior_edges[:-1] < np.minimum(plan.actuals_end, self._prior_edges[1:])
        is_recorded &= self._edges[:-1] < self._edges[1:]
        self._is_comparable = (
            ~(sample_intervals(self._edges) | sample_intervals(self._prior_edges)) & is_recorded
        )

    def compute_amounts(self, measure: Measure) -> tuple[Floats, Floats]:
        """Return the outlook and last year, as series × ranges. Both are NaN where nothing is comparable."""
        outlook = sum_prorated_outlook(self._plan, measure, self._series_indices, self._edges)
        last_year = self._plan.base_plan.sum_actuals(
            measure, self._series_indices, self._prior_edges, is_prorated=True
        )
        resampler = PeriodResampler.build_from_boundaries(self._edges, self._date_ranges.edges)
        outlook, last_year = (
            resampler.resample_values(np.where(self._is_comparable, np.nan_to_num(amounts), np.nan))
            for amounts in (outlook, last_year)
        )
        return outlook, last_year

    def _find_unknown_cells(self, measure: Measure) -> tuple[Dates, Bools]:
        """Return edges, and series × cells: the time before the actuals, their periods, and the forecast."""
        plan = self._plan
        panel = plan.panel
        base_plan = plan.base_plan
        actuals_start = plan.result.dataset.slot_edges[0]
        start = np.searchsorted(panel.history_edges, self._date_ranges.prior_year_edges[0], "right") - 1
        periods = slice(int(np.clip(start, 0, panel.history_length - 1)), panel.history_length)
        is_imported = self._series_indices < plan.result.history.series_count
        is_unknown = np.ones((len(is_imported), periods.stop - periods.start + 2), bool)
        is_unknown[is_imported, 1:-1] = base_plan.actuals.find_unknown_cells(
            measure, self._series_indices[is_imported], periods
        )
        # A successor's last year is its predecessor's, so both must stay in a total's comparison.
        is_unknown[~is_imported & base_plan.successor_mask[self._series_indices], 1:-1] = False
        last_period = np.array([len(panel.period_numbers) - 1])
        is_unknown[:, -1:] = np.isnan(
            base_plan.compute_unit_values(measure, self._series_indices, last_period)
        )
        inner_edges = panel.period_edges[periods.start + 1 : periods.stop]
        edges = [actuals_start - DAY, actuals_start, *inner_edges, plan.actuals_end, plan.horizon_end]
        return np.array(edges), is_unknown

    def _map_dates(self, dates: Dates, source_edges: Dates, target_edges: Dates) -> Dates:
        """Map ``dates`` from one year to the other, onto the nearest day or, for months, the nearest period."""
        seconds = np.interp(dates.astype(float), source_edges.astype(float), target_edges.astype(float))
        panel = self._plan.panel
        if panel.period.datetime_dtype.endswith("[M]"):
            mapped_dates = seconds.astype("datetime64[s]")
            is_edge = np.isin(dates, panel.period_edges)
            starts = panel.calendar.compute_start_dates(
                panel.calendar.compute_period_numbers(mapped_dates + 7 * DAY)
            )
            is_near = abs(starts - mapped_dates) <= 7 * DAY
            seconds = np.where(is_edge & is_near, starts.astype(float), seconds)
        step = 3600 if panel.period.duration_days < 1 else 86_400
        return (
            ((seconds / step).round() * step).astype("datetime64[s]").clip(target_edges[0], target_edges[-1])
        )


def _split_off_extra_weeks(date_ranges: DateRanges) -> tuple[Dates, Dates]:
    """Return this year's edges and last year's, in which a 53rd week is an interval that is empty in the other year."""
    edges, prior_edges = date_ranges.edges, date_ranges.prior_year_edges
    lengths, prior_lengths = np.diff(edges), np.diff(prior_edges)
    indices = np.flatnonzero(abs(lengths - prior_lengths) == 7 * DAY)
    common_lengths = np.minimum(lengths, prior_lengths)[indices]
    return (
        np.insert(edges, indices + 1, edges[indices] + common_lengths),
        np.insert(prior_edges, indices + 1, prior_edges[indices] + common_lengths),
    )
