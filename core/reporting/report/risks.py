"""The report's risks and opportunities, each with its amount."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.common.formatting import format_percent
from core.common.notices import format_count, format_list
from core.planning.alerts import rank_series_alerts
from core.planning.query import PlanLine
from core.reporting.report.blocks import TableBlock
from core.reporting.report.figures import ReportFigures
from core.reporting.report.statements import FORECAST_LABEL
from core.timeseries.dates import DAY

MAX_SERIES_ITEMS = 6
# A series is listed if it could move the remaining forecast by this share.
MIN_SHARE_AT_STAKE = 0.002
# A lower backtest coverage of the 80% prediction interval is reported as a risk.
MIN_INTERVAL_COVERAGE = 0.7
# For each alert: its description, and the sign of the amount if the doubt proves right.
_ALERT_OUTCOMES = {
    "Far above last year": ("falls back to last year's sales", -1),
    "Far below last year": ("recovers to last year's sales", 1),
    "Has run high": ("is over-forecast, as it was in the backtest", -1),
    "Has run low": ("is under-forecast, as it was in the backtest", 1),
    "Poor backtest": ("falls short by its excess error in the backtest", -1),
    "Fell back": ("does not sell; its forecast has little history behind it", -1),
}


def build_risk_table(figures: ReportFigures) -> TableBlock:
    """Return the changes to the report year's outlook. They overlap, so they have no total."""
    totals = figures.get_year_totals(figures.measure)
    outlook = totals.get(PlanLine.FINAL.label, 0)
    items = [
        (
            "Sales are at the low end of their range (one chance in ten of less)",
            totals.get(PlanLine.LOWER_80.label, outlook) - outlook,
        ),
        (
            "Sales are at the high end of their range (one chance in ten of more)",
            totals.get(PlanLine.UPPER_80.label, outlook) - outlook,
        ),
        ("The overrides and new items do not come about", -totals.get(PlanLine.ADJUSTMENT.label, 0)),
        *_list_series_items(figures, totals.get(FORECAST_LABEL, 0)),
    ]
    items.sort(key=lambda item: (item[1] > 0, -abs(item[1])))
    rows = [
        ("Opportunity" if amount > 0 else "Risk", text, amount) for text, amount in items if round(amount, 2)
    ]
    frame = pd.DataFrame(rows, columns=["Kind", "If", "On the final forecast"]).astype(
        {"On the final forecast": float}
    )
    return TableBlock(frame, decimal_places=figures.get_period_table(figures.measure).decimal_places)


def _list_series_items(figures: ReportFigures, forecast_total: float) -> list[tuple[str, float]]:
    plan = figures.plan
    alerts = rank_series_alerts(plan.result)
    first_period = np.array([plan.panel.history_length])
    prices = plan.base_plan.compute_unit_values(figures.measure, alerts.index.to_numpy(int), first_period)[
        :, 0
    ]
    # An alert's volume is for the whole horizon.
    year_share = (figures.year_ranges.edges[-1] - plan.actuals_end) / max(
        plan.horizon_end - plan.horizon_start, DAY
    )
    amounts = (alerts["At stake"] * prices * min(year_share, 1)).nlargest(MAX_SERIES_ITEMS)
    items = []
    for index, amount in amounts[amounts > MIN_SHARE_AT_STAKE * abs(forecast_total)].items():
        outcome, sign = _ALERT_OUTCOMES[alerts.loc[index, "Why"]]
        items.append(
            (
                f"{alerts.loc[index, 'Series'] if plan.panel.series_count > 1 else 'The total'} {outcome}",
                sign * amount,
            )
        )
    return items


def describe_caveats(figures: ReportFigures) -> Iterator[str]:
    plan = figures.plan
    result = plan.result
    yield "The range comes from past errors, and does not cover events unlike any in the history."
    coverage = result.calibrator.compute_coverage()
    if not result.backtest.splits:
        yield "The forecast has not been tested on past sales, so its range is only a rough guide."
    elif coverage < MIN_INTERVAL_COVERAGE:
        coverage_text = format_percent(100 * coverage, decimal_places=0)
        yield f"In the latest test, the 80% range held only {coverage_text} of the sales figures."
    if item_names := format_list(item.name for item in plan.plan_config.new_items if not item.is_successor):
        yield f"New items have no sales of their own, and borrow a pattern: {item_names}."
    if plan.skipped_decisions:
        yield f"{format_count(len(plan.skipped_decisions), 'adjustment')} could not be applied."
