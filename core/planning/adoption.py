"""Makes a scenario part of the plan, and carries it onto later data."""

from dataclasses import replace

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.common.notices import InputError
from core.pipeline.planning_config import PlanConfig
from core.pipeline.series_settings import AdoptedScenario
from core.planning.plan import Plan
from core.planning.scenario_alignment import match_scenario_rows
from core.planning.scenarios import ScenarioResult, get_future_values
from core.planning.unit_prices import Valuation
from core.timeseries.panel import Panel

# New files have taken over an adopted value if theirs is within this fraction of it.
SAME_VALUE_TOLERANCE = 0.005


def adopt_scenario(plan: Plan, scenario_result: ScenarioResult) -> PlanConfig:
    """The units are stored as factors, so that the plan opens without a fit and follows a later forecast."""
    scenario, changed_plan = scenario_result.scenario, scenario_result.plan
    panel = plan.result.history
    factors = divide_safely(changed_plan.result.forecast.values.astype(float), plan.result.forecast.values, 1)
    is_changed = factors != 1
    covariate_values = {}
    for name in dict.fromkeys(change.covariate_name for change in scenario.changes if not change.is_event):
        old_values, new_values = (
            _find_future_values(name, source.base_plan.valuation, source.result.history)
            for source in (plan, changed_plan)
        )
        covariate_values[name] = np.where(new_values == old_values, np.nan, new_values)
        is_changed |= ~np.isnan(covariate_values[name])
    if not is_changed.any():
        raise InputError(f"{scenario.name} changes nothing, so there is nothing to adopt.")
    rows = np.flatnonzero(is_changed.any(axis=1))
    start, last = np.flatnonzero(is_changed.any(axis=0))[[0, -1]]
    cells = rows, slice(start, last + 1)
    adopted = AdoptedScenario(
        name=scenario.name,
        keys=panel.keys.iloc[rows].reset_index(drop=True),
        bounds=panel.period_edges[panel.history_length :][start : last + 2],
        factors=factors[cells],
        units=changed_plan.result.forecast.values[cells],
        in_data_mask=np.zeros(factors[cells].shape, bool),
        covariate_values={name: values[cells] for name, values in covariate_values.items()},
    )
    plan_config = plan.plan_config
    return plan_config.record_changes(
        *((f"Adopted {adopted}. {change}", "") for change in scenario.changes),
        scenarios=tuple(other for other in plan_config.scenarios if other.name != scenario.name),
        adopted_scenarios=(*plan_config.adopted_scenarios, adopted),
    )


def carry_scenario_forward(scenario: AdoptedScenario, valuation: Valuation) -> AdoptedScenario:
    """Mark the cells whose adopted values the new data has."""
    panel = valuation.dataset.panel
    rows = match_scenario_rows(scenario, panel)
    steps = np.searchsorted(panel.period_edges[panel.history_length :], scenario.bounds[:-1], "right") - 1
    is_in_data = np.zeros(scenario.factors.shape, bool)
    for name, adopted_values in scenario.covariate_values.items():
        values = np.full(scenario.factors.shape, np.nan)
        values[rows[rows >= 0]] = _find_future_values(name, valuation, panel)[rows >= 0].take(
            steps, 1, mode="clip"
        )
        is_in_data |= np.isclose(values, adopted_values, rtol=SAME_VALUE_TOLERANCE, atol=0)
    return replace(scenario, in_data_mask=is_in_data)


def _find_future_values(name: str, valuation: Valuation, panel: Panel) -> Floats:
    if name in (valuation.columns.price, valuation.columns.cost):
        return get_future_values(valuation.get_covariate(name), panel)
    covariate = next((covariate for covariate in panel.covariates if covariate.name == name), None)
    return (
        get_future_values(covariate, panel)
        if covariate
        else np.full((panel.series_count, panel.horizon), np.nan)
    )
