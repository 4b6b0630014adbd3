"""Step 4: the period, horizon, date range and row filters, and the policies for absent and negative values."""

from typing import Any

import numpy as np
from PySide6.QtCore import QDate, QSignalBlocker, Qt
from PySide6.QtWidgets import QDateEdit, QSpinBox

from core.common.notices import format_count
from core.ingestion.config import WEEKDAYS, AbsentPolicy, ImportConfig, NegativePolicy
from core.ingestion.dataset import Dataset
from core.ingestion.inference.grouping import Grouping
from core.ingestion.reshaping.numbered_periods import FIRST_DATE_FIX
from core.ingestion.submission.forecast_request import MAX_HORIZON
from core.timeseries.calendar import Period
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_row,
)
from desktop_app.wizard.import_preview import ImportPreview
from desktop_app.wizard.row_filter import RowFilter
from desktop_app.wizard.step import StepFormLayout, WizardStep

PERIOD_LABELS = {period: period.noun.capitalize() for period in Period}
# The keys are values of ``ImportConfig.weeks_dated_by_end``.
WEEK_DATE_LABELS = {False: "Its first day", True: "Its last day"}
WEEKDAY_LABELS = {index: name.capitalize() for index, name in enumerate(WEEKDAYS)}
ABSENT_POLICY_LABELS = {policy: policy.label.capitalize() for policy in AbsentPolicy}
NEGATIVE_POLICY_LABELS = {NegativePolicy.KEEP: "Kept (returns, losses)", NegativePolicy.ZERO: "Set to zero"}


