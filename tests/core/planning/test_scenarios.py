import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.models.regression.linear import Linear
from core.pipeline.planning_config import CovariateChange, Measure, Scenario
from core.planning.query import PlanLine
from core.planning.scenarios import evaluate_scenario
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    compute_plan_totals,
    generate_iso_dates,
    get_values_by_name,
    write_csv_files,
)

TEA_PRICE_CUT = CovariateChange(
    scope=(("item", "Tea"),),
    start="2024-07-26",
    stop="2024-09-01",
    covariate_name="price",
    operation="percent",
    amount=-10,
)
PRICE_CUT_SCENARIO = Scenario("Cheaper", (TEA_PRICE_CUT,))


@pytest.fixture
def sales_directory(tmp_path):
    """Daily sales with units = 200 - 20 × price, and 14 future days at a price of 5."""
    rows = build_cartesian_product(item=["Tea", "Jam"], date=generate_iso_dates("2024-01-01", 214))
    is_future = rows.date >= "2024-07-19"
    rows["price"] = np.where(is_future, 5, np.random.default_rng(0).uniform(4, 6, len(rows)))
    rows["units"] = 200 - 20 * rows.price
    return write_csv_files(tmp_path, sales=rows[~is_future], future=rows[is_future].drop(columns="units"))


def compute_yearly_revenue(plan):
    return compute_plan_totals(plan, Period.YEAR, Measure.REVENUE)[PlanLine.FINAL].item()


def test_evaluate_scenario_changes_only_the_series_and_dates_in_scope(sales_directory):
    plan = build_plan_from_directory(sales_directory, Linear())
    scenario_result = evaluate_scenario(plan, PRICE_CUT_SCENARIO, Progress())
    changes = pd.DataFrame(get_values_by_name(scenario_result.plan)) - pd.DataFrame(get_values_by_name(plan))
    assert changes.Tea.tolist() == pytest.approx([0] * 7 + [10] * 7, abs=1.5)
    assert not changes.Jam.any()
    assert not scenario_result.warnings


def test_evaluate_scenario_with_model_that_ignores_price_warns_and_changes_only_revenue(sales_directory):
    plan = build_plan_from_directory(sales_directory)
    scenario_result = evaluate_scenario(plan, PRICE_CUT_SCENARIO, Progress())
    assert "does not respond" in scenario_result.warnings[0]
    revenue_loss = compute_yearly_revenue(plan) - compute_yearly_revenue(scenario_result.plan)
    discounted_units = sum(get_values_by_name(plan)["Tea"][7:])
    assert revenue_loss == pytest.approx(0.5 * discounted_units)
