"""Predicts with the fitted model after changes to future prices, promotions or events."""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, apply_blockwise, divide_safely, fill_forward
from core.common.progress import Progress
from core.features.covariates import EffectType, infer_effect_type
from core.models.forecast import clip_forecast
from core.pipeline.planning_config import CovariateChange, Scenario
from core.pipeline.result import ForecastResult
from core.pipeline.scopes import parse_timestamp
from core.pipeline.series_lookup import SeriesLookup
from core.planning.plan import Plan, build_plan
from core.preprocessing.corrections import preprocess_history
from core.timeseries.dates import DAY, SECOND
from core.timeseries.panel import Covariate, Event, Panel


@dataclass(frozen=True, eq=False)
class ScenarioResult:
    scenario: Scenario
    # The scenario's forecast, with the original plan's overrides applied.
    plan: Plan
    # A message for each change that had no effect on the forecast.
    warnings: tuple[str, ...]


def evaluate_scenario(plan: Plan, scenario: Scenario, progress: Progress) -> ScenarioResult:
    """Apply the changes of ``scenario`` in order. ``plan.result`` must hold the fitted model."""
    result = plan.result
    panel = result.history
    series_lookup = SeriesLookup(panel)
    subtasks = progress.iter_subtasks([1] * (len(scenario.changes) + 1))
    base_prediction = _predict_with_covariates(result, panel, next(subtasks))
    prediction = base_prediction
    unit_values = _get_unit_value_covariates(plan)
    elasticities = list_typed_elasticities(plan)
    price_column = plan.base_plan.price_column
    warnings = []
    for change, subtask in zip(scenario.changes, subtasks, strict=True):
        series_mask = series_lookup.compute_series_mask(change.scope)
        # A typed elasticity takes the place of the model's response.
        is_typed = series_mask & ~np.isnan(elasticities) & (change.covariate_name == price_column)
        if change.is_event:
            panel = _apply_event_change(panel, change, series_mask)
        elif (series_mask & ~is_typed).any():
            panel = _apply_covariate_change(panel, change, series_mask & ~is_typed)
        unit_values = tuple(
            _edit_covariate(covariate, panel, change, series_mask)
            if covariate.name == change.covariate_name
            else covariate
            for covariate in unit_values
        )
        previous_prediction = prediction
        prediction = _predict_with_covariates(result, panel, subtask)
        if np.allclose(prediction, previous_prediction, rtol=1e-6, atol=0) and not is_typed.any():
            warnings.append(_describe_ineffective_change(plan, change, series_mask))

    # A model that is refitted after reopening may differ slightly, so only the difference of predictions is used.
    values = clip_forecast(result.forecast.values + (prediction - base_prediction), panel)
    if price_column:
        old_prices, new_prices = (
            get_future_values(covariates[0], panel)
            for covariates in (_get_unit_value_covariates(plan), unit_values)
        )
        ratios = np.where((old_prices > 0) & (new_prices > 0), divide_safely(new_prices, old_prices), 1)
        values = (values * ratios ** np.nan_to_num(elasticities)[:, None]).astype(values.dtype)
    model_result = replace(result.effective, forecast=replace(result.forecast, values=values))
    changed_result = replace(
        result,
        history=panel,
        pinned_forecasts=(),
        is_scenario=True,
        dataset=replace(result.dataset, unit_values=(*result.dataset.unit_values, *unit_values)),
        backtest=replace(result.backtest, model_results=(model_result,)),
    )
    return ScenarioResult(scenario, build_plan(changed_result, plan.plan_config), tuple(warnings))


def list_typed_elasticities(plan: Plan) -> Floats:
    """Return the typed elasticity of each of the result's series, or NaN."""
    values = np.full(plan.panel.series_count, np.nan)
    for elasticity in plan.plan_config.elasticities:
        values[plan.base_plan.series_lookup.compute_series_mask(elasticity.scope)] = elasticity.value
    return values[: plan.result.history.series_count]


def get_future_values(covariate: Covariate, panel: Panel) -> Floats:
    future_periods = panel.history_length + np.arange(panel.horizon)
    return covariate.get_values(np.arange(panel.series_count)[:, None], future_periods).astype(float)


def _predict_with_covariates(result: ForecastResult, panel: Panel, progress: Progress) -> Floats:
    history = preprocess_history(panel, result.dataset.import_config.corrections)
    return clip_forecast(result.forecast.predict_with_covariates(history.panel, progress), panel)


def list_editable_covariates(plan: Plan) -> list[Covariate]:
    """Return the future covariates, commercial ones first, including a price or cost that no model receives."""
    covariates = (*_get_unit_value_covariates(plan), *plan.result.history.covariates)
    covariates_by_name = {covariate.name: covariate for covariate in covariates if covariate.is_known_future}
    return sorted(
        covariates_by_name.values(),
        key=lambda covariate: infer_effect_type(covariate.name) is EffectType.OTHER_COVARIATE,
    )


