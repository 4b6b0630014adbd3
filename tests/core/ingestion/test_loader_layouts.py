"""Loads whole directories whose file and column names are unusual, so that roles are inferred from structure."""

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.ingestion.config import DATE_JOIN_TARGET, AbsentPolicy, ColumnRole, FileRole
from core.models.forecast import ForecastSource
from tests.helpers import (
    build_cartesian_product,
    build_naive_submission,
    generate_iso_dates,
    get_counts_by_cause,
    get_covariate,
    load_directory,
    run_seasonal_naive,
    write_csv_files,
)

WEEK_DATES = generate_iso_dates("2023-01-06", 14, "7D")


def build_covariate_array(panel, name):
    return get_covariate(panel, name).build_dense_array()


@pytest.fixture
def weekly_directory(tmp_path):
    """A long weekly history, a static and a dated side table, and template ids composed of keys and date."""
    rows = build_cartesian_product(Branch=[1, 2, 10], Aisle=[3, 4], Ending=WEEK_DATES)
    rows["Takings"] = rows.Branch * 100 + rows.Aisle + 0.5
    rows["Festive"] = rows.Ending.isin([WEEK_DATES[3], WEEK_DATES[12]])
    history = rows[rows.Ending < WEEK_DATES[11]]
    future = rows[rows.Ending >= WEEK_DATES[11]]
    weather = build_cartesian_product(Branch=[1, 2, 10], Ending=WEEK_DATES).assign(Warmth=np.arange(42) / 2)
    row_ids = future.Aisle.astype(str) + "_" + future.Branch.astype(str) + "_" + future.Ending
    return write_csv_files(
        tmp_path,
        a=history.drop(index=[3]),
        b=future.drop(columns="Takings"),
        c=pd.DataFrame({"BRANCH ": [10, 1, 2, 2], "Format": ["big", "small", "small", "big"]}),
        d=weather,
        e=pd.DataFrame({"Ref": row_ids[::-1], "Takings": 0}),
    )


def test_loader_with_uninformative_names_infers_roles_from_structure(weekly_directory):
    import_config = load_directory(weekly_directory).import_config
    assert [role.label for role in import_config.files.values()] == [
        "history",
        "rows to forecast",
        "side table",
        "side table",
        "submission template",
    ]
    assert import_config.date == "Ending"
    assert import_config.value == "Takings"
    assert import_config.by == ("Branch", "Aisle")
    assert import_config.period == "week"
    assert import_config.horizon == 3
    assert import_config.joins == {
        "c.csv": {"BRANCH": "Branch"},
        "d.csv": {"Ending": DATE_JOIN_TARGET, "Branch": "Branch"},
    }


def test_side_tables_with_repeated_key_join_without_multiplying_rows(weekly_directory):
    dataset = load_directory(weekly_directory)
    assert dataset.panel.static_features["Format"].tolist() == ["small"] * 4 + ["big"] * 2
    assert build_covariate_array(dataset.panel, "Warmth")[4].tolist() == (np.arange(28, 42) / 2).tolist()
    assert np.nansum(dataset.panel.values) == dataset.control_total
    assert get_counts_by_cause(dataset.notices)["repeated_keys"] == 1


def test_holiday_flag_with_absent_row_is_taken_from_other_series(weekly_directory):
    panel = load_directory(weekly_directory).panel
    assert np.isnan(panel.values[0, 3])
    assert build_covariate_array(panel, "Festive")[0, [2, 3, 12]].tolist() == [0, 1, 1]


def test_submission_with_composite_ids_follows_template_order(weekly_directory):
    submission = build_naive_submission(weekly_directory, season=1)
    assert submission["Ref"].tolist() == pd.read_csv(weekly_directory / "e.csv")["Ref"].tolist()
    id_fields = [row_id.split("_") for row_id in submission["Ref"]]
    expected_values = [int(branch) * 100 + int(aisle) + 0.5 for aisle, branch, _ in id_fields]
    assert submission["Takings"].tolist() == expected_values


def test_submission_without_future_rows_is_derived_from_template(weekly_directory):
    expected_submission = build_naive_submission(weekly_directory, season=1)
    (weekly_directory / "b.csv").unlink()
    pd.testing.assert_frame_equal(build_naive_submission(weekly_directory, season=1), expected_submission)
    assert not get_covariate(load_directory(weekly_directory).panel, "Festive").is_known_future


