"""Shows the closed figures that an update would change, and lets the user decide."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPushButton

from core.common.formatting import format_fixed
from core.ingestion.config import RestatementPolicy
from core.services.projects import POLICY_LABELS, Update
from desktop_app.widgets.controls.basics import (
    STRETCH,
    Page,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.tables.frame_view import FrameView

MAX_LISTED_FIGURES = 1000


class RestatementPage(Page):
    # The argument is the Update.
    update_selected = Signal(object)
    cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._updates: dict[RestatementPolicy, Update] = {}
        self.buttons: dict[RestatementPolicy, QPushButton] = {
            policy: create_button(label, partial(self._select_update, policy))
            for policy, label in POLICY_LABELS.items()
        }
        self._labels = {policy: create_label(variant="quiet") for policy in POLICY_LABELS}
        self._cards = {
            policy: create_card(create_column(self.buttons[policy], self._labels[policy], STRETCH))
            for policy in POLICY_LABELS
        }
        self.figure_view = FrameView("Restated figures")
        self.cancel_button = create_button("Cancel the update", self._cancel_update)
        self.set_page_layout(
            create_label("The new files change closed periods", "title"),
            create_label("Nothing has changed yet. The largest differences come first."),
            self.figure_view,
            create_row(*self._cards.values()),
            create_row(self.cancel_button, STRETCH),
            expanding=self.figure_view,
        )

    def show_updates(self, updates: dict[RestatementPolicy, Update]) -> None:
        self._updates = updates
        for policy, card in self._cards.items():
            card.setVisible(policy in updates)
            self._labels[policy].setText(updates[policy].describe_changes() if policy in updates else "")
        figures = updates["replace"].restated_figures[:MAX_LISTED_FIGURES]
        format_amount = partial(format_fixed, decimal_places=2)
        self.figure_view.show_frame(figures, {"Old": format_amount, "New": format_amount})

    def _select_update(self, policy: RestatementPolicy) -> None:
        updates, self._updates = self._updates, {}
        self.update_selected.emit(updates[policy])

    def _cancel_update(self) -> None:
        self._updates = {}
        self.cancelled.emit()