class TimeStep(WizardStep):
    """Updates its widgets instead of rebuilding them, so that a new preview does not interrupt an edit."""

    title = "Time and filters"
    prompt = "How far ahead, in what periods, and from which part of the history?"

    def __init__(self) -> None:
        super().__init__()
        self._form = StepFormLayout()
        self.grouping_combo = self._form.add_combo_box(
            "Suggested", options={}, current_value=None, on_selected=self._set_grouping
        )
        self.grouping_combo.setPlaceholderText("Your own grouping")
        self._add_first_date_field()
        self.period_combo = self._form.add_combo_box(
            "Period", options=PERIOD_LABELS, current_value=None, on_selected=self._set_period
        )
        self.week_end_combo = self._add_option_combo(
            "weeks_dated_by_end", "A week's date is", WEEK_DATE_LABELS
        )
        self.week_start_combo = self._add_option_combo("week_start", "Weeks start on", WEEKDAY_LABELS)
        self._add_horizon_field()
        self.absent_combo = self._add_option_combo("absent", "An absent row means", ABSENT_POLICY_LABELS)
        self.negatives_combo = self._add_option_combo(
            "negatives", "Negative values are", NEGATIVE_POLICY_LABELS
        )
        self._add_date_range_field()
        self.row_filter = RowFilter()
        self.row_filter.filters_changed.connect(self.import_config_changed)
        prompt_label = create_label(self.prompt, "quiet")
        self.set_content(create_column(prompt_label, self._form, self.row_filter, expanding=self.row_filter))

    def show_preview(self, preview: ImportPreview) -> None:
        import_config = preview.import_config
        dataset = preview.dataset
        self._update_period_fields(import_config, dataset)
        self._update_first_date_field(preview)
        self._update_grouping_field(import_config, dataset)
        self.absent_combo.set_value(import_config.absent)
        self.negatives_combo.set_value(import_config.negatives)
        if dataset:
            self._update_horizon_field(dataset)
            _set_date_silently(self.start_date_edit, import_config.start or dataset.first_date)
            _set_date_silently(self.end_date_edit, import_config.end or dataset.last_date)
            self.row_filter.set_options(dataset.filter_choices, import_config)
        self.row_filter.setVisible(bool(self.row_filter.values_by_column))

    def _add_option_combo(self, option_name: str, label_text: str, options: dict[Any, str]) -> ValueComboBox:
        """Add a combo box that sets the ImportConfig field ``option_name``."""
        return self._form.add_combo_box(
            label_text,
            options=options,
            current_value=None,
            on_selected=lambda value: self.emit_config_changes(**{option_name: value}),
        )

    def _add_first_date_field(self) -> None:
        self.first_date_edit = self._create_date_edit("first_date", "First period's date")
        self.use_date_button = create_button(
            "Use this date", lambda: self.first_date_edit.dateChanged.emit(self.first_date_edit.date())
        )
        self._first_date_row = create_row(
            self.first_date_edit, self.use_date_button, expanding=self.first_date_edit
        )
        self._form.add_field("The first period starts", self._first_date_row)

    def _add_horizon_field(self) -> None:
        self.horizon_spin_box = QSpinBox(minimum=1, maximum=MAX_HORIZON)
        self.horizon_spin_box.setAccessibleName("Horizon")
        self.horizon_spin_box.valueChanged.connect(lambda horizon: self.emit_config_changes(horizon=horizon))
        self._form.add_field("Forecast ahead", self.horizon_spin_box)

    def _add_date_range_field(self) -> None:
        self.start_date_edit = self._create_date_edit("start", "History start")
        self.end_date_edit = self._create_date_edit("end", "History end")
        row = create_row(
            self.start_date_edit, create_label("to", word_wrap=False), self.end_date_edit, STRETCH
        )
        self._form.add_field("Use history from", row)

    def _create_date_edit(self, option_name: str, accessible_name: str) -> QDateEdit:
        """Create an editor that sets the ImportConfig field ``option_name`` to an ISO date."""
        date_edit = QDateEdit()
        date_edit.setCalendarPopup(True)
        date_edit.setDisplayFormat(formats.get_date_pattern())
        date_edit.setKeyboardTracking(False)
        date_edit.setAccessibleName(accessible_name)
        date_edit.dateChanged.connect(
            lambda date: self.emit_config_changes(**{option_name: date.toString(Qt.DateFormat.ISODate)})
        )
        return date_edit

    def _set_grouping(self, grouping: Grouping) -> None:
        self.emit_config_changes(by=grouping.by, period=grouping.period, horizon=None)

    def _set_period(self, period: Period) -> None:
        self.emit_config_changes(period=period, horizon=None)

    def _update_period_fields(self, import_config: ImportConfig, dataset: Dataset | None) -> None:
        has_weekly_rows = bool(dataset and dataset.has_weekly_rows)
        is_week_based = bool(dataset and dataset.panel.period.is_week_based)
        self.period_combo.set_value(import_config.period)
        self.week_end_combo.set_value(import_config.weeks_dated_by_end)
        self._form.setRowVisible(self.week_end_combo, has_weekly_rows)
        self.week_start_combo.set_value(import_config.week_start)
        self._form.setRowVisible(self.week_start_combo, is_week_based and not has_weekly_rows)

    def _update_first_date_field(self, preview: ImportPreview) -> None:
        first_date = preview.import_config.first_date
        notices = preview.dataset.notices if preview.dataset else ()
        fixes = [*preview.suggested_fixes, *(fix for notice in notices for fix in notice.suggested_fixes)]
        has_numbered_periods = bool(first_date) or FIRST_DATE_FIX in fixes
        self._form.setRowVisible(self._first_date_row, has_numbered_periods)
        self.use_date_button.setVisible(not first_date)
        default_date = f"{QDate.currentDate().year() - 1}-01-01"
        _set_date_silently(self.first_date_edit, first_date or default_date)

    def _update_grouping_field(self, import_config: ImportConfig, dataset: Dataset | None) -> None:
        groupings = dataset.suggested_groupings if dataset else ()
        matching_groupings = (
            grouping
            for grouping in groupings
            if grouping.by == import_config.by and grouping.period == import_config.period
        )
        options = {grouping: _describe_grouping(grouping) for grouping in groupings}
        self.grouping_combo.set_options(options, next(matching_groupings, None))
        self._form.setRowVisible(self.grouping_combo, bool(groupings))

    def _update_horizon_field(self, dataset: Dataset) -> None:
        with QSignalBlocker(self.horizon_spin_box):
            self.horizon_spin_box.setSuffix(f" {dataset.panel.period.noun}s")
            if self.horizon_spin_box.value() != dataset.horizon:
                self.horizon_spin_box.setValue(dataset.horizon)


def _set_date_silently(date_edit: QDateEdit, date: str | np.datetime64) -> None:
    """Show ``date`` without its time of day, and without emitting ``dateChanged``."""
    with QSignalBlocker(date_edit):
        date_edit.setDate(QDate.fromString(str(date)[:10], Qt.DateFormat.ISODate))


def _describe_grouping(grouping: Grouping) -> str:
    if not grouping.by:
        return f"One total, by {grouping.period.noun}"
    series_text = format_count(grouping.series, "series", "series")
    return f"By {grouping.by[0]} and {grouping.period.noun} ({series_text})"
