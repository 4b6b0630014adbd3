"""The Overview page: the headline figures of a forecast, each of which opens the page behind it."""

from functools import partial

import pandas as pd
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLabel, QPushButton, QSizePolicy, QStackedWidget

from core.common.formatting import format_headline_number, format_percent
from core.common.progress import Progress
from core.planning.plan import build_plan
from core.planning.series_classes import get_money_measure
from core.reporting.chart_events import choose_display_period
from core.reporting.overview import (
    CAPTIONS,
    Headline,
    build_forecast_tiles,
    build_movers_table,
    build_orders_tile,
    build_review_tile,
)
from core.reporting.report.blocks import Tile
from core.timeseries.dates import SECOND
from core.timeseries.hierarchy import Selection
from desktop_app.pages.plan.plan_chart import PlanChart
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import (
    Banner,
    DeferredRefresh,
    Page,
    ValueComboBox,
    create_card,
    create_column,
    create_label,
    create_row,
    set_object_name,
    wrap_layout,
)
from desktop_app.widgets.controls.plan_selectors import populate_measure_combo
from desktop_app.widgets.empty_state import EmptyState
from desktop_app.widgets.method_panel import MethodPanel
from desktop_app.widgets.run_status import describe_run_status
from desktop_app.widgets.tables.frame_view import FrameView

PENDING_VALUE = "…"
TILE_HEIGHT_PX = 104
TOOLTIPS = {
    Headline.FORECAST: "The baseline forecast with your overrides. Opens the worksheet.",
    Headline.LAST_YEAR: "Against the same dates last year, like for like. Opens the worksheet with last year.",
    Headline.BUDGET: "Against the budget for the same dates, like for like. Opens the worksheet with the budget.",
    Headline.ERROR: "The misses of each series and period in the backtest, as a share of sales. Opens the leaderboard.",
    Headline.BIAS: "How far the backtest's total was above or below sales. Opens Tracking.",
    Headline.REVIEW: "The series with the largest misses and changes. Opens Review.",
    Headline.ORDERS: "The items to order now. Opens Orders.",
}


class TileButton(QPushButton):
    def __init__(self, headline: Headline) -> None:
        super().__init__()
        set_object_name(self, "tile")
        self.setToolTip(TOOLTIPS[headline])
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(TILE_HEIGHT_PX)
        self.value_label = create_label(variant="headline", word_wrap=False)
        self.note_label = create_label(variant="quiet")
        self.note_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        layout = create_column(
            create_label(CAPTIONS[headline], "quiet"),
            self.value_label,
            self.note_label,
            expanding=self.note_label,
        )
        layout.setContentsMargins(12, 10, 6, 4)
        layout.setSpacing(1)
        self.setLayout(layout)
        for label in self.findChildren(QLabel):
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.show_tile(Tile(CAPTIONS[headline], PENDING_VALUE))

    def show_tile(self, tile: Tile) -> None:
        self.value_label.setText(tile.value)
        self.note_label.setText(tile.note)
        self.setAccessibleName(f"{tile.caption}: {tile.value}. {tile.note}")


