"""A form that is generated from the declared hyperparameters of any model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QGridLayout, QLabel, QLineEdit, QSpinBox, QWidget

from core.common.notices import InputError
from core.common.parameters import AUTO_KEYWORD, Parameter, get_parameters
from core.models.base import Model
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ScrollPane,
    ValueComboBox,
    create_column,
    create_label,
    create_row,
    format_tooltip,
    set_style_variant,
)

FIELD_WIDTH_PX = 150
LEADING_SECTIONS = ("Model", "Second stage", "Learning")


type _ChangeCallback = Callable[[Any], None]


class ParameterForm(ScrollPane):
    model_changed = Signal(object)

    def set_model(self, model: Model) -> None:
        self._model = model
        grid = QGridLayout()
        grid.setHorizontalSpacing(14)
        grid.setColumnStretch(2, 1)
        parameters = get_parameters(type(model))
        parameters_by_section: dict[str, list[Parameter]] = {section: [] for section in LEADING_SECTIONS}
        for parameter in parameters:
            parameters_by_section.setdefault(parameter.metadata.section, []).append(parameter)
        for section, section_parameters in parameters_by_section.items():
            if section_parameters and section != LEADING_SECTIONS[0]:
                heading = create_label(section, "heading")
                heading.setContentsMargins(0, 10, 0, 0)
                grid.addWidget(heading, grid.rowCount(), 0, 1, 3)
            for parameter in section_parameters:
                self._add_parameter_row(grid, parameter)
        content = grid if parameters else create_label("This model has no settings.")
        self.set_content(create_column(content, STRETCH))

    def _add_parameter_row(self, grid: QGridLayout, parameter: Parameter) -> None:
        row_index = grid.rowCount()
        value = getattr(self._model, parameter.name)
        on_change = partial(self._set_parameter, parameter.name)
        help_label = create_label(parameter.metadata.help, "quiet")
        name_label = create_label(parameter.metadata.label, word_wrap=False)
        name_label.setToolTip(format_tooltip(f"{parameter.name}: {parameter.constraint_description}"))
        grid.addWidget(name_label, row_index, 0)
        if parameter.is_sequence and parameter.choices:
            check_boxes = _create_check_boxes(parameter, value, on_change)
            grid.addLayout(create_row(*check_boxes, help_label, expanding=help_label), row_index, 1, 1, 2)
            return
        editor: QWidget
        if parameter.is_sequence or parameter.is_optional:
            editor = _create_text_editor(parameter, value, on_change, help_label)
        else:
            editor = _create_scalar_editor(parameter, value, on_change)
        editor.setObjectName(parameter.name)
        editor.setAccessibleName(parameter.metadata.label)
        editor.setToolTip(name_label.toolTip())
        editor.setFixedWidth(FIELD_WIDTH_PX)
        grid.addWidget(editor, row_index, 1)
        grid.addWidget(help_label, row_index, 2)

    def _set_parameter(self, name: str, value: Any) -> None:
        self._model = replace(self._model, **{name: value})
        self.model_changed.emit(self._model)


def _create_check_boxes(
    parameter: Parameter, selected_choices: tuple[str, ...], on_change: _ChangeCallback
) -> list[QCheckBox]:
    check_boxes = [QCheckBox(choice) for choice in parameter.choices]

    def handle_toggled() -> None:
        on_change(tuple(check_box.text() for check_box in check_boxes if check_box.isChecked()))

    for check_box in check_boxes:
        check_box.setChecked(check_box.text() in selected_choices)
        check_box.toggled.connect(handle_toggled)
    return check_boxes


def _create_text_editor(
    parameter: Parameter, value: Any, on_change: _ChangeCallback, help_label: QLabel
) -> QLineEdit:
    """Create a field that accepts the command-line syntax. ``help_label`` shows the constraint on invalid text."""
    is_empty_default = value in (None, ()) and value == parameter.default
    line_edit = QLineEdit("" if is_empty_default else parameter.format_value(value))
    line_edit.setPlaceholderText(AUTO_KEYWORD if parameter.is_optional else "none")

    def handle_text_edited(text: str) -> None:
        try:
            on_change(parameter.parse_value(text))
        except InputError:
            help_label.setText(f"Not used: it must be {parameter.constraint_description}.")
            set_style_variant(help_label, "error")
        else:
            help_label.setText(parameter.metadata.help)
            set_style_variant(help_label, "quiet")

    line_edit.textEdited.connect(handle_text_edited)
    return line_edit


def _create_scalar_editor(parameter: Parameter, value: Any, on_change: _ChangeCallback) -> QWidget:
    if parameter.choices:
        options = {choice: choice.replace("_", " ") for choice in parameter.choices}
        combo_box = ValueComboBox(parameter.name, options, value)
        combo_box.value_selected.connect(on_change)
        return combo_box
    if parameter.value_type is bool:
        check_box = QCheckBox()
        check_box.setChecked(value)
        check_box.toggled.connect(on_change)
        return check_box
    spin_box: Any = QSpinBox() if parameter.value_type is int else QDoubleSpinBox(decimals=3)
    spin_box.setRange(parameter.metadata.minimum, parameter.metadata.maximum)
    spin_box.setStepType(QSpinBox.StepType.AdaptiveDecimalStepType)
    spin_box.setGroupSeparatorShown(True)
    spin_box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    spin_box.wheelEvent = lambda event: event.ignore()
    spin_box.setValue(value)
    spin_box.valueChanged.connect(on_change)
    return spin_box
