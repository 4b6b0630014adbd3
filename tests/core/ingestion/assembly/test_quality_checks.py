"""Notices, suggested fixes and control totals for a sales file with one defect of each type."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.common.notices import InputError
from core.common.progress import Progress
from core.evaluation.windows import Window
from core.ingestion.config import AbsentPolicy, NegativePolicy
from core.models.baseline.moving_average import MovingAverage
from core.pipeline.config import ForecastConfig
from core.pipeline.runner import create_forecast_cache
from core.timeseries.calendar import Period
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files


def build_defective_sales():
    """Row n of the frame is row n + 2 of the file."""
    rows = build_cartesian_product(
        item=["a", "b", "c", "dead"], date=generate_iso_dates("2022-01-03", 100, "7D")
    )
    rows = rows.assign(units=np.random.default_rng(0).integers(95, 105, 400).astype(object))
    rows.loc[10, "units"] = 900  # An outlier.
    rows.loc[120:125, "units"] = 0  # A stock-out.
    rows.loc[360:, "units"] = 0  # A discontinued series.
    rows.loc[220, "units"] = -3
    rows.loc[230, "units"] = "#REF!"
    rows.loc[240, "date"] = "2204-01-03"
    duplicate_row = rows[50:51]
    short_series = pd.DataFrame([["new", rows.date[99], 5]], columns=rows.columns)
    return pd.concat([rows, duplicate_row, short_series])


def write_defective_files(directory):
    return write_csv_files(
        directory, sales=build_defective_sales(), items="item,range\na,x\nb,x\ndead,y\nnew,y\n"
    )


@pytest.fixture
def input_directory(tmp_path):
    return write_defective_files(tmp_path)


def find_notice(dataset, cause):
    return next(notice for notice in dataset.quality_notices if notice.cause == cause)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "expected_count", "expected_location"),
    [
        ("absent_rows", 1, "item c, 2022-10-10"),
        ("duplicates", 1, "sales.csv, row 402"),
        ("negatives", 1, "sales.csv, row 222"),
        ("stock_outs", 6, "sales.csv, row 122"),
        ("short", 1, "sales.csv, row 403"),
        ("dead", 1, "sales.csv, row 302"),
        ("unmatched_join", 98, "sales.csv, row 202"),
        ("unreadable", 1, "sales.csv, row 242"),
    ],
)
def test_quality_notice_for_each_defect_has_count_location_and_effective_fix(
    input_directory, cause, expected_count, expected_location
):
    notice = find_notice(load_directory(input_directory, unreadable="skip"), cause)
    assert notice.occurrence_count == expected_count
    assert notice.locations[0] == expected_location
    fix = notice.suggested_fixes[0]
    fix_options = {fix.option_name: fix.option_value}
    if cause == "unreadable":
        with pytest.raises(InputError, match=r"row 232: “#REF!”.*--unreadable skip"):
            load_directory(input_directory, **fix_options)
    else:
        fixed_dataset = load_directory(input_directory, unreadable="skip", **fix_options)
        assert notice.message not in [remaining.message for remaining in fixed_dataset.quality_notices]


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    period=st.sampled_from([None, Period.MONTH]),
    duplicates=st.sampled_from(["once", "add"]),
    negatives=st.sampled_from(NegativePolicy),
    short=st.sampled_from(["keep", "drop"]),
    start=st.sampled_from([None, "2022-03-15"]),
    end=st.sampled_from([None, "2023-06-10"]),
    excluded=st.sampled_from([{}, {"item": ("b",)}, {"range": ("x",)}]),
)
def test_control_totals_with_any_import_options_reconcile_with_panel(tmp_path_factory, **import_options):
    directory = write_defective_files(tmp_path_factory.mktemp("defective"))
    dataset = load_directory(directory, unreadable="skip", **import_options)
    source_totals = dataset.control_totals.source_totals
    exclusions = dataset.control_totals.exclusions
    assert source_totals.row_count == 402
    assert source_totals.total == pd.to_numeric(build_defective_sales().units, errors="coerce").sum()
    assert source_totals.total - sum(entry.total for entry in exclusions) == np.nansum(dataset.panel.values)
    provenance = dataset.provenance
    in_panel = (
        (provenance.series_indices >= 0)
        & (provenance.period_indices >= 0)
        & (provenance.period_indices < dataset.panel.history_length)
    )
    assert source_totals.row_count - sum(entry.row_count for entry in exclusions) == in_panel.sum()


@pytest.mark.slow
def test_corrections_when_enabled_change_training_values_but_not_actuals(input_directory):
    uncorrected_cache, corrected_cache = (
        create_forecast_cache(
            ForecastConfig(),
            load_directory(input_directory, unreadable="skip", outliers=policy, stock_outs=policy),
        )
        for policy in ("keep", "correct")
    )
    means = [
        cache.get_forecast(MovingAverage(0), Window(50, 5), Progress()).values[:2, 0]
        for cache in (uncorrected_cache, corrected_cache)
    ]
    np.testing.assert_allclose(means, [[115.5, 87.5], [99.5, 99.5]], atol=1)
    assert corrected_cache.get_split(Window(8, 5)).actuals[0, 2] == 900


def test_quality_notice_for_outlier_locates_its_row(input_directory):
    notice = find_notice(load_directory(input_directory, unreadable="skip"), "outliers")
    assert "sales.csv, row 12" in notice.locations


def test_absent_policy_with_weekdays_that_never_have_rows_is_closed(tmp_path):
    rows = pd.DataFrame({"date": generate_iso_dates("2024-01-01", 40, "B"), "units": range(100, 140)})
    assert load_directory(write_csv_files(tmp_path, sales=rows)).import_config.absent is AbsentPolicy.CLOSED
