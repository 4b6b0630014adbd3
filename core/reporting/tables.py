"""Builds and writes the machine-readable CSV tables of a Plan. Ids are written exactly as they were read."""

import re
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from core.common.arrays import Floats, fill_forward
from core.common.progress import Progress
from core.ingestion.dataset import Dataset
from core.planning.plan import Plan
from core.planning.query import BOUND_LINES, PlanLine, query_plan, query_quantiles
from core.postprocessing.intervals import INTERVAL_QUANTILES
from core.replenishment.inputs import has_stock
from core.replenishment.orders import compute_order_plan
from core.reporting.order_tables import build_orders_table
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level

FORECAST_FILE_NAME = "forecast.csv"
SUBMISSION_FILE_NAME = "submission.csv"
LEADERBOARD_FILE_NAME = "leaderboard.csv"
TOTALS_FILE_NAME = "totals.csv"
ORDERS_FILE_NAME = "orders.csv"
WRITE_BATCH_ROWS = 20_000
# Levels with more groups are excluded from the totals, because they have nearly as many rows as the forecast.
MAX_TOTALS_GROUPS = 500


def build_forecast_table(plan: Plan) -> pd.DataFrame:
    """Return a row per series and future period, with its keys, date, forecast, interval bounds and quantiles."""
    panel = plan.panel
    horizon = plan.result.dataset.horizon
    quantile_columns = {
        f"quantile_{probability}": _cast_for_output(values, plan.is_adjusted).ravel()
        for probability, values in query_quantiles(plan, plan.plan_config.quantiles).items()
    }
    renamed_columns = _build_key_renames("date", "forecast", *INTERVAL_QUANTILES, *quantile_columns)
    keys = panel.keys.rename(columns=renamed_columns).take(np.repeat(np.arange(panel.series_count), horizon))
    dates = pd.array(panel.calendar.format_iso(panel.dates[panel.history_length :]), dtype="str")
    return keys.reset_index(drop=True).assign(
        date=dates.take(np.tile(np.arange(horizon), panel.series_count)),
        **_compute_forecast_columns(
            plan, level=None, date_ranges=plan.build_calendar_ranges(), double_precision=plan.is_adjusted
        ),
        **quantile_columns,
    )


def build_totals_table(plan: Plan) -> pd.DataFrame:
    """Return the forecast of the total and of each coarse level, by the data's period and each longer one."""
    panel = plan.panel
    coarse_levels = [level for level in panel.levels if 1 < level.group_count <= MAX_TOTALS_GROUPS]
    levels = [panel.total_level, *coarse_levels]
    periods = [None, *list_aggregation_periods(plan.result.dataset)]
    key_names = list(dict.fromkeys(name for level in levels for name in level.columns))
    tables = [
        _build_level_totals(plan, level, period, key_names) for level, period in product(levels, periods)
    ]
    return pd.concat(tables, ignore_index=True)


def _build_level_totals(
    plan: Plan, level: Level, period: Period | None, key_names: list[str]
) -> pd.DataFrame:
    """Return a row per group of ``level`` and date range of ``period``, where None is the data's period.

    The columns in ``key_names`` that ``level`` does not group by are empty.
    """
    panel = plan.panel
    # The file holds forecasts only, so a period that has already begun excludes its actuals.
    date_ranges = plan.build_calendar_ranges(period).clip_start(plan.horizon_start)
    series_indices = np.repeat(level.first_series_indices, len(date_ranges.label_dates))
    renamed_columns = _build_key_renames("level", "period", "date", "whole", "forecast", *INTERVAL_QUANTILES)
    keys = panel.labels[list(level.columns)].take(series_indices)
    keys = keys.reindex(columns=key_names, fill_value="").rename(columns=renamed_columns)
    table = keys.assign(
        period=(period or panel.period).value,
        date=np.tile(panel.calendar.format_iso(date_ranges.label_dates), level.group_count),
        whole=np.tile(date_ranges.is_complete, level.group_count),
        **_compute_forecast_columns(plan, level, date_ranges, double_precision=True),
    )
    table.insert(0, "level", level.title)
    return table


def _build_key_renames(*reserved_names: str) -> dict[str, str]:
    """Return the new name for a key column that collides with each output column in ``reserved_names``."""
    return {name: f"{name} (key)" for name in reserved_names}


def list_aggregation_periods(dataset: Dataset) -> list[Period]:
    """Return the periods that are at least twice the data's period, and at most 1.1 times the horizon."""
    period_days = dataset.panel.period.duration_days
    min_days = 2 * period_days
    max_days = 1.1 * period_days * dataset.horizon
    candidates = (Period.DAY, Period.WEEK, Period.MONTH, Period.QUARTER, Period.YEAR)
    return [period for period in candidates if min_days <= period.duration_days <= max_days]


def _compute_forecast_columns(
    plan: Plan, level: Level | None, date_ranges: DateRanges, *, double_precision: bool
) -> dict[str, Floats]:
    """Return the forecast and its interval bounds by column name, each flattened from groups × date ranges."""
    aggregate = query_plan(
        plan,
        level,
        date_ranges,
        [PlanLine.FINAL, *BOUND_LINES],
        decimal_places=None,
        has_whole_first_period=True,
    )
    columns = {"forecast": aggregate[PlanLine.FINAL]} | {line.value: aggregate[line] for line in BOUND_LINES}
    return {name: _cast_for_output(values, double_precision).ravel() for name, values in columns.items()}