class OverviewPage(Page):
    headline_requested = Signal(object)
    series_requested = Signal(int)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.worker = Worker(self)
        self._deferred_refresh = DeferredRefresh(self, self._refresh_content)
        self.tiles = {headline: TileButton(headline) for headline in Headline}
        self.measure_combo = ValueComboBox("Show")
        self.method_panel = MethodPanel(self, session)
        self.status_banner = Banner()
        self._date_label = create_label(variant="quiet")
        self.chart = PlanChart(session)
        self.movers_table = FrameView(
            "Largest movers",
            stretch_first_column=True,
            empty_text="Movers appear once there is a year of history.",
        )
        self.movers_table.setToolTip("Click a series to see its forecast.")
        self.empty_state = EmptyState(session.worker, session.run_forecast)
        self._content_stack = QStackedWidget()
        self._build_layout()

        for headline, tile in self.tiles.items():
            tile.clicked.connect(lambda _=False, headline=headline: self.headline_requested.emit(headline))
        self.chart.date_clicked.connect(lambda: self.headline_requested.emit(Headline.FORECAST))
        for signal in (self.movers_table.clicked, self.movers_table.activated):
            signal.connect(lambda: self.series_requested.emit(int(self.movers_table.current_row_label)))
        self.measure_combo.value_selected.connect(lambda: self._deferred_refresh.request_refresh())
        session.dataset_changed.connect(lambda: self.measure_combo.set_options({}, None))
        session.plan_changed.connect(self._deferred_refresh.request_refresh)
        for signal in (session.worker.busy_changed, session.config_changed, session.result_changed):
            signal.connect(lambda: self.status_banner.show_message(describe_run_status(session), "warning"))

    def _build_layout(self) -> None:
        chart_card = create_card(
            create_column(create_label("All series", "heading"), self.chart, expanding=self.chart)
        )
        self._movers_card = create_card(
            create_column(create_label("Largest movers, on last year", "heading"), self.movers_table)
        )
        lower_row = create_row()
        lower_row.addWidget(chart_card, stretch=2)
        lower_row.addWidget(self._movers_card, stretch=1)
        self._content_stack.addWidget(self.empty_state)
        self._content_stack.addWidget(
            wrap_layout(create_column(create_row(*self.tiles.values()), lower_row, expanding=lower_row))
        )
        header = create_row(
            create_label("Overview", "title", word_wrap=False), self._date_label, self.measure_combo,
            self.method_panel.button, expanding=self._date_label,
        )  # fmt: skip
        header.setSpacing(18)
        self.set_page_layout(
            header, self.method_panel, self.status_banner, self._content_stack, expanding=self._content_stack
        )

    def _refresh_content(self) -> None:
        session = self._session
        self.worker.cancel_job()
        self._content_stack.setCurrentIndex(int(session.result is not None))
        self.measure_combo.setVisible(False)
        self._date_label.clear()
        if not session.result:
            for headline, tile in self.tiles.items():
                tile.show_tile(Tile(CAPTIONS[headline], PENDING_VALUE))
            return
        plan = session.plan or build_plan(session.result, session.plan_config)
        is_first_plan = not self.measure_combo.count()
        populate_measure_combo(self.measure_combo, plan)
        if is_first_plan:
            self.measure_combo.set_value(get_money_measure(plan))
        self.measure_combo.setVisible(self.measure_combo.count() > 1)
        self._movers_card.setVisible(plan.panel.series_count > 1)
        self._date_label.setText(f"Sales up to {formats.format_date(plan.actuals_end - SECOND)}")
        measure = self.measure_combo.value
        self.chart.show_selection(plan, choose_display_period(plan.result.dataset), measure, Selection())
        show_tiles, show_movers = map(self.worker.create_relay, (self._show_tiles, self._show_movers))

        def compute_figures(progress: Progress) -> dict[Headline, Tile]:
            # The quick figures are shown first, because a large panel's orders take seconds.
            show_tiles(build_forecast_tiles(plan, measure))
            show_movers(build_movers_table(plan, measure))
            if plan.result.is_provisional:
                return {}
            progress.check_cancelled()
            show_tiles({Headline.REVIEW: build_review_tile(plan)})
            return {Headline.ORDERS: build_orders_tile(plan, progress)}

        self.worker.start_job(compute_figures, self._show_tiles, session.failed.emit)

    def _show_tiles(self, tiles: dict[Headline, Tile]) -> None:
        for headline, tile in tiles.items():
            self.tiles[headline].show_tile(tile)

    def _show_movers(self, table: pd.DataFrame) -> None:
        formatters = {
            "Change": partial(format_headline_number, signed=True),
            "%": partial(format_percent, signed=True, decimal_places=0),
        }
        table["Change"] = table["Change"].round(0 if table["Change"].abs().max() >= 100 else 2)
        self.movers_table.show_frame(table, dict(formatters))
