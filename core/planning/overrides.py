"""Applies overrides to the forecast in order, and disaggregates each one to its series and periods."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from core.common.arrays import Bools, Floats, Ints, divide_safely
from core.common.formatting import format_localized
from core.common.notices import InputError
from core.pipeline.planning_config import Measure, Override
from core.pipeline.scopes import parse_timestamp
from core.planning.base_plan import NO_SERIES_MESSAGE, BasePlan
from core.timeseries.dates import Dates

NEW_ITEM_REASON = "New item"
DATES_PASSED_MESSAGE = "Its dates have passed."
# Cell values that differ by less than this fraction are equal but for rounding error.
RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells of a batch of decisions. ``owners`` holds the index of each series' decision."""

    series_indices: Ints
    segment_indices: Ints
    owners: Ints
    owner_count: int

    @cached_property
    def index(self) -> tuple[Ints, ...]:
        return np.ix_(self.series_indices, self.segment_indices)

    def sum_by_owner(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.owners, values.sum(axis=1), self.owner_count).astype(float)


class AdjustedForecast:
    """The forecast after overrides, as series × segments. One element of that array is a cell.

    The segments are the future periods, split at each override's start and stop. An override can therefore set a
    month exactly, without changing the adjacent month, even if a weekly period overlaps both. If the first
    period has begun, the part that has actuals is a segment that no override changes directly.
    """

    def __init__(
        self, base_plan: BasePlan, overrides: tuple[Override, ...], previous: AdjustedForecast | None = None
    ) -> None:
        """``previous`` is a forecast for the same ``base_plan``, which is continued if ``overrides`` extend its own."""
        self.base_plan = base_plan
        self._overrides = overrides
        self._actuals_end = base_plan.result.dataset.actuals_end
        if (
            previous
            and overrides[: len(previous._overrides)] == previous._overrides
            and np.isin(self._collect_edges(overrides[len(previous._overrides) :]), previous.edges).all()
        ):
            for name, value in vars(previous).items():
                vars(self).setdefault(name, value if name.startswith("_") else copy(value))
            overrides = overrides[len(previous._overrides) :]
        else:
            self._start_from_base_plan(self._collect_edges(overrides))
        for batch in _iter_batches(overrides):
            self._apply_or_skip(batch)
        if (self._overrides or base_plan.multipliers) and self._actuals_end > self.edges[0]:
            self._insert_elapsed_actuals()

    def _collect_edges(self, overrides: Sequence[Override]) -> Dates:
        timestamps = {override.start for override in overrides} | {override.stop for override in overrides}
        bounds = (multiplier.bounds for multiplier in self.base_plan.multipliers)
        edges = np.concatenate([np.array([*timestamps, self._actuals_end], "datetime64[s]"), *bounds])
        return edges.clip(self._actuals_end, self.base_plan.panel.period_edges[-1])

    def _start_from_base_plan(self, override_edges: Dates) -> None:
        base_plan = self.base_plan
        future_edges = base_plan.panel.period_edges[base_plan.panel.history_length :]
        self.edges = np.union1d(future_edges, override_edges)
        # For each segment, the index of its period within the horizon, and its fraction of that period.
        self.horizon_steps = np.searchsorted(future_edges, self.edges[:-1], "right") - 1
        self._period_fractions = np.diff(self.edges) / np.diff(future_edges)[self.horizon_steps]
        self.values: Floats = base_plan.base_values[:, self.horizon_steps] * self._period_fractions
        self.locked_mask = np.zeros(self.values.shape, bool)
        self.index_by_reason = {NEW_ITEM_REASON: 0}
        # For each cell, the index of the reason for its last change, or -1 if it is unchanged.
        series_reason_indices = np.where(base_plan.new_item_mask, 0, -1).astype(np.int32)
        self.reason_indices = np.repeat(series_reason_indices[:, None], len(self.horizon_steps), axis=1)
        self.skipped_overrides: list[tuple[Override, str]] = []
        # By the id of each applied decision: its change in revenue, or in units if there are no prices.
        self.effects: dict[int, float] = {}
        for multiplier in base_plan.multipliers:
            columns = np.searchsorted(multiplier.bounds, self.edges[:-1], "right") - 1
            is_covered = (columns >= 0) & (columns < len(multiplier.bounds) - 1)
            segment_indices = np.flatnonzero(is_covered & (self.edges[:-1] >= self._actuals_end))
            cells = _Cells(
                multiplier.series_indices, segment_indices, np.zeros(len(multiplier.series_indices), int), 1
            )
            values = self.values[cells.index] * multiplier.factors[:, columns[segment_indices]]
            self._store_values(cells, values, [multiplier.decision], multiplier.decision.name)
            self.effects[id(multiplier.decision)] += multiplier.price_effect
        self._initial_values, self._initial_reason_indices = self.values, self.reason_indices
        if self._overrides:
            self.values, self.reason_indices = self.values.copy(), self.reason_indices.copy()

    def reduce_by_period(self, cells: Floats | Ints | Bools, reducer: np.ufunc = np.add) -> np.ndarray:
        """Reduce ``cells`` from series × segments to series × future periods."""
        first_segment_indices = np.flatnonzero(np.diff(self.horizon_steps, prepend=-1))
        return reducer.reduceat(cells, first_segment_indices, axis=1)

    def _insert_elapsed_actuals(self) -> None:
        """Where the first period is overridden, its whole value is its actuals plus the rest, as the user set it."""
        series_indices = np.flatnonzero((self.reason_indices[:, self.horizon_steps == 0] > 0).any(axis=1))
        actuals = self.base_plan.sum_actuals(Measure.UNITS, series_indices, self.edges[:2])
        self.values[series_indices, :1] = np.nan_to_num(actuals)

    def _compute_unit_values(self, measure: Measure, cells: _Cells) -> Floats:
        period_indices = self.base_plan.panel.history_length + self.horizon_steps[cells.segment_indices]
        return np.nan_to_num(
            self.base_plan.compute_unit_values(measure, cells.series_indices, period_indices)
        )

    def _apply_or_skip(self, batch: list[Override]) -> None:
        try:
            self._apply_batch(batch)
        except InputError as error:
            if len(batch) == 1:
                self.skipped_overrides.append((batch[0], str(error)))
            else:
                self._apply_or_skip(batch[: len(batch) // 2])
                self._apply_or_skip(batch[len(batch) // 2 :])

    def _apply_batch(self, batch: list[Override]) -> None:
        """Update the cells in place, or raise InputError and change nothing."""
        override = batch[0]
        start = max(parse_timestamp(override.start), self._actuals_end)
        stop = parse_timestamp(override.stop)
        owners = self.base_plan.series_lookup.match_scopes([member.scope for member in batch])
        series_indices = np.flatnonzero(owners >= 0)
        segment_indices = np.flatnonzero((self.edges[:-1] >= start) & (self.edges[1:] <= stop))
        cells = _Cells(series_indices, segment_indices, owners[series_indices], len(batch))
        if len(np.unique(cells.owners)) < len(batch):
            raise InputError(NO_SERIES_MESSAGE)
        if stop <= self._actuals_end:
            raise InputError(DATES_PASSED_MESSAGE)
        if override.measure not in self.base_plan.measures:
            raise InputError("It is in money, and there are no prices.")
        if override.operation in ("set", "add", "lock") and stop > self.edges[-1]:
            raise InputError("It ends after the forecast does.")

        values = self.values[cells.index]
        is_locked = self.locked_mask[cells.index]
        if override.operation == "end":
            values[:] = 0
        elif override.operation == "reset":
            values = np.where(is_locked, values, self._initial_values[cells.index])
        elif override.operation != "unlock" and len(segment_indices):
            values += self._disaggregate_batch(batch, cells)
        self._store_values(cells, values, batch, override.reason)
        if override.operation in ("lock", "unlock", "end"):
            self.locked_mask[cells.index] = override.operation != "unlock"
        elif override.operation == "reset":
            self.reason_indices[cells.index] = np.where(
                is_locked, self.reason_indices[cells.index], self._initial_reason_indices[cells.index]
            )

    def _store_values(self, cells: _Cells, values: Floats, decisions: Sequence[object], reason: str) -> None:
        previous_values = self.values[cells.index]
        self.values[cells.index] = values
        unit_values = self._compute_unit_values(self.base_plan.measures[:2][-1], cells)
        effects = cells.sum_by_owner((values - previous_values) * unit_values)
        self.effects.update(zip(map(id, decisions), effects.tolist(), strict=True))
        reason_index = self.index_by_reason.setdefault(reason, len(self.index_by_reason))
        is_unchanged = np.isclose(values, previous_values, rtol=RELATIVE_TOLERANCE, atol=0)
        self.reason_indices[cells.index] = np.where(
            is_unchanged, self.reason_indices[cells.index], reason_index
        )

    def _disaggregate_batch(self, batch: list[Override], cells: _Cells) -> Floats:
        """Return each cell's change in units: weight × its override's total change / Σ (weight × unit value)."""
        values = self.values[cells.index]
        is_unlocked = ~self.locked_mask[cells.index]
        unit_values = self._compute_unit_values(batch[0].measure, cells)
        current_totals = cells.sum_by_owner(values * unit_values)
        total_changes = self._compute_total_changes(batch, cells, current_totals)
        # Displayed amounts are rounded to six decimal places, so a lock's amount may differ by that much.
        is_pending = abs(total_changes) > np.maximum(1e-6, 1e-12 * abs(current_totals))
        if (is_pending & (cells.sum_by_owner(is_unlocked) == 0)).any():
            raise InputError("All of it is locked.")

        changes = np.zeros_like(values)
        for weights in self._iter_candidate_weights(cells.series_indices, cells.segment_indices):
            weights = weights * is_unlocked
            weighted_totals = cells.sum_by_owner(weights * unit_values)
            changes += (
                weights * divide_safely(total_changes * is_pending, weighted_totals, 0)[cells.owners, None]
            )
            is_pending &= weighted_totals == 0
            if not is_pending.any():
                break
        else:
            raise InputError("These series have no price.")

        becomes_negative = (values + changes < -RELATIVE_TOLERANCE * (1 + abs(values))) & (changes != 0)
        if (
            becomes_negative.any()
            and (becomes_negative & ~self.base_plan.allows_negative[cells.series_indices, None]).any()
        ):
            unlocked_total = float((values * is_unlocked * unit_values).sum())
            total_text = format_localized(round(unlocked_total, 2), ",.12g")
            raise InputError(
                f"It would make sales negative: only {total_text} is neither locked nor already sold."
            )
        becomes_zero = np.isclose(changes, -values, rtol=RELATIVE_TOLERANCE, atol=0)
        return np.where(becomes_zero, -values, changes)

    def _compute_total_changes(self, batch: list[Override], cells: _Cells, current_totals: Floats) -> Floats:
        """Return what each override adds to ``current_totals``, the sums of its cells in its measure."""
        override = batch[0]
        amounts = np.array([member.amount for member in batch], float)
        if override.operation == "percent":
            return amounts * (current_totals / 100)
        if override.operation == "add":
            return amounts
        if (start := parse_timestamp(override.start)) < self._actuals_end:
            # The target of a date range that has already started includes its actuals.
            edges = np.array([start, self._actuals_end])
            actuals = self.base_plan.sum_actuals(override.measure, cells.series_indices, edges)
            amounts -= cells.sum_by_owner(np.nan_to_num(actuals))
        return amounts - current_totals

    def _iter_candidate_weights(self, series_indices: Ints, segment_indices: Ints) -> Iterator[Floats]:
        """Yield disaggregation weights in order of preference, each a fallback for all-zero earlier ones.

        They are the current values, the base forecast, each series' base forecast total, and equal weights.
        """
        yield abs(self.values[np.ix_(series_indices, segment_indices)])
        period_fractions = self._period_fractions[segment_indices]
        base_values = abs(self.base_plan.base_values[series_indices])
        yield base_values[:, self.horizon_steps[segment_indices]] * period_fractions
        yield base_values.sum(axis=1, keepdims=True) * period_fractions
        yield np.ones((len(series_indices), 1)) * period_fractions


def _iter_batches(overrides: Sequence[Override]) -> Iterator[list[Override]]:
    """Yield the runs of overrides that differ only in their labels and amounts, and can be applied together."""

    def get_batch_key(override: Override) -> tuple[object, ...]:
        columns = [column for column, _ in override.scope]
        return override.start, override.stop, override.operation, override.measure, override.reason, columns

    for _, batch in groupby(overrides, get_batch_key):
        yield list(batch)
