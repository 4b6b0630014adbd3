import numpy as np
import pytest

from core.models.baseline.naive import Naive
from core.pipeline.planning_config import Measure
from core.reporting.tree_metrics import compute_forecast_tree_metrics, compute_plan_tree_metrics
from tests.helpers import build_plan_from_directory, generate_shop_sales, write_csv_files


@pytest.mark.parametrize(
    ("month_count", "expected_growth"),
    [
        # The four series sell 1,200 in all, plus the month's number each: December repeats against January to March.
        (24, 100 * (3 * 1248 / (1204 + 1208 + 1212) - 1)),
        (9, np.nan),
    ],
)
def test_both_trees_give_growth_on_the_same_periods_last_year(tmp_path, month_count, expected_growth):
    directory = write_csv_files(tmp_path, sales=generate_shop_sales(month_count))
    plan = build_plan_from_directory(directory, Naive(), horizon=3)
    forecast_columns, _ = compute_forecast_tree_metrics(plan, plan.panel.total_level)
    plan_columns, _ = compute_plan_tree_metrics(plan, Measure.UNITS, plan.panel.total_level)
    np.testing.assert_allclose([forecast_columns["Growth"], plan_columns["Growth"]], [[expected_growth]] * 2)