def test_submission_with_filters_keeps_every_template_row(weekly_directory):
    dataset = load_directory(weekly_directory, filters={"format": ("BIG",)}, start=WEEK_DATES[2])
    assert dataset.panel.values.shape == (2, 9)
    submission = build_naive_submission(weekly_directory, season=1, filters={"Branch": ("10",)})
    assert (submission["Takings"] > 0).tolist() == submission["Ref"].str.contains("_10_").tolist()


def test_loader_with_coarser_keys_sums_values_and_omits_submission(weekly_directory):
    dataset = load_directory(weekly_directory, by=("branch",))
    assert dataset.panel.values[1, 0] == 203.5 + 204.5
    assert dataset.submission is None
    assert "template_too_fine" in get_counts_by_cause(dataset.notices)


def test_loader_with_configured_roles_and_joins_overrides_inference(weekly_directory):
    dataset = load_directory(
        weekly_directory,
        files={"c.csv": FileRole.IGNORED},
        roles={("d.csv", "Warmth"): ColumnRole.PAST},
        joins={"d.csv": {"Ending": DATE_JOIN_TARGET}},
    )
    assert dataset.panel.static_features.empty
    warmth = build_covariate_array(dataset.panel.build_training_panel(), "Warmth")
    assert warmth[0, 0] == np.mean([0, 7, 14])
    assert np.isnan(warmth[:, 11:]).all()


def test_loader_with_unparseable_template_ids_raises_input_error(weekly_directory):
    write_csv_files(weekly_directory, e="Ref,Takings\nx,0\ny,0\n")
    with pytest.raises(InputError, match=r"e.csv, row 2: the id “x”"):
        load_directory(weekly_directory)


@pytest.fixture
def daily_directory(tmp_path):
    """A daily history without rows for zero sales, with ids in the rows to forecast, and local holidays."""
    dates = generate_iso_dates("2024-03-01", 44)
    generator = np.random.default_rng(1)
    rows = build_cartesian_product(day=dates, outlet=[1, 2, 3], line=["milk", "figs", "salt"])
    rows = rows.assign(moved=generator.poisson(1.5, len(rows)), offer=generator.integers(0, 2, len(rows)))
    rows.loc[(rows.outlet == 3) & (rows.line == "salt"), "moved"] = 0
    history = rows[(rows.day < dates[40]) & (rows.moved > 0)]
    new_item_rows = build_cartesian_product(day=dates[40:], outlet=[1], line=["kale"], offer=[0])
    future = pd.concat([rows[rows.day >= dates[40]], new_item_rows])
    future = future.drop(columns="moved").assign(ref=[f"0{index}" for index in range(len(future))])
    footfall = build_cartesian_product(day=dates[:40], outlet=[1, 2, 3])
    return write_csv_files(
        tmp_path,
        past=history.assign(ref=history.index + 1000),
        next=future,
        outlets="outlet,town\n1,Alby\n2,Alby\n3,Brook\n",
        footfall=footfall.assign(visitors=generator.integers(50, 90, 120)),
        feasts="day,reach,place,what,transferred\n2024-03-05,Town,Brook,Fair,False\n"
        "2024-03-20,Country,Utopia,Founding,True\n2024-03-21,Country,Utopia,Founding kept,False\n"
        "2024-03-25,Town,Elsewhere,Race,False\n2024-08-01,Town,Alby,Harvest,False\n",
        suggested_answer=future[["ref"]].assign(moved=0),
    )


def test_loader_with_absent_rows_infers_zero_and_fills_covariates(daily_directory):
    dataset = load_directory(daily_directory)
    assert dataset.import_config.by == ("outlet", "line")
    assert dataset.import_config.absent == AbsentPolicy.ZERO
    assert not np.isnan(build_covariate_array(dataset.panel, "offer")).any()
    assert [(covariate.name, covariate.is_known_future) for covariate in dataset.panel.covariates] == [
        ("offer", True),
        ("visitors", False),
    ]


def test_holiday_table_with_regions_gives_national_and_local_events(daily_directory):
    panel = load_directory(daily_directory).panel
    events = {event.name: event for event in panel.events}
    assert set(events) == {"Fair", "Founding kept", "Harvest"}
    assert events["Founding kept"].series_mask is None
    assert events["Fair"].series_mask.tolist() == (panel.keys["outlet"] == "3").tolist()


def test_forecast_without_history_uses_peers_for_new_item_and_zero_for_unstocked_item(daily_directory):
    result = run_seasonal_naive(load_directory(daily_directory))
    new_index = result.history.series_names.index("outlet 1 · kale")
    unstocked_index = result.history.series_names.index("outlet 3 · salt")
    assert result.forecast.sources[new_index] == ForecastSource.PEERS
    assert result.forecast.sources[unstocked_index] == ForecastSource.NO_SALES
    assert result.forecast.values[new_index].sum() > 0
    assert result.forecast.values[unstocked_index].sum() == 0
    assert build_naive_submission(daily_directory)["ref"].tolist()[:2] == ["00", "01"]


