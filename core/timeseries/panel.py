"""The panel: all series on one calendar. It is the only data that a model receives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    apply_blockwise,
    compute_observed_mean,
    divide_safely,
    has_sales,
    sum_across_series,
)
from core.common.notices import MAX_LOCATIONS
from core.timeseries.calendar import Calendar, Period
from core.timeseries.dates import DAY, Dates
from core.timeseries.hierarchy import Level, Selection, SelectionKey, build_levels, format_row_names

# A series with fewer observed values is too short for any model.
MIN_OBSERVATIONS = 4
# Leading zeros are treated as pre-launch periods if their probability for an active series is below this.
LAUNCH_SIGNIFICANCE = 0.001


@dataclass(frozen=True, eq=False)
class Covariate:
    """A time-varying input, stored at the granularity of its source table.

    The value of series ``s`` in period ``t`` is ``values[row_indices[s], column_indices[t]]``. The last row and
    column of ``values`` hold the default for entries that the table lacks, so index -1 selects the default.
    For a categorical covariate, ``values`` holds indices into ``labels``.
    """

    name: str
    values: Floats
    row_indices: Ints
    column_indices: Ints
    is_known_future: bool
    labels: tuple[str, ...] = ()

    def get_values(self, series_indices: Ints, period_indices: Ints) -> Floats:
        """Return the values at ``series_indices`` and ``period_indices``, which are broadcast together."""
        return self.values[self.row_indices[series_indices], self.column_indices[period_indices]]

    def build_dense_array(self) -> Floats:
        """Return the values as series × periods."""
        return self.values[:, self.column_indices][self.row_indices]

    def compute_coverage(self, start: int, stop: int | None = None) -> float:
        """Return the fraction of the periods ``start:stop`` in which any series has a value."""
        observed_counts = np.count_nonzero(~np.isnan(self.values[np.unique(self.row_indices)]), axis=0)
        is_covered = observed_counts > 0
        return float(is_covered[self.column_indices[start:stop]].mean())

    def normalize_by_mean(self, period_count: int) -> Covariate:
        """Divide each row by its mean in the first ``period_count`` periods, to make items' prices comparable."""
        row_means = compute_observed_mean(self.values[:, np.unique(self.column_indices[:period_count])])
        return replace(self, values=divide_safely(self.values, row_means[:, None]))

    def truncate_at_cutoff(self, cutoff: int, period_count: int) -> Covariate:
        """Keep the first ``period_count`` periods. A past covariate has its default value from ``cutoff`` on."""
        column_indices = self.column_indices[:period_count].copy()
        if not self.is_known_future:
            column_indices[cutoff:] = -1
        return replace(self, column_indices=column_indices)


@dataclass(frozen=True, eq=False)
class Event:
    """A named holiday or event on exact ``dates``. It applies to the series in ``series_mask``, or all if None."""

    name: str
    dates: Dates
    series_mask: Bools | None = None


