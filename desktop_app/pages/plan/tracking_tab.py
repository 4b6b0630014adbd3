"""The Tracking tab: the accuracy of archived forecasts, and the decisions that expired in the last update."""

from dataclasses import dataclass

import pandas as pd
from PySide6.QtCore import Qt

from core.common import formatting
from core.common.notices import format_count
from core.common.progress import Progress
from core.planning.plan import Plan
from core.planning.tracking import (
    FORECAST_STAGES,
    AccuracyTracking,
    build_waterfall_table,
    evaluate_snapshots,
    list_tracked_forecasts,
)
from core.timeseries.hierarchy import Selection
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.theme import CONCEPT_COLORS
from desktop_app.widgets.charts.plots import SequenceChart
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ValueComboBox,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView

LEAD_TIME_COLUMN = "Periods ahead"
SERIES_VIEW = "Series"
WATERFALL_VIEW = "Waterfall"
GROUP_BY_OPTIONS = {
    "Reason": "By reason",
    LEAD_TIME_COLUMN: "By lead time",
    "Version": "By version",
    SERIES_VIEW: "By series",
    WATERFALL_VIEW: "Successive forecasts",
}
HEADINGS_BY_COLUMN = {
    **{f"{stage} error, %": f"{stage}\nerror" for stage in FORECAST_STAGES},
    "Bias, %": "Bias",
    "Value added by the model": "Model's\nvalue added",
    "Value added by overrides": "Overrides'\nvalue added",
}
HEADER_TOOLTIPS = {
    "Naive\nerror": "The forecast error of seasonal naive, which repeats the last season, as a share of sales.",
    "Baseline\nerror": "The forecast error before overrides.",
    "Final\nerror": "The forecast error after overrides.",
    "Bias": "How far the final forecast's total was above or below sales.",
    "Model's\nvalue added": "The error that the model took away from seasonal naive.",
    "Overrides'\nvalue added": "The error that overrides took away. Below zero, they did harm.",
}
ALL_LEAD_TIMES_LABEL = "All lead times"
MAX_VISIBLE_EXPIRED_ROWS = 3


@dataclass(frozen=True, eq=False)
class _AccuracySummary:
    """Both tables are None if no archived forecast has actuals."""

    description: str
    errors_by_lead_time: pd.DataFrame | None = None
    errors_by_group: pd.DataFrame | None = None


class TrackingTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self.summary_label = create_label()
        self.chart = SequenceChart("Error by lead time")
        self.group_by_combo = ValueComboBox("Track by", GROUP_BY_OPTIONS, current="Reason")
        self.lead_time_combo = ValueComboBox("Lead time", {None: ALL_LEAD_TIMES_LABEL})
        self.value_added_table = FrameView("Value added", is_sortable=True)
        self.value_added_table.frame_model.header_tooltips = HEADER_TOOLTIPS
        self.expired_table = FrameView("Not carried forward", stretch_first_column=True)
        # The column and the value of the row that was opened, to which the series are then limited.
        self._drill_filter: tuple[str, object] | None = None
        self._heading_label = create_label(variant="quiet")

        heading_row = create_row(
            self.group_by_combo, self.lead_time_combo, self._heading_label, expanding=self._heading_label
        )
        accuracy_layout = create_column(self.chart, heading_row, self.value_added_table)
        accuracy_layout.setStretchFactor(self.chart, 1)
        accuracy_layout.setStretchFactor(self.value_added_table, 1)
        self._accuracy_panel = wrap_layout(accuracy_layout)
        layout = create_column(self.summary_label, self._accuracy_panel, self.expired_table, STRETCH)
        layout.setStretchFactor(self._accuracy_panel, 100)
        self.setLayout(layout)
        for combo_box in (self.group_by_combo, self.lead_time_combo):
            combo_box.setMinimumContentsLength(16)
            combo_box.value_selected.connect(lambda: self._show_view(self.group_by_combo.value, None))
        self.value_added_table.activated.connect(self._open_current_row)

    def show_plan(self, plan: Plan) -> None:
        self._show_expired_decisions(plan)
        measure, view = self.view_options.measure, self.group_by_combo.value
        compute_mask = self.defer_series_mask(plan)
        filters = dict(filter(None, [self._drill_filter]))
        if lead_time := self.lead_time_combo.value:
            filters[LEAD_TIME_COLUMN] = lead_time

        def summarize_accuracy(_: Progress) -> _AccuracySummary:
            series_mask = compute_mask()
            tracking = evaluate_snapshots(plan, measure, series_mask, list_tracked_forecasts(plan))
            description = tracking.describe_accuracy(plan, measure)
            if tracking.errors.empty:
                return _AccuracySummary(description)
            errors = tracking.errors
            for column, value in filters.items():
                errors = errors[errors[column] == value]
            if view == WATERFALL_VIEW:
                table = build_waterfall_table(plan, measure, series_mask)
            elif view == SERIES_VIEW:
                table = AccuracyTracking(errors).summarize_by_series(plan.panel.series_names)
            else:
                table = AccuracyTracking(errors).summarize_by_column(view)
            return _AccuracySummary(description, tracking.summarize_by_column(LEAD_TIME_COLUMN), table)

        def show_accuracy(summary: _AccuracySummary) -> None:
            self.summary_label.setText(summary.description)
            self._accuracy_panel.setVisible(summary.errors_by_lead_time is not None)
            if summary.errors_by_lead_time is None:
                return
            noun = plan.panel.period.noun
            options = {
                count: f"{format_count(count, noun)} ahead"
                for count in summary.errors_by_lead_time[LEAD_TIME_COLUMN].tolist()
            }
            self.lead_time_combo.set_options({None: ALL_LEAD_TIMES_LABEL} | options, lead_time)
            self.lead_time_combo.setVisible(view != WATERFALL_VIEW)
            hint = "" if view == WATERFALL_VIEW else "Double-click a row to open it."
            self._heading_label.setText(
                "Only {}: {}".format(*self._drill_filter) if self._drill_filter else hint
            )
            self._show_lead_time_chart(summary.errors_by_lead_time, noun)
            self._show_value_added(summary.errors_by_group)

        self.worker.start_job(summarize_accuracy, show_accuracy, self.session.failed.emit)

    def _show_view(self, view: str, drill_filter: tuple[str, object] | None) -> None:
        self._drill_filter = drill_filter
        self.group_by_combo.set_value(view)
        self.value_added_table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.deferred_refresh.request_refresh()

    def _open_current_row(self) -> None:
        """A summary's row opens its series, and a series opens its successive forecasts."""
        view, label = self.group_by_combo.value, self.value_added_table.current_row_label
        if view == SERIES_VIEW:
            self.session.set_selection(Selection(None, int(label)))
            self._show_view(WATERFALL_VIEW, None)
        elif view != WATERFALL_VIEW:
            self._show_view(SERIES_VIEW, (view, self.value_added_table.source_frame.at[label, view]))

    def _show_expired_decisions(self, plan: Plan) -> None:
        expired_decisions = plan.plan_config.expired_decisions
        expired_count = len(expired_decisions)
        heading = f"Not carried forward by the last update: {format_count(expired_count, 'decision')}"
        self.expired_table.show_frame(pd.DataFrame(list(expired_decisions), columns=[heading, "Why"]))
        self.expired_table.set_visible_row_count(min(MAX_VISIBLE_EXPIRED_ROWS, expired_count))
        self.expired_table.setVisible(expired_count > 0)

    def _show_lead_time_chart(self, errors_by_lead_time: pd.DataFrame, period_noun: str) -> None:
        table = errors_by_lead_time
        # The chart plots values at x = 1, 2, ..., so a lead time without errors needs a row of NaN.
        lead_times = range(1, table[LEAD_TIME_COLUMN].max() + 1)
        table = table.set_index(LEAD_TIME_COLUMN).reindex(lead_times)
        colors = (CONCEPT_COLORS[name] for name in ("last_year", "baseline", "final"))
        lines = [
            (stage, table[f"{stage} error, %"].to_numpy(), color)
            for stage, color in zip(FORECAST_STAGES, colors, strict=True)
        ]
        self.chart.show_lines(
            lines, x_label=f"{period_noun.capitalize()}s ahead", y_label="Forecast error, %"
        )

    def _show_value_added(self, errors_by_group: pd.DataFrame) -> None:
        table = errors_by_group.rename(columns=HEADINGS_BY_COLUMN)
        percent_columns = [*(f"{stage}\nerror" for stage in FORECAST_STAGES), "Bias"]
        formatters: ColumnFormatters = dict.fromkeys(percent_columns, formatting.format_percent)
        if "Bias" in table:
            amount_columns = table.select_dtypes(float).columns.difference(percent_columns)
            formatters |= dict.fromkeys(
                amount_columns, lambda value: formatting.format_headline_number(round(value, 0))
            )
        self.value_added_table.show_frame(table, formatters)
