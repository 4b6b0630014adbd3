import numpy as np
import pytest

from core.common.progress import Cancelled, Progress
from core.ensembles.auto import Auto
from core.models.base import Objective, PrecomputedFit
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.forecast import Forecast, compute_forecast
from core.models.pooled.pooled_calendar import PooledCalendar
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.planning.query import PlanLine, query_plan
from core.reporting import explanation as explanation_module
from core.reporting.explanation import ForecastExplainer, compute_importance_percentages, explain_forecast
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Selection
from tests.helpers import (
    build_baseline_plan,
    build_cartesian_product,
    generate_iso_dates,
    generate_weekly_pattern,
    load_directory,
    make_panel,
    write_csv_files,
)

HISTORY_LENGTH = 200
HORIZON = 50


def run_model(dataset, model):
    config = ForecastConfig(model_specs=build_model_specs(model), requested_window_count=0)
    return run_pipeline(config, dataset, Progress())


def explain_period(result, selection, period, range_index, progress=None):
    date_ranges = build_baseline_plan(result).build_calendar_ranges(period)
    return ForecastExplainer(result).explain_date_range(
        selection, date_ranges, range_index, progress or Progress()
    )


@pytest.fixture(scope="module")
def promoted_sales():
    """Six daily series from 1 January 2024. A promotion, on a fifth of the days, doubles ``regular_units``."""
    period_count = HISTORY_LENGTH + HORIZON
    rows = build_cartesian_product(
        shop=["North", "South"], item=list("abc"), date=generate_iso_dates("2024-01-01", period_count)
    )
    return rows.assign(
        promo=(np.random.default_rng(1).random(len(rows)) < 0.2).astype(int),
        regular_units=generate_weekly_pattern(6, period_count).ravel().round(),
    )


@pytest.fixture(scope="module")
def promoted_dataset(promoted_sales, tmp_path_factory):
    rows = promoted_sales.assign(units=promoted_sales.regular_units * (1 + promoted_sales.promo))
    rows = rows.drop(columns="regular_units")
    is_past = rows.date < "2024-07-19"
    directory = tmp_path_factory.mktemp("promoted")
    return load_directory(
        write_csv_files(directory, train=rows[is_past], test=rows[~is_past].drop(columns="units"))
    )


@pytest.fixture(scope="module")
def calendar_result(promoted_dataset):
    return run_model(promoted_dataset, PooledCalendar())


@pytest.mark.parametrize("period", [None, Period.WEEK, Period.MONTH, Period.QUARTER])
@pytest.mark.parametrize("selection", [Selection(), Selection(("shop",), 1), Selection(row=4)])
def test_explain_date_range_adds_up_to_the_queried_number(calendar_result, selection, period):
    plan = build_baseline_plan(calendar_result)
    aggregate = query_plan(plan, selection, plan.build_calendar_ranges(period), [PlanLine.FINAL])
    for range_index, expected in enumerate(aggregate[PlanLine.FINAL][0, :2]):
        explanation = explain_period(calendar_result, selection, period, range_index)
        assert explanation.forecast == pytest.approx(expected)
        assert explanation.baseline + sum(explanation.contributions.values()) == pytest.approx(expected)
        assert ("sales so far" in explanation.contributions) == (period is not None and range_index == 0)


def test_explain_date_range_with_weekly_data_splits_only_forecast_weeks(tmp_path):
    sales = build_cartesian_product(date=generate_iso_dates("2024-01-01", 20, "7D")).assign(units=70)
    result = run_model(load_directory(write_csv_files(tmp_path, sales=sales), horizon=8), SeasonalNaive())
    # The history ends on 19 May, and each day sells 10. Two weekly rows are dated in May.
    explanation = explain_period(result, Selection(), Period.MONTH, 0)
    assert explanation.baseline == pytest.approx(120)
    assert explanation.contributions == pytest.approx({"recent level": 0, "sales so far": 140})


@pytest.mark.slow
def test_explain_date_range_with_auto_recovers_the_promotion_effect(promoted_sales, promoted_dataset):
    result = run_model(promoted_dataset, Auto(effort="quick"))
    august = promoted_sales[promoted_sales.date.str.startswith("2024-08")]
    explanation = explain_period(result, Selection(), Period.MONTH, 1)
    # The tolerance allows for members that do not use covariates.
    assert explanation.contributions["promotion"] == pytest.approx(
        august.regular_units @ august.promo, rel=0.35
    )
    percentages = compute_importance_percentages(result.forecast)
    assert "promo" in list(percentages)[:3]
    assert sum(percentages.values()) == pytest.approx(100)


def test_explain_forecast_attributes_the_whole_uplift_to_promoted_days_only():
    promotion_mask = np.random.default_rng(3).random((1, 147)) < 0.4
    promotion_mask[0, 140:142] = True, False
    panel = make_panel(100 * (1 + promotion_mask[:, :140]), 7, covariates={"promo": promotion_mask})
    forecast = compute_forecast(PooledCalendar(), panel, Objective.SQUARED, Progress())
    contributions = explain_forecast(forecast, panel, 0, 0).contributions
    assert contributions["promotion"] == pytest.approx(100, rel=0.1)
    assert contributions["past promotions"] == pytest.approx(-100 * promotion_mask[0, 49:140].mean())
    assert contributions["recent level"] == pytest.approx(0, abs=5)
    assert "promotion" not in explain_forecast(forecast, panel, 0, 1).contributions


def test_explain_forecast_on_closed_day_subtracts_the_baseline():
    panel = make_panel(np.tile([70, 70, 70, 70, 70, 70, 0], 13), 7)
    values = panel.values[:, :7]
    forecast = Forecast(values, np.zeros(1, int), PrecomputedFit(values), np.ones(1, bool))
    assert explain_forecast(forecast, panel, 0, 6).contributions == pytest.approx({"closed": -60})


def test_explain_date_range_above_max_cells_estimates_effects_and_keeps_the_sum(calendar_result, monkeypatch):
    exact = explain_period(calendar_result, Selection(), Period.WEEK, 0)
    monkeypatch.setattr(explanation_module, "MAX_EXPLAINED_CELLS", 12)
    estimate = explain_period(calendar_result, Selection(), Period.WEEK, 0)
    assert (exact.is_estimated, estimate.is_estimated) == (False, True)
    assert (estimate.explained_cell_count, estimate.modelled_cell_count) == (12, 18)
    assert estimate.contributions["promotion"] == exact.contributions["promotion"]
    assert estimate.contributions["season"] == pytest.approx(exact.contributions["season"], rel=0.35)
    assert sum(estimate.contributions.values()) == pytest.approx(sum(exact.contributions.values()))


def test_explain_date_range_stops_when_cancelled(calendar_result):
    fractions = []

    def cancel_at_half(fraction, _label):
        fractions.append(fraction)
        if fraction >= 0.5:
            progress.cancel_event.set()

    progress = Progress(cancel_at_half)
    with pytest.raises(Cancelled):
        explain_period(calendar_result, Selection(), Period.MONTH, 1, progress)
    assert fractions[-1] == 0.5
