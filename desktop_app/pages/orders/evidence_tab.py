"""The curve of service level against stock, and the replay beside a rule of weeks of cover."""

from functools import partial

import pandas as pd
from PySide6.QtWidgets import QWidget

from core.analysis.figure import Figure, Graph, Trace
from core.common.formatting import format_compact_number, format_fixed, format_percent
from core.common.progress import Progress
from core.replenishment.evidence import ReplayComparison, compare_with_cover_rules, compute_service_curve
from core.replenishment.orders import OrderPlan
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.charts.figure_card import create_figure_card
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    ScrollPane,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.tables.frame_view import FrameView

REPLAY_NOTE = (
    "Each rule sees only the sales before each order. A rule of cover orders up to that many weeks of the recent "
    "average. Periods that were out of stock are not scored."
)
FIGURE_HEIGHT_PX = 260
CURVE_TITLE = "What service costs in stock"


class EvidenceTab(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._orders: OrderPlan | None = None
        self._worker = Worker(self)
        self._deferred_refresh = DeferredRefresh(self, self._start_job)
        self.summary_label = create_label(variant="heading")
        self.replay_table = FrameView("Replay", stretch_first_column=True)
        self.figures_pane = ScrollPane()
        self.setLayout(
            create_column(
                self.summary_label, self.replay_table, create_label(REPLAY_NOTE, "quiet"), self.figures_pane,
                expanding=self.figures_pane,
            )
        )  # fmt: skip

    def show_orders(self, orders: OrderPlan | None) -> None:
        self._orders = orders
        self._worker.cancel_job()
        self._deferred_refresh.request_refresh()

    def _start_job(self) -> None:
        if not (orders := self._orders):
            return

        def compute_evidence(progress: Progress) -> tuple[ReplayComparison, pd.DataFrame]:
            return compare_with_cover_rules(orders, progress), compute_service_curve(orders, progress)

        self.summary_label.setText("Replaying the last periods…")
        self._worker.start_job(
            compute_evidence, partial(self._show_evidence, orders.has_costs), self._session.failed.emit
        )

    def _show_evidence(self, has_costs: bool, evidence: tuple[ReplayComparison, pd.DataFrame]) -> None:
        replay, curve = evidence
        self.summary_label.setText(replay.summary)
        stock_label = "Average stock at cost" if has_costs else "Average stock in units"
        table = replay.table.rename(columns={"Average stock": stock_label})
        self.replay_table.show_frame(
            table,
            {
                name: format_percent if name.endswith("%") else partial(format_fixed, decimal_places=0)
                for name in table.columns[1:]
            },
        )
        self.replay_table.set_visible_row_count(len(table))
        self.replay_table.setVisible(len(table) > 0)
        levels, fill_rates, stock = (column.to_numpy() for _, column in curve.items())
        low_text, high_text = (format_compact_number(stock[levels == level][0], 3) for level in (90, 99))
        caption = (
            f"A cycle service level of 90% for every item needs {low_text}, and one of 99% needs {high_text}."
        )
        traces = [Trace("Cycle service", levels, stock), Trace("Fill rate", fill_rates, stock)]
        cards = [
            create_figure_card(Figure(CURVE_TITLE, caption, Graph(traces, "Service level, %", stock_label)))
        ]
        if len(table):
            points = table["Fill rate %"].to_numpy(float), table[stock_label].to_numpy(float)
            traces = [
                Trace("Shelfcast", points[0][:1], points[1][:1], "dots"),
                Trace("Weeks of cover", points[0][1:], points[1][1:]),
            ]
            graph = Graph(traces, "Fill rate, %", stock_label)
            cards.append(
                create_figure_card(Figure("The replay", "Lower and further right is better.", graph))
            )
        for card in cards:
            card.setFixedHeight(FIGURE_HEIGHT_PX)
        self.figures_pane.set_content(create_column(create_row(*cards), STRETCH))
