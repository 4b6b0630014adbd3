"""The Data page, which summarises the loaded dataset and plots its total."""

from PySide6.QtCore import Signal

from desktop_app.state.session import Session
from desktop_app.widgets.charts.time_chart import TimeChart
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    Page,
    ScrollPane,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.dataset_summary import build_summary_layout, draw_total


class DataPage(Page):
    directory_requested = Signal()
    wizard_requested = Signal()
    fix_selected = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._summary_pane = ScrollPane()
        self._total_chart = TimeChart("Total sales")
        self.wizard_button = create_button("Change how the files are read…", self.wizard_requested.emit)

        summary_card = create_card(create_column(self._summary_pane))
        summary_card.setFixedWidth(480)
        chart_card = create_card(create_column(self._total_chart))
        header = create_row(
            create_label("Data", "title"),
            STRETCH,
            self.wizard_button,
            create_button("Open another folder…", self.directory_requested.emit),
        )
        body = create_row(summary_card, chart_card, expanding=chart_card)
        self.set_page_layout(header, body, expanding=body)
        session.dataset_changed.connect(DeferredRefresh(self, self._show_dataset).request_refresh)

    def _show_dataset(self) -> None:
        if dataset := self._session.dataset:
            self._summary_pane.set_content(build_summary_layout(dataset, self.fix_selected.emit))
            draw_total(self._total_chart, dataset)
