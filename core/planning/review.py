"""Lists the series that need a planner's attention after an update, by the money at stake."""

from dataclasses import replace

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, compute_observed_mean, divide_safely, has_sales
from core.common.formatting import format_percent
from core.pipeline.planning_config import PlanConfig
from core.pipeline.scopes import Scope, format_scope
from core.pipeline.series_lookup import build_scopes
from core.pipeline.series_settings import ReviewMark
from core.planning.alerts import compute_forecast_alerts
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.series_classes import classify_series, get_money_measure
from core.planning.tracking import evaluate_snapshots, list_tracked_forecasts

# Between these lengths, the list ends once it holds this share of all the money at stake.
MIN_REVIEW_ROWS, MAX_REVIEW_ROWS = 20, 200
LISTED_SHARE = 0.9
# A miss, a bias or a change is listed above this share of its plan.
MIN_RELATIVE_DIFFERENCE = 0.1
MIN_BIASED_PERIODS = 3
MAX_BIASED_PERIODS = 6
# A series has stopped if it sold in this share of the earlier periods, and in none of the recent ones.
MIN_SELLING_SHARE = 0.9
EARLIER_PERIOD_COUNT = 12
RECENT_DAYS = 14

# Each series' amount at stake, which is zero where the finding does not apply, and a signed share or NaN.
type _Finding = tuple[Floats, Floats]


def build_review_table(plan: Plan, series_mask: Bools | None = None) -> pd.DataFrame:
    """Return a row per series, by series index. Its amount is the largest of its findings'."""
    findings = (
        _find_past_errors(plan)
        | _find_plan_changes(plan)
        | _find_life_cycle_changes(plan)
        | _find_doubtful_forecasts(plan)
    )
    amounts = np.nan_to_num(np.array([abs(amounts) for amounts, _ in findings.values()]))
    stakes = amounts.max(axis=0) * (1 if series_mask is None else series_mask)
    indices = np.argsort(-stakes, kind="stable")
    row_count = 1 + np.searchsorted(stakes[indices].cumsum(), LISTED_SHARE * stakes.sum())
    indices = indices[: np.clip(row_count, MIN_REVIEW_ROWS, MAX_REVIEW_ROWS)]
    indices = indices[stakes[indices] >= 0.005]

    def describe_findings(index: int) -> str:
        texts = [
            template.format(format_percent(100 * shares[index], signed=True, decimal_places=0))
            for template, (_, shares) in findings.items()
        ]
        order = np.argsort(-amounts[:, index], kind="stable")
        return "; ".join(texts[row] for row in order if amounts[row, index])

    table = pd.DataFrame(
        {
            "Series": [plan.panel.series_names[index] for index in indices],
            "Class": classify_series(plan)[indices].tolist(),
            "At stake": stakes[indices].round(2),
            "Why": list(map(describe_findings, indices)),
        },
        index=indices,
    )
    return attach_marks(table, plan)


