"""The reports' paragraphs on the method and on the data."""

from collections.abc import Iterator

import numpy as np

from core.common.notices import format_count, format_list, quote_text
from core.ingestion.redaction import list_user_filters
from core.planning.budget import describe_budget
from core.planning.money_columns import get_row_money_columns
from core.planning.plan import Plan
from core.reporting.report.figures import ReportFigures, format_long_date
from core.reporting.summaries import collect_result_notices, describe_planner_settings
from core.timeseries.dates import SECOND

MAX_LISTED_COVARIATES = 12
MAX_LISTED_FILES = 20


def describe_method(figures: ReportFigures) -> Iterator[str]:
    """Yield the paragraphs on the data, the model, the covariates, prices, the fiscal calendar and the budget."""
    plan = figures.plan
    finance = plan.plan_config.finance
    yield _describe_history_and_model(plan)
    covariate_names = [
        covariate.name for covariate in plan.result.history.covariates if covariate.is_known_future
    ]
    if covariate_names:
        yield f"These are taken as known for the future: {format_list(covariate_names, MAX_LISTED_COVARIATES)}."
    if plan.base_plan.price_column:
        yield _describe_money(plan)
    yield (
        f"The fiscal year has {finance.fiscal_calendar.description}. Actuals are the source rows dated in each "
        "period. Only forecasts and the budget are split by day."
    )
    if plan.panel.period.is_week_based and plan.result.dataset.has_weekly_rows:
        yield (
            "A month has four or five weekly rows. So that variances cover the same days, they split those rows by "
            "day, and the difference is shown as not compared."
        )
    yield (
        "The final forecast is the actuals, and the baseline with its overrides for what remains. A period marked "
        "(part) is "
        "cut at the end of the forecast or the start of the data, and so are its last year and its budget. Each "
        "range is worked out for its own total, so ranges do not add up. Figures are rounded one by one."
    )
    if finance.budget:
        yield describe_budget(plan, finance.budget)


def describe_filters(figures: ReportFigures) -> str:
    """Name the values that a filter keeps. Those that it leaves out are not the reader's to see."""
    options = figures.dataset.import_config
    return "; ".join(
        f"{name}: {format_list(options.filters[name], 3)}" if name in options.filters else f"part of {name}"
        for name in list_user_filters(figures.dataset)
    )


def describe_data(figures: ReportFigures) -> Iterator[str]:
    dataset = figures.dataset
    file_names = dict.fromkeys(path.name for path in dataset.source_paths)
    yield f"The files were {format_list(file_names, MAX_LISTED_FILES)}."
    if filters := describe_filters(figures):
        yield f"The report covers only {filters}."
    if not np.array_equal(dataset.slot_edges[[0, -1]], dataset.panel.history_edges[[0, -1]]):
        yield "The actuals include the rows of unfinished periods, which the model does not learn from."
    notices = (*dataset.quality_notices, *collect_result_notices(figures.plan.result))
    yield from (notice.message for notice in notices if notice.cause != "partial_template")


def _describe_money(plan: Plan) -> str:
    columns = plan.base_plan.valuation.columns
    price, cost, revenue = map(quote_text, (columns.price, columns.cost, columns.revenue))
    if not columns.revenue:
        text = f"Revenue is units times {price}."
    elif columns.revenue == columns.price:
        text = f"Actual revenue is the column {revenue}, and a price is that over the units."
    else:
        text = (
            f"Actual revenue is the column {revenue}. Future revenue is units times {price}, less discounts."
        )
    if columns.cost in get_row_money_columns(plan.result.dataset).total_names:
        text += f" Margin takes off {cost}, which is each row's total."
    elif columns.cost:
        text += f" Margin takes off units times {cost}."
    return f"{text} Where future prices are not given, each series keeps its current one."


def _describe_history_and_model(plan: Plan) -> str:
    result = plan.result
    history = result.history
    series_count_text = format_count(history.series_count, "series", "series")
    duration = format_count(history.history_length, history.period.noun)
    last_date = format_long_date(plan.horizon_start - SECOND)
    fitted_model = result.forecast.fitted_model
    fit_summary = fitted_model.summarize_fit() if fitted_model else ""
    return (
        f"The history is {series_count_text} over {duration}, to {last_date}. "
        f"The model is {result.selected.title}. {fit_summary} {describe_planner_settings(result)}"
    ).strip()