def test_past_covariates_with_end_date_do_not_become_future_covariates(daily_directory):
    rows = pd.read_csv(daily_directory / "past.csv")
    write_csv_files(daily_directory, past=rows.assign(baskets=rows.moved + 0.5))
    covariates = load_directory(daily_directory, end="2024-03-20").panel.build_training_panel().covariates
    assert {covariate.name: covariate.is_known_future for covariate in covariates} == {
        "offer": True,
        "baskets": False,
        "visitors": False,
    }


@pytest.fixture
def wide_directory(tmp_path):
    """A column per day, with labels that a calendar table dates, and prices by that calendar's week number."""
    labels = [f"t{day_number}" for day_number in range(1, 36)]
    day_indices = np.arange(35)
    calendar = pd.DataFrame(
        {
            "when": generate_iso_dates("2024-01-01", 35),
            "fiscal": day_indices // 7 + 501,
            "label": labels,
            "wday": day_indices % 7,
            "occasion": np.where(day_indices == 9, "Gala", ""),
            "payday_N": (day_indices % 10 == 0).astype(int),
            "payday_S": (day_indices % 10 == 5).astype(int),
        }
    )
    keys = build_cartesian_product(good=["tea_1", "jam_2"], site=["N_1", "S_1"])
    keys["zone"] = keys.site.str[0]
    final_ids = (keys.good + "_" + keys.site + "_final").rename("ref")
    trial_ids = (keys.good + "_" + keys.site + "_trial").rename("ref")
    values = pd.DataFrame(np.arange(1, 113).reshape(4, 28), columns=labels[:28])
    prices = build_cartesian_product(site=["S_1", "N_1"], good=["tea_1", "jam_2"], fiscal=range(501, 506))
    output_cells = pd.DataFrame(0, range(8), [f"F{step_number}" for step_number in range(1, 8)])
    return write_csv_files(
        tmp_path,
        dates=calendar,
        moved_long=pd.concat([final_ids, keys, values], axis=1),
        moved_early=pd.concat([trial_ids, keys, values.iloc[:, :21]], axis=1),
        tags=prices.assign(tag=np.arange(20) + 0.5),
        form=pd.concat([pd.Series([*trial_ids, *final_ids], name="ref"), output_cells], axis=1),
    )


def test_loader_with_calendar_table_dates_wide_columns_and_joins_prices(wide_directory):
    dataset = load_directory(wide_directory)
    panel = dataset.panel
    assert dataset.import_config.by == ("good", "site")
    assert dataset.import_config.files["moved_early.csv"] == "ignored"
    assert str(dataset.last_date)[:10] == "2024-01-28"
    assert dataset.control_total == 112 * 113 / 2
    series_index = panel.series_names.index("tea_1 · N_1")
    expected_prices = np.repeat(np.arange(10.5, 15), 7)
    assert build_covariate_array(panel, "tag")[series_index].tolist() == expected_prices.tolist()
    assert [covariate.name for covariate in panel.covariates] == ["payday", "tag"]
    is_south = panel.static_features["zone"] == "S"
    assert build_covariate_array(panel, "payday")[:, 5].tolist() == is_south.tolist()
    assert np.flatnonzero(panel.build_event_mask(panel.events[0])).tolist() == [9]


def test_wide_template_with_two_blocks_covers_consecutive_windows(wide_directory):
    last_week = np.arange(1, 113).reshape(4, 28)[:, 21:]
    submitted_values = build_naive_submission(wide_directory, season=1).iloc[:, 1:].to_numpy()
    np.testing.assert_array_equal(submitted_values[:4], last_week)
    np.testing.assert_array_equal(submitted_values[4:], np.repeat(last_week[:, -1:], 7, axis=1))


def test_wide_template_with_shorter_history_forecasts_both_blocks(wide_directory):
    (wide_directory / "moved_long.csv").unlink()
    assert load_directory(wide_directory).horizon == 14
    assert set(build_naive_submission(wide_directory, season=1).iloc[[0, 4], 1:].to_numpy().ravel()) == {21}


