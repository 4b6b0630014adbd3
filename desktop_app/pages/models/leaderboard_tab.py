"""The Leaderboard tab, which ranks the models by backtest error and breaks down each model's errors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QStackedWidget, QWidget

from core.common import formatting
from core.common.notices import format_count
from core.evaluation.backtest import ModelResult
from core.evaluation.metrics import METRICS
from core.pipeline.result import ForecastResult
from core.reporting.summaries import describe_accuracy, describe_member_failures
from desktop_app.state.session import Session
from desktop_app.theme import CONCEPT_COLORS, get_line_color
from desktop_app.widgets import formats
from desktop_app.widgets.charts.plots import Bar, BarChart, SequenceChart
from desktop_app.widgets.controls.basics import (
    Banner,
    DeferredRefresh,
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.empty_state import EmptyState
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView


class ColumnSpec(NamedTuple):
    heading: str
    formatter: Callable[[float], str]
    tooltip: str


SIGNED_PERCENT_FORMATTER = partial(formatting.format_percent, signed=True)
# The keys are columns of Backtest.leaderboard.
COLUMN_SPECS = {
    "gain": ColumnSpec(
        "Gain", SIGNED_PERCENT_FORMATTER, "How much less error than repeating the last season."
    ),
    "bias": ColumnSpec(
        "Bias", SIGNED_PERCENT_FORMATTER, "How far the forecast's total was above or below sales."
    ),
    **{name: ColumnSpec(name.upper(), metric.format_score, metric.title) for name, metric in METRICS.items()},
    "pinball": ColumnSpec(
        "Pinball",
        formatting.format_percent,
        "The quantile score of the 80% range in the last window, as a share of sales. Lower is better.",
    ),
    "r2": ColumnSpec(
        "R²",
        partial(formatting.format_fixed, decimal_places=3),
        "The share of the variation in sales that was forecast.",
    ),
    "seconds": ColumnSpec(
        "Seconds",
        partial(formatting.format_fixed, decimal_places=1),
        "For the backtest and the forecast.",
    ),
    "fell_back": ColumnSpec(
        "Fell back",
        formatting.format_number,
        "Series that the model could not forecast, which got their recent average.",
    ),
}
LEADERBOARD_FORMATTERS: ColumnFormatters = {spec.heading: spec.formatter for spec in COLUMN_SPECS.values()}
ERROR_FORMATTERS: ColumnFormatters = {"WAPE": formatting.format_percent, "Bias": SIGNED_PERCENT_FORMATTER}
MAX_CHART_LINES = 6
MAIN_COLUMN_COUNT = 5
MIN_VISIBLE_ROWS = 4
MAX_VISIBLE_ROWS = 7
MAX_WORST_SERIES = 200


class LeaderboardTab(QStackedWidget):
    series_requested = Signal(int)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.description_label = create_label()
        self.model_detail_label = create_label(variant="quiet")
        self.stale_banner = Banner()
        self.leaderboard_table = FrameView("Leaderboard", is_sortable=True)
        self.leaderboard_table.frame_model.header_tooltips = {
            spec.heading: spec.tooltip for spec in COLUMN_SPECS.values()
        }
        self.use_model_button = create_button(
            "Use the selected model", lambda: session.select_model(self.leaderboard_table.current_row_label)
        )
        self.all_scores_check = QCheckBox("All scores")
        self.score_chart = BarChart("Error of each model")
        self.step_error_chart = SequenceChart("Error by step ahead")
        self.group_combo = ValueComboBox("Group by")
        self.group_errors_table = FrameView("Error by group", is_sortable=True, stretch_first_column=True)
        self.worst_series_table = FrameView("Worst series", is_sortable=True, stretch_first_column=True)
        self.worst_series_table.setToolTip("Double-click a series to see its chart.")
        self._build_layout()

        self.all_scores_check.toggled.connect(self._show_result)
        self.leaderboard_table.row_selected.connect(self._show_model_details)
        self.group_combo.value_selected.connect(
            lambda: self._show_model_details(self.leaderboard_table.current_row_label)
        )
        self.worst_series_table.activated.connect(
            lambda: self.series_requested.emit(int(self.worst_series_table.current_row_label))
        )
        session.result_changed.connect(DeferredRefresh(self, self._show_result).request_refresh)
        session.config_changed.connect(self._update_stale_banner)

    def _build_layout(self) -> None:
        self._error_breakdown = self._build_error_breakdown()
        header = create_row(
            self.description_label,
            self.all_scores_check,
            self.use_model_button,
            expanding=self.description_label,
        )
        scores_row = create_row()
        scores_row.addWidget(self.leaderboard_table, stretch=1)
        scores_row.addWidget(self.score_chart, stretch=1)
        leaderboard_card = create_card(create_column(header, scores_row, self.model_detail_label))
        result_layout = create_column(
            self.stale_banner, leaderboard_card, self._error_breakdown, expanding=self._error_breakdown
        )
        self.addWidget(EmptyState(self._session.worker, self._session.run_forecast))
        self.addWidget(wrap_layout(result_layout))

    def _build_error_breakdown(self) -> QWidget:
        step_layout = create_column(
            create_label("Error by step ahead", "heading"),
            self.step_error_chart,
            expanding=self.step_error_chart,
        )
        group_header = create_row(
            create_label("Error by", "heading", word_wrap=False), self.group_combo, expanding=self.group_combo
        )
        group_layout = create_column(group_header, self.group_errors_table)
        series_layout = create_column(
            create_label("Series with the most error", "heading"), self.worst_series_table
        )
        card_row = create_row()
        card_row.addWidget(create_card(step_layout), stretch=4)
        card_row.addWidget(create_card(group_layout), stretch=3)
        card_row.addWidget(create_card(series_layout), stretch=4)
        return wrap_layout(card_row)

    def _update_stale_banner(self) -> None:
        message = "These scores are from before the latest changes." if self._session.is_stale else ""
        self.stale_banner.show_message(message, "warning")

    def _show_result(self) -> None:
        result = self._session.final_result
        self.setCurrentIndex(0 if result is None else 1)
        self._update_stale_banner()
        if result is None:
            return
        # Selecting a leaderboard row reads the group column, so its options must be updated first.
        self._populate_group_options(result.history.labels)
        table = _build_leaderboard_table(result)
        shows_all = self.all_scores_check.isChecked()
        self.leaderboard_table.show_frame(
            table.iloc[:, : None if shows_all else MAIN_COLUMN_COUNT], LEADERBOARD_FORMATTERS
        )
        self.leaderboard_table.set_visible_row_count(
            int(np.clip(len(table), MIN_VISIBLE_ROWS, MAX_VISIBLE_ROWS))
        )
        self.score_chart.setVisible(bool(result.backtest.splits) and not shows_all)
        self.score_chart.setFixedHeight(self.leaderboard_table.height())
        self._error_breakdown.setVisible(bool(result.backtest.splits))
        self.description_label.setText(_describe_backtest(result))
        if result.backtest.splits:
            self._draw_step_errors(result)
            self.score_chart.show_bars(_build_score_bars(result))
        self.leaderboard_table.select_row_by_label(result.selected.label)
        self._show_model_details(result.selected.label)

    def _populate_group_options(self, labels: pd.DataFrame) -> None:
        """List the columns of ``labels``, coarsest first, and preserve the selection if it is still valid."""
        columns = sorted(labels, key=lambda column: labels[column].nunique())
        selected_column = self.group_combo.value
        if selected_column not in columns:
            selected_column = next(iter(columns), None)
        self.group_combo.set_options({column: column for column in columns}, selected_column)
        self.group_combo.setEnabled(bool(columns))

    def _draw_step_errors(self, result: ForecastResult) -> None:
        best_results = list(result.successful_results.values())[:MAX_CHART_LINES]
        lines = [
            (model_result.title, result.backtest.compute_wape_by_step(model_result), get_line_color(index))
            for index, model_result in enumerate(best_results)
        ]
        x_label = f"{result.history.period.noun.capitalize()}s ahead"
        self.step_error_chart.show_lines(lines, x_label=x_label, y_label="WAPE, %")

    def _show_model_details(self, label: str) -> None:
        result = self._session.final_result
        if not result:
            return
        model_result = _find_model_result(result, label)
        if not model_result:
            return
        self.use_model_button.setEnabled(bool(model_result.forecast) and model_result is not result.selected)
        self.model_detail_label.setText(_describe_model_result(model_result))
        if not model_result.folds:
            self.group_errors_table.show_frame(pd.DataFrame())
            self.worst_series_table.show_frame(pd.DataFrame())
            return
        group_errors = _build_group_error_table(result, model_result, self.group_combo.value)
        self.group_errors_table.show_frame(group_errors, ERROR_FORMATTERS)
        self.worst_series_table.show_frame(_build_worst_series_table(result, model_result), ERROR_FORMATTERS)


def _find_model_result(result: ForecastResult, label: str) -> ModelResult | None:
    for model_result in result.backtest.model_results:
        if model_result.label == label:
            return model_result
    return None


def _build_leaderboard_table(result: ForecastResult) -> pd.DataFrame:
    """Return one row per model label. The ranking metric is the first column after the model's title."""
    backtest = result.backtest
    titles_by_label = {
        model_result.label: _format_title(model_result, result) for model_result in backtest.model_results
    }
    column_order = list(
        dict.fromkeys([backtest.metric.name, "wape", "gain", "bias", "pinball", *COLUMN_SPECS])
    )
    table = backtest.leaderboard[column_order].rename(columns=lambda column: COLUMN_SPECS[column].heading)
    table.insert(0, "Model", table.index.map(titles_by_label))
    return table


