"""Carries a project onto new data: archives its forecast and retains its decisions."""

from dataclasses import replace
from functools import cache

import numpy as np

from core.common.arrays import has_sales
from core.common.notices import format_count
from core.ingestion.dataset import Dataset
from core.pipeline.planning_config import NewItem, Override, PlanConfig, Scenario
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.planning.adoption import carry_scenario_forward
from core.planning.base_plan import HAS_HISTORY_MESSAGE, NO_SERIES_MESSAGE
from core.planning.overrides import DATES_PASSED_MESSAGE
from core.planning.plan import Plan
from core.planning.restatements import carry_unit_values
from core.planning.snapshots import create_snapshot
from core.planning.unit_prices import Valuation
from core.timeseries.panel import Panel


def carry_plan_forward(plan: Plan, dataset: Dataset) -> PlanConfig:
    """Return the configuration of ``plan`` for the new ``dataset``, with a snapshot of its forecast.

    Decisions that no longer apply are moved to ``expired_decisions``.
    """
    plan_config = plan.plan_config
    panel = dataset.panel
    new_horizon_start = dataset.actuals_end
    series_lookup = SeriesLookup(panel)
    expired_decisions = []

    new_items = []
    for item in plan_config.new_items:
        if cause := _find_item_expiry_cause(item, panel, series_lookup):
            expired_decisions.append((str(item), cause))
        else:
            new_items.append(item)

    # The panel has no series for a new item yet, so its label is left out when a scope is matched.
    new_item_labels = {(item.column, item.name) for item in new_items}
    overrides = []
    has_series = cache(lambda scope: series_lookup.compute_series_mask(scope).any())
    for override in plan_config.overrides:
        panel_scope = tuple(label for label in override.scope if label not in new_item_labels)
        if parse_timestamp(override.stop) <= new_horizon_start:
            expired_decisions.append((str(override), DATES_PASSED_MESSAGE))
        elif not has_series(panel_scope):
            expired_decisions.append((str(override), NO_SERIES_MESSAGE))
        else:
            overrides.append(_scale_to_remaining_dates(override, plan.actuals_end, new_horizon_start))

    adopted_scenarios = []
    for scenario in plan_config.adopted_scenarios:
        if scenario.bounds[-1] <= new_horizon_start:
            expired_decisions.append((str(scenario), DATES_PASSED_MESSAGE))
        else:
            valuation = Valuation.build_from_config(dataset, plan_config.finance)
            adopted_scenarios.append(carry_scenario_forward(scenario, valuation))

    snapshots = plan_config.snapshots
    # If no new period has passed, there are no actuals to evaluate the forecast against, so it is not archived.
    if panel.history_edges[-1] > plan.horizon_start:
        snapshots = (*snapshots, create_snapshot(plan))
    summary = (
        f"Updated with new data. Carried forward {format_count(len(overrides), 'override')}; "
        f"{len(expired_decisions)} lapsed."
    )
    return plan_config.record_changes(
        (summary, ""),
        *((f"Lapsed. {description}", cause) for description, cause in expired_decisions),
        overrides=tuple(overrides),
        new_items=tuple(new_items),
        scenarios=tuple(
            _drop_expired_changes(scenario, new_horizon_start) for scenario in plan_config.scenarios
        ),
        adopted_scenarios=tuple(adopted_scenarios),
        snapshots=snapshots,
        finance=carry_unit_values(plan_config.finance, plan.result.dataset, dataset),
        expired_decisions=tuple(expired_decisions),
    )


def _find_item_expiry_cause(item: NewItem, panel: Panel, series_lookup: SeriesLookup) -> str | None:
    """Return a message if ``item`` has sales in ``panel`` or has lost its reference series, and otherwise None."""
    shared_labels = [(column, value) for column, value in item.reference_scope if column != item.column]
    item_mask = series_lookup.compute_series_mask((*shared_labels, (item.column, item.name)))
    has_reference_series = series_lookup.compute_series_mask(item.reference_scope).any()
    if has_reference_series and (item.is_successor or not has_sales(panel.values[item_mask]).any()):
        return None
    return HAS_HISTORY_MESSAGE if item_mask.any() else NO_SERIES_MESSAGE


def _scale_to_remaining_dates(
    override: Override, previous_horizon_start: np.datetime64, new_horizon_start: np.datetime64
) -> Override:
    """Scale an "add" override to the fraction of its date range that is still in the future.

    Other operations are returned unchanged. A total that is set already includes the actuals of its date range.
    """
    effective_start = max(previous_horizon_start, parse_timestamp(override.start))
    if override.operation != "add" or new_horizon_start <= effective_start:
        return override
    stop = parse_timestamp(override.stop)
    future_fraction = float((stop - new_horizon_start) / (stop - effective_start))
    return replace(override, start=str(new_horizon_start), amount=override.amount * future_fraction)


def _drop_expired_changes(scenario: Scenario, horizon_start: np.datetime64) -> Scenario:
    changes = tuple(change for change in scenario.changes if parse_timestamp(change.stop) > horizon_start)
    return replace(scenario, changes=changes)
