"""The chart of a selection's history and plan, which several tabs show."""

import numpy as np

from core.common.progress import Progress
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.reporting.chart_events import list_chart_events
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Selection
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.theme import CONCEPT_COLORS
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart

# The chart's history spans this many horizons or this many displayed periods, whichever is longer.
HISTORY_HORIZON_COUNT = 3
MIN_HISTORY_POINT_COUNT = 24


class PlanChart(TimeChart):
    def __init__(self, session: Session) -> None:
        super().__init__("Actuals and final forecast")
        self._session = session
        self._worker = Worker(self)

    def show_selection(
        self, plan: Plan, period: Period, measure: Measure, selection: Selection | None = None
    ) -> None:
        """``selection`` defaults to the session's."""
        selection = selection or self._session.get_valid_selection(plan.panel)
        axis_label = f"{plan.base_plan.get_measure_label(measure)} per {period.noun}"

        def build_content(_: Progress) -> tuple[list[ChartLine], dict[np.datetime64, str]]:
            date_ranges = _build_chart_date_ranges(plan, period)
            events = list_chart_events(plan, selection, date_ranges)
            return _build_chart_lines(plan, selection, date_ranges, measure), events

        self._worker.start_job(
            build_content,
            lambda content: self.show_lines(content[0], period, axis_label, events=content[1]),
            self._session.failed.emit,
        )


def _build_chart_date_ranges(plan: Plan, period: Period) -> DateRanges:
    """Return the date ranges of the recent history and of the horizon."""
    panel = plan.panel
    lookback_period_count = max(
        HISTORY_HORIZON_COUNT * plan.result.dataset.horizon,
        round(MIN_HISTORY_POINT_COUNT * period.duration_days / panel.period.duration_days),
    )
    start_index = max(0, panel.history_length - lookback_period_count)
    return plan.build_date_ranges(period, panel.period_edges[start_index])


def _build_chart_lines(
    plan: Plan, selection: Selection, date_ranges: DateRanges, measure: Measure
) -> list[ChartLine]:
    aggregate = query_plan(plan, selection, date_ranges, measure=measure)
    values_by_line = {line: values[0] for line, values in aggregate.populated_lines.items()}
    final_values = values_by_line[PlanLine.FINAL]
    adjustments = values_by_line[PlanLine.ADJUSTMENT]

    # Partial date ranges at either end are omitted, because their smaller sums would look like a decline.
    ends_in_future = date_ranges.edges[1:] > plan.actuals_end
    history_mask = ~ends_in_future & (date_ranges.edges[:-1] >= plan.panel.period_edges[0])
    future_mask = ends_in_future & date_ranges.is_complete
    history_dates = date_ranges.label_dates[history_mask]
    future_dates = date_ranges.label_dates[future_mask]

    chart_lines = [
        ChartLine(
            PlanLine.ACTUALS.label, history_dates, final_values[history_mask], CONCEPT_COLORS["actuals"]
        )
    ]
    for line in (PlanLine.LAST_YEAR, PlanLine.BUDGET):
        if line in values_by_line:
            color = CONCEPT_COLORS[line]
            chart_lines.append(ChartLine(line.label, future_dates, values_by_line[line][future_mask], color))
    if adjustments[future_mask].any():
        baseline_line = ChartLine(
            name=PlanLine.BASELINE.label,
            dates=future_dates,
            values=(final_values - adjustments)[future_mask],
            color=CONCEPT_COLORS["baseline"],
            is_dashed=True,
        )
        chart_lines.append(baseline_line)
    lower_bounds = values_by_line[PlanLine.LOWER_80][future_mask]
    upper_bounds = values_by_line[PlanLine.UPPER_80][future_mask]
    final_line = ChartLine(
        name=PlanLine.FINAL.label,
        dates=future_dates,
        values=final_values[future_mask],
        color=CONCEPT_COLORS["final"],
        continues_actuals=True,
        intervals={"80%": (lower_bounds, upper_bounds)},
    )
    chart_lines.append(final_line)
    return [chart_line for chart_line in chart_lines if len(chart_line.dates)]
