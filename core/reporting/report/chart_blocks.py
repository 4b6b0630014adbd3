"""Prepares the data of the outlook chart and of the bridges."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.common.formatting import format_number, round_half_up
from core.planning.bridge import UNCOMPARED_LABEL, Bridge, round_steps
from core.planning.query import PlanLine
from core.reporting.report.blocks import OutlookChartBlock, TableBlock, WaterfallBlock
from core.reporting.report.figures import ReportFigures
from core.reporting.report.statements import MIN_WHOLE_NUMBER_AMOUNT, build_sum_formula

MAX_WATERFALL_STEPS = 7
MAX_CHART_BARS = 18
CHART_LINES = (
    PlanLine.ACTUALS,
    PlanLine.FINAL,
    PlanLine.LOWER_80,
    PlanLine.UPPER_80,
    PlanLine.BUDGET,
    PlanLine.LAST_YEAR,
)


def build_outlook_chart(figures: ReportFigures) -> OutlookChartBlock:
    """A last period that the horizon cuts short is left out, because it would look like a decline."""
    table = figures.get_period_table(figures.measure)
    frame = table.frame.drop(index=list(table.total_rows))
    if len(frame) > 2 and not figures.date_ranges.is_complete[-1]:
        frame = frame[:-1]
    frame = frame[:MAX_CHART_BARS].reindex(columns=[frame.columns[0], *(line.label for line in CHART_LINES)])
    return OutlookChartBlock(
        frame.iloc[:, 0].tolist(), {line: frame[line.label].to_numpy(float) for line in CHART_LINES}
    )


def iter_waterfalls(figures: ReportFigures, bridge: Bridge) -> Iterator[WaterfallBlock]:
    """Yield ``bridge`` by group and, if it has prices, by cause."""
    causes = bridge.changes_by_cause
    if figures.plan.panel.series_count == 1 and abs(causes.get("Mix", 0)) < 0.5:
        causes = causes[:2]
    decimal_places = (
        0 if max(abs(bridge.reference_total), abs(bridge.plan_total)) >= MIN_WHOLE_NUMBER_AMOUNT else 2
    )
    start, end = (
        float(round_half_up(total, decimal_places)) for total in (bridge.reference_total, bridge.plan_total)
    )
    changes = _select_largest_changes(bridge.changes["change"], decimal_places)
    for steps in (changes, causes) if len(causes) else (changes,):
        if abs(bridge.uncompared_amount) >= 0.5 / 10**decimal_places:
            steps = pd.concat([steps, pd.Series({UNCOMPARED_LABEL: bridge.uncompared_amount})])
        yield WaterfallBlock(
            start_total=(bridge.reference.label, start),
            steps=round_steps(start, steps, end, decimal_places),
            end_total=(PlanLine.FINAL.label, end),
            decimal_places=decimal_places,
        )


def convert_to_table(waterfall: WaterfallBlock) -> TableBlock:
    rows = [waterfall.start_total, *waterfall.steps.items(), waterfall.end_total]
    last_row = len(rows) - 1
    return TableBlock(
        pd.DataFrame(rows, columns=["Step", "Amount"]),
        total_rows=frozenset([0, last_row]),
        formulas={(last_row, "Amount"): build_sum_formula("Amount", range(last_row))},
        decimal_places=waterfall.decimal_places,
    )


def _select_largest_changes(changes: pd.Series, decimal_places: int) -> pd.Series:
    """Keep the first of ``changes``, which descend in size, and sum the rest so that ``MAX_WATERFALL_STEPS`` remain."""
    count = min(np.count_nonzero(changes.round(decimal_places)), MAX_WATERFALL_STEPS - 1)
    if not count:
        return pd.Series({"Change": changes.sum()})
    if len(changes) <= count + 1:
        return changes
    others = changes[count:]
    return pd.concat([changes[:count], pd.Series({f"{format_number(len(others))} others": others.sum()})])