def _cast_for_output(values: Floats, double_precision: bool) -> Floats:
    """Cast ``values`` to float32 or, with ``double_precision``, to float64 rounded to six decimal places.

    A model's forecast is float32, but a sum or an overridden value may need more digits.
    """
    return values.astype(float).round(6) if double_precision else values.astype(np.float32)


def build_submission_table(plan: Plan) -> pd.DataFrame:
    """Return the submission template with its output columns filled.

    A cell whose period lies in the history gets the last actual observed up to that period. A row that matches
    no series gets 0.
    """
    request = plan.result.dataset.submission
    assert request
    history_values = plan.result.dataset.panel.values
    history_length = history_values.shape[1]
    period_indices = request.period_indices
    if period_indices.min() < history_length:
        history_values = fill_forward(history_values)
    series_indices = request.series_indices[:, None]
    forecasts = plan.values[series_indices, np.maximum(period_indices - history_length, 0)]
    actuals = np.nan_to_num(history_values[series_indices, np.minimum(period_indices, history_length - 1)])
    values = np.where(period_indices < history_length, actuals, forecasts)
    values[request.series_indices < 0] = 0
    table = request.cells.reindex(range(len(values))).join(
        pd.DataFrame(_cast_for_output(values, plan.is_adjusted), columns=list(request.output_columns))
    )
    return table[list(request.raw_headers)].set_axis(list(request.raw_headers.values()), axis=1)


def build_leaderboard_table(plan: Plan) -> pd.DataFrame:
    """Return the rounded backtest scores, with a ``used`` column that marks the selected model."""
    table = plan.result.backtest.leaderboard.round(6).round({"seconds": 2}).astype({"fell_back": "Int64"})
    table.insert(table.columns.get_loc("failed_members"), "used", table.index == plan.result.selected.label)
    # Programs may read the earlier columns by position.
    table["pinball"] = table.pop("pinball")
    return table


def get_table_builders(plan: Plan) -> dict[str, Callable[[Plan], pd.DataFrame]]:
    """Return the builder of each table that is available for ``plan``, keyed by file name."""
    builders: dict[str, Callable[[Plan], pd.DataFrame]] = {
        FORECAST_FILE_NAME: build_forecast_table,
        TOTALS_FILE_NAME: build_totals_table,
        LEADERBOARD_FILE_NAME: build_leaderboard_table,
    }
    if plan.result.dataset.submission:
        builders[SUBMISSION_FILE_NAME] = build_submission_table
    if has_stock(plan.result.dataset, plan.plan_config.orders):
        builders[ORDERS_FILE_NAME] = lambda plan: build_orders_table(compute_order_plan(plan))
    return builders


def write_table(plan: Plan, file_name: str, progress: Progress, path: Path) -> None:
    """Write the table ``file_name``, which is a key of ``get_table_builders(plan)``, to ``path`` as CSV."""
    subtask = progress.create_subtask(0, 1, f"Writing {file_name}")
    table = get_table_builders(plan)[file_name](plan)
    table = table.astype(dict.fromkeys(table.select_dtypes(bool), "str"))
    delimiter, decimal_separator = _choose_separators(plan, file_name)
    format_csv = partial(
        pd.DataFrame.to_csv, sep=delimiter, decimal=decimal_separator, index=False, lineterminator="\n"
    )
    # Arrow is ten times as fast as pandas, but has no decimal comma, and quotes either all text or none.
    can_use_arrow = decimal_separator == "." and not _needs_quoting(table, delimiter)
    arrow_options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    with path.open("wb") as file:
        file.write(format_csv(table[:0]).encode())
        for start_row in range(0, len(table), WRITE_BATCH_ROWS):
            subtask.report_fraction(start_row / len(table))
            batch = table[start_row : start_row + WRITE_BATCH_ROWS].set_axis(range(table.shape[1]), axis=1)
            if can_use_arrow:
                arrow_batch = pa.Table.from_pandas(batch, preserve_index=False, nthreads=1)
                csv.write_csv(arrow_batch, file, arrow_options)
            else:
                file.write(format_csv(batch, header=False).encode())


def _choose_separators(plan: Plan, file_name: str) -> tuple[str, str]:
    """Return the delimiter and the decimal separator. A submission uses those of its template."""
    request = plan.result.dataset.submission
    if file_name != SUBMISSION_FILE_NAME or not request:
        return ",", "."
    uses_decimal_comma = request.delimiter != "," and request.uses_decimal_comma
    decimal_separator = "," if uses_decimal_comma else "."
    return request.delimiter, decimal_separator


def _needs_quoting(table: pd.DataFrame, delimiter: str) -> bool:
    """Return whether any text cell contains a double quote, a line break or ``delimiter``."""
    pattern = f'["\r\n{re.escape(delimiter)}]'
    return any(
        pd.Series(cells.unique()).str.contains(pattern).any()
        for _, cells in table.select_dtypes(exclude="number").items()
    )