def _build_score_bars(result: ForecastResult) -> list[Bar]:
    """Return the scores of the best models, and that of seasonal naive to compare them with."""
    backtest = result.backtest
    model_results = list(result.successful_results.values())[: MAX_VISIBLE_ROWS - 1]
    if all(each.label != backtest.baseline.label for each in model_results):
        model_results.append(backtest.baseline)
    bars: list[Bar] = []
    for model_result in model_results:
        score = backtest.compute_score(model_result, backtest.metric)
        color = CONCEPT_COLORS["baseline" if model_result is result.selected else "last_year"]
        bars.append((model_result.title, 0, np.nan_to_num(score), backtest.metric.format_score(score), color))
    return bars


def _build_group_error_table(
    result: ForecastResult, model_result: ModelResult, group_column: str | None
) -> pd.DataFrame:
    """If ``group_column`` is None, each series is a group."""
    history = result.history
    group_labels = history.labels[group_column] if group_column else history.series_names
    errors = result.backtest.compute_errors_by_group(model_result, group_labels)
    table = pd.DataFrame({"WAPE": errors["wape"], "Bias": errors["bias"]})
    # The trailing space keeps the heading unique if ``group_column`` is named like an error column.
    table.insert(0, f"{group_column or 'Group'} ", table.index)
    return table


