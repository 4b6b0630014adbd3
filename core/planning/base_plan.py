"""The plan before overrides: the forecast, the new items, and each series' unit price and unit cost."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, has_sales
from core.common.notices import InputError
from core.models.forecast import can_be_negative
from core.pipeline.planning_config import Decision, Measure, NewItem, PlanConfig
from core.pipeline.result import ForecastResult
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.planning.actuals import Actuals
from core.planning.multipliers import Multiplier, build_event_multiplier, compute_remaining_factors
from core.planning.scenario_alignment import match_scenario_rows
from core.planning.unit_prices import Valuation
from core.preprocessing.like_items import append_like_items
from core.timeseries.dates import DAY, Dates
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

NO_SERIES_MESSAGE = "No series has these labels."
HAS_HISTORY_MESSAGE = "It has sales of its own."


@dataclass(frozen=True, eq=False)
class BasePlan:
    result: ForecastResult
    # The result's series, followed by the series that new items add.
    panel: Panel
    # For each series of ``panel``, the index of the result's series that supplies its prices and intervals.
    source_indices: Ints
    # The forecast before any override, as series × horizon.
    base_values: Floats
    # Marks the series whose forecast a new item or a successor has changed.
    new_item_mask: Bools
    valuation: Valuation
    # The new items and events that could not be applied, each with the cause.
    skipped_decisions: tuple[tuple[Decision, str], ...]
    multipliers: tuple[Multiplier, ...] = ()
    successors: tuple[NewItem, ...] = ()

    @cached_property
    def successor_mask(self) -> Bools:
        masks = (
            self.series_lookup.compute_series_mask(((item.column, item.name),)) for item in self.successors
        )
        return reduce(np.logical_or, masks, np.zeros(self.panel.series_count, bool))

    @cached_property
    def series_lookup(self) -> SeriesLookup:
        return SeriesLookup(self.panel)

    @cached_property
    def statistical_values(self) -> Floats:
        """The model's forecast as series × horizon, with zeros for the series that new items add."""
        values = self.result.forecast.values
        return np.pad(values, ((0, self.panel.series_count - len(values)), (0, 0)))

    @cached_property
    def allows_negative(self) -> Bools:
        return can_be_negative(self.result.history.values)[self.source_indices]

    @property
    def measures(self) -> list[Measure]:
        return self.valuation.columns.measures

    @property
    def price_column(self) -> str:
        return self.valuation.columns.price

    @property
    def cost_column(self) -> str:
        return self.valuation.columns.cost

    @cached_property
    def actuals(self) -> Actuals:
        # An adopted price must not restate the days that the first forecast period has already had.
        valuation = self.valuation
        return Actuals(replace(valuation, adopted_scenarios=()) if valuation.adopted_scenarios else valuation)

    @property
    def value_label(self) -> str:
        """The display name of the forecast quantity, which is ``Measure.UNITS``."""
        if self.price_column:
            return "Units"
        value_column = self.result.dataset.import_config.value or ""
        is_placeholder = value_column.startswith("(")
        return "Sales" if is_placeholder else value_column

    def get_measure_label(self, measure: Measure) -> str:
        return self.value_label if measure is Measure.UNITS else measure.capitalize()

    def compute_unit_values(self, measure: Measure, series_indices: Ints, period_indices: Ints) -> Floats:
        """Return the value of one unit in ``measure``, as an array that broadcasts to series × periods."""
        return self.valuation.compute_unit_values(
            measure, self.source_indices[series_indices], period_indices
        )

    def sum_actuals(
        self, measure: Measure, series_indices: Ints, edges: Dates, is_prorated: bool = False
    ) -> Floats:
        """See ``Actuals.sum_by_series``. ``series_indices`` are ascending, and a new item's row is NaN."""
        imported_indices = series_indices[series_indices < self.result.history.series_count]
        sums = self.actuals.sum_by_series(measure, imported_indices, edges, is_prorated)
        return np.pad(sums, ((0, len(series_indices) - len(sums)), (0, 0)), constant_values=np.nan)

    def map_to_result_level(self, plan_level: Level | None) -> tuple[Level | None, Ints]:
        """Return the matching result level, and the result group index of each ``plan_level`` group."""
        if plan_level is None:
            return None, self.source_indices
        result_level = self.result.history.get_level(plan_level.columns)
        assert result_level is not None
        return result_level, result_level.group_indices[self.source_indices[plan_level.first_series_indices]]


def build_base_plan(result: ForecastResult, plan_config: PlanConfig) -> BasePlan:
    valuation = Valuation.build_from_config(result.dataset, plan_config.finance)
    if not result.is_scenario:
        valuation = replace(valuation, adopted_scenarios=plan_config.adopted_scenarios)
    base_plan = _add_new_items(result, plan_config.new_items, valuation)
    skipped_decisions = list(base_plan.skipped_decisions)
    multipliers = []
    for index, scenario in enumerate(plan_config.adopted_scenarios):
        rows = match_scenario_rows(scenario, result.history)[base_plan.source_indices]
        series_indices = np.flatnonzero(rows >= 0)
        multipliers.append(
            Multiplier(
                scenario,
                series_indices,
                scenario.bounds,
                compute_remaining_factors(
                    scenario,
                    rows[series_indices],
                    result.forecast.values[base_plan.source_indices[series_indices]],
                    result.history,
                ),
                _compute_price_effect(base_plan, index),
            )
        )
    for event in plan_config.events:
        series_indices = np.flatnonzero(base_plan.series_lookup.compute_series_mask(event.scope))
        if parse_timestamp(event.stop) <= result.dataset.actuals_end:
            continue
        try:
            if not len(series_indices):
                raise InputError(NO_SERIES_MESSAGE)
            source_indices = base_plan.source_indices[series_indices]
            multipliers.append(
                build_event_multiplier(
                    event, plan_config.events, result.dataset.panel, series_indices, source_indices
                )
            )
        except InputError as error:
            skipped_decisions.append((event, str(error)))
    return replace(base_plan, multipliers=tuple(multipliers), skipped_decisions=tuple(skipped_decisions))


