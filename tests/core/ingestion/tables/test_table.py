"""Ambiguous and null cells in the date and number columns of a loaded file."""

import numpy as np
import pytest

from core.common.notices import InputError
from core.ingestion.readers.source import ParseOptions
from tests.helpers import load_directory, write_csv_files


def test_load_with_ambiguous_date_order_requires_date_order_option(tmp_path):
    rows = "".join(f"01/{index:02}/2024,{index * index}\n" for index in range(1, 13))
    write_csv_files(tmp_path, sales="Date,Sales\n" + rows)
    with pytest.raises(InputError, match=r"row 3: “01/02/2024”.*--date-order"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, ParseOptions(date_order="dmy")).import_config.period == "month"
    assert load_directory(tmp_path, ParseOptions(date_order="mdy")).import_config.period == "day"


def test_load_with_regularly_spaced_dates_infers_date_order(tmp_path):
    rows = "".join(f"{month}/1/{year},{month}\n" for year in (2022, 2023) for month in range(1, 13))
    dataset = load_directory(write_csv_files(tmp_path, sales="Date,Sales\n" + rows))
    assert dataset.import_config.period == "month"


def test_load_with_ambiguous_separator_requires_decimal_option(tmp_path):
    write_csv_files(tmp_path, sales="Date;Sales\n2024-01-01;1.234\n2024-01-02;2.500\n")
    with pytest.raises(InputError, match=r"row 2: “1.234”.*--decimal"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, ParseOptions(decimal="comma")).control_total == 3734


def test_load_with_null_tokens_gives_missing_values(tmp_path):
    rows = "".join(f"2024-01-0{day},{text}\n" for day, text in enumerate(["5", "-", "N/A", "6"], 1))
    dataset = load_directory(write_csv_files(tmp_path, sales="Date,Sales\n" + rows))
    np.testing.assert_array_equal(dataset.panel.values, [[5, np.nan, np.nan, 6]])
