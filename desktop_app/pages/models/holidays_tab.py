"""The Holidays tab, which selects the region of the public holidays and edits custom events."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from PySide6.QtWidgets import QLineEdit, QWidget

from core.features.country_names import get_country_names
from core.features.holiday_regions import HolidayRegion, find_region, get_subdivision_names
from core.features.public_holidays import (
    AUTO_COUNTRY,
    NO_COUNTRY,
    HolidayConfig,
    build_calendar_notices,
    find_country_column,
)
from core.ingestion.dataset import Dataset
from core.timeseries.panel import Panel
from desktop_app.state.session import Session
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import (
    DeferredRefresh,
    ValueComboBox,
    create_button,
    create_card,
    create_column,
    create_label,
    create_row,
)
from desktop_app.widgets.controls.date_edit import DateEdit
from desktop_app.widgets.tables.frame_view import FrameView


class HolidaysTab(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        # The inputs of the last refresh. A change to any other setting does not rebuild the tables.
        self._displayed_inputs: tuple[Dataset, HolidayConfig] | None = None

        self.country_combo = ValueComboBox("Country")
        self.subdivision_combo = ValueComboBox("Subdivision")
        self.notice_label = create_label(variant="warning")
        self.name_edit = QLineEdit(placeholderText="Name, such as Town festival")
        self.name_edit.setAccessibleName("Event name")
        self.date_edit = DateEdit("Event date")
        self.add_button = create_button("Add", self._add_event)
        self.remove_button = create_button("Remove the selected", self._remove_selected_event)
        self.custom_events_table = FrameView(
            "Your holidays",
            stretch_first_column=True,
            empty_text="Type a name and a date above, and press Add.",
        )
        self.all_events_table = FrameView(
            "All holidays",
            is_sortable=True,
            stretch_first_column=True,
            empty_text="Choose a country, or add your own holidays.",
        )
        self._build_layout()

        for combo in (self.country_combo, self.subdivision_combo):
            combo.value_selected.connect(lambda country: self._update_holidays(country=country))
        self.name_edit.returnPressed.connect(self._add_event)
        session.config_changed.connect(DeferredRefresh(self, self._show_holidays).request_refresh)

    def _build_layout(self) -> None:
        hint = "Give each past and future date under the same name, so that its effect can be learnt."
        editor_layout = create_column(
            create_label("Public holidays", "heading"),
            self.country_combo,
            self.subdivision_combo,
            self.notice_label,
            create_label("Your own holidays", "heading"),
            create_label(hint, "quiet"),
            create_row(self.name_edit, self.date_edit, self.add_button, expanding=self.name_edit),
            self.custom_events_table,
            self.remove_button,
        )
        summary_layout = create_column(
            create_label("What the models will use", "heading"), self.all_events_table
        )
        self.setLayout(create_row(create_card(editor_layout), create_card(summary_layout)))

    def _update_holidays(self, **changes: Any) -> None:
        """``changes`` are fields of HolidayConfig."""
        self._session.update_config(holidays=replace(self._session.config.holidays, **changes))

    def _add_event(self) -> None:
        if name := self.name_edit.text().strip():
            new_event = (name, str(self.date_edit.selected_date))
            unique_events = {*self._session.config.holidays.custom_events, new_event}
            self._update_holidays(custom_events=tuple(sorted(unique_events)))
        self.name_edit.setFocus()

    def _remove_selected_event(self) -> None:
        events = self._session.config.holidays.custom_events
        selected_index = self.custom_events_table.current_row_label
        remaining_events = tuple(event for index, event in enumerate(events) if index != selected_index)
        self._update_holidays(custom_events=remaining_events)

    def _show_holidays(self) -> None:
        dataset = self._session.dataset
        config = self._session.config
        if not dataset or self._displayed_inputs == (dataset, config.holidays):
            return
        self._displayed_inputs = (dataset, config.holidays)
        self._show_region(dataset.panel, config.holidays)
        custom_events = pd.DataFrame(list(config.holidays.custom_events), columns=["Event", "Date"])
        self.custom_events_table.show_frame(custom_events, {"Date": formats.format_date})
        self.remove_button.setEnabled(bool(config.holidays.custom_events))
        panel_with_events = self._session.forecast_service.get_forecast_cache(config).panel
        self.all_events_table.show_frame(_build_event_table(panel_with_events))

    def _show_region(self, panel: Panel, config: HolidayConfig) -> None:
        # A project from the command line can hold a column or any spelling of a region.
        country = config.country
        is_region = country not in (AUTO_COUNTRY, NO_COUNTRY) and not find_country_column(panel, country)
        region = find_region(country) if is_region else None
        self.country_combo.set_options(
            _build_country_options(panel, country), region.country_code if region else country
        )
        subdivision_options = _build_subdivision_options(region.country_code) if region else {}
        self.subdivision_combo.set_options(subdivision_options, region.code if region else None)
        self.subdivision_combo.setVisible(len(subdivision_options) > 1)
        notices = build_calendar_notices(panel, config)
        self.notice_label.setText(" ".join(notice.message for notice in notices))
        self.notice_label.setVisible(bool(notices))


def _build_country_options(panel: Panel, selected_country: str) -> dict[str, str]:
    """Return labels by value of ``HolidayConfig.country``. Without a country column, "auto" means no holidays."""
    options = {
        country: f"Each series' country, from the column {column}"
        for country in dict.fromkeys((AUTO_COUNTRY, selected_country))
        if (column := find_country_column(panel, country))
    }
    if AUTO_COUNTRY in options:
        options[NO_COUNTRY] = "None"
    else:
        options[AUTO_COUNTRY] = "None: choose a country"
    return options | dict(sorted(get_country_names().items(), key=itemgetter(1)))


def _build_subdivision_options(country_code: str) -> dict[str, str]:
    """Return labels by region code, starting with the whole country."""
    subdivisions = sorted(get_subdivision_names(country_code).items(), key=itemgetter(1))
    options = {HolidayRegion(country_code, code).code: name for code, name in subdivisions}
    return {country_code: "National holidays only"} | options


def _build_event_table(panel: Panel) -> pd.DataFrame:
    """Count the series, history periods and future periods of each event that occurs within ``panel``."""
    rows = []
    for event in panel.events:
        period_numbers = np.unique(panel.calendar.compute_period_numbers(event.dates))
        period_indices = period_numbers - panel.first_period_number
        is_history = (period_indices >= 0) & (period_indices < panel.history_length)
        is_future = (period_indices >= panel.history_length) & (period_indices < len(panel.period_numbers))
        if is_history.any() or is_future.any():
            series_count = panel.series_count if event.series_mask is None else event.series_mask.sum()
            rows.append((event.name, series_count, is_history.sum(), is_future.sum()))
    return pd.DataFrame(rows, columns=["Holiday", "Series", "In the history", "Ahead"])
