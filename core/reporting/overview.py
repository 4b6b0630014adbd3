"""The figures of the Overview page: a tile for each headline, and the largest movers."""

from enum import Enum, auto

import numpy as np
import pandas as pd

from core.common.arrays import divide_safely
from core.common.formatting import format_headline_number, format_number, format_percent
from core.common.notices import format_count
from core.common.progress import Progress
from core.evaluation.metrics import METRICS
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.review import attach_marks, build_review_table
from core.replenishment.inputs import has_stock
from core.replenishment.orders import OrderStatus, compute_order_plan
from core.reporting.report.blocks import Tile

MAX_MOVERS = 50
NO_VALUE = "–"
# A tile says how much of the final forecast it compares, if that is less than this share.
MIN_WHOLE_SHARE = 0.98


class Headline(Enum):
    FORECAST = auto()
    LAST_YEAR = auto()
    BUDGET = auto()
    ERROR = auto()
    BIAS = auto()
    REVIEW = auto()
    ORDERS = auto()


CAPTIONS = {
    Headline.FORECAST: PlanLine.FINAL.label,
    Headline.LAST_YEAR: PlanLine.LAST_YEAR_VARIANCE.label,
    Headline.BUDGET: PlanLine.BUDGET_VARIANCE.label,
    Headline.ERROR: "Forecast error",
    Headline.BIAS: "Bias",
    Headline.REVIEW: "To review",
    Headline.ORDERS: "Orders due",
}


def build_forecast_tiles(plan: Plan, measure: Measure) -> dict[Headline, Tile]:
    """The totals are over the horizon. The budget is compared in its own measure."""
    horizon_text = format_count(plan.result.dataset.horizon, plan.panel.period.noun)
    total = _query_totals(plan, measure, PlanLine.FINAL)[0]
    note = f"{plan.base_plan.get_measure_label(measure)}, next {horizon_text}"
    texts = {
        Headline.FORECAST: (format_headline_number(total), note),
        Headline.LAST_YEAR: _compare_totals(
            plan, measure, PlanLine.LAST_YEAR_VARIANCE, PlanLine.LAST_YEAR_BASE
        )
        or (NO_VALUE, "Needs a year of history"),
        Headline.BUDGET: (NO_VALUE, "Load a budget"),
    }
    if (budget := plan.plan_config.finance.budget) and budget.measure in plan.base_plan.measures:
        comparison = _compare_totals(plan, budget.measure, PlanLine.BUDGET_VARIANCE, PlanLine.BUDGET_BASE)
        texts[Headline.BUDGET] = comparison or (NO_VALUE, "None for these dates")
        if comparison and budget.measure is not measure:
            texts[Headline.BUDGET] = comparison[0], f"{comparison[1]}, in {budget.measure}"
    return {
        headline: Tile(CAPTIONS[headline], *text)
        for headline, text in (texts | _describe_errors(plan)).items()
    }


def build_review_tile(plan: Plan) -> Tile:
    is_reviewed = attach_marks(build_review_table(plan, None), plan)["Reviewed"]
    note = f"{format_number(is_reviewed.sum())} reviewed so far" if len(is_reviewed) else "Nothing stands out"
    return Tile(CAPTIONS[Headline.REVIEW], format_number(len(is_reviewed) - is_reviewed.sum()), note)


def build_orders_tile(plan: Plan, progress: Progress) -> Tile:
    caption = CAPTIONS[Headline.ORDERS]
    if not has_stock(plan.result.dataset, plan.plan_config.orders):
        return Tile(caption, NO_VALUE, "Load your stock")
    orders = compute_order_plan(plan, progress)
    if not orders.is_planned.any():
        return Tile(caption, NO_VALUE, "Needs stock and lead times")
    is_due = orders.is_pending
    is_short = is_due & (orders.status_indices == list(OrderStatus).index(OrderStatus.SHORT))
    return Tile(caption, format_number(is_due.sum()), f"{format_number(is_short.sum())} running out")


def build_movers_table(plan: Plan, measure: Measure) -> pd.DataFrame:
    """Return the series whose final forecast differs most from last year, indexed by series."""
    lines = PlanLine.LAST_YEAR_VARIANCE, PlanLine.LAST_YEAR_BASE
    totals = query_plan(
        plan, None, plan.build_horizon_range(plan.panel.period.periods_per_year), lines, measure
    )
    changes, bases = (np.nan_to_num(totals[line][:, 0]) for line in lines)
    rows = np.argsort(-abs(changes), kind="stable")[: min(MAX_MOVERS, np.count_nonzero(changes))]
    columns = {
        "Series": [plan.panel.series_names[row] for row in rows],
        "Change": changes[rows],
        "%": 100 * divide_safely(changes, np.maximum(bases, 0))[rows],
    }
    return pd.DataFrame(columns, rows)


def _query_totals(plan: Plan, measure: Measure, *lines: PlanLine) -> list[float]:
    # Only the first year of a longer horizon has a last year.
    max_count = plan.panel.period.periods_per_year if PlanLine.LAST_YEAR_BASE in lines else None
    totals = query_plan(plan, plan.panel.total_level, plan.build_horizon_range(max_count), lines, measure)
    return [float(totals[line][0, 0]) for line in lines]


def _compare_totals(
    plan: Plan, measure: Measure, variance_line: PlanLine, base_line: PlanLine
) -> tuple[str, str] | None:
    total, variance, base = _query_totals(plan, measure, PlanLine.FINAL, variance_line, base_line)
    if not base > 0:
        return None
    note = format_headline_number(round(variance) if base >= 100 else variance, signed=True)
    if base + variance < MIN_WHOLE_SHARE * total:
        note += f", on {format_percent(100 * (base + variance) / total, decimal_places=0)} of it"
    return format_percent(100 * variance / base, signed=True), note


def _describe_errors(plan: Plan) -> dict[Headline, tuple[str, str]]:
    result = plan.result
    backtest = result.backtest
    if not backtest.splits:
        note = "Being tested" if result.is_provisional else "It has not been tested"
        return dict.fromkeys((Headline.ERROR, Headline.BIAS), (NO_VALUE, note))
    error, naive_error = (
        backtest.compute_score(each, METRICS["wape"]) for each in (result.effective, backtest.baseline)
    )
    periods_text = format_count(len(backtest.period_indices), result.history.period.noun).removeprefix("1 ")
    return {
        Headline.ERROR: (format_percent(error), f"Seasonal naive: {format_percent(naive_error)}"),
        Headline.BIAS: (
            format_percent(backtest.compute_bias(result.effective), signed=True),
            f"Last {periods_text}",
        ),
    }
