"""Files written by the release that introduced format 1, against the values that it computed from them."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from core.common.progress import Progress
from core.ingestion.config import (
    DATE_JOIN_TARGET,
    VALUE_FROM_COLUMNS,
    AbsentPolicy,
    ColumnRole,
    FileRole,
    ImportConfig,
    NegativePolicy,
)
from core.ingestion.readers.source import ParseOptions
from core.ingestion.reshaping.filters import restore_excluded_values
from core.pipeline.config import ForecastConfig
from core.pipeline.planning_config import Measure
from core.pipeline.runner import refit_selected_model
from core.planning.query import BOUND_LINES, PlanLine, query_plan
from core.planning.tracking import evaluate_snapshots
from core.postprocessing.intervals import INTERVAL_QUANTILES
from core.reporting.dataset_description import summarize_dataset
from core.reporting.plan_tables import get_labelled_lines
from core.reporting.report.sheets import build_workbook_report
from core.reporting.summaries import describe_model
from core.reporting.tables import get_table_builders
from core.storage.import_profiles import apply_import_profile
from core.storage.project_file import open_project, save_project
from core.timeseries.calendar import Period
from tests.helpers import build_stored_plan, compute_plan_totals, get_values_by_name

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format-1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected" / "values.json").read_bytes())
EXPECTED_PARSE_OPTIONS = ParseOptions("utf-8", "point", "dmy", {"sales.csv": ";"}, {"sales.csv": 1})


def build_expected_import_config(**dates):
    return ImportConfig(
        files={
            "sales.csv": FileRole.HISTORY,
            "shops.csv": FileRole.SIDE,
            "holidays.csv": FileRole.HOLIDAYS,
            "sample_submission.csv": FileRole.TEMPLATE,
            "weekly.csv": FileRole.IGNORED,
            "future.csv": FileRole.FUTURE,
        },
        date="date",
        value=VALUE_FROM_COLUMNS,
        products=("Tea", "Jam"),
        by=("shop",),
        roles={
            ("sales.csv", "unit_price"): ColumnRole.KNOWN,
            ("sales.csv", "promotion"): ColumnRole.PAST,
            ("shops.csv", "region"): ColumnRole.STATIC,
            ("shops.csv", "area"): ColumnRole.WEIGHT,
            ("sales.csv", "order_id"): ColumnRole.IGNORED,
        },
        joins={"shops.csv": {"shop": "shop"}, "holidays.csv": {"date": DATE_JOIN_TARGET}},
        period=Period.FOUR_WEEKS,
        weeks_dated_by_end=True,
        week_start=6,
        horizon=5,
        filters={"shop": ("North", "South")},
        excluded={"status": ("void",)},
        absent=AbsentPolicy.OUT_OF_STOCK,
        negatives=NegativePolicy.ZERO,
        duplicates="add",
        unreadable="skip",
        unfinished="keep",
        outliers="correct",
        stock_outs="correct",
        short="drop",
        dead="forecast",
        **dates,
    )


def convert_to_json(value):
    return json.loads(json.dumps(value))


@pytest.fixture(scope="module", params=["as released", "saved again", "format 2"])
def open_fixture(request, tmp_path_factory):
    def open_named_fixture(name):
        directory = (
            FIXTURE_DIRECTORY.with_name("format-2") if request.param == "format 2" else FIXTURE_DIRECTORY
        )
        state = open_project(directory / name, Progress())
        if request.param != "saved again":
            return state
        return open_project(
            save_project(state, tmp_path_factory.mktemp("saved") / name, Progress()), Progress()
        )

    return open_named_fixture


@pytest.fixture(scope="module")
def state(open_fixture):
    return open_fixture("complete.shelfcast")


@pytest.fixture(scope="module")
def plan(state):
    return build_stored_plan(state)


@pytest.mark.parametrize("name", ["forecast.csv", "totals.csv", "submission.csv", "leaderboard.csv"])
def test_exported_table_equals_the_released_one(plan, name):
    exported = pd.read_csv(io.StringIO(get_table_builders(plan)[name](plan).to_csv(index=False)))
    expected = pd.read_csv(FIXTURE_DIRECTORY / "expected" / name)
    # Later releases may append columns.
    assert list(exported.columns[: expected.shape[1]]) == list(expected.columns)
    # Intervals are not stored: they are recomputed on opening, by the current method.
    columns = [column for column in expected.columns if column not in INTERVAL_QUANTILES]
    pd.testing.assert_frame_equal(exported[columns], expected[columns], rtol=1e-6)


def test_dataset_description_equals_the_released_one(state):
    assert convert_to_json(summarize_dataset(state.dataset)) == EXPECTED["inspect"]


def test_covariates_events_and_weights_are_restored(state):
    panel = state.dataset.panel
    assert [
        (covariate.name, covariate.is_known_future, covariate.labels) for covariate in panel.covariates
    ] == [
        ("temperature", False, ()),
        ("display", True, ("aisle", "shelf", "window")),
        ("advertising", True, ()),
    ]
    assert panel.covariates[2].build_dense_array()[0, 7:11].tolist() == [70, 80, 0, 10]
    assert panel.weight.build_dense_array()[0, 12:15].tolist() == [1, 5, 1]
    regatta = next(event for event in panel.events if event.name == "Regatta")
    assert regatta.dates.astype("datetime64[D]").astype(str).tolist()[:2] == ["2022-07-14", "2023-07-14"]
    assert set(panel.keys.shop[regatta.series_mask]) == {"Harbour"}


def test_suggested_fixes_name_current_import_options(state):
    fixes = [fix for notice in state.dataset.quality_notices for fix in notice.suggested_fixes]
    assert [(fix.option_name, fix.option_value) for fix in fixes] == [
        ("absent", AbsentPolicy.MISSING),
        ("outliers", "keep"),
    ]


@pytest.mark.parametrize("measure", [Measure.UNITS, Measure.REVENUE, Measure.MARGIN])
def test_fiscal_months_equal_the_released_ones(plan, measure):
    shops = plan.panel.get_level(("shop",))
    lines = get_labelled_lines(query_plan(plan, shops, plan.build_date_ranges(Period.MONTH), measure=measure))
    expected_lines = rename_released_labels(EXPECTED["by_shop_and_fiscal_month"][measure.value])
    assert list(lines) == list(expected_lines)
    for name in expected_lines.keys() - {line.label for line in BOUND_LINES}:
        np.testing.assert_allclose(lines[name], np.array(expected_lines[name], float), rtol=1e-6, atol=1e-5)


def rename_released_labels(values_by_label):
    labels = {
        "Actual": "Actuals", "Statistical": "Baseline forecast", "Adjustment": "Override",
        "Outlook": "Final forecast", "Statistical error, %": "Baseline error, %",
        "Adjusted error, %": "Final error, %", "Plan bias, %": "Bias, %",
        "Added by the model": "Value added by the model", "Added by overrides": "Value added by overrides",
    }  # fmt: skip
    return {labels.get(label, label): values for label, values in values_by_label.items()}


def test_planning_entries_are_restored(state):
    config = state.plan_config
    restored = {
        "overrides": [[str(override), override.reason] for override in config.overrides],
        "new_items": [str(item) for item in config.new_items],
        "scenarios": {scenario.name: list(map(str, scenario.changes)) for scenario in config.scenarios},
        "expired": convert_to_json(config.expired_decisions),
        "audit_log": [[entry.timestamp, entry.text, entry.reason] for entry in config.audit_log],
    }
    assert restored == {name: EXPECTED[name] for name in restored}


def test_archived_forecast_is_tracked_as_released(plan):
    assert evaluate_snapshots(plan, Measure.UNITS).summarize_total().to_dict() == pytest.approx(
        rename_released_labels(EXPECTED["tracking"])
    )


def test_project_saved_without_corrections_keeps_that_choice(open_fixture):
    state = open_fixture("minimal.shelfcast")
    for import_config in (state.config.import_config, state.dataset.import_config):
        assert (import_config.outliers, import_config.stock_outs) == ("keep", "keep")


def test_tuned_model_keeps_its_hyperparameters_and_cutoff(state):
    spec = next(spec for spec in state.config.model_specs if spec.label == "holt_winters")
    assert (spec.model.alpha, spec.model.gamma, spec.tuning_cutoff) == (0.011, 0.019, 96)


@pytest.mark.slow
def test_auto_is_refitted_with_its_stored_weights(state):
    # The coverage that ends the summary is that of the recomputed intervals.
    expected_figures = re.findall(r"\d[\d.,]*%?", EXPECTED["summary"].partition("the 80% range held")[0])
    assert (
        re.findall(r"\d[\d.,]*%?", describe_model(state.result))[: len(expected_figures)] == expected_figures
    )
    refitted = refit_selected_model(state.result, Progress())
    blend = refitted.forecast.fitted_model.base_forecast.fitted_model.blend_fit
    assert dict(zip(blend.member_titles, blend.mean_weights, strict=True)) == pytest.approx(
        EXPECTED["weights"]
    )
    assert refitted.forecast.fitted_model.get_member_weights() == pytest.approx(blend.get_member_weights())
    # Format 1 stored those weights as the importance, which now lists inputs.
    input_names = refitted.forecast.fitted_model.compute_importance().keys()
    assert input_names
    assert input_names.isdisjoint(EXPECTED["weights"])


def test_every_hyperparameter_and_import_option_is_restored(open_fixture):
    state = open_fixture("all-settings.shelfcast")
    models = {spec.label: spec.model for spec in state.config.model_specs}
    restored = {
        label: {name: getattr(models[label], name) for name in settings}
        for label, settings in EXPECTED["model_settings"].items()
    }
    assert convert_to_json(restored) == EXPECTED["model_settings"]
    assert state.config.parse_options == EXPECTED_PARSE_OPTIONS
    # A project that is saved again holds an excluded value as a digest.
    excluded = restore_excluded_values(state.config.import_config.excluded, {"status": ["paid", "void"]})
    assert replace(state.config.import_config, excluded=excluded) == build_expected_import_config(
        first_date="2022-01-03", start="2022-02-01", end="2024-03-31"
    )
    assert state.result is None


def test_every_remembered_import_option_is_restored():
    project = apply_import_profile(FIXTURE_DIRECTORY / "answers", EXPECTED["signatures"], ForecastConfig())
    assert project.parse_options == EXPECTED_PARSE_OPTIONS
    assert project.import_config == build_expected_import_config()


def test_minimal_project_has_its_worked_values(open_fixture):
    state = open_fixture("minimal.shelfcast")
    plan = build_stored_plan(state)
    finance = state.plan_config.finance
    assert get_values_by_name(plan)["North · Tea"] == pytest.approx([153, 103, 104])
    assert get_values_by_name(plan)["South · Chai"] == pytest.approx([0, 101.5, 102])
    assert [scenario.name for scenario in state.plan_config.scenarios] == ["Dearer"]
    assert (finance.currency, finance.fiscal_calendar.first_month) == ("€", 4)
    assert len(state.plan_config.audit_log) == 4
    budget = compute_plan_totals(plan, Period.MONTH, Measure.REVENUE)[PlanLine.BUDGET]
    assert budget[0, :2].tolist() == [3200, 3400]
    tracking = evaluate_snapshots(plan, Measure.UNITS).summarize_total()
    assert tracking["Value added by overrides"] == pytest.approx(15)
    assert set(state.result.successful_results) == {"seasonal_naive", "auto"}
    assert len(state.result.backtest.splits) == 1
    assert "Overrides" in build_workbook_report(plan).sheets
