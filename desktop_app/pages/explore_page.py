"""The Explore page, which shows analysis figures by topic for the total, a group or a series."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QGridLayout, QTabBar

from core.analysis.analysis_input import AnalysisInput
from core.analysis.covariates import find_numeric_covariates, iter_covariate_figures
from core.analysis.diagnostics import iter_diagnostic_figures, iter_residual_figures
from core.analysis.figure import Figure
from core.analysis.groups import iter_group_figures
from core.analysis.overview import compute_sales_and_growth, format_key_metrics, iter_overview_figures
from core.analysis.seasonality import iter_seasonality_figures
from core.common.arrays import sum_across_series
from core.common.progress import Progress
from core.pipeline.result import ForecastResult
from core.timeseries.hierarchy import Selection
from desktop_app.pages.series_panel import SeriesPanel
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.theme import theme
from desktop_app.widgets.charts.figure_card import create_figure_card
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    Page,
    ScrollPane,
    ValueComboBox,
    create_card,
    create_column,
    create_label,
    create_row,
    create_splitter,
    create_tile,
    wrap_layout,
)
from desktop_app.widgets.dataset_summary import format_unit_label

type FigureBuilder = Callable[[AnalysisInput], Iterator[Figure]]
FIGURE_BUILDERS_BY_TOPIC: dict[str, FigureBuilder] = {
    "Summary": iter_overview_figures,
    "Seasonality": iter_seasonality_figures,
    "Groups": iter_group_figures,
    "Drivers": iter_covariate_figures,
    "Diagnostics": iter_diagnostic_figures,
    "Model errors": iter_residual_figures,
}
# The topics whose figures compare the groups of a column.
GROUPED_FIGURE_BUILDERS = (iter_overview_figures, iter_group_figures, iter_covariate_figures)
HEADER_TOOLTIPS = {
    "Sales": "Over the whole history.",
    "Growth": "The latest year on the one before; with under 15 months, the second half on the first.",
}
SHORT_HISTORY_MESSAGE = "There is too little history here for these figures."
NO_RESIDUALS_MESSAGE = "These figures need a finished forecast, with at least 12 periods of backtest."
GRID_COLUMN_COUNT = 2
# A metric tile with a longer caption gets twice the stretch factor.
MAX_NARROW_CAPTION_LENGTH = 30


@dataclass(frozen=True, eq=False)
class TopicAnalysis:
    selection_name: str
    # Formatted values by caption.
    summary_metrics: dict[str, str]
    figures: list[Figure]


class ExplorePage(Page):
    """Figures are computed only while the page is visible."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.worker = Worker(self)
        self._deferred_refresh = DeferredRefresh(self, self._start_analysis)
        self.figures: list[Figure] = []
        self.summary_metrics: dict[str, str] = {}
        self._pending_figures: list[Figure] = []
        # One chart is built per iteration of the event loop, so that the window remains responsive.
        self._card_timer = QTimer(self, interval=0)
        self._card_timer.timeout.connect(self._add_next_card)

        self.series_panel = SeriesPanel(session, HEADER_TOOLTIPS)
        self.group_by_combo = ValueComboBox("Compare by")
        self.covariate_combo = ValueComboBox("Driver")
        self.selection_label = create_label(variant="figure")
        self.topic_tab_bar = QTabBar(expanding=False, drawBase=False)
        self.topic_tab_bar.setAccessibleName("Topics")
        for topic in FIGURE_BUILDERS_BY_TOPIC:
            self.topic_tab_bar.addTab(topic)
        self._figure_pane = ScrollPane()
        self._build_layout()

        for signal in (
            self.topic_tab_bar.currentChanged,
            self.group_by_combo.value_selected,
            self.covariate_combo.value_selected,
            session.selection_changed,
            theme.changed,
        ):
            signal.connect(self._deferred_refresh.request_refresh)
        session.dataset_changed.connect(self._handle_dataset_changed)
        session.result_changed.connect(self._handle_result_changed)

    @property
    def is_busy(self) -> bool:
        return self.worker.is_busy or self.series_panel.worker.is_busy or self._card_timer.isActive()

    @property
    def _figure_builder(self) -> FigureBuilder:
        topic = self.topic_tab_bar.tabText(self.topic_tab_bar.currentIndex())
        return FIGURE_BUILDERS_BY_TOPIC[topic]

    def _build_layout(self) -> None:
        self._group_by_field = wrap_layout(
            create_row(create_label("Compare by", word_wrap=False), self.group_by_combo)
        )
        self._covariate_field = wrap_layout(
            create_row(create_label("Driver", word_wrap=False), self.covariate_combo)
        )
        header = create_row(
            create_label("Explore", "title", word_wrap=False),
            self.selection_label,
            self._covariate_field,
            self._group_by_field,
            expanding=self.selection_label,
        )
        header.setSpacing(18)
        self._series_card = create_card(create_column(self.series_panel))
        topic_layout = create_column(self.topic_tab_bar, self._figure_pane, expanding=self._figure_pane)
        body = create_splitter("explore", self._series_card, wrap_layout(topic_layout), width=350)
        self.set_page_layout(header, body, expanding=body)

    def _handle_dataset_changed(self) -> None:
        assert self._session.dataset
        panel = self._session.dataset.panel
        column_options = {column: column for column in panel.labels}
        self.group_by_combo.set_options({None: "Automatic"} | column_options, current=None)
        covariate_options = {covariate.name: covariate.name for covariate in find_numeric_covariates(panel)}
        self.covariate_combo.set_options({None: "The strongest"} | covariate_options, current=None)
        self._series_card.setVisible(panel.series_count > 1)
        self.series_panel.set_source(panel, partial(compute_sales_and_growth, panel))
        self._deferred_refresh.request_refresh()

    def _handle_result_changed(self) -> None:
        # Only the residual figures depend on the forecast.
        if self._figure_builder is iter_residual_figures:
            self._deferred_refresh.request_refresh()

    def _start_analysis(self) -> None:
        session = self._session
        if not session.dataset:
            return
        panel = session.dataset.panel
        selection = session.get_valid_selection(panel)
        figure_builder = self._figure_builder
        self._group_by_field.setVisible(panel.series_count > 1 and figure_builder in GROUPED_FIGURE_BUILDERS)
        self._covariate_field.setVisible(
            figure_builder is iter_covariate_figures and self.covariate_combo.count() > 1
        )
        dataset_input = AnalysisInput(
            panel=panel,
            unit=format_unit_label(session.dataset),
            group_column=self.group_by_combo.value,
            covariate_name=self.covariate_combo.value,
        )
        job = partial(_compute_topic_analysis, figure_builder, dataset_input, selection, session.final_result)
        self.worker.start_job(job, self._show_analysis, session.failed.emit)

    def _show_analysis(self, analysis: TopicAnalysis) -> None:
        self.summary_metrics = analysis.summary_metrics
        self.figures = analysis.figures
        self._pending_figures = list(self.figures)
        self.selection_label.setText(analysis.selection_name)
        self._figure_grid = QGridLayout()
        for column_index in range(GRID_COLUMN_COUNT):
            self._figure_grid.setColumnStretch(column_index, 1)

        message_labels = []
        if not self.figures:
            is_residual_topic = self._figure_builder is iter_residual_figures
            message = NO_RESIDUALS_MESSAGE if is_residual_topic else SHORT_HISTORY_MESSAGE
            message_labels.append(create_label(message, "quiet"))
        tile_row = create_row()
        for caption, value_text in self.summary_metrics.items():
            stretch_factor = 2 if len(caption) > MAX_NARROW_CAPTION_LENGTH else 1
            tile_row.addWidget(create_card(create_tile(value_text, caption)), stretch_factor)
        self._figure_pane.set_content(create_column(*message_labels, tile_row, self._figure_grid, STRETCH))
        self._card_timer.start()

    def _add_next_card(self) -> None:
        if not self._pending_figures:
            self._card_timer.stop()
            return
        figure_index = len(self.figures) - len(self._pending_figures)
        # If the number of figures is odd, the first spans both columns, so that no cell is empty.
        spare_cell_count = len(self.figures) % GRID_COLUMN_COUNT
        if figure_index == 0:
            cell_index = 0
            column_span = 1 + spare_cell_count
        else:
            cell_index = figure_index + spare_cell_count
            column_span = 1
        row_index, column_index = divmod(cell_index, GRID_COLUMN_COUNT)
        card = create_figure_card(self._pending_figures.pop(0))
        self._figure_grid.addWidget(card, row_index, column_index, 1, column_span)


def _compute_topic_analysis(
    figure_builder: FigureBuilder,
    dataset_input: AnalysisInput,
    selection: Selection,
    result: ForecastResult | None,
    progress: Progress,
) -> TopicAnalysis:
    """Restrict ``dataset_input``, which holds all series, to ``selection`` and build its figures."""
    panel = dataset_input.panel
    selection_name = panel.format_selection_name(selection)
    series_mask = panel.build_selection_mask(selection)
    selected_panel = panel if series_mask.all() else panel.select_series(series_mask)
    if np.isnan(selected_panel.period_totals).all():
        return TopicAnalysis(selection_name, summary_metrics={}, figures=[])

    residuals = None
    if figure_builder is iter_residual_figures and result and result.backtest.splits:
        residuals = sum_across_series(
            result.backtest.actuals[series_mask] - result.effective.fold_predictions[series_mask]
        )
    selection_input = replace(dataset_input, panel=selected_panel, residuals=residuals)
    figures = []
    for figure in figure_builder(selection_input):
        progress.check_cancelled()
        figures.append(figure)
    summary_metrics = format_key_metrics(selection_input) if figure_builder is iter_overview_figures else {}
    return TopicAnalysis(selection_name, summary_metrics, figures)
