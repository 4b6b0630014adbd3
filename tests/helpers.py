"""Small tables and panels for the tests."""

import numpy as np
import pandas as pd

from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions
from core.models.base import Objective
from core.models.baseline.moving_average import MovingAverage
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.planning_config import Measure, PlanConfig
from core.pipeline.runner import run_pipeline
from core.planning.plan import build_plan
from core.planning.query import query_plan
from core.reporting.tables import build_submission_table
from core.services.datasets import load_dataset
from core.storage.project_file import ProjectState
from core.timeseries.calendar import Calendar, Period
from core.timeseries.panel import Covariate, Panel


def write_csv_files(directory, **files):
    for name, content in files.items():
        path = directory / f"{name}.csv"
        if isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def load_directory(directory, parse_options=None, **import_options):
    return load_dataset(
        ForecastConfig((directory,), parse_options or ParseOptions(), ImportConfig(**import_options)),
        Progress(),
    )


def run_seasonal_naive(dataset, season=None):
    return run_pipeline(
        ForecastConfig(model_specs=build_model_specs(SeasonalNaive(season=season)), requested_window_count=0),
        dataset,
        Progress(),
    )


def build_naive_submission(directory, season=None, **import_options):
    result = run_seasonal_naive(load_directory(directory, **import_options), season)
    return build_submission_table(build_plan(result, PlanConfig()))


def build_cartesian_product(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)


def generate_iso_dates(start, count, freq="D"):
    return list(pd.date_range(start, periods=count, freq=freq).strftime("%Y-%m-%d"))


def get_counts_by_cause(notices):
    return {notice.cause: notice.occurrence_count for notice in notices}


def get_covariate(panel, name):
    return next(covariate for covariate in panel.covariates if covariate.name == name)


def make_panel(values, horizon, period=Period.DAY, start="2022-01-03", covariates=None, **panel_fields):
    values = np.atleast_2d(np.asarray(values, np.float32))
    series_count = len(values)
    period_count = values.shape[1] + horizon
    calendar = Calendar(period, 4 if period.is_week_based else 0)
    dense_covariates = [
        Covariate(
            name,
            np.pad(np.asarray(grid, np.float32), (0, 1), constant_values=np.nan),
            np.arange(series_count),
            np.arange(period_count),
            True,
        )
        for name, grid in (covariates or {}).items()
    ]
    keys = pd.DataFrame({"item": [f"item {number}" for number in range(series_count)]})
    first_period_number = int(calendar.compute_period_numbers(np.array([start], "datetime64[s]"))[0])
    return Panel(
        keys,
        pd.DataFrame(index=keys.index),
        calendar,
        first_period_number,
        values,
        horizon,
        tuple(dense_covariates),
        **panel_fields,
    )


def generate_weekly_pattern(count=6, length=140, seed=0):
    random = np.random.default_rng(seed)
    pattern = np.array([1, 1, 1, 1.1, 1.4, 1.9, 0.6])[np.arange(length) % 7]
    return random.uniform(20, 200, (count, 1)) * pattern * random.normal(1, 0.05, (count, length))


def predict(model, panel, objective=Objective.SQUARED):
    """Return the model's own prediction, with no fallback."""
    return model.fit(panel, objective, Progress()).predict(panel, Progress())


def compute_wape(actual, forecast):
    return np.abs(actual - forecast).sum() / np.abs(actual).sum()


def generate_shop_sales(months=24):
    """From January 2022. Each month sells its series' base and its own number, and 2024 adds a tenth of the base."""
    rows = build_cartesian_product(
        shop=["North", "South"], item=["Tea", "Jam"], date=generate_iso_dates("2022-01-01", months, "MS")
    )
    base = rows.shop.map({"North": 1, "South": 2}) * rows.item.map({"Tea": 100, "Jam": 300})
    dates = pd.to_datetime(rows.date).dt
    return rows.assign(
        units=base + dates.month + base // 10 * (dates.year == 2024),
        price=rows.item.map({"Tea": 2.0, "Jam": 5.0}),
        cost=rows.item.map({"Tea": 1.5, "Jam": 3.0}),
    )


def generate_region_sales(north=1000, south=500, start="2024-01-01", month_count=24):
    """Each region sells the same in every month."""
    rows = build_cartesian_product(
        month=generate_iso_dates(start, month_count, "MS"), region=["North", "South"]
    )
    return rows.assign(sales=[north, south] * month_count)


def generate_weekly_sales(extra_week_count=0):
    """Each item sells the same in every week, up to 5 January 2025."""
    rows = build_cartesian_product(
        date=generate_iso_dates("2022-01-03", 157 + extra_week_count, "7D"), item=["Tea", "Jam", "Oil"]
    )
    return rows.assign(units=rows.item.map({"Tea": 100, "Jam": 40, "Oil": 10}))


def build_plan_from_directory(directory, model=None, window_count=0, **import_options):
    """By default it repeats the last season, so that every number can be worked out by hand."""
    models = build_model_specs(model or SeasonalNaive())
    config = ForecastConfig(
        (directory,),
        import_config=ImportConfig(**import_options),
        model_specs=models,
        requested_window_count=window_count,
    )
    return build_baseline_plan(run_pipeline(config, load_dataset(config, Progress()), Progress()))


def apply_overrides(plan, *overrides):
    return plan.apply_validated_config(plan.plan_config.add_overrides(*overrides))


def build_project_state(plan):
    return ProjectState(plan.result.config, plan.plan_config, plan.result.dataset, plan.result)


def build_stored_plan(state):
    return build_plan(state.result, state.plan_config)


def compute_plan_totals(plan, period, measure=Measure.UNITS):
    return query_plan(plan, plan.panel.total_level, plan.build_date_ranges(period), measure=measure)


def get_values_by_name(plan):
    return dict(zip(plan.panel.series_names, plan.values.tolist(), strict=True))


def build_baseline_plan(result):
    return build_plan(result, PlanConfig())


def run_reconciled_daily_forecast(directory):
    """Nine series of 200 days from 1 January 2024, forecast for 60 days."""
    rows = build_cartesian_product(
        shop=list("abc"), item=list("xyz"), date=generate_iso_dates("2024-01-01", 200)
    )
    sales = rows.assign(units=np.random.default_rng(0).poisson(30, len(rows)))
    dataset = load_directory(write_csv_files(directory, sales=sales), horizon=60)
    config = ForecastConfig(
        model_specs=build_model_specs(MovingAverage()), requested_window_count=2, reconciliation="mint"
    )
    return run_pipeline(config, dataset, Progress())