def attach_marks(table: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    marks_by_scope = {mark.scope: mark for mark in plan.plan_config.review_marks}
    scopes = build_scopes(plan.panel, None, table.index.to_numpy(int))
    marks = [marks_by_scope.get(scope, ReviewMark(scope)) for scope in scopes]
    return table.assign(
        Note=[mark.note for mark in marks],
        Reviewed=[mark.reviewed_at == str(plan.horizon_start) for mark in marks],
    )


def mark_series(plan: Plan, scope: Scope, note: str, is_reviewed: bool) -> PlanConfig:
    plan_config = plan.plan_config
    mark = ReviewMark(scope, note.strip())
    if is_reviewed:
        mark = replace(mark, reviewed_at=str(plan.horizon_start))
    marks = (*(other for other in plan_config.review_marks if other.scope != scope), mark)
    text = f"{'Reviewed' if is_reviewed else 'Still to review'}: {format_scope(scope)}"
    return plan_config.record_changes((text, mark.note), review_marks=marks)


def _select_large_differences(differences: Floats, bases: Floats) -> _Finding:
    is_large = abs(differences) > MIN_RELATIVE_DIFFERENCE * abs(bases)
    return differences * is_large, divide_safely(differences, abs(bases))


def _find_past_errors(plan: Plan) -> dict[str, _Finding]:
    """Compare each period's actual with the last forecast that was made for it."""
    errors = evaluate_snapshots(plan, get_money_measure(plan), None, list_tracked_forecasts(plan)).errors
    if errors.empty:
        return {}
    errors = errors.drop_duplicates(["Series", "Period"], keep="last")

    def sum_by_series(rows: pd.DataFrame, weights: Floats) -> Floats:
        return np.bincount(rows["Series"], weights, plan.panel.series_count).astype(float)

    def compare_with_plan(rows: pd.DataFrame) -> _Finding:
        planned = sum_by_series(rows, rows["Actual"] + rows["Signed error"])
        return _select_large_differences(-sum_by_series(rows, rows["Signed error"]), planned)

    latest = errors[errors["Version"] == errors["Version"].iloc[-1]]
    misses, shares = compare_with_plan(latest)
    is_failed_launch = (sum_by_series(latest, latest["Is launch"]) > 0) & np.isclose(shares, -1)
    is_unplanned = np.isnan(shares)
    source = "the previous forecast" if plan.plan_config.snapshots else "the backtest"

    recent = errors[errors["Period"] >= plan.panel.history_length - MAX_BIASED_PERIODS]
    counts = sum_by_series(recent, np.ones(len(recent)))
    is_persistent = (counts >= MIN_BIASED_PERIODS) & (
        abs(sum_by_series(recent, np.sign(recent["Signed error"]))) == counts
    )
    biases, bias_shares = compare_with_plan(recent)
    # Within one forecast, the bias would only repeat the miss.
    is_persistent &= ~np.isclose(biases, misses)
    return {
        f"Sold {{}} on {source}": (misses * ~(is_failed_launch | is_unplanned), shares),
        "Sold where nothing was forecast": (misses * is_unplanned, shares),
        "The launch sold nothing": (misses * is_failed_launch, shares),
        "Persistent bias: sales {} on forecast": (
            biases * is_persistent * ~np.isnan(bias_shares),
            bias_shares,
        ),
    }


def _find_plan_changes(plan: Plan) -> dict[str, _Finding]:
    if not plan.plan_config.snapshots:
        return {}
    lines = query_plan(
        plan,
        None,
        plan.build_calendar_ranges(),
        [PlanLine.FORECAST, PlanLine.PREVIOUS],
        get_money_measure(plan),
    )
    changes = lines[PlanLine.FORECAST] - lines[PlanLine.PREVIOUS]
    bases = np.nansum(np.where(np.isnan(changes), 0, lines[PlanLine.PREVIOUS]), axis=1)
    amounts, shares = _select_large_differences(np.nansum(changes, axis=1), bases)
    return {"Now {} on the previous forecast": (amounts * ~np.isnan(shares), shares)}


def _find_life_cycle_changes(plan: Plan) -> dict[str, _Finding]:
    panel = plan.panel
    start = panel.history_length - max(1, round(RECENT_DAYS / panel.period.duration_days))
    if snapshots := plan.plan_config.snapshots:
        start = min(start, int(np.searchsorted(panel.period_edges, snapshots[-1].bounds[0])))
    start = max(start, 1)
    is_sale = has_sales(panel.values)
    earlier = np.s_[:, max(0, start - EARLIER_PERIOD_COUNT) : start]
    has_recent_sales = is_sale[:, start:].any(axis=1)
    is_new = has_recent_sales & ~is_sale[:, :start].any(axis=1)
    has_stopped = ~has_recent_sales & (is_sale[earlier].mean(axis=1) >= MIN_SELLING_SHARE)
    scale = plan.result.dataset.horizon * _get_current_prices(plan)
    no_shares = np.full(panel.series_count, np.nan)
    return {
        "New series": (is_new * compute_observed_mean(panel.values[:, start:]) * scale, no_shares),
        "Has stopped selling": (
            has_stopped * compute_observed_mean(panel.values[earlier]) * scale,
            no_shares,
        ),
    }


def _find_doubtful_forecasts(plan: Plan) -> dict[str, _Finding]:
    """The backtest's alerts are left out, because the past errors already cover them."""
    added_count = plan.panel.series_count - plan.result.history.series_count
    prices, no_shares = _get_current_prices(plan), np.full(plan.panel.series_count, np.nan)
    result = plan.result
    last_year = np.s_[:, -plan.panel.period.periods_per_year :]
    # A series whose last year the planner has corrected is expected to differ from it.
    is_as_sold = ~(abs(result.history.values[last_year] - result.dataset.panel.values[last_year]) > 0).any(
        axis=1
    )
    return {
        label: (np.pad(volumes.clip(min=0) * is_as_sold, (0, added_count)) * prices, no_shares)
        for label, volumes in compute_forecast_alerts(plan.result).items()
    }


def _get_current_prices(plan: Plan) -> Floats:
    series_indices, period_indices = np.arange(plan.panel.series_count), np.array([plan.panel.history_length])
    return plan.base_plan.compute_unit_values(get_money_measure(plan), series_indices, period_indices)[:, 0]
