"""The description of how a forecast was made, which stays closed until it is asked for."""

from PySide6.QtWidgets import QPushButton, QWidget

from core.common.notices import Notice
from core.reporting.summaries import collect_result_notices, describe_model
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    ScrollPane,
    create_card,
    create_column,
    create_label,
)
from desktop_app.widgets.dataset_summary import build_notice_list

PANEL_HEIGHT_PX = 150


class MethodPanel(QWidget):
    """The owner places ``button``, which opens the panel and counts its notes."""

    def __init__(self, page: QWidget, session: Session) -> None:
        super().__init__()
        self._session = session
        self._worker = Worker(self)
        self.button = QPushButton("Method")
        self.button.setCheckable(True)
        self.button.setToolTip("How this forecast was made and tested.")
        self.text = ""
        self._pane = ScrollPane()
        self.setLayout(create_column(create_card(create_column(self._pane))))
        self.setFixedHeight(PANEL_HEIGHT_PX)
        self.hide()
        self.button.toggled.connect(self.setVisible)
        session.result_changed.connect(DeferredRefresh(page, self._refresh_content).request_refresh)

    def _refresh_content(self) -> None:
        result = self._session.result
        self._worker.cancel_job()
        self.button.setEnabled(result is not None)
        if result:
            self._worker.start_job(
                lambda _: (describe_model(result), collect_result_notices(result)),
                lambda content: self._show_content(*content),
                self._session.failed.emit,
            )
        else:
            self.button.setChecked(False)

    def _show_content(self, text: str, notices: list[Notice]) -> None:
        self.text = text
        self.button.setText(f"Method and notes ({len(notices)})" if notices else "Method")
        layout = create_column(create_label(text))
        if notices:
            layout.addLayout(build_notice_list(notices))
        self._pane.set_content(create_column(layout, STRETCH))