def _compute_price_effect(base_plan: BasePlan, scenario_index: int) -> float:
    """Return what an adopted scenario's prices add to the revenue of the unchanged units."""
    if not base_plan.price_column:
        return 0
    valuation, panel = base_plan.valuation, base_plan.panel
    periods = panel.history_length + np.arange(panel.horizon)
    old_prices, new_prices = (
        replace(valuation, adopted_scenarios=valuation.adopted_scenarios[:count]).compute_unit_values(
            Measure.REVENUE, base_plan.source_indices, periods
        )
        for count in (scenario_index, scenario_index + 1)
    )
    return float(np.nansum(base_plan.base_values * (new_prices - old_prices)))


def _add_new_items(result: ForecastResult, new_items: tuple[NewItem, ...], valuation: Valuation) -> BasePlan:
    """Add ``new_items`` to the forecast of ``result``, in order. A series that has sales is never replaced."""
    panel = result.history
    base_values = result.forecast.values
    source_indices = np.arange(panel.series_count)
    new_item_mask = np.zeros(panel.series_count, bool)
    skipped_items: list[tuple[Decision, str]] = []
    for item in new_items:
        series_lookup = SeriesLookup(panel)
        donor_indices = np.flatnonzero(series_lookup.compute_series_mask(item.reference_scope))
        key_column = series_lookup.find_column(item.column)
        if not (len(donor_indices) and key_column and key_column in panel.keys):
            skipped_items.append((item, NO_SERIES_MESSAGE))
            continue

        if (
            item.is_successor
            and series_lookup.compute_series_mask(((key_column, item.name),))[donor_indices].any()
        ):
            skipped_items.append((item, "It would replace itself."))
            continue

        predecessor_indices = donor_indices
        # Donors that differ only in ``key_column`` are summed into one new series.
        keys = panel.keys.iloc[donor_indices].assign(**{key_column: item.name}).reset_index(drop=True)
        item_level = Level.build_from_labels(keys, tuple(keys))
        donor_forecast = item_level.sum_by_group(base_values[donor_indices])
        keys = keys.iloc[item_level.first_series_indices]
        donor_indices = donor_indices[item_level.first_series_indices]

        series_codes, item_codes = series_lookup.match_keys(keys)
        target_indices = pd.Index(series_codes).get_indexer(item_codes)
        is_appended = target_indices < 0
        has_no_sales = is_appended | ~has_sales(panel.values[target_indices]).any(axis=1)
        if not (has_no_sales.any() or item.is_successor):
            skipped_items.append((item, HAS_HISTORY_MESSAGE))
            continue

        target_indices[is_appended] = panel.series_count + np.arange(is_appended.sum())
        panel = append_like_items(panel, donor_indices[is_appended], keys[is_appended])
        source_indices = np.append(source_indices, source_indices[donor_indices[is_appended]])
        base_values = np.pad(base_values, ((0, panel.series_count - len(base_values)), (0, 0)))
        new_item_mask = np.pad(new_item_mask, (0, panel.series_count - len(new_item_mask)))
        launched_fractions = compute_ramp_fractions(panel, item.start, item.ramp_days)
        item_forecast = item.percent / 100 * donor_forecast * launched_fractions
        if item.is_successor:
            # Where the successor has inherited the history, its predecessors have no forecast left to pass on.
            base_values[target_indices[has_no_sales & ~new_item_mask[target_indices]]] = 0
            new_item_mask[predecessor_indices] |= base_values[predecessor_indices].any(axis=1)
            new_item_mask[target_indices] |= has_no_sales | item_forecast.any(axis=1)
            base_values[target_indices] += item_forecast
            base_values[predecessor_indices] *= 1 - launched_fractions
        else:
            base_values[target_indices[has_no_sales]] = item_forecast[has_no_sales]
            new_item_mask[target_indices[has_no_sales]] = True
    return BasePlan(
        result=result,
        panel=panel,
        source_indices=source_indices,
        base_values=base_values,
        new_item_mask=new_item_mask,
        valuation=valuation,
        skipped_decisions=tuple(skipped_items),
        successors=tuple(item for item in new_items if item.is_successor),
    )


def compute_ramp_fractions(panel: Panel, start: str, ramp_days: int) -> Floats:
    """Return each future period's mean of a level that rises from 0 at ``start`` to 1 ``ramp_days`` later."""
    days = (panel.period_edges[panel.history_length :] - parse_timestamp(start)) / DAY
    integrals = np.maximum(days - ramp_days, 0) + np.clip(days, 0, ramp_days) ** 2 / (2 * ramp_days or 1)
    return np.diff(integrals) / np.diff(days)
