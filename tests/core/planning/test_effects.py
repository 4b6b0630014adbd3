"""Uplifts and elasticities on histories with known effects, and successors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.pipeline.planning_config import Measure, NewItem, PlanConfig
from core.pipeline.runner import run_pipeline
from core.pipeline.series_settings import AdoptedScenario
from core.planning.effect_estimates import estimate_elasticities, estimate_uplifts
from core.planning.event_calendar import add_events, create_event
from core.planning.phase_out import build_phase_out
from core.planning.plan import build_plan
from core.reporting.report.figures import ReportFigures
from core.timeseries.dates import DAY
from tests.helpers import (
    build_cartesian_product,
    build_plan_from_directory,
    generate_iso_dates,
    generate_region_sales,
    write_csv_files,
)


def build_weekly_plan(directory, **columns):
    rows = build_cartesian_product(
        item=[f"Item {index}" for index in range(12)], date=generate_iso_dates("2023-01-02", 130, "7D")
    )
    return build_plan_from_directory(
        write_csv_files(
            directory, sales=rows.assign(**{name: np.ravel(values) for name, values in columns.items()})
        ),
        value="units",
    )


def test_uplift_interval_covers_the_true_value_and_pools_a_series_without_events(tmp_path):
    panel = build_weekly_plan(tmp_path, units=np.arange(12 * 130)).panel
    weeks = [10, 33, 34, 71, 100]
    days = panel.period_edges.astype("datetime64[D]")
    events = [
        create_event("Fair", (("item", f"Item {index}"),), days[week], days[week + 1] - DAY, None)
        for index in range(11)
        for week in weeks
    ]
    events.append(create_event("Fair", (("item", "Item 11"),), days[132], days[133] - DAY, None))
    is_new = np.array(panel.series_names) == "Item 11"
    hits, own_values = [], []
    for seed in range(40):
        random = np.random.default_rng(seed)
        values = (
            100
            * (1 + 0.3 * np.sin(np.arange(130) * 2 * np.pi / 52))
            * random.normal(1, 0.1, (12, 130))
            * random.normal(1, 0.04, 130)
        )
        values[np.ix_(~is_new, weeks)] *= 1.4
        slopes = estimate_uplifts(replace(panel, values=values.astype(np.float32)), events, "Fair")
        estimate = slopes.summarize_series(np.ones(12, bool))
        hits.append(estimate.lower <= 0.4 <= estimate.upper and estimate.upper - estimate.lower < 0.25)
        own_values.append(slopes.summarize_series(is_new).value)
    assert np.mean(hits) >= 0.8
    assert np.mean(own_values) == pytest.approx(0.4, abs=0.02)


def test_elasticity_is_recovered_per_series(tmp_path):
    random = np.random.default_rng(0)
    prices = random.choice([2.0, 2.5, 3.0], (12, 130))
    prices[-1] = 2.5
    elasticities = np.linspace(-3, -1, 12)
    plan = build_weekly_plan(
        tmp_path,
        units=1000 * prices ** elasticities[:, None] * random.lognormal(0, 0.05, prices.shape),
        price=prices,
    )
    values = pd.Series(estimate_elasticities(plan.base_plan.valuation, ()).values, plan.panel.series_names)
    expected = [*elasticities[:-1], elasticities[:-1].mean()]
    assert values[[f"Item {index}" for index in range(12)]].tolist() == pytest.approx(expected, abs=0.1)


def test_event_for_part_of_a_month_raises_only_its_days_and_needs_an_uplift(tmp_path):
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=generate_region_sales()))
    event = create_event(
        "Fair", (("region", "North"),), np.datetime64("2026-04-01"), np.datetime64("2026-04-06"), 50
    )
    changed_plan = plan.apply_validated_config(add_events(add_events(plan.plan_config, [event]), [event]))
    assert changed_plan.values[:, 3].tolist() == pytest.approx([1100, 500])
    with pytest.raises(InputError, match="Type its uplift"):
        plan.apply_validated_config(add_events(plan.plan_config, [replace(event, uplift_percent=None)]))


def test_successor_inherits_the_histories_of_two_predecessors(tmp_path):
    rows = build_cartesian_product(
        item=["Old", "Older", "New"], month=generate_iso_dates("2024-01-01", 24, "MS")
    )
    rows["units"] = np.where(rows.item == "New", 100, 10 + pd.to_datetime(rows.month).dt.month)
    rows = rows[(rows.item == "New") == (rows.month >= "2025-11")]
    result = build_plan_from_directory(write_csv_files(tmp_path, sales=rows)).result
    items = tuple(
        NewItem((("item", name),), "item", "New", percent, "2025-11-01", is_successor=True)
        for name, percent in (("Old", 200), ("Older", 300))
    )
    plan_config = PlanConfig(new_items=items)
    config = result.config.apply_plan_settings(plan_config, result.dataset.actuals_end)
    plan = build_plan(run_pipeline(config, result.dataset, Progress()), plan_config)
    values = dict(zip(plan.panel.series_names, plan.values[:, [0, 5, 11]].tolist(), strict=True))
    assert values == {"Old": [0, 0, 0], "Older": [0, 0, 0], "New": [55, 80, 100]}


def test_ramps_are_straight_lines_and_a_succession_keeps_the_total(tmp_path):
    plan = build_plan_from_directory(write_csv_files(tmp_path, sales=generate_region_sales()))
    item = NewItem(
        (("region", "North"),), "region", "East", 100, "2026-04-01", ramp_days=60, is_successor=True
    )
    changed_plan = plan.apply_validated_config(PlanConfig(new_items=(item,)))
    assert ReportFigures(changed_plan).get_year_totals(Measure.UNITS)["On last year"] == pytest.approx(
        0, abs=1e-3
    )
    values = changed_plan.values
    assert values[:, 3].tolist() == pytest.approx([750, 500, 250])
    assert values.sum(axis=0) == pytest.approx(1500)
    overrides = build_phase_out(plan, (("region", "South"),), np.datetime64("2026-06-30"), 30)
    assert plan.apply_validated_config(PlanConfig(tuple(overrides))).values[1, 4:7].tolist() == pytest.approx(
        [500, 250, 0]
    )


@pytest.mark.parametrize(
    ("new_forecast", "expected_units"), [(1000, 800), (900, 800), (800, 800), (700, 700)]
)
def test_adopted_change_is_made_once_when_the_model_has_learnt_part_of_it(
    tmp_path, new_forecast, expected_units
):
    plan = build_plan_from_directory(
        write_csv_files(tmp_path, sales=generate_region_sales(north=new_forecast))
    )
    bounds = plan.panel.period_edges[24:26]
    scenario = AdoptedScenario(
        "Rise", plan.panel.keys[:1], bounds, np.array([[0.8]]), {}, np.array([[800.0]]), np.ones((1, 1), bool)
    )
    assert plan.apply_config(PlanConfig(adopted_scenarios=(scenario,))).values[0, 0] == pytest.approx(
        expected_units
    )
