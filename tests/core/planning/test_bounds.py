from dataclasses import replace

import numpy as np
import pytest

from core.common.notices import InputError
from core.models.baseline.moving_average import MovingAverage
from core.pipeline.planning_config import Measure, Override
from core.planning.quantile_parser import parse_probabilities
from core.planning.query import PlanLine, query_plan
from core.reporting.tables import build_forecast_table
from tests.helpers import (
    apply_overrides,
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    write_csv_files,
)


@pytest.fixture
def plan(tmp_path):
    """Screws are steady and are most of the units. Machines are erratic and are most of the revenue."""
    rows = build_cartesian_product(item=["machine", "screw"], date=generate_iso_dates("2020-01-01", 48, "MS"))
    units = np.random.default_rng(0).normal([[20], [10_000]], [[5], [100]], (2, 48)).round().ravel()
    sales = rows.assign(units=units, price=np.repeat([5000, 0.1], 48))
    return build_plan_from_directory(write_csv_files(tmp_path, sales=sales), MovingAverage(12), 2, horizon=3)


def compute_upper_widths(plan, level, measure):
    aggregate = query_plan(
        plan, level, plan.build_calendar_ranges(), [PlanLine.FINAL, PlanLine.UPPER_80], measure
    )
    return aggregate[PlanLine.UPPER_80] - aggregate[PlanLine.FINAL]


@pytest.mark.parametrize(("measure", "percent"), [(Measure.REVENUE, 0), (Measure.UNITS, 100_000)])
def test_total_interval_in_money_or_with_override_lies_between_widest_part_and_sum(plan, measure, percent):
    if percent:
        plan = apply_overrides(
            plan, Override((("item", "machine"),), "2024-01-01", "2024-04-01", "percent", percent, "Deal")
        )
    parts = compute_upper_widths(plan, None, measure)
    (total,) = compute_upper_widths(plan, plan.panel.total_level, measure)
    assert (parts[0] > 10 * parts[1]).all()
    assert (total >= parts.max(axis=0) * 0.9999).all()
    assert (total <= parts.sum(axis=0) * 1.0001).all()


def test_forecast_table_has_ordered_quantiles_that_follow_overrides(plan):
    plan = plan.apply_config(replace(plan.plan_config, quantiles=(0.5, 0.9, 0.99)))
    columns = ["quantile_0.5", "quantile_0.9", "quantile_0.99"]
    table = build_forecast_table(plan)
    assert list(table)[-3:] == columns
    assert (np.diff(table[columns]) > 0).all()
    np.testing.assert_allclose(table["quantile_0.9"], table["upper_80"], rtol=1e-6)
    doubled = apply_overrides(plan, Override((), "2024-01-01", "2024-04-01", "percent", 100, "Deal"))
    np.testing.assert_allclose(build_forecast_table(doubled)[columns], 2 * table[columns], rtol=1e-6)


@pytest.mark.parametrize("text", ["0.5,0.9", "0.9; .5 0.90", "50 %, 90%"])
def test_parse_probabilities_accepts_usual_spellings(text):
    assert parse_probabilities(text) == (0.5, 0.9)


@pytest.mark.parametrize("text", ["0,5", "90", "1", "nan", "median", "-0.1"])
def test_parse_probabilities_with_value_outside_range_names_it(text):
    with pytest.raises(InputError, match=r"from 0\.001 to 0\.999"):
        parse_probabilities(text)
