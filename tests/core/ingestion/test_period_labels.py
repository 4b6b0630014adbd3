"""Month names in any language, numbered weeks, and fiscal periods."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date

from core.common.progress import Progress
from core.ingestion.tables.date_parser import parse_dates
from core.pipeline.planning_config import PlanConfig
from core.planning.plan import build_plan
from core.reporting.tables import build_totals_table
from core.storage.project_file import open_project, save_project
from core.timeseries.calendar import Period
from tests.helpers import build_project_state, load_directory, run_seasonal_naive, write_csv_files

DAYS = pd.date_range("2024-01-13", periods=12, freq="31D")
LANGUAGES = ["ru", "pl", "hr", "cs", "tr", "el", "fi", "sv", "hu", "ca", "uk", "id", "hi", "ar", "es", "fr"]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("pattern", ["d MMMM y", "d MMM y", "EEEE, d MMMM y"])
def test_parse_dates_with_cldr_names_matches_babel(language, pattern):
    texts = [format_date(day, pattern, language) for day in DAYS]
    np.testing.assert_array_equal(parse_dates(texts, "dmy"), DAYS)


def test_calendar_names_file_matches_babel():
    script = runpy.run_path(str(Path(__file__).parents[3] / "packaging" / "make_calendar_names.py"))
    assert json.loads(script["OUTPUT_PATH"].read_bytes())["pl"] == script["collect_calendar_names"]("pl")


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05 14:00:00 GMT",
        "Mar 5, 2024 2:00:00 p.m. PST",
        "Tue Mar 5 14:00:00 UTC 2024",
        "2024年3月5日 14:00",
    ],
)
def test_parse_dates_with_a_zone_name_keeps_the_wall_clock(text):
    assert parse_dates([text], "dmy")[0] == np.datetime64("2024-03-05T14:00")


@pytest.mark.parametrize("pattern", ["%G%V", "%G-%V", "%V.%G", "KW %V/%G", "%G Wk %V"])
def test_load_with_year_and_week_labels_gives_iso_weeks(tmp_path, pattern):
    weeks = pd.date_range("2020-10-05", periods=70, freq="7D")
    sales = pd.DataFrame({"date": weeks.strftime(pattern), "sales": np.arange(70) % 9 + 20})
    panel = load_directory(write_csv_files(tmp_path, sales=sales)).panel
    np.testing.assert_array_equal(panel.dates[:70], weeks)


def test_load_with_excel_week_numbers_joins_the_two_parts_of_the_new_year_week(tmp_path):
    days = pd.Series(pd.date_range("2021-01-04", "2023-06-04"))
    weeks = (
        days.dt.day_of_year - 1 + (days - pd.to_timedelta(days.dt.day_of_year - 1, "D")).dt.day_of_week
    ) // 7 + 1
    sales = days.groupby(days.dt.year.astype(str) + "-W" + weeks.astype(str).str.zfill(2)).count()
    panel = load_directory(
        write_csv_files(tmp_path, sales=sales.rename_axis("date").reset_index(name="sales"))
    ).panel
    np.testing.assert_array_equal(panel.values, np.full((1, 126), 7))


def test_load_with_week_numbers_that_restart_continues_past_the_year_end(tmp_path):
    text = "item,Week 51,Week 52,Week 1,Week 2\nA,5,6,7,8\n"
    panel = load_directory(write_csv_files(tmp_path, sales=text), first_date="2025-12-15").panel
    np.testing.assert_array_equal(panel.values, [[5, 6, 7, 8]])


@pytest.mark.parametrize(
    ("period_count", "first_date", "expected_period", "expected_next_date"),
    [
        (12, None, Period.MONTH, "2025-01-01"),
        (12, "2022-07-01", Period.MONTH, "2024-07-01"),
        (13, "2023-01-01", Period.FOUR_WEEKS, "2024-12-29"),
    ],
)
def test_load_with_fiscal_labels_dates_them(
    tmp_path, period_count, first_date, expected_period, expected_next_date
):
    labels = [f"FY{year} P{number:02}" for year in (23, 24) for number in range(1, period_count + 1)]
    write_csv_files(tmp_path, sales=pd.DataFrame({"period": labels, "sales": 100}))
    panel = load_directory(tmp_path, first_date=first_date).panel
    assert (panel.period, panel.dates[panel.history_length]) == (
        expected_period,
        np.datetime64(expected_next_date),
    )


@pytest.mark.parametrize("pattern", [(4, 5, 4) * 4, (4,) * 13])
def test_forecast_of_a_retail_calendar_follows_each_period_length_and_survives_saving(tmp_path, pattern):
    # The year that ends on 3 February 2024 has 53 weeks.
    week_counts = np.tile(pattern, 5)
    week_counts[3 * len(pattern) - 1] += 1
    end_dates = np.datetime64("2021-01-30") + (7 * week_counts.cumsum()).astype("m8[D]")
    history_length = 3 * len(pattern)
    sales = pd.DataFrame({"date": end_dates, "sales": 100 * week_counts})[:history_length]
    plan = build_plan(
        run_seasonal_naive(load_directory(write_csv_files(tmp_path, sales=sales))), PlanConfig()
    )
    future = slice(history_length, history_length + len(pattern))
    np.testing.assert_allclose(plan.values[0], 100 * week_counts[future])

    path = save_project(build_project_state(plan), tmp_path / "plan.shelfcast", Progress())
    np.testing.assert_array_equal(
        open_project(path, Progress()).dataset.panel.dates[future], end_dates[future]
    )
    if len(pattern) == 12:
        assert build_totals_table(plan).query("period == 'quarter'").forecast.tolist() == [1300] * 4