def test_submission_with_keys_dates_and_semicolons_keeps_template_headers(tmp_path):
    rows = build_cartesian_product(Month=generate_iso_dates("2023-01-01", 8, "MS"), Part=["a", "b"])
    rows["Qty"] = [3, 5] * 8
    write_csv_files(tmp_path, sold=rows, template="Part ;Month;Qty\nb;2023-10-01;\na;2023-09-01;\n")
    assert build_naive_submission(tmp_path).to_dict("list") == {
        "Part ": ["b", "a"],
        "Month": ["2023-10-01", "2023-09-01"],
        "Qty": [5, 3],
    }


def test_loader_with_trailing_rows_without_values_reads_future_covariates(tmp_path):
    rows = pd.DataFrame(
        {
            "date": generate_iso_dates("2024-01-01", 12),
            "units": [4, 6, 5] * 3 + [None] * 3,
            "price": [1.5, 2.5] * 6,
        }
    )
    dataset = load_directory(write_csv_files(tmp_path, sales=rows))
    assert dataset.panel.history_length == 9
    assert dataset.horizon == 3
    prices = build_covariate_array(dataset.panel.build_training_panel(), "price")
    assert prices[0, 9:].tolist() == [2.5, 1.5, 2.5]


def test_side_table_with_only_keys_and_dates_is_zero_elsewhere(tmp_path):
    rows = build_cartesian_product(
        date=generate_iso_dates("2024-01-01", 20), shop=["a", "b"], item=["x", "y"]
    )
    rows["units"] = np.arange(80) % 7 + 1
    write_csv_files(tmp_path, sales=rows, promotions="date,shop,item\n2024-01-03,a,y\n2024-01-22,b,x\n")
    flags = build_covariate_array(load_directory(tmp_path).panel.build_training_panel(), "promotions")
    assert np.argwhere(flags).tolist() == [[1, 2], [2, 21]]


def test_loader_with_overlapping_monthly_files_counts_overlap_once(tmp_path):
    rows = build_cartesian_product(date=generate_iso_dates("2024-01-01", 60), shop=["a", "b"])
    rows["units"] = np.arange(120) % 9 + 1
    dataset = load_directory(write_csv_files(tmp_path, jan=rows[:70], feb=rows[62:]))
    assert dataset.import_config.by == ("shop",)
    assert dataset.panel.values.sum() == rows.units.sum()
    assert get_counts_by_cause(dataset.notices)["overlap"] == 8


def test_loader_with_file_per_store_uses_file_name_as_key(tmp_path):
    rows = build_cartesian_product(date=generate_iso_dates("2024-01-01", 30), item=["x", "y"])
    rows["units"] = np.arange(60) % 9 + 1
    dataset = load_directory(write_csv_files(tmp_path, north=rows, south=rows.assign(units=rows.units * 2)))
    assert dataset.panel.series_names == [
        "item x · north",
        "item x · south",
        "item y · north",
        "item y · south",
    ]
    assert dataset.panel.values.sum() == 3 * rows.units.sum()


def test_loader_with_duplicate_row_at_end_of_large_file_counts_it_once(tmp_path):
    items = [f"i{index}" for index in range(50)]
    rows = build_cartesian_product(date=generate_iso_dates("2020-01-01", 900), item=items)
    rows["units"] = np.arange(45_000) % 9 + 1
    dataset = load_directory(write_csv_files(tmp_path, sales=pd.concat([rows, rows[40_001:40_002]])))
    assert dataset.panel.values.sum() == rows.units.sum()
    assert "row 45002" in dataset.notices[0].message


def test_covariate_with_mostly_zero_codes_is_text(tmp_path):
    rows = pd.DataFrame(
        {
            "date": generate_iso_dates("2024-01-01", 30),
            "sales": np.arange(30) % 9,
            "feast": ["0"] * 28 + ["a", "b"],
        }
    )
    panel = load_directory(write_csv_files(tmp_path, sales=rows)).panel
    assert get_covariate(panel, "feast").labels == ("0", "a", "b")


def test_submission_with_requested_rows_inside_history_does_not_fill_zero(tmp_path):
    rows = build_cartesian_product(item=["a", "b"], date=generate_iso_dates("2020-01-01", 24, "MS"))
    rows["sales"] = [5, 6] * 12 + [8, 9] * 12
    requested_rows = rows.iloc[[10, 11, 22 + 24, 23 + 24]].assign(id=list("wxyz"))
    write_csv_files(
        tmp_path,
        train=rows.iloc[[*range(10), *range(24, 46)]],
        test=requested_rows.drop(columns="sales"),
        form=requested_rows[["id"]].assign(sales=0),
    )
    assert build_naive_submission(tmp_path)["sales"].tolist() == [6, 6, 8, 9]
    assert get_counts_by_cause(load_directory(tmp_path).notices)["asked_in_history"] == 2
