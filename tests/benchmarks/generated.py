"""Generates synthetic sales of any size, in the layout of Corporación Favorita's competition.

    python -m tests.benchmarks.generated DIRECTORY [--stores 54] [--items 4000] [--days 1684]

There is one row per store, item and day with sales. The defaults give 136 million rows and 5.2 GB.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

LAST_HISTORY_DATE = np.datetime64("2017-08-15")
HORIZON_DAYS = 16
PROMOTION_PROBABILITY = 0.08
WEEKLY_FACTORS = np.array([0.9, 0.85, 1.0, 1.25, 1.3, 0.95, 0.9])
UNQUOTED_CSV = csv.WriteOptions(quoting_style="none", quoting_header="none")


def generate_dataset(directory, store_count, item_count, day_count, has_launches=True):
    """Write the dataset to ``directory``, and return the number of history rows.

    With ``has_launches``, about half of the items start during the history, and a third of the series never sell.
    """
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    series_count = store_count * item_count
    store_ids = np.arange(store_count) + 1
    item_ids = np.arange(item_count) * 7 + 100_000
    series_store_ids = np.repeat(store_ids, item_count)
    series_item_ids = np.tile(item_ids, store_count)
    store_factors = rng.lognormal(0, 0.4, store_count)
    item_factors = rng.lognormal(0.55, 1.1, item_count)
    mean_units = np.outer(store_factors, item_factors).ravel()
    launch_days = np.tile(rng.integers(-day_count, day_count, item_count), store_count)
    if not has_launches:
        launch_days[:] = 0
    active_probability = 0.665 if has_launches else 1
    mean_units *= rng.random(series_count) < active_probability
    first_date = LAST_HISTORY_DATE - np.timedelta64(day_count - 1, "D")
    row_count = 0

    def build_rows(day_index, series_indices, **value_columns):
        nonlocal row_count
        row_ids = np.arange(row_count, row_count + len(series_indices))
        row_count += len(series_indices)
        key_columns = {
            "id": row_ids,
            "date": np.full(len(series_indices), first_date + np.timedelta64(day_index, "D")),
            "store_nbr": series_store_ids[series_indices],
            "item_nbr": series_item_ids[series_indices],
        }
        return pa.table(key_columns | value_columns)

    def generate_history_rows(day_index):
        is_promoted = rng.random(series_count) < PROMOTION_PROBABILITY
        seasonal_factor = WEEKLY_FACTORS[day_index % 7] * (1 + 0.15 * np.sin(2 * np.pi * day_index / 365.25))
        is_launched = launch_days <= day_index
        units = rng.poisson(mean_units * seasonal_factor * (1 + 0.6 * is_promoted) * is_launched)
        nonzero_indices = np.flatnonzero(units)
        return build_rows(
            day_index,
            nonzero_indices,
            unit_sales=units[nonzero_indices],
            onpromotion=is_promoted[nonzero_indices],
        )

    def generate_future_rows(day_index):
        is_promoted = rng.random(series_count) < PROMOTION_PROBABILITY
        return build_rows(day_index, np.arange(series_count), onpromotion=is_promoted)

    first_day_rows = generate_history_rows(0)
    with csv.CSVWriter(directory / "train.csv", first_day_rows.schema, write_options=UNQUOTED_CSV) as writer:
        writer.write(first_day_rows)
        for day_index in range(1, day_count):
            writer.write(generate_history_rows(day_index))
    history_row_count = row_count

    future_days = range(day_count, day_count + HORIZON_DAYS)
    future = pa.concat_tables(generate_future_rows(day_index) for day_index in future_days)
    csv.write_csv(future, directory / "test.csv", UNQUOTED_CSV)
    template = pa.table({"id": future["id"], "unit_sales": np.zeros(len(future), int)})
    csv.write_csv(template, directory / "sample_submission.csv", UNQUOTED_CSV)
    write_static_features(directory, store_ids, item_ids)
    return history_row_count


def write_static_features(directory, store_ids, item_ids):
    cities = [f"City {index % 22}" for index in range(len(store_ids))]
    families = [f"Family {index % 33}" for index in range(len(item_ids))]
    pd.DataFrame({"store_nbr": store_ids, "city": cities}).to_csv(directory / "stores.csv", index=False)
    pd.DataFrame({"item_nbr": item_ids, "family": families}).to_csv(directory / "items.csv", index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--stores", type=int, default=54)
    parser.add_argument("--items", type=int, default=4000)
    parser.add_argument("--days", type=int, default=1684)
    options = parser.parse_args()
    row_count = generate_dataset(
        options.directory, store_count=options.stores, item_count=options.items, day_count=options.days
    )
    print(f"{row_count:,} rows")


if __name__ == "__main__":
    main()
