"""Basic widgets and layout helpers. Labels and tooltips render user text as plain text, never as markup."""

import html
from collections.abc import Callable, Iterable
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from desktop_app.state.settings import read_setting, write_setting

# As a child of a row or column, this adds a stretchable spacer, as QBoxLayout.addStretch does.
STRETCH = None
type LayoutChild = QWidget | QLayout | None


def create_label(text: str = "", variant: str = "", word_wrap: bool = True) -> QLabel:
    """``variant`` selects a style: title, section, heading, headline, figure, quiet, error, warning or success."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=word_wrap)
    label.setProperty("kind", variant)
    return label


def set_object_name[Widget: QWidget](widget: Widget, name: str) -> Widget:
    """Set the object name, which style sheet selectors match, and return ``widget``."""
    widget.setObjectName(name)
    return widget


def set_style_variant(widget: QWidget, variant: str) -> None:
    widget.setProperty("kind", variant)
    widget.style().polish(widget)


def format_tooltip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def quote_mnemonics(text: str) -> str:
    """Escape ampersands in ``text``, which would define a keyboard shortcut on a button, tab or menu."""
    return text.replace("&", "&&")


def create_button(text: str, action: Callable[[], Any], is_primary: bool = False) -> QPushButton:
    button = QPushButton(text)
    button.setProperty("kind", "primary" if is_primary else "")
    button.clicked.connect(lambda: action())
    return button


def add_context_action(
    widget: QWidget, text: str, shortcut: QKeySequence.StandardKey, callback: Callable[[], Any]
) -> None:
    """Add an action to the context menu of ``widget``. ``shortcut`` applies while ``widget`` has the focus."""
    action = QAction(text, widget)
    action.setShortcut(shortcut)
    action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
    action.triggered.connect(lambda: callback())
    widget.addAction(action)
    widget.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)


def create_line_edit(name: str, hint: str = "") -> QLineEdit:
    line_edit = set_object_name(QLineEdit(placeholderText=hint, maxLength=200), name)
    line_edit.setAccessibleName(name)
    return line_edit


def _populate_layout(layout: QBoxLayout, children: Iterable[LayoutChild], expanding: LayoutChild) -> None:
    """Add ``children`` to ``layout``. The child ``expanding`` has a stretch factor of 1, and the others 0."""
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(8)
    for child in children:
        stretch_factor = int(child is expanding)
        if child is STRETCH:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch_factor)
        else:
            layout.addWidget(child, stretch_factor)


def create_row(*children: LayoutChild, expanding: LayoutChild = None) -> QHBoxLayout:
    layout = QHBoxLayout()
    _populate_layout(layout, children, expanding)
    return layout


def create_column(*children: LayoutChild, expanding: LayoutChild = None) -> QVBoxLayout:
    layout = QVBoxLayout()
    _populate_layout(layout, children, expanding)
    return layout


def wrap_layout(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_card(layout: QLayout) -> QFrame:
    frame = set_object_name(QFrame(), "card")
    layout.setContentsMargins(14, 12, 14, 12)
    frame.setLayout(layout)
    return frame


def create_tile(value_text: str, caption: str) -> QVBoxLayout:
    value_label = create_label(value_text, "figure", word_wrap=False)
    layout = create_column(value_label, create_label(caption, "quiet"), STRETCH)
    layout.setSpacing(0)
    return layout


def create_splitter(name: str, left_pane: QWidget, right_pane: QWidget, width: int) -> QSplitter:
    """Create a splitter that saves the width of ``left_pane`` in the settings. ``width`` is the default."""
    setting_key = f"widths/{name}"
    splitter = QSplitter(childrenCollapsible=False, handleWidth=8)
    splitter.addWidget(left_pane)
    splitter.addWidget(right_pane)
    splitter.setStretchFactor(1, 1)
    splitter.setSizes([read_setting(setting_key, width), 500])
    splitter.splitterMoved.connect(lambda position, _: write_setting(setting_key, position))
    return splitter


class DeferredRefresh(QObject):
    """Runs ``action`` on request: immediately if ``widget`` is visible, and otherwise when it is next shown."""

    def __init__(self, widget: QWidget, action: Callable[[], Any]) -> None:
        super().__init__(widget)
        self._widget = widget
        self._action = action

    def request_refresh(self) -> None:
        if self._widget.isVisible():
            self._widget.removeEventFilter(self)
            self._action()
        else:
            self._widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self.request_refresh()
        return False


class Page(QFrame):
    def set_page_layout(self, *children: LayoutChild, expanding: LayoutChild = None) -> None:
        self.setObjectName("page")
        layout = create_column(*children, expanding=expanding)
        layout.setContentsMargins(20, 14, 20, 14)
        self.setLayout(layout)


class ScrollPane(QScrollArea):
    """A scroll area whose content can be replaced."""

    def __init__(self, content: QLayout | None = None) -> None:
        super().__init__(widgetResizable=True)
        if content:
            self.set_content(content)

    def set_content(self, content: QLayout) -> None:
        """Replace the content, preserving the scroll position and, by object name, the keyboard focus."""
        scroll_position = self.verticalScrollBar().value()
        focused_widget = self.focusWidget()
        focused_name = focused_widget.objectName() if focused_widget and focused_widget.hasFocus() else ""
        if previous_content := self.takeWidget():
            previous_content.deleteLater()
        content.setContentsMargins(0, 0, 8, 0)
        self.setWidget(wrap_layout(content))
        self.verticalScrollBar().setValue(scroll_position)
        if not focused_name:
            return
        if replacement_widget := self.findChild(QWidget, focused_name):
            replacement_widget.setFocus()


class Banner(QLabel):
    """An inline message, which is hidden while its text is empty."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=True, margin=8)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.hide()

    def show_message(self, text: str, variant: str = "error") -> None:
        set_style_variant(self, variant)
        self.setText(text)
        self.setVisible(bool(text))


class ValueComboBox(QComboBox):
    """A combo box of arbitrary Python values. ``options`` maps each value to its label.

    ``value_selected`` is emitted only for the user's selections, and not for programmatic changes.
    """

    value_selected = Signal(object)

    def __init__(self, name: str, options: dict[Any, str] | None = None, current: Any = None) -> None:
        super().__init__()
        self.setObjectName(name)
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_options(options or {}, current)
        self.activated.connect(lambda _: self.value_selected.emit(self.value))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_options(self, options: dict[Any, str], current: Any) -> None:
        self._values = list(options)
        self.clear()
        self.addItems(list(options.values()))
        self.set_value(current)

    def set_value(self, value: Any) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling a form must not change the values of the combo boxes that pass under the pointer.
        event.ignore()
