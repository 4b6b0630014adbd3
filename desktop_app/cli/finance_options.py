"""Command-line options for prices, costs, the fiscal calendar and the reports."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import get_args

from core.common.notices import InputError, format_list, quote_text
from core.ingestion.config import WEEKDAYS
from core.ingestion.dataset import Dataset
from core.pipeline.planning_config import FinanceConfig, Measure, PaperSize, ReportConfig
from core.pipeline.series_lookup import SeriesLookup
from core.planning.money_columns import validate_money_columns
from core.timeseries.fiscal_calendar import MONTH_NAMES, FiscalCalendar, WeekPattern


def build_finance_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group("for finance")
    group.add_argument("--report", action="store_true", help="also write report.xlsx and report.pdf")
    group.add_argument("--report-by", metavar="COLUMN", help="what the reports are broken down by")
    group.add_argument("--report-title", metavar="TEXT", help="the reports' title")
    group.add_argument("--company", metavar="NAME", help="who prepares the reports")
    group.add_argument("--logo", metavar="FILE", help='a PNG or JPEG image; "" for none')
    group.add_argument("--paper", type=str.lower, choices=get_args(PaperSize))
    group.add_argument(
        "--report-detail", choices=["auto", "full"], help="full lists every series in the workbook"
    )
    group.add_argument(
        "--revenue", metavar="COLUMN", help='the revenue of each row; "" for units times price'
    )
    group.add_argument("--price", metavar="COLUMN", help='the price of one unit; "" for none')
    group.add_argument("--cost", metavar="COLUMN", help='the cost of one unit; "" for none')
    group.add_argument("--currency", metavar="SIGN", help="such as EUR")
    group.add_argument(
        "--fiscal-start",
        type=_parse_month,
        metavar="MONTH",
        help="the fiscal year's first month, by name or number",
    )
    group.add_argument(
        "--fiscal-weeks",
        choices=[*get_args(WeekPattern), "months"],
        help="the weeks in each month of a quarter",
    )
    group.add_argument(
        "--fiscal-week-start",
        type=str.lower,
        choices=WEEKDAYS,
        metavar="DAY",
        help="the first day of those weeks",
    )
    group.add_argument("--budget-file", type=Path, metavar="FILE", help="a budget to compare against")
    group.add_argument("--budget-version", metavar="NAME", help="the sheet, column or version to use")
    group.add_argument(
        "--budget-in",
        type=Measure,
        choices=[Measure.UNITS, Measure.REVENUE, Measure.MARGIN],
        help="what the budget measures",
    )
    return parser


def apply_finance_options(
    finance: FinanceConfig, dataset: Dataset, options: argparse.Namespace
) -> FinanceConfig:
    """Return ``finance`` with the options that were given, validated against the columns of ``dataset``."""
    fiscal_calendar = _apply_fiscal_options(finance.fiscal_calendar, options)
    if options.report_by and not SeriesLookup(dataset.panel).find_column(options.report_by):
        available_columns = format_list(dataset.panel.labels, max_items=12) or "none"
        raise InputError(
            f"There is no column {quote_text(options.report_by)} to report by. Choose from: {available_columns}."
        )
    option_values = {
        "price_column": options.price,
        "cost_column": options.cost,
        "revenue_column": options.revenue,
        "report": _apply_report_options(finance.report, options),
        "currency": options.currency,
        "group_column": options.report_by,
    }
    changes = {field_name: value for field_name, value in option_values.items() if value is not None}
    finance = replace(finance, fiscal_calendar=fiscal_calendar, **changes)
    validate_money_columns(dataset, finance)
    return finance


def _apply_report_options(report: ReportConfig, options: argparse.Namespace) -> ReportConfig:
    logo = options.logo
    if logo:
        # The import is deferred because a run without a report needs no Qt.
        from desktop_app.pdf.logo import read_logo

        logo = read_logo(Path(logo))
    option_values = {
        "title": options.report_title,
        "company": options.company,
        "logo": logo,
        "paper": options.paper,
        "has_full_detail": options.report_detail and options.report_detail == "full",
    }
    return replace(report, **{name: value for name, value in option_values.items() if value is not None})


def _apply_fiscal_options(fiscal_calendar: FiscalCalendar, options: argparse.Namespace) -> FiscalCalendar:
    if options.fiscal_start:
        fiscal_calendar = replace(fiscal_calendar, first_month=options.fiscal_start)
    if options.fiscal_weeks:
        week_pattern = None if options.fiscal_weeks == "months" else options.fiscal_weeks
        fiscal_calendar = replace(fiscal_calendar, week_pattern=week_pattern)
    if options.fiscal_week_start:
        fiscal_calendar = replace(fiscal_calendar, week_start=WEEKDAYS.index(options.fiscal_week_start))
    return fiscal_calendar


def _parse_month(text: str) -> int:
    """Return the 1-based month for a number, a name or a three-letter abbreviation."""
    for month_number, month_name in enumerate(MONTH_NAMES, 1):
        spellings = (str(month_number), f"{month_number:02}", month_name.lower(), month_name.lower()[:3])
        if text.lower() in spellings:
            return month_number
    raise argparse.ArgumentTypeError(f"expected a month such as april or 4, got {text!r}")
