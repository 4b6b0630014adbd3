"""Tests the loading of manually built spreadsheet layouts."""

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.ingestion.config import VALUE_FROM_COLUMNS
from tests.helpers import generate_iso_dates, get_counts_by_cause, load_directory, write_csv_files

MONTHS = pd.date_range("2022-01-01", periods=24, freq="MS")
VALUES = np.random.default_rng(0).integers(10, 99, (3, 24))
ITEMS = pd.Index(["Coffee", "Milk", "Tea"], name="Item")


def build_wide_frame(header_format="%b-%y"):
    return pd.DataFrame(VALUES, index=ITEMS, columns=MONTHS.strftime(header_format))


def build_frame_with_total_row_and_column():
    frame = build_wide_frame().assign(Total=VALUES.sum(axis=1))
    return pd.concat([frame, frame.sum().to_frame("Total").T])


def build_frame_with_year_and_quarter_totals():
    frame = build_wide_frame()
    frame.insert(12, "2022", VALUES[:, :12].sum(axis=1))
    frame.insert(3, "Q1 2022", VALUES[:, :3].sum(axis=1))
    return frame


def build_year_grid():
    frames_by_year = {
        year: pd.DataFrame(year_values, index=ITEMS, columns=MONTHS[:12].strftime("%B"))
        for year, year_values in zip((2022, 2023), np.hsplit(VALUES, 2), strict=True)
    }
    return pd.concat(frames_by_year, names=["Year"])


