"""Checks that the same sales table can be read from every supported file format."""

import gzip
import shutil
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from core.common.progress import Progress
from core.pipeline.config import ForecastConfig
from core.services.datasets import load_dataset
from desktop_app.self_test.assertions import assert_condition
from resources import get_resource_path

NON_ASCII_SHOP_NAME = "Bäckerei Süß"
SAMPLE_SALES = pd.DataFrame(
    [
        (f"2024-{month:02}-01", shop, 10 * month)
        for shop in (NON_ASCII_SHOP_NAME, "Harbour")
        for month in range(1, 13)
    ],
    columns=["date", "shop", "units"],
)


def build_checks() -> dict[str, Callable[[Path], None]]:
    csv_text = SAMPLE_SALES.to_csv(index=False)
    writers: dict[str, Callable[[Path], object]] = {
        "csv": lambda path: path.write_bytes(csv_text.replace(",", ";").encode("cp1252")),
        "tsv": lambda path: path.write_bytes(csv_text.replace(",", "\t").encode("utf-16")),
        "txt": lambda path: path.write_bytes(csv_text.encode()),
        "csv.gz": lambda path: path.write_bytes(gzip.compress(csv_text.encode())),
        "zip": partial(_write_zip, csv_text),
        "parquet": SAMPLE_SALES.to_parquet,
        "xlsx": _write_xlsx,
        "xlsm": _write_xlsm,
        "xls": partial(shutil.copyfile, get_resource_path("self_test.xls")),
    }
    return {
        f"read .{extension}": partial(_check_format, extension, write_file)
        for extension, write_file in writers.items()
    }


def _check_format(extension: str, write_file: Callable[[Path], object], directory: Path) -> None:
    path = directory / f"продажи 1.{extension}"
    write_file(path)
    panel = load_dataset(ForecastConfig((path,)), Progress()).panel
    expected_total = SAMPLE_SALES["units"].sum()
    assert_condition(panel.values.sum() == expected_total, f"a total of {expected_total} units")
    assert_condition(NON_ASCII_SHOP_NAME in panel.series_names, f"a series named {NON_ASCII_SHOP_NAME}")


def _write_zip(csv_text: str, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sales.csv", csv_text)


def _write_xlsx(path: Path) -> None:
    SAMPLE_SALES.to_excel(path, index=False, engine="xlsxwriter")


def _write_xlsm(path: Path) -> None:
    xlsx_path = path.with_suffix(".xlsx")
    _write_xlsx(xlsx_path)
    xlsx_path.replace(path)