def _build_worst_series_table(result: ForecastResult, model_result: ModelResult) -> pd.DataFrame:
    """Return the ``MAX_WORST_SERIES`` series with the largest error, indexed by series index."""
    history = result.history
    errors = result.backtest.compute_errors_by_group(model_result, range(history.series_count))
    errors = errors[:MAX_WORST_SERIES]
    table = pd.DataFrame({"Error": errors["error"], "WAPE": errors["wape"], "Bias": errors["bias"]})
    table.insert(0, "Series ", [history.series_names[series_index] for series_index in table.index])
    return table


def _describe_model_result(model_result: ModelResult) -> str:
    fitted_model = model_result.forecast.fitted_model if model_result.forecast else None
    sentences = [
        f"It failed: {model_result.failure_message}" if model_result.failure_message else "",
        fitted_model.describe_fit() if fitted_model else "",
        *describe_member_failures(model_result),
        model_result.settings_text,
    ]
    details = " ".join(filter(None, sentences)) or "Default settings."
    return f"{model_result.title}. {details}"


def _describe_backtest(result: ForecastResult) -> str:
    backtest = result.backtest
    if not backtest.splits:
        return describe_accuracy(result)
    period = result.history.period
    windows_text = format_count(len(backtest.splits), "window")
    horizon_text = format_count(backtest.splits[0].panel.horizon, period.noun)
    start_text = formats.format_date(result.history.dates[backtest.period_indices[0]], period)
    description = (
        f"Each model forecast {windows_text} of {horizon_text} from {start_text} on, without "
        f"seeing them. Ranked by {backtest.metric.name.upper()}."
    )
    if any(model_spec.tuning_cutoff for model_spec in result.config.model_specs):
        description += " Periods used for tuning are left out."
    return description


def _format_title(model_result: ModelResult, result: ForecastResult) -> str:
    statuses = []
    if model_result is result.selected:
        statuses.append("in use")
    if model_result.failure_message:
        statuses.append("failed")
    if model_result.member_failures:
        statuses.append(f"{format_count(len(model_result.member_failures), 'member')} failed")
    return f"{model_result.title} ({', '.join(statuses)})" if statuses else model_result.title