PRODUCT_FRAME = pd.DataFrame(
    VALUES.T, index=pd.Index(MONTHS.strftime("%Y-%m"), name="Month"), columns=list(ITEMS)
)
SPARSE_YEAR_HEADER = ",2022" + "," * 12 + "2023" + "," * 11 + "\n"
REPEATED_YEAR_HEADER = "Item" + ",2022" * 12 + ",2023" * 12 + "\n"
FILES_BY_LAYOUT = {
    "column per month": {"a": build_wide_frame().to_csv()},
    "total row and column": {"a": build_frame_with_total_row_and_column().to_csv()},
    "year and quarter totals": {"a": build_frame_with_year_and_quarter_totals().to_csv()},
    "years above months": {"a": SPARSE_YEAR_HEADER + build_wide_frame("%b").to_csv()},
    "years repeated above months": {
        "a": REPEATED_YEAR_HEADER + build_wide_frame("%b").rename_axis(None).to_csv()
    },
    "file per year": {
        "a": build_wide_frame().iloc[:, :12].to_csv(),
        "b": build_wide_frame().iloc[:, 12:].to_csv(),
    },
    "overlapping files": {
        "a": build_wide_frame().iloc[:, :15].to_csv(),
        "b": build_wide_frame().iloc[:, 12:].to_csv(),
    },
    "years in file names": {
        "in 2022": build_wide_frame("%b").iloc[:, :12].to_csv(),
        "in 2023": build_wide_frame("%b").iloc[:, 12:].to_csv(),
    },
    "trailing summary columns": {
        "a": build_wide_frame().assign(FY22=VALUES[:, :12].sum(axis=1), Mean=VALUES.mean(axis=1)).to_csv()
    },
    "trailing separator line": {"a": build_wide_frame().to_csv() + "-----\n"},
    "row per year": {"a": build_year_grid().assign(Total=lambda frame: frame.sum(axis=1)).to_csv()},
    "column per year": {"a": build_year_grid().rename_axis(columns="Month").stack().unstack("Year").to_csv()},
    "column per product": {"a": PRODUCT_FRAME.to_csv()},
    "product and other columns": {
        "a": PRODUCT_FRAME.assign(
            Total=PRODUCT_FRAME.sum(axis=1),
            Year=MONTHS.year,
            Promo=MONTHS.month % 2,
            Temperature=VALUES[0] / 3,
        ).to_csv()
    },
}
LAYOUTS_WITH_TOTAL_COLUMNS = {
    "total row and column",
    "year and quarter totals",
    "row per year",
    "product and other columns",
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", FILES_BY_LAYOUT)
def test_load_dataset_with_any_layout_returns_same_series(tmp_path, layout):
    dataset = load_directory(write_csv_files(tmp_path, **FILES_BY_LAYOUT[layout]))
    assert dataset.panel.series_names == list(ITEMS)
    np.testing.assert_array_equal(dataset.panel.values, VALUES)
    np.testing.assert_array_equal(dataset.panel.dates[:24], MONTHS)
    assert dataset.control_totals.used_totals.total == VALUES.sum()
    has_total_notice = "total_column" in get_counts_by_cause(dataset.notices)
    assert has_total_notice == (layout in LAYOUTS_WITH_TOTAL_COLUMNS)


@pytest.mark.parametrize(
    "import_options", [{"value": "Milk,Tea"}, {"value": VALUE_FROM_COLUMNS, "products": ("milk", "Tea")}]
)
def test_load_dataset_with_named_product_columns_loads_only_those(tmp_path, import_options):
    dataset = load_directory(write_csv_files(tmp_path, a=PRODUCT_FRAME.to_csv()), **import_options)
    assert dataset.panel.series_names == ["Milk", "Tea"]
    assert dataset.control_total == VALUES[1:].sum()
    assert dataset.source_row_count == 24


@pytest.mark.parametrize(
    "column_names", [["Sales", "Quantity", "Visits"], ["Net sales", "Gross sales", "Visits"]]
)
def test_infer_product_columns_with_measure_names_yields_one_series(tmp_path, column_names):
    write_csv_files(tmp_path, a=PRODUCT_FRAME.set_axis(column_names, axis=1).to_csv())
    assert load_directory(tmp_path).panel.series_count == 1


@pytest.mark.parametrize("is_long", [False, True])
def test_convert_numbered_periods_with_week_numbers_requires_first_date(tmp_path, is_long):
    week_labels = pd.Index([f"W{week_number}" for week_number in range(24)], name="Week")
    wide_frame = pd.DataFrame(VALUES, index=ITEMS, columns=week_labels)
    frame = wide_frame.stack().rename("Units") if is_long else wide_frame
    write_csv_files(tmp_path, a=frame.to_csv())
    with pytest.raises(InputError, match=r"numbered from “W0”.*--first-date"):
        load_directory(tmp_path)
    panel = load_directory(tmp_path, first_date="2024-01-03").panel
    np.testing.assert_array_equal(panel.values, VALUES)
    np.testing.assert_array_equal(panel.dates[:24], pd.date_range("2024-01-03", periods=24, freq="7D"))


@pytest.mark.parametrize(
    "format_hours",
    [
        pytest.param(lambda timestamps: timestamps.hour, id="0 to 23"),
        pytest.param(lambda timestamps: timestamps.hour + 1, id="1 to 24"),
        pytest.param(lambda timestamps: timestamps.strftime("%I:%M %p"), id="12-hour clock"),
    ],
)
def test_load_dataset_with_separate_hour_column_returns_hourly_dates(tmp_path, format_hours):
    timestamps = pd.date_range("2024-03-01", periods=72, freq="h")
    rows = pd.DataFrame(
        {"Date": timestamps.date, "Hour": format_hours(timestamps), "Units": timestamps.hour * 2}
    )
    panel = load_directory(write_csv_files(tmp_path, a=rows)).panel
    np.testing.assert_array_equal(panel.dates[:72], timestamps)
    np.testing.assert_array_equal(panel.values[0], timestamps.hour * 2)


def test_load_dataset_with_blank_pivot_labels_forward_fills_them(tmp_path):
    frames_by_region = {"North": build_wide_frame(), "South": 2 * build_wide_frame()}
    rows = pd.concat(frames_by_region, names=["Region"]).reset_index()
    write_csv_files(tmp_path, a=rows.assign(Region=rows.Region.mask(rows.Region.duplicated())))
    panel = load_directory(tmp_path).panel
    assert panel.keys.Region.tolist() == ["North"] * 3 + ["South"] * 3
    np.testing.assert_array_equal(panel.values[3:], 2 * VALUES)


def test_add_measure_filter_with_two_measures_selects_one_and_suggests_the_other(tmp_path):
    frames_by_measure = {"Revenue": 9 * build_wide_frame(), "Units": build_wide_frame()}
    write_csv_files(tmp_path, a=pd.concat(frames_by_measure, names=["Figure"]).to_csv())
    dataset = load_directory(tmp_path)
    np.testing.assert_array_equal(dataset.panel.values, VALUES)
    suggested_fix = dataset.notices[0].suggested_fixes[0]
    revenue_dataset = load_directory(tmp_path, **{suggested_fix.option_name: suggested_fix.option_value})
    np.testing.assert_array_equal(revenue_dataset.panel.values, 9 * VALUES)


@pytest.mark.parametrize(("valid_count", "mistyped_count"), [(300, 20), (4, 1)])
def test_load_dataset_with_mistyped_year_raises_input_error_unless_skipped(
    tmp_path, valid_count, mistyped_count
):
    dates = generate_iso_dates("2024-01-01", valid_count) + generate_iso_dates("2204-01-01", mistyped_count)
    write_csv_files(tmp_path, a=pd.DataFrame({"date": dates, "units": 5}))
    with pytest.raises(InputError, match=f"row {valid_count + 2}: the date 2204-01-01 is years away"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, unreadable="skip").panel.history_length == valid_count
