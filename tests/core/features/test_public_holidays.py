from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.features.public_holidays import HolidayConfig, add_holidays, build_calendar_notices
from tests.helpers import generate_weekly_pattern, make_panel


def test_add_holidays_with_country_column_masks_series_by_country():
    panel = make_panel(generate_weekly_pattern(3), 7)
    panel = replace(panel, keys=pd.DataFrame({"Country": ["United States", "DE", "Atlantis"]}))
    events = {event.name: event for event in add_holidays(panel, HolidayConfig()).events}
    assert events["Independence Day"].series_mask.tolist() == [True, False, False]
    assert np.datetime64("2022-10-03") in events["German Unity Day"].dates


def test_add_holidays_with_country_name_and_custom_events_adds_both():
    panel = make_panel(generate_weekly_pattern(1), 7)
    config = HolidayConfig("france", custom_events=(("Sale", "2022-02-01"), ("Sale", "2022-03-01")))
    events = {event.name: event for event in add_holidays(panel, config).events}
    assert len(events["Sale"].dates) == 2
    assert events["National Day"].series_mask is None


def test_add_holidays_with_unknown_country_raises_input_error():
    panel = make_panel(generate_weekly_pattern(1), 7)
    with pytest.raises(InputError, match="“Atlantis” is neither a country"):
        add_holidays(panel, HolidayConfig("Atlantis"))


def make_labelled_panel(column, values):
    panel = make_panel(generate_weekly_pattern(len(values)), 7)
    return replace(panel, keys=pd.DataFrame({column: values}))


def get_event_dates(country, year):
    """Return the ISO dates in ``year`` of each public holiday of ``country``, by name."""
    panel = make_panel(np.ones((1, 7 * 365)), 7)
    return {
        event.name: [str(day) for day in event.dates if str(day).startswith(str(year))]
        for event in add_holidays(panel, HolidayConfig(country)).events
    }


@pytest.mark.parametrize(
    ("country", "year", "name", "expected_dates"),
    [
        ("US", 2026, "Independence Day", ["2026-07-03", "2026-07-04"]),
        ("KR", 2024, "Children's Day", ["2024-05-05", "2024-05-06"]),
        ("England", 2024, "Easter Monday", ["2024-04-01"]),
    ],
)
def test_add_holidays_lists_actual_and_observed_dates_under_one_name(country, year, name, expected_dates):
    assert get_event_dates(country, year)[name] == expected_dates


def test_add_holidays_lists_estimated_date_under_confirmed_name():
    dates_by_name = get_event_dates("AE", 2029)
    assert dates_by_name["Eid al-Fitr"] == ["2029-02-14"]
    assert not [name for name in dates_by_name if "estimated" in name]


def test_add_holidays_with_subdivision_column_shares_national_events():
    panel = make_labelled_panel("country", ["Bavaria", "DE-HH", "Deutschland", "Bayern"])
    events = add_holidays(panel, HolidayConfig()).events
    assert [event.series_mask.tolist() for event in events if event.name == "Epiphany"] == [
        [True, False, False, True]
    ]
    assert [event.series_mask.all() for event in events if event.name == "German Unity Day"] == [True]


def test_build_calendar_notices_with_mostly_unknown_values_names_them_and_keeps_known_calendar():
    panel = make_labelled_panel("Country", ["France", "Atlantis", "Export", "Export", None])
    (notice,) = build_calendar_notices(panel, HolidayConfig())
    assert "“Atlantis”, “Export” in the column “Country”, which leaves 3 series" in notice.message
    assert add_holidays(panel, HolidayConfig()).events[0].series_mask.tolist() == [True] + [False] * 4


@pytest.mark.parametrize(
    ("column", "values", "country", "notice_count"),
    [
        ("country", ["UAE", "Czech Republic"], "auto", 0),
        ("country", ["Atlantis"], "none", 0),
        ("country", ["Atlantis"], "DE", 0),
        ("destination", ["Depot", "Export", "France"], "auto", 0),
        ("destination", ["Depot", "Export", "France"], "Destination", 1),
    ],
)
def test_build_calendar_notices_reports_only_column_in_use(column, values, country, notice_count):
    assert (
        len(build_calendar_notices(make_labelled_panel(column, values), HolidayConfig(country)))
        == notice_count
    )
