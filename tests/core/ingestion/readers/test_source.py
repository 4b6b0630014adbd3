"""Loading of workbooks, Parquet files and archives, and the limits on each format."""

import gzip
import io
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from core.common.notices import InputError
from core.ingestion.readers import archives
from core.ingestion.readers.source import ParseOptions
from tests.helpers import build_cartesian_product, load_directory

SALES = build_cartesian_product(
    Date=pd.date_range("2024-01-08", periods=20), Shop=["007", "7", "Málaga", "NA"]
).assign(Sales=np.arange(80) * 1.125)
CSV_BYTES = SALES.to_csv(index=False).encode()


def build_xlsx(edit_workbook=lambda workbook: None, **rows_by_sheet):
    """Return the content of an .xlsx file. ``edit_workbook`` is called before it is saved."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    edit_workbook(workbook)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_xls(rows):
    workbook = xlwt.Workbook()
    date_style = xlwt.easyxf(num_format_str="DD/MM/YYYY")
    sheet = workbook.add_sheet("Sales")
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            style = date_style if isinstance(cell, datetime) else xlwt.Style.default_style
            sheet.write(row_index, column_index, cell, style)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def convert_to_rows(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


def load_files(directory, contents_by_name, parse_options=None):
    for name, content in contents_by_name.items():
        (directory / name).write_bytes(content)
    return load_directory(directory, parse_options)


def merge_date_cells(workbook):
    for first_row in range(2, 82, 4):
        workbook["Sales"].merge_cells(f"A{first_row}:A{first_row + 3}")


def hide_old_sheet(workbook):
    workbook["Old"].sheet_state = "hidden"


def format_distant_cell(workbook):
    workbook["Sales"]["XFD1000000"].number_format = "0.00"


def fill_distant_cell(workbook):
    workbook["S"]["XFD1000000"] = 1


FILES_BY_VARIANT = {
    "xlsx with a distant cell that is only formatted": {
        "sales.xlsx": build_xlsx(format_distant_cell, Sales=convert_to_rows(SALES))
    },
    "tsv": {"sales.tsv": SALES.to_csv(index=False, sep="\t").encode()},
    "xlsx": {"sales.xlsx": build_xlsx(Sales=convert_to_rows(SALES))},
    "xlsx with a title and notes": {
        "sales.xlsx": build_xlsx(
            Notes=[["From the tills"]], Empty=[], Sales=[["Report"], [], *convert_to_rows(SALES)]
        )
    },
    "xlsx with merged dates": {"sales.xlsx": build_xlsx(merge_date_cells, Sales=convert_to_rows(SALES))},
    "xlsx with a hidden sheet": {
        "sales.xlsx": build_xlsx(
            hide_old_sheet, Sales=convert_to_rows(SALES), Old=convert_to_rows(SALES.assign(Sales=1))
        )
    },
    "a sheet per date range": {
        "sales.xlsx": build_xlsx(Early=convert_to_rows(SALES[:40]), Late=convert_to_rows(SALES[40:]))
    },
    "xls": {"sales.xls": build_xls(convert_to_rows(SALES))},
    "text with xls suffix": {"sales.xls": CSV_BYTES},
    "parquet": {"sales.parquet": SALES.to_parquet()},
    "parquet with a time zone": {
        "sales.parquet": SALES.assign(Date=SALES.Date.dt.tz_localize("Asia/Tokyo")).to_parquet()
    },
    "parquet with periods and categories": {
        "sales.parquet": SALES.astype({"Shop": "category"})
        .assign(Date=SALES.Date.dt.to_period("D"))
        .to_parquet()
    },
    "gzip": {"sales.csv.gz": gzip.compress(CSV_BYTES)},
    "zip": {
        "a.zip": build_zip({"x/sales.csv": CSV_BYTES, "__MACOSX/x/._sales.csv": b"\0\5", "logo.png": b"\0"})
    },
    "zip in a zip": {"a.zip": build_zip({"sales.csv.zip": build_zip({"sales.csv": CSV_BYTES})})},
    "zip beside its files": {"a.zip": build_zip({"sales.csv": CSV_BYTES}), "sales.csv": CSV_BYTES},
    "mixed formats": {
        "a.xlsx": build_xlsx(S=convert_to_rows(SALES[:40])),
        "b.parquet": SALES[40:].to_parquet(),
    },
    "headers differing in case and spaces": {
        "a.csv": SALES[:40].to_csv(index=False).encode(),
        "b.csv": SALES[40:].rename(columns=lambda name: f" {name.upper()}").to_csv(index=False).encode(),
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("variant", FILES_BY_VARIANT)
def test_load_with_supported_format_returns_original_values_and_leaves_files_unchanged(tmp_path, variant):
    dataset = load_files(tmp_path, FILES_BY_VARIANT[variant])
    shops = dataset.panel.keys.Shop.tolist()
    assert sorted(shops) == ["007", "7", "Málaga", "NA"]
    expected = SALES.pivot(index="Shop", columns="Date", values="Sales").loc[shops]
    np.testing.assert_array_equal(dataset.panel.values, expected)
    assert dataset.control_total == SALES.Sales.sum()
    assert dataset.source_row_count == 80
    assert str(dataset.first_date) == "2024-01-08T00:00:00"
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == FILES_BY_VARIANT[variant]


def test_load_workbook_with_decimal_comma_option_preserves_stored_numbers(tmp_path):
    rows = [["Date", "Sales"], [datetime(2024, 1, 1), 1.234], [datetime(2024, 1, 2), 2.345]]
    dataset = load_files(tmp_path, {"a.xlsx": build_xlsx(S=rows)}, ParseOptions(decimal="comma"))
    assert dataset.control_total == pytest.approx(3.579)


def test_load_workbook_with_sheet_per_shop_names_series_after_sheets(tmp_path):
    rows_by_sheet = {
        f"Shop {shop}": convert_to_rows(shop_sales.drop(columns="Shop"))
        for shop, shop_sales in SALES.groupby("Shop")
    }
    dataset = load_files(tmp_path, {"a.xlsx": build_xlsx(**rows_by_sheet)})
    assert sorted(dataset.panel.series_names) == sorted(rows_by_sheet)


@pytest.mark.parametrize(
    ("file_name", "content", "message_pattern"),
    [
        ("a.xlsx", b"", "a.xlsx: the file is empty"),
        ("a.xlsx", CSV_BYTES, "a.xlsx: it is damaged"),
        ("a.xlsx", FILES_BY_VARIANT["xlsx"]["sales.xlsx"][:-900], "a.xlsx: it is damaged"),
        ("a.xlsx", build_xlsx(fill_distant_cell, S=convert_to_rows(SALES)), "reaches cell XFD1000000"),
        (
            "a.xlsx",
            build_xlsx(A=[["x"]], B=[["Title"], *convert_to_rows(SALES.replace({2.25: "?"}))]),
            r"a.xlsx \[B\], row 5: “\?”",
        ),
        ("a.parquet", CSV_BYTES, "a.parquet: it is damaged"),
        ("a.csv.gz", gzip.compress(CSV_BYTES)[:-20], "a.csv.gz: the archive is damaged"),
        ("a.zip", CSV_BYTES, "a.zip: the archive is damaged"),
        ("a.zip", build_zip({"logo.png": b"\0"}), "no table was found"),
        (
            "a.zip",
            build_zip({"b.zip": build_zip({"c.zip": build_zip({"d.csv": CSV_BYTES})})}),
            "Unpack it first",
        ),
        ("a.csv", b"a," * 20_001 + b"\n" + b"1," * 20_001, "the limit is 20,000"),
    ],
    ids=[
        "empty xlsx",
        "text as xlsx",
        "truncated xlsx",
        "oversized sheet",
        "invalid cell in second sheet",
        "text as parquet",
        "truncated gzip",
        "text as zip",
        "zip without tables",
        "deeply nested zip",
        "too many columns",
    ],
)
def test_load_with_unreadable_file_raises_input_error(tmp_path, file_name, content, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        load_files(tmp_path, {file_name: content})


@pytest.mark.parametrize("variant", ["gzip", "zip", "xlsx"])
def test_load_with_unpacked_size_over_limit_raises_input_error(tmp_path, monkeypatch, variant):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 500)
    with pytest.raises(InputError, match="unpacked size exceeds the limit"):
        load_files(tmp_path, FILES_BY_VARIANT[variant])


ITEM_NAMES = st.text("abcxyz éß日本,;\"'|0-", min_size=1, max_size=6).map(
    lambda text: f"k{' '.join(text.split())}k"
)


@pytest.mark.slow
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    item_names=st.lists(ITEM_NAMES, min_size=2, max_size=4, unique=True),
    frequency=st.sampled_from(["D", "W-TUE", "MS", "ME", "QS"]),
    layout=st.sampled_from(["long", "column per date", "column per product"]),
    file_format=st.sampled_from(["csv", "csv.gz", "xlsx", "parquet"]),
    separators=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ",")]),
    date_format=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    seed=st.integers(0, 99),
)
def test_load_with_generated_table_round_trips(
    tmp_path_factory, item_names, frequency, layout, file_format, separators, date_format, encoding, seed
):
    dates = pd.date_range("2019-01-01", periods=40, freq=frequency)
    values = np.random.default_rng(seed).integers(-500, 10**6, (len(item_names), 40)) / 100
    wide_frame = pd.DataFrame(
        values,
        index=pd.Index(item_names, name="Item"),
        columns=pd.Index(dates.strftime(date_format), name="Date"),
    )
    frames_by_layout = {
        "long": wide_frame.stack().rename("Units"),
        "column per date": wide_frame,
        "column per product": wide_frame.T,
    }
    frame = frames_by_layout[layout].reset_index()
    delimiter, decimal_separator = separators
    csv_bytes = frame.to_csv(index=False, sep=delimiter, decimal=decimal_separator).encode(encoding)
    serializers = {
        "csv": lambda: csv_bytes,
        "csv.gz": lambda: gzip.compress(csv_bytes),
        "xlsx": lambda: build_xlsx(S=convert_to_rows(frame)),
        "parquet": frame.to_parquet,
    }
    content = serializers[file_format]()
    panel = load_files(tmp_path_factory.mktemp("table"), {f"t.{file_format}": content}).panel
    np.testing.assert_array_equal(panel.dates[:40], dates)
    series_indices = [panel.series_names.index(name) for name in item_names]
    np.testing.assert_allclose(panel.values[series_indices], values, rtol=1e-6)
