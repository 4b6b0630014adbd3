from dataclasses import replace

import numpy as np
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.readers.source import ParseOptions
from core.pipeline.planning_config import Measure
from core.planning.budget_file import BudgetOptions, read_budget
from core.planning.query import PlanLine, query_plan
from core.timeseries.calendar import Period
from tests.helpers import build_plan_from_directory, compute_plan_totals, generate_shop_sales, write_csv_files

BUDGET_CSV_BY_LAYOUT = {
    "wide": "Shop,Jan 2024,Feb 2024,Mar 2024\nNorth,1000,1100,1200\nSouth,2000,2100,2200\n",
    "with totals": (
        "Shop,Jan 2024,Feb 2024,Mar 2024,Total\n"
        "north.,1000,1100,1200,3300\nSouth,2000,2100,2200,6300\nTotal,3000,3200,3400,9600\n"
    ),
    "long": (
        "Month;Branch;Budget\n"
        "2024-01;North;1000\n2024-02;North;1100\n2024-03;North;1200\n"
        "2024-01;South;2000\n2024-02;South;2100\n2024-03;South;2200\n"
    ),
}


def build_plan_with_budget(directory, budget_csv, history_months=24):
    sales_directory = directory / "sales"
    sales_directory.mkdir()
    write_csv_files(sales_directory, sales=generate_shop_sales(history_months))
    plan = build_plan_from_directory(sales_directory, horizon=3)
    budget_path = write_csv_files(directory, budget=budget_csv) / "budget.csv"
    finance = plan.plan_config.finance
    budget = read_budget(
        budget_path, plan.result.dataset, ParseOptions(), finance, BudgetOptions(), Progress()
    )
    return plan.apply_config(replace(plan.plan_config, finance=replace(finance, budget=budget)))


def compute_monthly_budget(plan, group_column):
    level = plan.panel.get_level((group_column,))
    months = plan.build_date_ranges(Period.MONTH)
    return query_plan(plan, level, months, measure=Measure.REVENUE)[PlanLine.BUDGET]


@pytest.mark.parametrize("layout", BUDGET_CSV_BY_LAYOUT)
def test_budget_by_shop_is_aggregated_but_not_disaggregated_to_items(tmp_path, layout):
    plan = build_plan_with_budget(tmp_path, BUDGET_CSV_BY_LAYOUT[layout])
    assert compute_plan_totals(plan, Period.QUARTER, Measure.REVENUE)[PlanLine.BUDGET].tolist() == [[9600]]
    assert compute_monthly_budget(plan, "shop").tolist() == [[1000, 1100, 1200], [2000, 2100, 2200]]
    assert np.isnan(compute_monthly_budget(plan, "item")).all()


def test_read_budget_with_ambiguous_dates_uses_the_order_that_overlaps_the_forecast(tmp_path):
    budget_csv = "Month,Budget\n01/02/2024,5000\n01/03/2024,6000\n01/04/2024,7000\n"
    budget = build_plan_with_budget(tmp_path, budget_csv, history_months=25).plan_config.finance.budget
    assert str(budget.bounds[-1]).startswith("2024-05-01")


@pytest.mark.parametrize(
    ("budget_csv", "expected_message"),
    [
        (BUDGET_CSV_BY_LAYOUT["wide"].replace("2024", "2019"), "budget.csv.*outside the forecast"),
        (BUDGET_CSV_BY_LAYOUT["long"].replace("2100", "lots"), "budget.csv.*row 6.*lots"),
    ],
    ids=["outside the horizon", "non-numeric value"],
)
def test_read_budget_with_invalid_file_raises_input_error_with_cause(tmp_path, budget_csv, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_plan_with_budget(tmp_path, budget_csv)
