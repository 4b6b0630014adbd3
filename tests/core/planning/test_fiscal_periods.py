"""Tests the fiscal date ranges that a plan is aggregated to."""

import numpy as np

from core.planning.query import PlanLine
from core.timeseries.calendar import Calendar, Period
from core.timeseries.fiscal_calendar import FiscalCalendar
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    compute_plan_totals,
    generate_iso_dates,
    write_csv_files,
)


def build_fiscal_ranges(fiscal_calendar, period, start, end):
    return fiscal_calendar.build_date_ranges(
        Calendar(Period.DAY), period, np.datetime64(start, "s"), np.datetime64(end, "s")
    )


def test_build_date_ranges_with_retail_calendar_has_53rd_week_in_2023():
    # The National Retail Federation's year ran from 29 January 2023 to 3 February 2024.
    retail_calendar = FiscalCalendar(first_month=2, week_pattern="4-5-4")
    months = build_fiscal_ranges(retail_calendar, Period.MONTH, "2023-01-29", "2024-03-03")
    week_counts = np.diff(months.edges) // np.timedelta64(7, "D")
    assert week_counts.tolist() == [4, 5, 4] * 3 + [4, 5, 5, 4]
    assert months.names[0] == "FY2024 P01"
    assert months.names[-1] == "FY2025 P01"
    assert str(months.edges[12])[:10] == "2024-02-04"


def test_build_date_ranges_with_april_year_start_names_fiscal_quarters():
    quarters = build_fiscal_ranges(FiscalCalendar(first_month=4), Period.QUARTER, "2024-02-10", "2024-08-01")
    assert quarters.titles == ["FY2024 Q4", "FY2025 Q1", "FY2025 Q2 (part)"]


def test_monthly_totals_of_weekly_data_split_overlapping_weeks_by_day(tmp_path):
    sales = build_cartesian_product(date=generate_iso_dates("2022-01-03", 108, "7D")).assign(units=70)
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=sales), horizon=6)
    monthly_totals = compute_plan_totals(plan, Period.MONTH)
    assert monthly_totals[PlanLine.ACTUALS][0, 0] == 280
    assert monthly_totals[PlanLine.FINAL][0].tolist() == [310, 290, 100]
