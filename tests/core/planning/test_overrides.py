from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.common.notices import InputError
from core.pipeline.planning_config import Measure, NewItem, Override
from core.pipeline.scopes import OPEN_END_DATE
from core.planning.query import PlanLine, query_plan
from core.reporting.tables import build_forecast_table, build_totals_table
from core.timeseries.calendar import Period
from tests.helpers import (
    apply_overrides,
    build_cartesian_product,
    build_plan_from_directory,
    compute_plan_totals,
    generate_iso_dates,
    generate_shop_sales,
    get_values_by_name,
    write_csv_files,
)

NORTH = (("shop", "North"),)
TEA = (("item", "Tea"),)
JANUARY = ("2024-01-01", "2024-02-01")
# Each example is a scope, a period, a date range index, an operation and an amount.
OVERRIDE_PARAMETERS = st.tuples(
    st.sampled_from([(), NORTH, TEA, (*NORTH, *TEA), (("shop", "South"), ("item", "Jam"))]),
    st.sampled_from([Period.WEEK, Period.MONTH]),
    st.integers(0, 3),
    st.sampled_from(["set", "add", "percent", "lock", "unlock"]),
    st.integers(0, 900),
)


@pytest.fixture(scope="module")
def monthly_plan(tmp_path_factory):
    directory = write_csv_files(tmp_path_factory.mktemp("monthly"), sales=generate_shop_sales())
    return build_plan_from_directory(directory, horizon=3)


@pytest.fixture(scope="module")
def weekly_plan(tmp_path_factory):
    sales = build_cartesian_product(
        shop=["North", "South"], item=["Tea", "Jam", "Oil"], date=generate_iso_dates("2022-01-03", 110, "7D")
    )
    rng = np.random.default_rng(0)
    sales = sales.assign(units=rng.poisson(40, len(sales)) * (rng.random(len(sales)) > 0.2))
    directory = write_csv_files(tmp_path_factory.mktemp("weekly"), sales=sales)
    return build_plan_from_directory(directory, horizon=16)


def test_override_of_total_is_disaggregated_proportionally_to_unlocked_series(monthly_plan):
    lock = Override((*NORTH, *TEA), *JANUARY, "lock", 101)
    total_override = Override((), *JANUARY, "set", 101 + 2 * 1103)
    values_by_name = get_values_by_name(apply_overrides(monthly_plan, lock, total_override))
    january_values = {name: values[0] for name, values in values_by_name.items()}
    assert january_values == pytest.approx(
        {"North · Tea": 101, "North · Jam": 602, "South · Tea": 402, "South · Jam": 1202}
    )
    assert values_by_name["South · Jam"][1:] == [602, 603]


def test_override_of_revenue_changes_units_and_margin(monthly_plan):
    plan = apply_overrides(monthly_plan, Override(TEA, *JANUARY, "add", 302, measure=Measure.REVENUE))
    assert get_values_by_name(plan)["South · Tea"][0] == pytest.approx(1.5 * 201)
    margins = compute_plan_totals(plan, Period.MONTH, Measure.MARGIN)[PlanLine.FINAL]
    assert margins[0, 0] == pytest.approx(453 * 0.5 + 902 * 2)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ([Override(TEA, *JANUARY, "add", -303)], "negative"),
        ([Override(TEA, *JANUARY, "lock", 302), Override(TEA, *JANUARY, "add", 1)], "locked"),
        ([Override((("item", "Rum"),), *JANUARY, "add", 1)], "No series"),
        ([Override((), "2024-03-01", "2024-05-01", "set", 1)], "ends after"),
    ],
)
def test_infeasible_override_raises_input_error_with_cause(monthly_plan, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        apply_overrides(monthly_plan, *overrides)


def assert_only_target_changed(plan, adjusted_plan, override, date_ranges, range_index):
    """Assert that ``override`` reached its total, and changed no locked cell and no cell outside its scope."""
    series_mask = plan.base_plan.series_lookup.compute_series_mask(override.scope)
    previous_aggregate = query_plan(plan, None, date_ranges)
    previous_values = previous_aggregate[PlanLine.FINAL]
    adjusted_values = query_plan(adjusted_plan, None, date_ranges)[PlanLine.FINAL]

    previous_total = previous_values[series_mask, range_index].sum()
    # A percentage applies only to the forecast, not to the actuals of a date range that has already started.
    future_total = previous_total - np.nansum(previous_aggregate[PlanLine.ACTUALS][series_mask, range_index])
    expected_total = {
        "set": override.amount,
        "lock": override.amount,
        "add": previous_total + override.amount,
        "percent": previous_total + future_total * override.amount / 100,
        "unlock": previous_total,
    }[override.operation]
    assert adjusted_values[series_mask, range_index].sum() == pytest.approx(expected_total, abs=1e-4)

    is_out_of_scope = ~np.outer(series_mask, np.arange(len(date_ranges.names)) == range_index)
    np.testing.assert_allclose(adjusted_values[is_out_of_scope], previous_values[is_out_of_scope], atol=1e-5)
    is_locked = plan.adjusted_forecast.reduce_by_period(plan.adjusted_forecast.locked_mask, np.logical_and)
    np.testing.assert_allclose(adjusted_plan.values[is_locked], plan.values[is_locked], atol=1e-9)


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(OVERRIDE_PARAMETERS, min_size=1, max_size=6))
def test_random_overrides_reach_their_totals_and_keep_the_plan_coherent(weekly_plan, override_parameters):
    plan = weekly_plan
    for scope, period, range_index, operation, amount in override_parameters:
        date_ranges = plan.build_date_ranges(period)
        start, stop = date_ranges.edges[range_index : range_index + 2].astype(str).tolist()
        override = Override(scope, start, stop, operation, amount)
        try:
            adjusted_plan = apply_overrides(plan, override)
        except InputError as error:
            assert "negative" in str(error) or "locked" in str(error)
            continue
        assert_only_target_changed(plan, adjusted_plan, override, date_ranges, range_index)
        plan = adjusted_plan
    assert plan.values.min() >= 0
    level_totals = build_totals_table(plan).groupby(["level", "period"]).forecast.sum()
    np.testing.assert_allclose(level_totals, build_forecast_table(plan).forecast.sum(), rtol=1e-6)
    np.testing.assert_array_equal(
        compute_plan_totals(plan, Period.MONTH)[PlanLine.BASELINE],
        compute_plan_totals(weekly_plan, Period.MONTH)[PlanLine.BASELINE],
    )


def test_new_item_copies_reference_forecast_and_continues_after_reference_ends(monthly_plan):
    new_item = NewItem(reference_scope=TEA, column="item", name="Chai", percent=50, start="2024-02-01")
    plan = monthly_plan.apply_validated_config(replace(monthly_plan.plan_config, new_items=(new_item,)))
    adjustments = compute_plan_totals(plan, Period.MONTH, Measure.REVENUE)[PlanLine.ADJUSTMENT]
    assert adjustments[0].tolist() == [0, 304, 306]

    plan = apply_overrides(plan, Override(TEA, "2024-03-01", OPEN_END_DATE, "end"))
    values_by_name = get_values_by_name(plan)
    assert values_by_name["South · Chai"] == [0, 101, 101.5]
    assert values_by_name["South · Tea"] == [201, 202, 0]
