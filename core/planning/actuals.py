"""Sums the actuals between any dates, exactly as the source rows have them, in units and in money."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from functools import cached_property

import numpy as np

from core.common.arrays import Bools, Floats, Ints, has_sales, iter_row_blocks
from core.ingestion.assembly.ledger import Ledger
from core.ingestion.config import AbsentPolicy
from core.pipeline.planning_config import Measure
from core.planning.unit_prices import Valuation, select_measure
from core.timeseries.calendar import Period
from core.timeseries.dates import Dates
from core.timeseries.resampler import PeriodResampler

# A series is closed at a time of the week that has a value in less than this share of its usual number of weeks.
MAX_CLOSED_FRACTION = 0.25
MAX_CACHED_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class Actuals:
    valuation: Valuation
    # A report asks for the same sums of every series many times.
    _panel_sums: dict[tuple[Measure, bytes], Floats] = field(default_factory=dict, init=False)

    def sum_by_series(
        self, measure: Measure, series_indices: Ints, edges: Dates, is_prorated: bool = False
    ) -> Floats:
        """Return series × the ranges between ``edges``, with NaN where nothing is recorded or has a value.

        A source row belongs wholly to the range that holds its date. With ``is_prorated``, a row that covers
        several days is split by day instead, as a forecast is.
        """
        dataset = self.valuation.dataset

        def sum_slots(cuts: Ints) -> Floats:
            if self._is_always_zero(measure):
                return np.zeros((len(series_indices), len(cuts) - 1))
            key = measure, cuts.tobytes()
            if (sums := self._panel_sums.get(key)) is not None:
                return sums[series_indices]
            if dataset.ledger:
                sums = self._sum_ledger(dataset.ledger, measure, series_indices, cuts)
            else:
                sums = self._sum_panel(measure, series_indices, cuts)
            cell_count = sums.size + sum(cached.size for cached in list(self._panel_sums.values()))
            if len(series_indices) == dataset.panel.series_count and cell_count <= MAX_CACHED_CELLS:
                self._panel_sums[key] = sums
            return sums

        return self._resample_slots(sum_slots, edges, is_prorated)

    def sum_total_units(self, edges: Dates) -> Floats:
        """Return 1 × ranges. Unlike ``sum_by_series``, it needs no array as large as the history."""
        dataset = self.valuation.dataset
        if ledger := dataset.ledger:
            slots = np.repeat(np.arange(len(ledger.slot_edges) - 1), np.diff(ledger.row_offsets))
            totals = np.bincount(slots, ledger.units, len(ledger.slot_edges) - 1).astype(float)
            is_missing = np.isnan(dataset.period_totals.take(self._slot_periods, mode="clip"))
            totals[is_missing & (totals == 0)] = np.nan
        else:
            totals = dataset.period_totals
        return self._resample_slots(lambda cuts: _sum_between_cuts(totals[None], cuts), edges, False)

    def find_unknown_cells(self, measure: Measure, series_indices: Ints, periods: slice) -> Bools:
        """Mark the series × history ``periods`` whose amount in ``measure`` is missing, and not merely zero."""
        is_unknown = self._unrecorded_mask[series_indices, periods]
        edges = self.valuation.dataset.panel.period_edges[periods.start : periods.stop + 1]
        omitted_measures = {
            Measure.REVENUE: [Measure.UNPRICED_UNITS],
            Measure.MARGIN: [Measure.UNPRICED_UNITS, Measure.UNCOSTED_REVENUE],
        }
        for omitted_measure in omitted_measures.get(measure, ()):
            if not self._is_always_zero(omitted_measure):
                is_unknown |= abs(self.sum_by_series(omitted_measure, series_indices, edges)) > 0
        return is_unknown

    def _is_always_zero(self, measure: Measure) -> bool:
        columns = self.valuation.columns
        name = {
            Measure.UNPRICED_UNITS: columns.revenue or columns.price,
            Measure.UNCOSTED_REVENUE: columns.cost,
        }
        return bool(name.get(measure)) and name[measure] in self._complete_columns

    @cached_property
    def _complete_columns(self) -> set[str]:
        """The money columns that have a value for every sale."""
        dataset = self.valuation.dataset
        complete_names = set()
        for name in filter(None, astuple(self.valuation.columns)):
            if dataset.ledger and name in dataset.ledger.amounts:
                has_gaps = np.isnan(dataset.ledger.amounts[name]).any()
            else:
                covariate = self.valuation.get_covariate(name)
                is_missing = np.isnan(covariate.values)
                series_indices = np.flatnonzero(is_missing.any(axis=1)[covariate.row_indices])
                periods = covariate.column_indices[: dataset.panel.history_length]
                is_missing = is_missing[covariate.row_indices[series_indices]][:, periods]
                has_gaps = (is_missing & has_sales(dataset.panel.values[series_indices])).any()
            if not has_gaps:
                complete_names.add(name)
        return complete_names

    @cached_property
    def _unrecorded_mask(self) -> Bools:
        dataset = self.valuation.dataset
        is_missing = np.isnan(dataset.panel.values)
        if not is_missing.any():
            return is_missing
        if dataset.import_config.absent in (AbsentPolicy.CLOSED, AbsentPolicy.OUT_OF_STOCK):
            return np.logical_and.accumulate(is_missing, axis=1)
        if dataset.panel.period in (Period.HOUR, Period.DAY):
            week_length = round(7 / dataset.panel.period.duration_days)
            phases = [is_missing[:, phase::week_length] for phase in range(week_length)]
            counts = np.column_stack([(~cells).sum(axis=1) for cells in phases])
            is_open = counts >= MAX_CLOSED_FRACTION * counts.max(axis=1, keepdims=True)
            for phase, cells in enumerate(phases):
                cells &= is_open[:, [phase]]
        return is_missing

    @cached_property
    def _slot_periods(self) -> Ints:
        """The panel period of each slot. The days of an unfinished first period take the first period."""
        dataset = self.valuation.dataset
        return np.maximum(
            np.searchsorted(dataset.panel.period_edges, dataset.slot_edges[:-1], "right") - 1, 0
        )

    @cached_property
    def _posting_dates(self) -> Dates:
        """A week is posted on its row's date. A month is posted in its middle, which a 4-4-5 month also holds."""
        dataset = self.valuation.dataset
        slot_edges, panel = dataset.slot_edges, dataset.panel
        if panel.period.is_week_based and np.array_equal(slot_edges, panel.history_edges):
            return panel.dates[: panel.history_length]
        return slot_edges[:-1] + np.diff(slot_edges) // 2

    def _resample_slots(self, sum_slots: Callable[[Ints], Floats], edges: Dates, is_prorated: bool) -> Floats:
        """``sum_slots`` takes ascending slot indices, and returns rows × the sums between them."""
        slot_edges = self.valuation.dataset.slot_edges
        if not is_prorated:
            edges = slot_edges[np.searchsorted(self._posting_dates, edges)]
        cuts = np.union1d(np.searchsorted(slot_edges, edges, "right") - 1, np.searchsorted(slot_edges, edges))
        cuts = np.unique(cuts.clip(0, len(slot_edges) - 1))
        if len(cuts) == 1:
            return np.full((len(sum_slots(np.arange(2))), len(edges) - 1), np.nan)
        return PeriodResampler.build_from_boundaries(slot_edges[cuts], edges).resample_values(sum_slots(cuts))

    def _sum_panel(self, measure: Measure, series_indices: Ints, cuts: Ints) -> Floats:
        dataset = self.valuation.dataset
        periods = np.arange(cuts[0], cuts[-1])
        sums = np.empty((len(series_indices), len(cuts) - 1))
        for rows in iter_row_blocks(len(series_indices), len(periods)):
            cells = series_indices[rows, None], periods
            units = dataset.panel.values[series_indices[rows], cuts[0] : cuts[-1]].astype(float)
            stored_amounts = {
                residual.name: units * self._get_unit_values(residual.name, *cells)
                + residual.get_values(*cells)
                for residual in dataset.residual_amounts
            }
            amounts = self._compute_amounts(measure, units, cells, stored_amounts)
            sums[rows] = _sum_between_cuts(amounts, cuts - cuts[0])
        return sums

    def _sum_ledger(self, ledger: Ledger, measure: Measure, series_indices: Ints, cuts: Ints) -> Floats:
        panel = self.valuation.dataset.panel
        shape = len(series_indices), len(cuts) - 1
        result_rows = np.full(panel.series_count, -1)
        result_rows[series_indices] = np.arange(shape[0])
        offsets = ledger.row_offsets[cuts[0] : cuts[-1] + 1]
        rows: Ints | slice = slice(offsets[0], offsets[-1])
        slots = np.repeat(np.arange(cuts[0], cuts[-1]), np.diff(offsets))
        if shape[0] < panel.series_count:
            rows = np.flatnonzero(result_rows[ledger.series_indices[rows]] >= 0)
            slots, rows = slots[rows], rows + offsets[0]
        row_series = ledger.series_indices[rows]
        stored_amounts = {name: amounts[rows] for name, amounts in ledger.amounts.items()}
        cells = row_series, self._slot_periods[slots]
        amounts = self._compute_amounts(measure, ledger.units[rows], cells, stored_amounts)

        slot_columns = np.searchsorted(cuts, np.arange(cuts[-1]), "right") - 1
        cell_indices = result_rows[row_series] * shape[1] + slot_columns[slots]
        is_valued = ~np.isnan(amounts)

        def count_rows(row_mask: Bools) -> Ints:
            return np.bincount(cell_indices[row_mask], minlength=shape[0] * shape[1]).reshape(shape)

        sums = np.bincount(cell_indices, np.where(is_valued, amounts, 0), shape[0] * shape[1])
        is_missing = count_rows(~is_valued) > 0
        if self._has_missing_units:
            slot_periods = self._slot_periods[cuts[0] : cuts[-1]]
            is_absent = np.isnan(panel.values.take(slot_periods, axis=1, mode="clip")[series_indices])
            is_missing |= np.logical_and.reduceat(is_absent, cuts[:-1] - cuts[0], axis=1)
        if is_missing.any():
            is_missing &= count_rows(is_valued) == 0
        return np.where(is_missing, np.nan, sums.reshape(shape))

    @cached_property
    def _has_missing_units(self) -> bool:
        return bool(np.isnan(self.valuation.dataset.panel.values.sum()))

    def _get_unit_values(self, column_name: str, series_indices: Ints, period_indices: Ints) -> Floats:
        covariate = self.valuation.get_covariate(column_name)
        # A fixed value is broadcast, and not gathered for every period.
        return covariate.get_values(
            series_indices, period_indices if covariate.values.shape[1] > 1 else period_indices[:1]
        )

    def _compute_amounts(
        self, measure: Measure, units: Floats, cells: tuple[Ints, Ints], stored_amounts: dict[str, Floats]
    ) -> Floats:
        """A column that is not in ``stored_amounts`` is valued at its unit values in ``cells``."""

        def get_amounts(column_name: str) -> Floats:
            if column_name in stored_amounts:
                return stored_amounts[column_name]
            return units * self._get_unit_values(column_name, *cells)

        if measure is Measure.UNITS:
            return units
        columns = self.valuation.columns
        needs_cost = columns.cost and measure in (Measure.MARGIN, Measure.UNCOSTED_REVENUE)
        revenue = get_amounts(columns.revenue or columns.price)
        return select_measure(measure, units, revenue, get_amounts(columns.cost) if needs_cost else np.nan)


def _sum_between_cuts(values: Floats, cuts: Ints) -> Floats:
    """Sum the columns of ``values`` between consecutive ``cuts``. A sum is NaN if all of its terms are."""
    values = values[:, : cuts[-1]]
    sums = np.add.reduceat(values, cuts[:-1], axis=1)
    if not np.isnan(sums).any():
        return sums
    is_missing = np.isnan(values)
    sums = np.add.reduceat(np.where(is_missing, 0, values), cuts[:-1], axis=1)
    return np.where(np.logical_and.reduceat(is_missing, cuts[:-1], axis=1), np.nan, sums)
