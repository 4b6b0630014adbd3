"""The forecast chart of the selection, with a table of its values or an explanation below it."""

from functools import partial

import numpy as np
import pandas as pd
from PySide6.QtWidgets import QPushButton, QWidget

from core.common import formatting
from core.common.arrays import Floats
from core.common.notices import format_count
from core.common.progress import Progress
from core.models.forecast import ForecastSource
from core.planning.query import PlanLine
from core.reporting.chart_events import choose_display_period
from core.reporting.explanation import ForecastExplainer, ForecastExplanation, compute_importance_percentages
from core.reporting.tables import list_aggregation_periods
from desktop_app.pages.forecast.anomaly_mask import AnomalyMaskCache
from desktop_app.pages.forecast.chart_data import (
    Curve,
    ForecastChartData,
    extract_corrected_points,
    query_chart_data,
)
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.theme import CONCEPT_COLORS, get_line_color
from desktop_app.widgets import formats
from desktop_app.widgets.charts.explanation_panel import ExplanationPanel
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import (
    DeferredRefresh,
    ValueComboBox,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.dataset_summary import format_unit_label
from desktop_app.widgets.tables.number_grid import NumberGrid

# The initial zoom shows this many horizons of history, so that a long history does not dwarf the forecast.
VISIBLE_HORIZON_COUNT = 3
MIN_VISIBLE_HISTORY_PERIODS = 56
COMPARISON_COLORS = tuple(map(get_line_color, (1, 3, 4, 6)))
# The date option that explains the whole horizon. The others are indices of ``ForecastChartData.future_ranges``.
HORIZON_OPTION = -1

# Importance percentages by feature, and the explanation of the selection's forecast.
type ExplanationData = tuple[dict[str, float], ForecastExplanation]


class ForecastDetailPanel(QWidget):
    """Changes in the session are queried and drawn only while the panel is visible."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.worker = Worker(self)
        self._explanation_worker = Worker(self)
        self._anomaly_mask_cache = AnomalyMaskCache(self)
        self._chart_data: ForecastChartData | None = None
        self._explainer: ForecastExplainer | None = None
        self._deferred_refresh = DeferredRefresh(self, self._start_chart_query)
        self._compared_labels: list[str] = []

        self.selection_label = create_label(variant="figure")
        self.description_label = create_label(variant="quiet")
        self.period_combo = ValueComboBox("Sum by")
        self.explanation_button = QPushButton("Why this number")
        self.explanation_button.setCheckable(True)
        self.chart = TimeChart("Actuals and forecast", has_range_selector=True)
        self.grid = NumberGrid()
        self.explanation_panel = ExplanationPanel()
        self.explanation_panel.hide()

        header = create_row(
            self.selection_label, self.period_combo, self.explanation_button, expanding=self.selection_label
        )
        chart_card = create_card(
            create_column(header, self.description_label, self.chart, self.grid, expanding=self.chart)
        )
        self.setLayout(create_column(chart_card, self.explanation_panel, expanding=chart_card))

        self.period_combo.value_selected.connect(self._start_chart_query)
        self.explanation_button.toggled.connect(self._set_explanation_visible)
        self.explanation_panel.date_selected.connect(self._update_explanation)
        self.chart.date_clicked.connect(self._explain_date)
        self._anomaly_mask_cache.mask_computed.connect(self._draw_chart)
        self._anomaly_mask_cache.failed.connect(session.failed)
        session.selection_changed.connect(self._deferred_refresh.request_refresh)
        session.plan_changed.connect(self._deferred_refresh.request_refresh)
        session.result_changed.connect(self._handle_result_changed)

    def set_compared_models(self, labels: list[str]) -> None:
        self._compared_labels = labels
        self._start_chart_query()

    def _handle_result_changed(self) -> None:
        self.worker.cancel_job()
        self._explanation_worker.cancel_job()
        result = self._session.result
        self._explainer = ForecastExplainer(result) if result else None
        if not result:
            self._chart_data = None
            self._anomaly_mask_cache.clear_mask()
            return
        history = result.history
        period_options = {period: f"By {period.noun}" for period in list_aggregation_periods(result.dataset)}
        default_period = choose_display_period(result.dataset)
        selected_period = (
            default_period if default_period in period_options and not self._chart_data else None
        )
        if self._chart_data and self.period_combo.value in period_options:
            selected_period = self.period_combo.value
        self.period_combo.set_options({None: f"By {history.period.noun}"} | period_options, selected_period)
        self.period_combo.setVisible(bool(period_options))
        self._deferred_refresh.request_refresh()

    def _start_chart_query(self) -> None:
        session = self._session
        result = session.result
        if not result:
            return
        query = partial(
            query_chart_data,
            result=result,
            plan=session.plan,
            selection=session.get_valid_selection(result.history),
            period=self.period_combo.value,
            compared_labels=self._compared_labels,
        )
        self.worker.start_job(lambda _: query(), self._show_chart_data, session.failed.emit)

    def _show_chart_data(self, chart_data: ForecastChartData) -> None:
        previous_data = self._chart_data
        self._chart_data = chart_data
        period = chart_data.period or chart_data.result.history.period
        self._draw_chart()
        self.grid.show_numbers(chart_data.forecast.dates, period, _build_grid_rows(chart_data))
        if not previous_data or previous_data.period != chart_data.period:
            self.chart.set_visible_start(_compute_visible_start(chart_data))
        self.selection_label.setText(chart_data.selection_name)
        self.description_label.setText(_describe_forecast(chart_data))
        self._populate_date_options(chart_data, previous_data)
        self._update_explanation()

    def _draw_chart(self) -> None:
        chart_data = self._chart_data
        if not chart_data:
            return
        corrected_points = None
        series_index = _get_series_index(chart_data)
        if series_index is not None:
            anomaly_mask = self._anomaly_mask_cache.request_mask(chart_data.result)
            if anomaly_mask is not None:
                corrected_points = extract_corrected_points(chart_data, anomaly_mask[series_index])
        history_dates = chart_data.history.dates
        self.chart.show_lines(
            _build_chart_lines(chart_data, corrected_points),
            chart_data.period or chart_data.result.history.period,
            unit=format_unit_label(chart_data.result.dataset, chart_data.period),
            future_from=history_dates[-1] if len(history_dates) else None,
            events=chart_data.events,
        )

    def _populate_date_options(
        self, chart_data: ForecastChartData, previous_data: ForecastChartData | None
    ) -> None:
        """List the periods on the chart and the whole horizon, and select the one with the previous date."""
        date_combo = self.explanation_panel.date_combo
        future_ranges = chart_data.future_ranges
        options = {
            range_index: formats.format_date(date, future_ranges.period)
            for range_index, date in enumerate(future_ranges.label_dates)
            if future_ranges.is_complete[range_index]
        }
        options[HORIZON_OPTION] = f"The next {_format_horizon(chart_data)}"
        selected_option = date_combo.value if previous_data else None
        if previous_data and selected_option != HORIZON_OPTION:
            previous_start = previous_data.future_ranges.edges[selected_option]
            selected_option = max(0, int(np.searchsorted(future_ranges.edges, previous_start, "right")) - 1)
        date_combo.set_options(
            options, selected_option if selected_option in options else next(iter(options))
        )

    @property
    def is_explaining(self) -> bool:
        return self._explanation_worker.is_busy

    def _set_explanation_visible(self, is_visible: bool) -> None:
        self.explanation_panel.setVisible(is_visible)
        self.grid.setVisible(not is_visible)
        self.chart.range_selector.setVisible(not is_visible)
        self._update_explanation()

    def _explain_date(self, date: np.datetime64) -> None:
        """Open the explanation of the forecast for ``date``. A date in the history is ignored."""
        chart_data = self._chart_data
        if chart_data and date in chart_data.forecast.dates:
            range_index = int(np.searchsorted(chart_data.future_ranges.label_dates, date))
            self.explanation_panel.date_combo.set_value(range_index)
            self.explanation_button.setChecked(True)
            self._update_explanation()

    def _update_explanation(self) -> None:
        self._explanation_worker.cancel_job()
        self.chart.set_date_marker(None)
        chart_data = self._chart_data
        if not (chart_data and self.explanation_button.isChecked()):
            return
        if not self._session.ensure_fitted_model():
            self.explanation_panel.show_refit_message()
            return
        self.explanation_panel.show_busy_message()
        result = chart_data.result
        explainer = self._explainer
        if not explainer or explainer.result is not result:
            # The pending chart query calls this method again.
            return
        date_ranges, range_index = chart_data.future_ranges, self.explanation_panel.date_combo.value
        if range_index == HORIZON_OPTION:
            date_ranges, range_index = chart_data.horizon_range, 0
        else:
            self.chart.set_date_marker(date_ranges.label_dates[range_index])

        def compute_explanation(progress: Progress) -> ExplanationData:
            explanation = explainer.explain_date_range(
                chart_data.selection, date_ranges, range_index, progress
            )
            return compute_importance_percentages(result.forecast), explanation

        def show_explanation(explanation_data: ExplanationData) -> None:
            importance_percentages, explanation = explanation_data
            self.explanation_panel.show_importance(importance_percentages)
            self.explanation_panel.show_waterfall(explanation, result.history.period.noun)

        self._explanation_worker.start_job(compute_explanation, show_explanation, self._show_failure)

    def _show_failure(self, message: str) -> None:
        self.explanation_panel.show_failure_message()
        self._session.failed.emit(message)


def _get_series_index(chart_data: ForecastChartData) -> int | None:
    """Return None if the selection is a group, or the total of several series."""
    if chart_data.result.history.series_count == 1:
        return 0
    return None if chart_data.selection.columns else chart_data.selection.row


def _build_chart_lines(chart_data: ForecastChartData, corrected_points: Curve | None) -> list[ChartLine]:
    """Return the non-empty lines, in drawing order."""
    lines = [
        ChartLine(PlanLine.ACTUALS.label, *chart_data.history, color=CONCEPT_COLORS["actuals"]),
        ChartLine(
            PlanLine.BACKTEST.label, *chart_data.backtest, color=CONCEPT_COLORS["backtest"], is_dashed=True
        ),
        ChartLine(PlanLine.LAST_YEAR.label, *chart_data.last_year, color=CONCEPT_COLORS["last_year"]),
    ]
    if corrected_points:
        lines.append(
            ChartLine("Corrected", *corrected_points, color=CONCEPT_COLORS["correction"], is_scatter=True)
        )
    for index, (title, curve) in enumerate(chart_data.comparisons.items()):
        lines.append(ChartLine(title, *curve, color=COMPARISON_COLORS[index % len(COMPARISON_COLORS)]))
    bounds = chart_data.bounds
    intervals = {
        "80%": (bounds[PlanLine.LOWER_80], bounds[PlanLine.UPPER_80]),
        "95%": (bounds[PlanLine.LOWER_95], bounds[PlanLine.UPPER_95]),
    }
    name = chart_data.result.selected.title if chart_data.comparisons else PlanLine.BASELINE.label
    lines.append(
        ChartLine(
            name,
            *chart_data.forecast,
            color=CONCEPT_COLORS["baseline"],
            intervals=intervals,
            continues_actuals=True,
        )
    )
    if chart_data.adjusted_plan:
        lines.append(
            ChartLine(
                PlanLine.FINAL.label,
                *chart_data.adjusted_plan,
                color=CONCEPT_COLORS["final"],
                continues_actuals=True,
            )
        )
    return [line for line in lines if len(line.dates)]


def _build_grid_rows(chart_data: ForecastChartData) -> dict[str, Floats]:
    """Return each row's values on the forecast's dates, by row label."""
    rows = {PlanLine.BASELINE.label: chart_data.forecast.values}
    for bound_line in (PlanLine.LOWER_80, PlanLine.UPPER_80):
        rows[bound_line.label] = chart_data.bounds[bound_line]
    if chart_data.adjusted_plan:
        rows[PlanLine.FINAL.label] = chart_data.adjusted_plan.values
    if len(chart_data.last_year.dates):
        last_year = pd.Series(chart_data.last_year.values, index=chart_data.last_year.dates)
        rows[PlanLine.LAST_YEAR.label] = last_year.reindex(chart_data.forecast.dates).to_numpy()
    return rows


def _compute_visible_start(chart_data: ForecastChartData) -> np.datetime64:
    """Return the first date of the initial zoom."""
    history = chart_data.result.history
    horizon = chart_data.result.dataset.horizon
    periods_per_point = (chart_data.period or history.period).duration_days / history.period.duration_days
    visible_period_count = max(
        VISIBLE_HORIZON_COUNT * horizon, round(MIN_VISIBLE_HISTORY_PERIODS * periods_per_point)
    )
    return history.dates[max(0, history.history_length - visible_period_count)]


def _format_horizon(chart_data: ForecastChartData) -> str:
    return format_count(chart_data.result.dataset.horizon, chart_data.result.history.period.noun)


def _describe_forecast(chart_data: ForecastChartData) -> str:
    result = chart_data.result
    total_text = formatting.format_headline_number(chart_data.horizon_total)
    description = f"{total_text} over the next {_format_horizon(chart_data)}"
    series_index = _get_series_index(chart_data)
    if series_index is not None:
        source = ForecastSource(result.forecast.sources[series_index])
        if source is not ForecastSource.MODEL:
            description += f": {source.explanation}"
    description += ". The shading is the 80% and the 95% range."
    if chart_data.period:
        period_noun = chart_data.period.noun
        description += f" Only whole {period_noun}s are shown; one that has begun includes its sales so far."
    return description
