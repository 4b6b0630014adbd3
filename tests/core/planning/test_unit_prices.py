import numpy as np

from core.pipeline.planning_config import Measure
from core.planning.query import PlanLine, query_plan
from core.timeseries.calendar import Period
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    generate_shop_sales,
    write_csv_files,
)


def test_revenue_from_order_lines_uses_each_line_price(tmp_path):
    order_lines = build_cartesian_product(date=generate_iso_dates("2024-01-01", 60), order=[1, 2])
    order_lines = order_lines.assign(order=range(1000, 1120), quantity=[1, 3] * 60, unit_price=[10, 2] * 60)
    plan = build_plan_from_directory(write_csv_files(tmp_path, orders=order_lines), horizon=7)
    months = plan.build_date_ranges(Period.MONTH, start=plan.panel.period_edges[0])
    revenue = query_plan(plan, None, months, measure=Measure.REVENUE)
    assert revenue[PlanLine.FINAL][0].tolist() == [31 * 16, 29 * 16, 7 * 16]


def test_price_column_is_not_inferred_when_value_column_is_revenue(tmp_path):
    sales = generate_shop_sales().rename(columns={"units": "revenue"})
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=sales), value="revenue")
    assert plan.base_plan.measures == [Measure.UNITS]


def test_sum_actuals_with_return_at_different_price_keeps_the_remaining_amount(tmp_path):
    order_lines = build_cartesian_product(date=generate_iso_dates("2024-01-01", 20), line=[1, 2])
    order_lines = order_lines.assign(units=3, price=5.0, cost=2.0).drop(columns="line")
    order_lines.loc[1, ["units", "price", "cost"]] = -3, 4.0, 1.5
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=order_lines), by=(), duplicates="add")
    actuals_by_measure = {
        measure: plan.base_plan.sum_actuals(measure, np.arange(1), plan.panel.period_edges[:3])[0].tolist()
        for measure in plan.base_plan.measures
    }
    assert actuals_by_measure == {Measure.UNITS: [0, 6], Measure.REVENUE: [3, 30], Measure.MARGIN: [1.5, 18]}