def _get_unit_value_covariates(plan: Plan) -> tuple[Covariate, ...]:
    base_plan = plan.base_plan
    column_names = (base_plan.price_column, base_plan.cost_column)
    return tuple(base_plan.valuation.get_covariate(name) for name in column_names if name)


def _compute_period_mask(panel: Panel, change: CovariateChange) -> Bools:
    """Mark the future periods whose midpoint is in the change's date range, or else those that overlap it."""
    start = parse_timestamp(change.start)
    stop = parse_timestamp(change.stop)
    edges = panel.period_edges
    midpoints = edges[:-1] + np.diff(edges) // 2
    is_covered = (midpoints >= start) & (midpoints < stop)
    if not is_covered.any():
        is_covered = (edges[1:] > start) & (edges[:-1] < stop)
    is_future = np.arange(len(panel.period_numbers)) >= panel.history_length
    return is_future & is_covered


def _apply_covariate_change(panel: Panel, change: CovariateChange, series_mask: Bools) -> Panel:
    covariates = tuple(
        _edit_covariate(covariate, panel, change, series_mask)
        if covariate.name == change.covariate_name and covariate.is_known_future
        else covariate
        for covariate in panel.covariates
    )
    return replace(panel, covariates=covariates)


def _edit_covariate(
    covariate: Covariate, panel: Panel, change: CovariateChange, series_mask: Bools
) -> Covariate:
    """Return ``covariate`` with ``change`` applied to the series in ``series_mask``.

    Rows and columns are appended for the changed series and periods. All others still share the original ones.
    """
    values = covariate.values
    period_mask = _compute_period_mask(panel, change)
    source_rows, row_offsets = np.unique(covariate.row_indices[series_mask], return_inverse=True)

    @apply_blockwise
    def select_filled_periods(rows: Floats) -> Floats:
        return fill_forward(rows[:, covariate.column_indices])[:, period_mask]

    current_values = select_filled_periods(values[source_rows])
    changed_values = np.full(
        current_values.shape, _compute_changed_values(covariate, change, current_values), values.dtype
    )
    row_count, column_count = values.shape
    # The modulo resolves index -1, which would otherwise select the new last row or column.
    row_indices = covariate.row_indices % row_count
    column_indices = covariate.column_indices % column_count
    extended_values = np.block(
        [[values, values[:, column_indices[period_mask]]], [values[source_rows], changed_values]]
    )
    row_indices[series_mask] = row_count + row_offsets
    column_indices[period_mask] = column_count + np.arange(period_mask.sum())
    return replace(
        covariate,
        values=np.pad(extended_values, (0, 1), constant_values=np.nan),
        row_indices=row_indices,
        column_indices=column_indices,
    )


def _compute_changed_values(
    covariate: Covariate, change: CovariateChange, current_values: Floats
) -> Floats | float:
    if change.text_value is not None:
        return covariate.labels.index(change.text_value) if change.text_value in covariate.labels else np.nan
    if change.operation == "set":
        return change.amount
    if change.operation == "add":
        return current_values + change.amount
    return current_values + current_values * change.amount / 100


def _apply_event_change(panel: Panel, change: CovariateChange, series_mask: Bools) -> Panel:
    """Add the event on the future days of ``change``, or cancel it on those days if ``change.amount`` is 0."""
    start = max(parse_timestamp(change.start), panel.period_edges[panel.history_length])
    stop = min(parse_timestamp(change.stop), panel.period_edges[-1])
    days = np.arange(start.astype("datetime64[D]"), (stop - SECOND).astype("datetime64[D]") + DAY, DAY)
    if change.amount:
        new_event = Event(change.covariate_name, days, None if series_mask.all() else series_mask)
        return replace(panel, events=(*panel.events, new_event))
    events = []
    for event in panel.events:
        if event.name != change.covariate_name:
            events.append(event)
            continue
        events.append(replace(event, dates=np.setdiff1d(event.dates, days)))
        # The event still occurs on those days for its series outside the change's scope.
        event_mask = np.ones(panel.series_count, bool) if event.series_mask is None else event.series_mask
        unaffected_mask = event_mask & ~series_mask
        if unaffected_mask.any():
            events.append(Event(event.name, np.intersect1d(event.dates, days), unaffected_mask))
    return replace(panel, events=tuple(events))


def _describe_ineffective_change(plan: Plan, change: CovariateChange, series_mask: Bools) -> str:
    if not (series_mask.any() and _compute_period_mask(plan.result.history, change).any()):
        return f"The change to {change.covariate_name} covers none of the forecast's series or dates."
    message = (
        f"{plan.result.selected.title} does not respond to this change in {change.covariate_name}: "
        "it does not use it, or has learnt no effect from the history."
    )
    if change.covariate_name in (plan.base_plan.price_column, plan.base_plan.cost_column):
        message += " Units stay as they are, and only the money changes."
    return message