@dataclass(frozen=True, eq=False)
class Panel:
    """``values`` is series × history periods, with NaN for missing values. ``horizon`` future periods follow."""

    keys: pd.DataFrame
    static_features: pd.DataFrame
    calendar: Calendar
    first_period_number: int
    values: Floats
    horizon: int
    covariates: tuple[Covariate, ...] = ()
    events: tuple[Event, ...] = ()
    weight: Covariate | None = None
    # Marks the requested series whose lack of history does not imply a lack of sales.
    new_series_mask: Bools | None = None
    # Series × history: the values that the user vouches for, which no automatic correction hides.
    confirmed_mask: Bools | None = None

    @property
    def series_count(self) -> int:
        return self.values.shape[0]

    @property
    def history_length(self) -> int:
        return self.values.shape[1]

    @property
    def period(self) -> Period:
        return self.calendar.period

    @cached_property
    def period_numbers(self) -> Ints:
        """The calendar's number for each history and future period."""
        return self.first_period_number + np.arange(self.history_length + self.horizon)

    @cached_property
    def dates(self) -> Dates:
        """The label date of each history and future period."""
        return self.calendar.compute_label_dates(self.period_numbers)

    @cached_property
    def period_edges(self) -> Dates:
        """The start of each period, followed by the end of the last period."""
        edge_numbers = self.first_period_number + np.arange(len(self.period_numbers) + 1)
        return self.calendar.compute_start_dates(edge_numbers)

    @property
    def history_edges(self) -> Dates:
        return self.period_edges[: self.history_length + 1]

    @cached_property
    def relative_lengths(self) -> Floats:
        """Each period's length over the usual one. It is 1 except in a fiscal calendar of whole weeks."""
        if not self.calendar.fiscal_weeks:
            return np.ones(len(self.period_numbers), np.float32)
        return (np.diff(self.period_edges) / (28 * DAY)).astype(np.float32)

    def equalize_period_lengths(self) -> Panel:
        """Return the panel with each value scaled to a period of the usual length."""
        if not self.calendar.fiscal_weeks:
            return self
        return replace(self, values=self.values / self.relative_lengths[: self.history_length])

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The columns that series can be grouped by: the keys and the text static features."""
        return pd.concat([self.keys, self.static_features.select_dtypes("str")], axis=1)

    @cached_property
    def total_level(self) -> Level:
        return Level((), np.zeros(self.series_count, int))

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return build_levels(self.labels)

    def get_level(self, columns: tuple[str, ...] | None) -> Level | None:
        """Return the level that groups by ``columns``, or None if ``columns`` is None.

        Every call returns the same object, so that results computed for a level can be cached.
        """
        if columns is None:
            return None
        if not columns:
            return self.total_level
        return self.memoize_result((Level, columns), lambda: Level.build_from_labels(self.labels, columns))

    def memoize_result[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return ``compute()``, which runs once for each ``key``. Every model asks for the same few analyses."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def __getstate__(self) -> dict[str, Any]:
        """A worker process does not need the memoised results, and some cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_results"}

    @cached_property
    def _results(self) -> dict[Hashable, Any]:
        return {}

    def get_selection_key(self, selection: Selection) -> SelectionKey:
        """Return the labels that identify ``selection``, whatever its row is in another panel."""
        if selection.row is None:
            return SelectionKey()
        level = self.get_level(selection.columns)
        series_index = level.first_series_indices[selection.row] if level else selection.row
        labels = self.labels[list(level.columns)] if level else self.keys
        return SelectionKey(selection.columns, tuple(labels.iloc[series_index].fillna("")))

    def find_selection(self, key: SelectionKey) -> Selection:
        """Return the group or series with this key, or the total if this panel has none."""
        if key.labels is None:
            return Selection()
        level = self.get_level(key.columns)
        is_match = np.ones(self.series_count, bool)
        for column, label in zip(level.columns if level else self.keys, key.labels, strict=True):
            is_match &= (self.labels[column].fillna("") == label).to_numpy()
        if not is_match.any():
            return Selection()
        series_index = int(is_match.argmax())
        return Selection(key.columns, int(level.group_indices[series_index]) if level else series_index)

    def build_selection_mask(self, selection: Selection) -> Bools:
        """Return a mask of the series that ``selection`` includes."""
        level = self.get_level(selection.columns)
        if selection.row is None:
            return np.ones(self.series_count, bool)
        row_indices = level.group_indices if level else np.arange(self.series_count)
        return row_indices == selection.row

    def format_selection_name(self, selection: Selection) -> str:
        if selection.row is None:
            return "Total of all series" if self.series_count > 1 else self.series_names[0]
        if level := self.get_level(selection.columns):
            return level.format_group_names(self.labels, [selection.row])[0]
        return self.series_names[selection.row]

    @cached_property
    def period_totals(self) -> Floats:
        return sum_across_series(self.values)

    @cached_property
    def series_names(self) -> list[str]:
        return format_row_names(self.keys)

    def build_event_mask(self, event: Event) -> Bools:
        """Return a mask of the history and future periods that overlap one of ``event.dates``."""
        if self.period is Period.HOUR:
            return np.isin(self.dates.astype("datetime64[D]"), event.dates)
        return np.isin(self.period_numbers, self.calendar.compute_period_numbers(event.dates))

    def format_locations(self, cell_mask: Bools) -> tuple[str, ...]:
        """Describe the first ``MAX_LOCATIONS`` runs of True in ``cell_mask`` (series × periods) by name and date."""
        locations: list[str] = []
        for series_index in np.flatnonzero(cell_mask.any(axis=1))[:MAX_LOCATIONS]:
            is_run_edge = np.diff(cell_mask[series_index], prepend=False, append=False)
            # Each row holds the start of a run and its exclusive stop.
            runs = np.flatnonzero(is_run_edge).reshape(-1, 2)[: MAX_LOCATIONS - len(locations)]
            inclusive_runs = runs - np.array([0, 1])
            for first_date, last_date in self.calendar.format_iso(self.dates[inclusive_runs]):
                date_range = first_date if first_date == last_date else f"{first_date} to {last_date}"
                locations.append(f"{self.series_names[series_index]}, {date_range}")
        return tuple(locations)

    def split_at_cutoff(self, cutoff: int, horizon: int) -> tuple[Panel, Floats]:
        """Return the data available after ``cutoff`` periods, and the actuals of the next ``horizon`` periods."""
        period_count = cutoff + horizon
        training_panel = replace(
            self,
            values=_mask_pre_launch_zeros(self.values[:, :cutoff]),
            horizon=horizon,
            covariates=tuple(
                covariate.truncate_at_cutoff(cutoff, period_count) for covariate in self.covariates
            ),
            confirmed_mask=self._slice_confirmed_mask(np.s_[:, :cutoff]),
            weight=self.weight.truncate_at_cutoff(cutoff, period_count) if self.weight else None,
        )
        return training_panel, self.values[:, cutoff:period_count]

    def select_series(self, series: Ints | Bools) -> Panel:
        """Return a panel of ``series`` (indices or a mask), without the events that apply to none of them."""

        def select_rows(covariate: Covariate) -> Covariate:
            return replace(covariate, row_indices=covariate.row_indices[series])

        events = []
        for event in self.events:
            if event.series_mask is None:
                events.append(event)
                continue
            series_mask = event.series_mask[series]
            if series_mask.any():
                events.append(replace(event, series_mask=series_mask))
        return replace(
            self,
            keys=self.keys.iloc[series].reset_index(drop=True),
            static_features=self.static_features.iloc[series].reset_index(drop=True),
            values=self.values[series],
            covariates=tuple(map(select_rows, self.covariates)),
            events=tuple(events),
            confirmed_mask=self._slice_confirmed_mask(series),
            weight=select_rows(self.weight) if self.weight else None,
            new_series_mask=None if self.new_series_mask is None else self.new_series_mask[series],
        )

    def select_recent_history(self, period_count: int) -> Panel:
        """Return a panel of the last ``period_count`` periods of history at most, without scoring weights."""
        start = max(0, self.history_length - period_count)
        return replace(
            self,
            first_period_number=self.first_period_number + start,
            values=self.values[:, start:],
            covariates=tuple(
                replace(covariate, column_indices=covariate.column_indices[start:])
                for covariate in self.covariates
            ),
            weight=None,
            confirmed_mask=self._slice_confirmed_mask(np.s_[:, start:]),
        )

    def _slice_confirmed_mask(self, index: Any) -> Bools | None:
        return None if self.confirmed_mask is None else self.confirmed_mask[index]

    def build_training_panel(self) -> Panel:
        """Return the training panel for a cutoff at the end of the history."""
        return self.split_at_cutoff(self.history_length, self.horizon)[0]


@apply_blockwise
def _mask_pre_launch_zeros(values: Floats) -> Floats:
    """Return a copy of ``values`` (series × periods) in which the zeros before a series' launch are NaN.

    If a fraction p of the periods since the first sale have sales, the k periods before it have none with
    probability (1 - p)^k. The test uses only the periods in ``values``, so it is repeated for each cutoff.
    """
    period_count = values.shape[1]
    is_sale = has_sales(values)
    first_sale_indices = is_sale.argmax(axis=1)
    sale_counts = is_sale.sum(axis=1)
    sale_rates = sale_counts / (period_count - first_sale_indices)
    has_launch = (sale_counts > 1) & ((1 - sale_rates) ** first_sale_indices < LAUNCH_SIGNIFICANCE)
    is_pre_launch = np.arange(period_count) < np.where(has_launch, first_sale_indices, 0)[:, None]
    return np.where(is_pre_launch, np.float32(np.nan), values)
