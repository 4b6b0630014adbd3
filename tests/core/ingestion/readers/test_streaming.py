"""Streaming of delimited files that are too large for memory."""

import os

import numpy as np
import pytest

from core.common.notices import InputError
from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.readers import decoding, file_access, large_text
from core.ingestion.readers.source import ParseOptions, read_source
from tests.helpers import (
    build_cartesian_product,
    generate_iso_dates,
    get_counts_by_cause,
    load_directory,
    write_csv_files,
)

SALES = build_cartesian_product(date=generate_iso_dates("2022-01-01", 730), shop=["Málaga", "Zürich", "Köln"])
SALES["units"] = np.random.default_rng(0).integers(1, 90, len(SALES))
CSV_TEXT = SALES.to_csv(index=False)
START_DATE = "2023-10-03"


def format_sales_dates(date_format):
    return SALES.assign(date=SALES.date.astype("M8[s]").dt.strftime(date_format))


CSV_VARIANTS = {
    "plain": CSV_TEXT,
    "by shop": SALES.sort_values("shop", kind="stable").to_csv(index=False),
    "day first": format_sales_dates("%d.%m.%Y").to_csv(index=False, sep=";"),
    "month first": format_sales_dates("%m/%d/%Y").to_csv(index=False),
    "cp1252": CSV_TEXT.encode("cp1252"),
    "UTF-16": CSV_TEXT.encode("utf-16"),
    "BOM and CRLF": CSV_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CSV_TEXT.replace("\n", "\r"),
    "title and footer": f"Sales report\n\n{CSV_TEXT}\n(2190 rows affected)\n",
    "line breaks in cells": SALES.assign(note="a\nb").to_csv(index=False),
    "inch marks": SALES.assign(note="x").to_csv(index=False).replace(",x", ',12" box'),
}


@pytest.fixture(autouse=True)
def reduced_size_limits(monkeypatch):
    """Lower the limits so that ``CSV_TEXT`` is streamed in several blocks."""
    monkeypatch.setattr(file_access, "MAX_FILE_BYTES", 30_000)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(large_text, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(large_text, "SAMPLE_BYTES", 400)


@pytest.mark.slow
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_streaming_with_start_date_returns_rows_from_that_date(tmp_path, variant):
    dataset = load_directory(write_csv_files(tmp_path, sales=CSV_VARIANTS[variant]), start=START_DATE)
    expected = SALES[SALES.date >= START_DATE].pivot(index="shop", columns="date", values="units")
    values_by_shop = dict(zip(dataset.panel.series_names, dataset.panel.values.tolist(), strict=True))
    assert values_by_shop == expected.T.to_dict("list")
    expected_skipped_count = 3 * 640
    assert get_counts_by_cause(dataset.notices)["passed_over"] == expected_skipped_count
    assert dataset.source_row_count == len(SALES) - expected_skipped_count


@pytest.mark.slow
def test_streaming_without_start_date_suggests_dates_that_fit(tmp_path):
    message_pattern = r"sales.csv: .* limit.* Use the last year \(--start 2023-01-01\)"
    with pytest.raises(InputError, match=message_pattern) as error_info:
        load_directory(write_csv_files(tmp_path, sales=CSV_TEXT))
    history_lengths = [
        load_directory(tmp_path, start=fix.option_value).panel.history_length
        for fix in error_info.value.suggested_fixes
    ]
    assert history_lengths == [365, 180, 90]


def test_streaming_with_too_early_start_date_suggests_later_date(tmp_path):
    with pytest.raises(InputError, match="Use the last year"):
        load_directory(write_csv_files(tmp_path, sales=CSV_TEXT), start="2022-02-01")


@pytest.mark.parametrize(
    ("invalid_line", "cause"), [("2023-12-01,Bern,x7", "not a number"), ("soon,Bern,7", "not a date")]
)
def test_streaming_with_invalid_cell_reports_row_number_in_file(tmp_path, invalid_line, cause):
    lines = CSV_TEXT.splitlines()
    lines.insert(2000, invalid_line)
    write_csv_files(tmp_path, sales="\n".join(lines))
    with pytest.raises(InputError, match=f"sales.csv, row 2001: .* {cause}"):
        load_directory(tmp_path, start=START_DATE)


def test_streaming_without_date_column_raises_input_error(tmp_path):
    write_csv_files(tmp_path, sales="shop,units\n" + "North,5\n" * 9000)
    with pytest.raises(InputError, match=r"limit.* no column of dates"):
        load_directory(tmp_path, start=START_DATE)


def test_streaming_with_file_modified_during_read_raises_input_error(tmp_path):
    def extend_file(fraction, _):
        if 0.3 < fraction < 0.5:
            os.truncate(tmp_path / "sales.csv", len(CSV_TEXT.encode()) + 1)

    write_csv_files(tmp_path, sales=CSV_TEXT)
    with pytest.raises(InputError, match="changed while it was being read"):
        read_source([tmp_path], ParseOptions(), ImportConfig(start=START_DATE), Progress(extend_file))
