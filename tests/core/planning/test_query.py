from dataclasses import replace

import numpy as np

from core.analysis.overview import compute_sales_and_growth
from core.pipeline.planning_config import Measure
from core.planning.query import PlanLine, query_plan
from core.planning.snapshots import create_snapshot
from core.timeseries.history_query import build_total_range
from tests.helpers import build_plan_from_directory, generate_shop_sales, write_csv_files


def test_query_plan_previous_line_sums_archived_forecast_at_its_own_prices(tmp_path):
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=generate_shop_sales()), horizon=3)
    snapshot = create_snapshot(plan)
    snapshot = replace(snapshot, adjusted=np.full((4, 3), 10.0), prices=np.full((4, 3), 7.0))
    plan = plan.apply_config(replace(plan.plan_config, snapshots=(snapshot,)))

    def query_previous(measure):
        shops = plan.panel.get_level(("shop",))
        aggregate = query_plan(plan, shops, plan.build_horizon_range(), [PlanLine.PREVIOUS], measure)
        return aggregate[PlanLine.PREVIOUS].ravel()

    assert query_previous(Measure.UNITS).tolist() == [60, 60]
    assert query_previous(Measure.REVENUE).tolist() == [420, 420]
    assert np.isnan(query_previous(Measure.MARGIN)).all()


def test_query_plan_last_year_gives_same_growth_as_explore_page(tmp_path):
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=generate_shop_sales(36)))
    lines = [PlanLine.ACTUALS, PlanLine.LAST_YEAR]
    aggregate = query_plan(plan, None, build_total_range(plan.panel, 24, 36), lines)
    growth = 100 * (aggregate[PlanLine.ACTUALS] / aggregate[PlanLine.LAST_YEAR] - 1).ravel()
    assert (growth > 9).all()
    np.testing.assert_allclose(compute_sales_and_growth(plan.panel, None)[0]["Growth"], growth)
