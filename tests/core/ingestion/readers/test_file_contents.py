"""Cells and files whose stored form differs from what the user sees."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from core.common.notices import InputError
from core.ingestion.readers import file_access, source
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files

MONTHS = generate_iso_dates("2023-01-01", 24, "MS")
SALES = build_cartesian_product(product=["A", "B"], date=MONTHS).assign(units=np.arange(48) * 7 % 31 + 10)
CSV_TEXT = SALES.to_csv(index=False)


def create_sheet(rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(list(row))
    return sheet


def load_sheet(sheet, directory, **import_options):
    sheet.parent.save(directory / "sales.xlsx")
    return load_directory(directory, **import_options)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("España", "cp1252"), ("Café", "cp1252"), ("£ shop", "cp1252"), ("Москва", "cp1251")],
)
def test_load_with_one_accented_name_decodes_and_reports_it(tmp_path, name, encoding):
    dataset = load_directory(write_csv_files(tmp_path, sales=CSV_TEXT.replace("B", name).encode(encoding)))
    assert name in dataset.panel.keys.iloc[:, 0].tolist()
    assert name in dataset.notices[0].message


def test_load_on_a_central_european_system_uses_its_code_page(tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "cp1250")
    dataset = load_directory(write_csv_files(tmp_path, sales=CSV_TEXT.replace("B", "Łódź").encode("cp1250")))
    assert "Łódź" in dataset.panel.keys.iloc[:, 0].tolist()


@pytest.mark.parametrize("footer", ["", "\nExported by the till\n"])
@pytest.mark.parametrize(
    ("cell", "expected"), [('"Deluxe" pizza', "Deluxe pizza"), (' "B, large"', "B, large")]
)
def test_load_with_quotes_gives_one_result_with_or_without_a_footer(tmp_path, cell, expected, footer):
    text = SALES[["date", "product", "units"]].to_csv(index=False).replace("B", cell) + footer
    assert load_directory(write_csv_files(tmp_path, sales=text)).panel.keys.iloc[:, 0].tolist() == [
        "A",
        expected,
    ]


@pytest.mark.parametrize("closing_row", [5, 15, None])
def test_load_with_a_stray_quote_stops_at_its_row(tmp_path, closing_row):
    lines = SALES.assign(note="").to_csv(index=False).splitlines()
    lines[4] += '"rush'
    if closing_row:
        lines[closing_row] += 'pipe 12"'
    with pytest.raises(InputError, match="row 5: a quotation mark"):
        load_directory(write_csv_files(tmp_path, sales="\n".join(lines)))


@pytest.mark.parametrize(("cell", "message"), [("#REF!", "“#REF!”"), ("=C2+1", "has no stored value")])
def test_load_with_an_error_or_an_uncalculated_formula_stops_at_its_row(tmp_path, cell, message):
    sheet = create_sheet([SALES.columns, *SALES.values])
    sheet["C49"] = cell
    with pytest.raises(InputError, match=f"row 49: .*{message}"):
        load_sheet(sheet, tmp_path)


def test_load_with_formulas_stored_as_zero_until_opened_raises_input_error(tmp_path):
    SALES.assign(units="=1+2").to_excel(tmp_path / "sales.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(InputError, match="has no stored value"):
        load_directory(tmp_path)


def test_load_with_an_uncalculated_total_row_leaves_it_out(tmp_path):
    sheet = create_sheet([SALES.columns, *SALES.values, ["Total", None, "=SUM(C2:C49)"]])
    assert load_sheet(sheet, tmp_path).control_total == SALES.units.sum()


def test_load_with_an_error_among_blank_cells_takes_only_the_blanks_as_no_sales(tmp_path):
    sheet = create_sheet(
        [["item", *MONTHS[:6]], ["A", 1, None, "#N/A", 2, None, 1], ["B", 1, 2, None, 1, 3, 1]]
    )
    np.testing.assert_array_equal(load_sheet(sheet, tmp_path).panel.values[0], [1, 0, np.nan, 2, 0, 1])


def test_load_with_merged_zero_padded_codes_keeps_both_series_and_their_zeros(tmp_path):
    sheet = create_sheet(
        [[None, "store", "date", "units"], *([None, None, *row[1:]] for row in SALES.values)]
    )
    for first_row, code in ((2, 123), (26, 456)):
        sheet.cell(first_row, 2, code).number_format = "00000"
        sheet.merge_cells(f"B{first_row}:B{first_row + 23}")
    assert load_sheet(sheet, tmp_path).panel.keys.iloc[:, 0].tolist() == ["00123", "00456"]


def test_load_with_zeros_stripped_from_one_file_joins_them(tmp_path):
    sales = SALES.assign(product=np.repeat([123, 456], 24))
    dataset = load_directory(write_csv_files(tmp_path, sales=sales, items="product,kind\n00123,x\n00456,y\n"))
    assert dataset.panel.static_features.kind.tolist() == ["x", "y"]


def test_load_with_descriptions_under_the_header_uses_the_dated_rows(tmp_path):
    rows = [[None, "Food", "Toys"], ["Unit", "$m", "$m"], ["Start", MONTHS[0], MONTHS[0]], ["Count", 24, 24]]
    rows += zip(MONTHS, SALES.units[:24], SALES.units[24:], strict=True)
    panel = load_sheet(create_sheet(rows), tmp_path).panel
    assert (panel.series_names, panel.values.sum()) == (["Food", "Toys"], SALES.units.sum())


def test_load_with_two_blocks_on_each_sheet_uses_the_unadjusted_one_to_the_last_month(tmp_path):
    with pd.ExcelWriter(tmp_path / "shops.xlsx") as writer:
        for year, months in ((2023, MONTHS[:12]), (2024, MONTHS[12:14])):
            rows = [["Code", "Shop"], [None, None, *months]]
            for heading, value in (("Not adjusted", 10), ("Adjusted", 11)):
                rows += [
                    [None, heading],
                    [1, "Bakers", *[value] * len(months)],
                    [2, "Toys", *[value] * len(months)],
                ]
            pd.DataFrame(map(pd.Series, rows)).to_excel(
                writer, sheet_name=str(year), header=False, index=False
            )
    np.testing.assert_array_equal(load_directory(tmp_path).panel.values, np.full((2, 14), 10))


def test_load_with_unflagged_utf8_member_names_decodes_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "sales.zip", "w") as archive:
        for name, (_, sales) in zip(("Mxxnchen", "Bonn"), SALES.groupby("product"), strict=True):
            archive.writestr(f"{name}.csv", sales[["date", "units"]].to_csv(index=False))
    path = tmp_path / "sales.zip"
    path.write_bytes(path.read_bytes().replace(b"Mxx", "Mü".encode()))
    assert load_directory(tmp_path).panel.keys.iloc[:, 0].tolist() == ["Bonn", "München"]


def test_load_with_parquet_periods_binary_cells_and_float_ids_reads_them_as_shown(tmp_path):
    ids = np.repeat([4006381333931.0, 4006381333948.0], 24)
    SALES.assign(date=pd.PeriodIndex(SALES.date, freq="M"), product=ids, version=b"\xff").to_parquet(
        tmp_path / "a.parquet"
    )
    panel = load_directory(tmp_path).panel
    assert (panel.keys.iloc[0, 0], panel.history_length) == ("4006381333931", 24)


@pytest.mark.parametrize("file_format", ["partitioned", "parquet", "gz", "zip"])
def test_load_with_a_table_over_the_memory_limit_keeps_the_rows_from_the_start(
    tmp_path, monkeypatch, file_format
):
    sales = SALES.assign(product=np.repeat(["007", "7"], 24))
    if file_format == "gz":
        (tmp_path / "sales.csv.gz").write_bytes(gzip.compress(sales.to_csv(index=False).encode()))
    elif file_format == "zip":
        sales.to_csv(tmp_path / "sales.csv.zip", index=False)
    else:
        sales.to_parquet(
            tmp_path / "sales.parquet", partition_cols=["product"] if file_format == "partitioned" else None
        )
    expected = load_directory(tmp_path, start=MONTHS[18]).panel
    for module in (file_access, source):
        monkeypatch.setattr(module, "compute_max_text_bytes", lambda: 600)
    with pytest.raises(InputError, match="--start"):
        load_directory(tmp_path)
    dataset = load_directory(tmp_path, start=MONTHS[18])
    assert (dataset.source_row_count, dataset.panel.keys.iloc[:, 0].tolist()) == (12, ["007", "7"])
    np.testing.assert_array_equal(dataset.panel.values, expected.values)
