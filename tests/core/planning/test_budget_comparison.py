"""Budgets that do not match the sales cell for cell, and those that must be refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.common.notices import AmbiguousInputError, InputError
from core.common.progress import Progress
from core.ingestion.readers.source import ParseOptions
from core.pipeline.planning_config import FinanceConfig, Measure
from core.planning.budget_file import BudgetOptions, read_budget
from core.planning.query import PlanLine, query_plan
from core.reporting.report.figures import ReportFigures
from core.reporting.report.gaps import describe_gaps
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import FiscalCalendar
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    generate_region_sales,
    write_csv_files,
)

SALES = generate_region_sales()
BUDGET = generate_region_sales(start="2026-01-01", month_count=12).rename(columns={"sales": "budget"})


def build_plan(directory, budget, sales=SALES, options=None, calendar=None, **import_options):
    (directory / "in").mkdir(exist_ok=True)
    plan = build_plan_from_directory(write_csv_files(directory / "in", sales=sales), **import_options)
    path = write_csv_files(directory, budget=budget) / "budget.csv"
    finance = FinanceConfig(fiscal_calendar=calendar or FiscalCalendar())
    budget = read_budget(
        path, plan.result.dataset, ParseOptions(), finance, options or BudgetOptions(), Progress()
    )
    return plan.apply_config(replace(plan.plan_config, finance=replace(finance, budget=budget)))


def get_year_totals(plan):
    return ReportFigures(plan).get_year_totals(Measure.UNITS)


@pytest.mark.parametrize("seed", range(4))
def test_variance_covers_only_the_cells_that_have_both_a_budget_and_sales(tmp_path, seed):
    random = np.random.default_rng(seed)
    budget = build_cartesian_product(month=BUDGET.month.unique(), region=["North", "South", "West"])
    budget["budget"] = random.uniform(400, 1100, len(budget)).round(2)
    budget.loc[random.random(len(budget)) < 0.2, "budget"] = np.nan
    budget = budget[(random.random(len(budget)) > 0.2) | (budget.month < "2026-04")]
    totals = get_year_totals(build_plan(tmp_path, budget))
    changes = budget.region.map({"North": 1000, "South": 500}) - budget.budget
    assert totals["Budget"] == pytest.approx(budget.budget.sum())
    assert totals["On budget"] == pytest.approx(changes.sum())
    assert totals["On budget, %"] == pytest.approx(100 * changes.sum() / budget.budget[changes.notna()].sum())


def test_blank_budget_cells_are_named_with_their_amount(tmp_path):
    budget = BUDGET.assign(budget=BUDGET.budget.mask((BUDGET.region == "South") & (BUDGET.month > "2026-07")))
    (sentence,) = describe_gaps(ReportFigures(build_plan(tmp_path, budget)))
    assert sentence.startswith("3,000 of the final forecast has no budget")
    assert sentence.endswith("South (Jul 2026 to Dec 2026).")


def test_filter_of_the_sales_applies_to_the_budget(tmp_path):
    totals = get_year_totals(build_plan(tmp_path, BUDGET, filters={"region": ("North",)}))
    assert (totals["Budget"], totals["On budget"]) == (12_000, 0)


def test_total_budget_beside_filtered_sales_asks(tmp_path):
    budget = BUDGET.groupby("month", as_index=False).budget.sum()
    with pytest.raises(AmbiguousInputError, match="filter leaves out"):
        build_plan(tmp_path, budget, filters={"region": ("North",)})


def test_budget_for_the_current_year_is_compared_with_actuals_and_forecast(tmp_path):
    totals = get_year_totals(build_plan(tmp_path, BUDGET, generate_region_sales(month_count=30)))
    assert (totals["Actuals"], totals["Final forecast"], totals["Budget"]) == (9000, 18_000, 18_000)


@pytest.mark.parametrize(
    "budget",
    [
        pd.concat(
            [BUDGET.assign(version="Original"), BUDGET.assign(version="Revised", budget=BUDGET.budget + 50)]
        ),
        BUDGET.rename(columns={"budget": "Budget v1"}).assign(**{"Revised budget": BUDGET.budget + 50}),
    ],
    ids=["rows", "columns"],
)
def test_budget_with_versions_asks_and_uses_the_answer(tmp_path, budget):
    with pytest.raises(AmbiguousInputError) as question:
        build_plan(tmp_path, budget)
    suggested_answer = question.value.suggested_answers[1]
    assert suggested_answer.total == 19_200
    plan = build_plan(tmp_path, budget, options=BudgetOptions(version=suggested_answer.fix.option_value))
    assert get_year_totals(plan)["Budget"] == 19_200


def test_budget_with_a_finer_breakdown_is_summed(tmp_path):
    budget = pd.concat([BUDGET.assign(channel=name, budget=BUDGET.budget / 2) for name in ("Shop", "Web")])
    assert get_year_totals(build_plan(tmp_path, budget))["Budget"] == 18_000


@pytest.mark.parametrize(
    ("budget", "expected_message"),
    [
        (BUDGET.rename(columns={"budget": "Budget EUR"}), "in money"),
        (BUDGET.assign(budget=BUDGET.budget / 1000), "0.001 times the recent sales"),
        (BUDGET.astype(str).assign(budget=["1000", "500"] * 11 + ["#REF!", "500"]), "row 24.*#REF!"),
    ],
)
def test_budget_that_cannot_be_compared_is_refused(tmp_path, budget, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_plan(tmp_path, budget, SALES.rename(columns={"sales": "units"}))


@pytest.mark.parametrize(
    ("labels", "amounts", "first_month"),
    [
        (generate_iso_dates("2026-01-01", 6, "MS"), [3100, 2800, 3100, 3000, 3100, 3000], 1),
        (generate_iso_dates("2026-01-01", 6, "MS"), [2800, 2800, 3500] * 2, 1),
        ([f"FY26 P{number:02}" for number in range(1, 13)], [2800, 2800, 3500] * 4, 7),
    ],
    ids=["calendar months", "fiscal months", "fiscal labels"],
)
def test_budget_on_a_445_calendar_is_level_with_constant_sales(tmp_path, labels, amounts, first_month):
    sales = build_cartesian_product(date=pd.date_range("2025-01-01", "2026-01-20")).assign(sales=100)
    budget = pd.DataFrame({"period": labels, "budget": amounts})
    plan = build_plan(tmp_path, budget, sales, calendar=FiscalCalendar(first_month, "4-4-5"), horizon=100)
    variances = query_plan(plan, None, plan.build_date_ranges(Period.MONTH), [PlanLine.BUDGET_VARIANCE])
    assert variances[PlanLine.BUDGET_VARIANCE][0, :4].tolist() == [0] * 4


@pytest.mark.parametrize(
    "columns",
    [
        {"region": ["North"], **{f"Q{quarter} FY26": 3000 for quarter in range(1, 5)}},
        {"Fiscal year": 2026, "Quarter": ["Q1", "Q2", "Q3", "Q4"], "Budget": 3000},
        {"Year": [2026], "Budget": 12000},
        {"Year": ["FY2025", "FY2026", "FY2027"], "Budget": [11000, 12000, 13000]},
        {"region": ["North"], "Actual 2025": 11000, "Budget 2025/26": 12000},
        {"region": ["North"], "2025": 11000, "2026": 12000, "2027": 13000},
        {"Year": [2026], "Budget ('000)": 12},
    ],
)
def test_budget_by_fiscal_quarter_or_year_covers_that_year(tmp_path, columns):
    plan = build_plan(tmp_path, pd.DataFrame(columns), calendar=FiscalCalendar(4))
    assert get_year_totals(plan)["Budget"] == pytest.approx(12000)


def test_accounts_of_a_budget_are_not_added_together(tmp_path):
    budget = pd.concat([BUDGET.assign(account="Sales"), BUDGET.assign(account="COGS", budget=300)])
    with pytest.raises(AmbiguousInputError, match="several budgets"):
        build_plan(tmp_path, budget)
    plan = build_plan(tmp_path, budget, options=BudgetOptions(version="Sales"))
    assert get_year_totals(plan)["Budget"] == pytest.approx(18000)


def test_budget_in_another_currency_is_refused(tmp_path):
    with pytest.raises(InputError, match="in USD, and the sales are in EUR"):
        build_plan(
            tmp_path,
            BUDGET.rename(columns={"budget": "Budget USD"}),
            SALES.rename(columns={"sales": "Sales (€)"}),
        )
