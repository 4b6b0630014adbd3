"""Loading of delimited text in the variants that people and programs save."""

import numpy as np
import pandas as pd
import pytest

from core.common.notices import InputError
from core.ingestion.readers.source import ParseOptions
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    get_counts_by_cause,
    load_directory,
    write_csv_files,
)

SALES = build_cartesian_product(
    Date=generate_iso_dates("2024-01-08", 20), Shop=["Málaga", "007", "7", "NA"]
).assign(Sales=np.arange(80) * 100.25)
CSV_TEXT = SALES.to_csv(index=False, lineterminator="\n")
HEADER_LINE, *DATA_LINES = CSV_TEXT.splitlines()


def format_sales_dates(date_format):
    return SALES.assign(Date=pd.to_datetime(SALES.Date).dt.strftime(date_format))


CSV_VARIANTS = {
    "semicolons": SALES.to_csv(index=False, sep=";", decimal=","),
    "tabs": SALES.to_csv(index=False, sep="\t"),
    "pipes": SALES.to_csv(index=False, sep="|"),
    "bare CR": CSV_TEXT.replace("\n", "\r"),
    "BOM": CSV_TEXT.encode("utf-8-sig"),
    "UTF-16": CSV_TEXT.encode("utf-16"),
    "cp1252": CSV_TEXT.encode("cp1252"),
    "sep line": "sep=;\n" + SALES.to_csv(index=False, sep=";"),
    "title": "Sales report, north\n\n" + CSV_TEXT,
    "padded title": "Sales report,,\n,,\n" + CSV_TEXT,
    "index column": SALES.to_csv(),
    "empty rows and columns": CSV_TEXT.replace("\n", ",,\n\n"),
    "no header": "\n".join(DATA_LINES),
    "line break in header": CSV_TEXT.replace("Sales", '"Sales\nin euros"'),
    "units row": "\n".join([HEADER_LINE, ",,EUR", *DATA_LINES]),
    "repeated header": "\n".join([HEADER_LINE, *DATA_LINES[:40], HEADER_LINE, *DATA_LINES[40:]]),
    "total row": CSV_TEXT + f"Total,,{SALES.Sales.sum()}\n",
    "footer": CSV_TEXT + "\nExported from the shop system\n",
    "extra spaces and case": CSV_TEXT.replace("2024-01-20,Málaga", "2024-01-20, MÁLAGA "),
    "decomposed accent": CSV_TEXT.replace("2024-01-20,Málaga", "2024-01-20,Ma\u0301laga"),
    "day first": format_sales_dates("%d/%m/%Y"),
    "month first": format_sales_dates("%m/%d/%y"),
    "currency": SALES.assign(Sales=[f"${value:,.2f}" for value in SALES.Sales]),
    "compact dates": format_sales_dates("%Y%m%d"),
    "month names": format_sales_dates("%d-%b-%y"),
    "offsets": format_sales_dates("%Y-%m-%dT00:00:00+02:00"),
    "Excel serial numbers": SALES.assign(Date=45299 + SALES.index // 4),
    "CRLF": CSV_TEXT.replace("\n", "\r\n"),
    "full-width digits": SALES.assign(Sales=SALES.Sales.astype(str).str.replace("1", "\uff11")),
    "unsorted": SALES.sample(frac=1, random_state=0),
    "split date": SALES.assign(Year=2024, Month=1, Day=SALES.Date.str[-2:]).drop(columns="Date"),
}


@pytest.mark.slow
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_load_with_csv_variant_returns_original_values(tmp_path, variant):
    dataset = load_directory(write_csv_files(tmp_path, sales=CSV_VARIANTS[variant]))
    shops = dataset.panel.keys.iloc[:, 0].tolist()
    assert sorted(shops) == ["007", "7", "Málaga", "NA"]
    expected = SALES.pivot(index="Shop", columns="Date", values="Sales").loc[shops]
    np.testing.assert_array_equal(dataset.panel.values, expected)
    assert dataset.control_total == SALES.Sales.sum()
    assert str(dataset.first_date)[:10] == "2024-01-08"


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        ("", "sales.csv: the file is empty"),
        (HEADER_LINE, "sales.csv: there is a header but no rows"),
        (bytes(range(256)) * 9, "sales.csv: this is not a text file"),
        (CSV_TEXT.replace(",200.5", ",#REF!"), "sales.csv, row 4: “#REF!” in column “Sales” is not a number"),
        (
            "A title\n\n" + CSV_TEXT.replace("2024-01-09,007", "soon,007"),
            "row 9: “soon” in column “Date” is not a date",
        ),
        (CSV_TEXT.replace("2024-01-09,007", "2204-01-09,007"), "row 7: the date 2204-01-09 is years away"),
        (CSV_TEXT.replace(",200.5", ",200,5"), "row 4: it has 4 cells but the header has 3"),
        (CSV_TEXT.replace(",200.5", ',"200.5'), "row 4: a quotation mark"),
        ("Shop,Sales\na,1\nb,2\n", "no column holds dates"),
        ("Date,Shop\n2024-01-01,a\n2024-01-02,b\n", "no column holds numbers"),
    ],
    ids=[
        "empty file",
        "header only",
        "binary file",
        "invalid number",
        "invalid date",
        "outlying date",
        "extra cell",
        "unclosed quote",
        "no date column",
        "no number column",
    ],
)
def test_load_with_invalid_csv_reports_file_row_and_cause(tmp_path, content, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        load_directory(write_csv_files(tmp_path, sales=content))


def test_load_with_series_named_total_keeps_its_rows(tmp_path):
    dataset = load_directory(write_csv_files(tmp_path, sales=SALES.replace({"NA": "Total"})))
    assert dataset.control_total == SALES.Sales.sum()
    assert "total_row" not in get_counts_by_cause(dataset.notices)


def test_load_with_explicit_delimiter_and_header_row_uses_them(tmp_path):
    text = "Made~by~us\nfor~you~all\n" + SALES.to_csv(index=False, sep="~")
    parse_options = ParseOptions(delimiters={"": "~"}, header_rows={"sales.csv": 3})
    dataset = load_directory(write_csv_files(tmp_path, sales=text), parse_options)
    assert dataset.control_total == SALES.Sales.sum()
    assert dataset.import_config.by == ("Shop",)
    assert get_counts_by_cause(dataset.notices) == {}
