"""Asks the question that ambiguous files raise, with its answers side by side."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from core.common.notices import AmbiguousInputError, Answer
from desktop_app.widgets.controls.basics import (
    create_card,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.data_health import create_fix_buttons


class QuestionPanel(QWidget):
    # The argument is the SuggestedFix of the answer.
    answer_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.question_label = create_label(variant="heading")
        self._answer_row = QWidget()
        self._layout = create_column(self.question_label, self._answer_row)
        self.setLayout(self._layout)
        self.hide()

    def show_question(self, question: AmbiguousInputError | None) -> None:
        self.setVisible(question is not None)
        self.question_label.setText(question.question if question else "")
        answer_row = wrap_layout(
            create_row(*map(self._create_answer_card, question.suggested_answers if question else ()))
        )
        self._layout.replaceWidget(self._answer_row, answer_row)
        self._answer_row.setParent(None)
        self._answer_row.deleteLater()
        self._answer_row = answer_row

    def _create_answer_card(self, suggested_answer: Answer) -> QFrame:
        buttons = create_fix_buttons((suggested_answer.fix,), self.answer_selected.emit)
        sample_text = f"For example {'; '.join(suggested_answer.samples)}" if suggested_answer.samples else ""
        return create_card(
            create_column(
                *buttons, create_label(suggested_answer.total_text), create_label(sample_text, "quiet")
            )
        )
