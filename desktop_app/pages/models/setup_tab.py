"""The Set up tab, which selects the models to run and edits their hyperparameters."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from core.models.base import Model, ModelFamily
from core.models.pretrained.chronos import Chronos
from core.pipeline.config import ModelSpec, append_model_spec, build_model_specs
from core.pipeline.presets import PRESETS
from core.pipeline.registry import get_model_registry
from desktop_app.pages.models.pretrained_panel import PretrainedPanel
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import (
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.controls.parameter_form import ParameterForm

LABEL_ROLE = Qt.ItemDataRole.UserRole


class SetupTab(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        default_models = [model_class() for model_class in get_model_registry().values()]
        # This includes the unchecked models, so that they retain their settings.
        self._specs_by_label = {spec.label: spec for spec in build_model_specs(*default_models)}
        self._current_spec = self._specs_by_label[session.config.model_specs[0].label]
        self.items_by_label: dict[str, QTreeWidgetItem] = {}

        self.preset_combo = ValueComboBox("Preset", {name: preset.title for name, preset in PRESETS.items()})
        self.preset_combo.setPlaceholderText("Start from a preset…")
        self.model_tree = QTreeWidget()
        self.model_tree.setHeaderHidden(True)
        self.model_tree.setRootIsDecorated(False)
        self.model_tree.setItemsExpandable(False)
        self.model_tree.setIndentation(8)
        self.model_tree.setAccessibleName("Models")
        self._title_label = create_label(variant="figure")
        self._summary_label = create_label(variant="quiet")
        self.parameter_form = ParameterForm()
        self.copy_button = create_button("Add a copy", self._copy_model)
        self.reset_button = create_button("Reset", self._reset_model)
        self.pretrained_panel = PretrainedPanel()
        self._build_layout()

        self.preset_combo.value_selected.connect(self._apply_preset)
        self.model_tree.currentItemChanged.connect(self._handle_current_item_changed)
        self.model_tree.itemChanged.connect(self._handle_check_state_changed)
        self.parameter_form.model_changed.connect(self._handle_model_edited)
        session.config_changed.connect(self._sync_with_config)
        self._sync_with_config()
        self._show_model(self._current_spec.label)

    def _build_layout(self) -> None:
        list_pane = wrap_layout(create_column(self.preset_combo, self.model_tree))
        list_pane.setFixedWidth(240)
        header = create_row(
            self._title_label, self.copy_button, self.reset_button, expanding=self._title_label
        )
        settings_card = create_card(
            create_column(
                header,
                self._summary_label,
                self.parameter_form,
                self.pretrained_panel,
                expanding=self.parameter_form,
            )
        )
        self.setLayout(create_row(list_pane, settings_card, expanding=settings_card))

    def _sync_with_config(self) -> None:
        checked_specs = {spec.label: spec for spec in self._session.config.model_specs}
        self._specs_by_label |= checked_specs
        with QSignalBlocker(self.model_tree):
            if self.items_by_label.keys() != self._specs_by_label.keys():
                self._populate_tree()
            for label, item in self.items_by_label.items():
                check_state = Qt.CheckState.Checked if label in checked_specs else Qt.CheckState.Unchecked
                item.setCheckState(0, check_state)
        if self._specs_by_label[self._current_spec.label].model != self._current_spec.model:
            self._show_model(self._current_spec.label)

    def _populate_tree(self) -> None:
        self.model_tree.clear()
        for family in ModelFamily:
            family_item = QTreeWidgetItem(self.model_tree, [family.value])
            family_item.setFlags(Qt.ItemFlag.ItemIsEnabled)
            font = family_item.font(0)
            font.setBold(True)
            family_item.setFont(0, font)
            for label, spec in sorted(self._specs_by_label.items()):
                if spec.model.family is family:
                    model_item = QTreeWidgetItem(family_item, [spec.title])
                    model_item.setData(0, LABEL_ROLE, label)
                    self.items_by_label[label] = model_item
        self.model_tree.expandAll()
        self.model_tree.setCurrentItem(self.items_by_label[self._current_spec.label])

    def _show_model(self, label: str) -> None:
        self._current_spec = self._specs_by_label[label]
        self._title_label.setText(self._current_spec.title)
        self._summary_label.setText(self._current_spec.model.summary)
        self.parameter_form.set_model(self._current_spec.model)
        self.pretrained_panel.show_status(isinstance(self._current_spec.model, Chronos))
        with QSignalBlocker(self.model_tree):
            self.model_tree.setCurrentItem(self.items_by_label[label])

    def _handle_current_item_changed(self, item: QTreeWidgetItem | None) -> None:
        # A family's heading has no label.
        if item and item.data(0, LABEL_ROLE):
            self._show_model(item.data(0, LABEL_ROLE))

    def _handle_check_state_changed(self, item: QTreeWidgetItem) -> None:
        label = item.data(0, LABEL_ROLE)
        model_specs = tuple(spec for spec in self._session.config.model_specs if spec.label != label)
        if item.checkState(0) == Qt.CheckState.Checked:
            model_specs = (*model_specs, self._specs_by_label[label])
        self._session.update_config(model_specs=model_specs)
        self._show_model(label)

    def _handle_model_edited(self, model: Model) -> None:
        self._current_spec = replace(self._specs_by_label[self._current_spec.label], model=model)
        self._store_spec(self._current_spec)

    def _store_spec(self, updated_spec: ModelSpec) -> None:
        """Store ``updated_spec``. The session's configuration changes only if that model is checked."""
        self._specs_by_label[updated_spec.label] = updated_spec
        model_specs = tuple(self._specs_by_label[spec.label] for spec in self._session.config.model_specs)
        self._session.update_config(model_specs=model_specs)

    def _reset_model(self) -> None:
        model_class = type(self._current_spec.model)
        self._store_spec(ModelSpec(self._current_spec.label, model_class()))
        self._show_model(self._current_spec.label)

    def _copy_model(self) -> None:
        # The copy's label must differ from those of the unchecked models too.
        all_specs = tuple(self._specs_by_label.values())
        appended_spec = append_model_spec(all_specs, self._current_spec.model)[-1]
        copied_spec = replace(appended_spec, tuning_cutoff=self._current_spec.tuning_cutoff)
        self._session.update_config(model_specs=(*self._session.config.model_specs, copied_spec))
        self._show_model(copied_spec.label)

    def _apply_preset(self, preset_name: str) -> None:
        preset = PRESETS[preset_name]
        self._session.update_config(model_specs=preset.model_specs, selected_model=preset.selected_model)
        self._show_model(preset.model_specs[0].label)
        self.preset_combo.setCurrentIndex(-1)
