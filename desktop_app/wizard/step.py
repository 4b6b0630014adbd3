"""The base class and the form layout of the wizard's steps."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QLayout, QWidget

from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    ScrollPane,
    ValueComboBox,
    create_column,
    create_label,
    format_tooltip,
)
from desktop_app.wizard.import_preview import ImportPreview

MAX_LABEL_WIDTH_PIXELS = 220


class WizardStep(ScrollPane):
    """Shows an ImportPreview, and emits the options that the user changes."""

    title: str
    prompt: str
    # The arguments map field names of ImportConfig and ParseOptions, respectively, to their changes.
    import_config_changed = Signal(object)
    parse_options_changed = Signal(object)
    # The argument is the name of the table whose options are being edited.
    file_focused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._deferred_refresh = DeferredRefresh(self, self._rebuild_content)

    def show_preview(self, preview: ImportPreview) -> None:
        self.import_preview = preview
        self._deferred_refresh.request_refresh()

    def build_content(self) -> QLayout:
        raise NotImplementedError

    def emit_config_changes(self, **changes: Any) -> None:
        """Emit ``changes``, whose keywords must be field names of ImportConfig."""
        self.import_config_changed.emit(changes)

    def _rebuild_content(self) -> None:
        self.set_content(create_column(create_label(self.prompt, "quiet"), self.build_content(), STRETCH))


class StepFormLayout(QFormLayout):
    def __init__(self) -> None:
        super().__init__()
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.setHorizontalSpacing(14)

    def add_heading(self, text: str) -> None:
        heading_label = create_label(text, "heading")
        heading_label.setContentsMargins(0, 8, 0, 0)
        self.addRow(heading_label)

    def add_field(self, label_text: str, field: QWidget | QLayout) -> None:
        """Add a row for ``field``. A long ``label_text`` is elided, and its tooltip has the full text."""
        label = create_label(word_wrap=False)
        metrics = label.fontMetrics()
        label.setText(metrics.elidedText(label_text, Qt.TextElideMode.ElideMiddle, MAX_LABEL_WIDTH_PIXELS))
        label.setToolTip(format_tooltip(label_text))
        self.addRow(label, field)

    def add_combo_box(
        self,
        label_text: str,
        options: dict[Any, str],
        current_value: Any,
        on_selected: Callable[[Any], None],
        object_name: str = "",
    ) -> ValueComboBox:
        """Add a row with a combo box, whose ``object_name`` defaults to ``label_text``."""
        combo_box = ValueComboBox(object_name or label_text, options, current_value)
        combo_box.value_selected.connect(on_selected)
        self.add_field(label_text, combo_box)
        return combo_box
