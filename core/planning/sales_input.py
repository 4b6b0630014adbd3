"""Reads numbers that were edited outside Shelfcast, and compares them with the plan before they are applied."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Ints
from core.common.notices import InputError, format_count, quote_text
from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions, read_source
from core.ingestion.reshaping.sales import MAX_ABSOLUTE_VALUE
from core.ingestion.reshaping.total_rows import is_total_label
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import count_spanned_months
from core.ingestion.tables.table import Table
from core.pipeline.planning_config import Measure, Override, PlanConfig
from core.pipeline.series_lookup import build_scopes
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY, Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level, format_row_names

# The sheet that keeps the exported numbers, by which a changed cell is told from one that the plan has changed.
ORIGINAL_SHEET_NAME = "As exported"
REASON_COLUMN = "Reason"
SALES_INPUT_REASON = "Sales input"
MAX_INPUT_CELLS = 1_000_000
# Numbers are exported to two decimal places.
TOLERANCE = 0.005001
CHANGE, CONFLICT, UNMATCHED = "Change", "Conflict", "No such series"
PAST, LOCKED = "Its dates have passed", "Locked"
_COMMENT_KEYWORDS = "reason note notes comment comments lower upper quantile"
_LAST_YEAR_SUFFIX = ", same dates last year"
_VALUE_KEYWORDS = "override overrides outlook forecast plan"


@dataclass(frozen=True, eq=False)
class SalesInput:
    file_name: str
    measure: Measure
    # A row per changed cell and per unmatched row: State, Row, Series, Period, Exported, Now and New.
    preview: pd.DataFrame
    # By row of ``preview``, for the changes and the conflicts.
    overrides: dict[int, Override]

    def count_rows(self, *states: str) -> int:
        return int(self.preview["State"].isin(states).sum())

    def describe_contents(self) -> str:
        parts = (
            format_count(self.count_rows(CHANGE), "changed cell"),
            format_count(self.count_rows(CONFLICT), "conflict"),
            format_count(self.count_rows(UNMATCHED), "unmatched row"),
            *(
                [f"{format_count(count, 'cell')} past or locked"]
                if (count := self.count_rows(PAST, LOCKED))
                else []
            ),
        )
        return f"{self.file_name}, in {self.measure}: {', '.join(parts)}."

    def build_plan_config(self, plan_config: PlanConfig, accepts_conflicts: bool) -> PlanConfig:
        states = self.preview["State"].tolist()
        overrides = [
            override for row, override in self.overrides.items() if accepts_conflicts or states[row] == CHANGE
        ]
        if not overrides:
            return plan_config
        return plan_config.record_changes((f"Imported {self.describe_contents()}", "")).add_overrides(
            *overrides
        )


def format_sheet_name(measure: Measure, period: Period) -> str:
    return f"{measure.capitalize()} by {period.noun}"


def format_last_year_header(measure: Measure) -> str:
    return f"{measure.capitalize()}{_LAST_YEAR_SUFFIX}"


def read_sales_input(path: Path, plan: Plan, parse_options: ParseOptions, progress: Progress) -> SalesInput:
    options = ParseOptions(decimal=parse_options.decimal, date_order=parse_options.date_order)
    tables = list(read_source([path], options, ImportConfig(), progress).tables.values())
    original = next((table for table in tables if table.stem == ORIGINAL_SHEET_NAME), None)
    layouts = [
        (measure, period) for measure in (Measure.UNITS, Measure.REVENUE) for period in plan.available_periods
    ]
    named_tables = (
        (table, measure, period)
        for table in tables
        for measure, period in layouts
        if table.stem == format_sheet_name(measure, period)
    )
    table, measure, period = next(named_tables, (None, Measure.UNITS, None))
    if table is None and original:
        example = format_sheet_name(Measure.UNITS, plan.panel.period)
        raise InputError(
            f"its first sheet has lost its name, such as {quote_text(example)}, which tells its measure.",
            path.name,
        )
    table = table or tables[0]
    # A sheet that is saved alone, or as CSV, has no name to tell its measure.
    if table.find_column(format_last_year_header(Measure.REVENUE)):
        measure = Measure.REVENUE
    if measure not in plan.base_plan.measures:
        raise InputError("it is in revenue, and the project has no prices.", table.name)
    lookup = plan.base_plan.series_lookup
    label_names = {name: label for name in table.columns if (label := lookup.find_column(name))}
    level = (
        None
        if set(plan.panel.keys) <= set(label_names.values())
        else plan.panel.get_level(tuple(label_names.values()))
    )
    if level is None:
        label_names = {name: label for name, label in label_names.items() if label in plan.panel.keys}
    ranges = plan.build_date_ranges(period or _infer_period(table, plan), plan.panel.period_edges[0])
    cells = _read_cells(table, plan, label_names, level, ranges)
    is_repeated = cells.duplicated(["group", "range"]) & (cells["group"] >= 0)
    if is_repeated.any():
        cell = cells[is_repeated].iloc[0]
        raise table.build_row_error(
            cell["row"], f"{cell['name']} has a second number for {ranges.names[cell['range']]}."
        )
    exported = np.full(len(cells), np.nan)
    if original:
        originals = _read_cells(original, plan, label_names, level, ranges).drop_duplicates(
            ["group", "range"]
        )
        exported = cells[["group", "range"]].merge(originals, "left")["value"].to_numpy()
    return _compare_with_plan(
        path.name,
        plan,
        measure,
        level,
        ranges,
        cells.assign(exported=exported, number=table.row_numbers[cells["row"]]),
    )


def _reject_unused_columns(table: Table, names: list[str], has_all_keys: bool, is_wide: bool) -> None:
    """An ignored key would set a whole group to one series' numbers, and an ignored period would be lost."""
    for name in names:
        column = table[name]
        is_known = (
            keywords.contains_keyword(name, _COMMENT_KEYWORDS)
            or name.endswith(_LAST_YEAR_SUFFIX)
            or is_total_label(name)
        )
        is_relevant = not has_all_keys or (is_wide and column.is_numeric)
        if is_relevant and not (is_known or column.is_date) and column.filled_row_mask.any():
            cause = "is neither a column of the sales nor a period like the others. Correct its heading, or remove it."
            raise InputError(f"{quote_text(name)} {cause}", table.name)


def _normalize_title(title: str) -> str:
    return keywords.normalize_name(title.removesuffix(" (part)"))


def _infer_period(table: Table, plan: Plan) -> Period:
    """Return the plan's period whose names the headers have, or else the data's own."""
    headers = set(map(_normalize_title, table.columns))
    named_periods = (
        period
        for period in plan.available_periods
        if not headers.isdisjoint(map(_normalize_title, plan.build_date_ranges(period).names))
    )
    return next(named_periods, plan.panel.period)


def _locate_dates(dates: Dates, ranges: DateRanges, file_name: str) -> Ints:
    """Return the range that each date names by its first day, its last or its label, or -1 outside them all."""
    distinct_dates = np.unique(dates)
    is_monthly = len(distinct_dates) > 1 and (distinct_dates == distinct_dates.astype("datetime64[M]")).all()
    is_inside = (dates >= ranges.edges[0]) & (dates < ranges.edges[-1])
    is_named = np.isin(dates, np.concatenate([ranges.edges, ranges.edges - DAY, ranges.label_dates]))
    is_unclear = is_inside & (~is_named | (is_monthly and ranges.period.duration_days < 28))
    for date in dates[is_unclear][:1]:
        cause = (
            f"{date.astype('datetime64[D]')} does not clearly name one {ranges.period.noun} of the plan. "
            "Use the dates of forecast.csv or, for months, columns with headings such as Mar 2026."
        )
        raise InputError(cause, file_name)
    return np.where(is_inside, np.searchsorted(ranges.edges, dates, "right") - 1, -1)


def _read_cells(
    table: Table, plan: Plan, label_names: dict[str, str], level: Level | None, ranges: DateRanges
) -> pd.DataFrame:
    """Return the row, name, group (-1 if unmatched), range, value and reason of each cell that has a number."""
    if len(table) * len(table.columns) > 2 * MAX_INPUT_CELLS:
        raise InputError(f"it has more than {format_count(2 * MAX_INPUT_CELLS, 'cell')}.", table.name)
    other_names = [name for name in table.columns if not plan.base_plan.series_lookup.find_column(name)]
    range_indices = _match_period_columns(table, other_names, ranges)
    is_wide = any(isinstance(indices, int) for indices in range_indices.values())
    _reject_unused_columns(
        table, [name for name in other_names if name not in range_indices], level is None, is_wide
    )
    keys = pd.DataFrame(
        {label: table[name].cells for name, label in label_names.items()},
        index=range(len(table)),
        dtype="str",
    )
    series_codes, row_codes = plan.base_plan.series_lookup.match_keys(keys)
    series_groups = level.group_indices if level else np.arange(plan.panel.series_count)
    groups = (
        pd.Series(series_groups).groupby(series_codes).first().reindex(row_codes, fill_value=-1).to_numpy()
    )
    reason_column = table.find_column(REASON_COLUMN)
    rows = pd.DataFrame(
        {
            "row": np.arange(len(table)),
            "name": format_row_names(keys),
            "group": groups,
            "reason": reason_column.cells if reason_column else "",
        }
    )
    # A total that someone has added under the rows is no series.
    is_total = (groups < 0) & np.array(
        [all(not text or is_total_label(text) for text in labels) for labels in keys.to_numpy()], bool
    )
    parts = []
    for name, indices in range_indices.items():
        column = table[name]
        is_invalid = ~column.blank_value_mask & (
            ~(abs(column.distinct_numbers) <= MAX_ABSOLUTE_VALUE)
            | np.array([bool(re.search(r"%|^\+|^\D+$", text)) for text in column.distinct_texts], bool)
        )
        is_filled = ~column.blank_value_mask[column.codes] & ~is_total
        for row in np.flatnonzero(is_invalid[column.codes] & is_filled)[:1]:
            raise table.build_row_error(
                row, f"{quote_text(column.cells[row])} under {quote_text(name)} is not a plain number."
            )
        for row in np.flatnonzero(is_filled & (np.asarray(indices) < 0))[:1]:
            raise table.build_row_error(
                row, f"its number under {quote_text(name)} is dated outside the forecast."
            )
        parts.append(rows.assign(range=indices, value=table.parse_number_column(name))[is_filled])
    return pd.concat(parts, ignore_index=True)


def _match_period_columns(table: Table, names: list[str], ranges: DateRanges) -> dict[str, Ints | int]:
    """Return the range of each column of numbers: one for a period's column, or one per row in a long table."""
    index_by_title = {_normalize_title(name): index for index, name in enumerate(ranges.names)}
    headers = replace(
        Column.build_from_texts("header", names), date_order=next(iter(table.columns.values())).date_order
    )
    dates = headers.date_candidates[0][headers.codes]
    columns: dict[str, Ints | int] = {}
    for name in names:
        if _normalize_title(name) in index_by_title:
            columns[name] = index_by_title[_normalize_title(name)]
    is_dated = ~np.isnat(dates) & np.array(
        [name not in columns and not count_spanned_months(name) for name in names], bool
    )
    dated_indices = _locate_dates(dates[is_dated], ranges, table.name).tolist()
    columns.update(zip(np.array(names, object)[is_dated], dated_indices, strict=True))
    if columns:
        return columns
    value_names = [
        name for name in names if keywords.contains_keyword(name, _VALUE_KEYWORDS) and not table[name].is_date
    ]
    value_names = value_names or [
        name for name in names if table[name].is_numeric and not table[name].is_date
    ]
    if not (table.date_column and len(value_names) == 1):
        example = quote_text(ranges.names[-1])
        cause = (
            f"it needs a column per period, such as {example}, or a column of dates and one called Forecast."
        )
        raise InputError(cause, table.name)
    return {
        value_names[0]: _locate_dates(table.parse_date_column(table.date_column.name), ranges, table.name)
    }


def _compare_with_plan(
    file_name: str, plan: Plan, measure: Measure, level: Level | None, ranges: DateRanges, cells: pd.DataFrame
) -> SalesInput:
    first_index = int(cells["range"].min()) if len(cells) else 0
    used_ranges = ranges.select_ranges(first_index, len(ranges.names))
    lines = query_plan(plan, level, used_ranges, [PlanLine.FINAL, PlanLine.IS_LOCKED], measure)
    values = lines[PlanLine.FINAL]
    cells = cells.assign(
        now=np.where(cells["group"] >= 0, values[cells["group"], cells["range"] - first_index], np.nan)
    )
    is_unmatched = cells["group"] < 0
    is_same = (abs(cells["value"] - cells["exported"]) <= TOLERANCE) | (
        abs(cells["value"] - cells["now"]) <= TOLERANCE
    )
    cells["state"] = np.select(
        [
            is_unmatched,
            ranges.edges[cells["range"] + 1] <= plan.actuals_end,
            lines[PlanLine.IS_LOCKED][cells["group"], cells["range"] - first_index],
            abs(cells["now"] - cells["exported"]) > TOLERANCE,
        ],
        [UNMATCHED, PAST, LOCKED, CONFLICT],
        CHANGE,
    )
    cells = cells[np.where(is_unmatched, ~cells["row"].duplicated(), ~is_same)]
    cells = cells.sort_values("state", key=lambda states: states == CHANGE, kind="stable").reset_index(
        drop=True
    )
    is_unmatched = cells["group"] < 0
    preview = pd.DataFrame(
        {
            "State": cells["state"],
            "Row": cells["number"].astype(str),
            "Series": cells["name"],
            "Period": np.where(is_unmatched, "", np.array(ranges.names, object)[cells["range"]]),
            "Exported": cells["exported"].mask(is_unmatched),
            "Now": cells["now"],
            "New": cells["value"].mask(is_unmatched),
        }
    )
    applied = cells[cells["state"].isin([CHANGE, CONFLICT])].sort_values(["range", "reason"], kind="stable")
    groups = applied["group"].to_numpy(int)
    scopes = build_scopes(
        plan.panel, level.columns if level else None, level.first_series_indices[groups] if level else groups
    )
    edges = ranges.edges.astype(str).tolist()
    overrides = {
        row: Override(
            scope, edges[index], edges[index + 1], "set", value, reason or SALES_INPUT_REASON, measure
        )
        for scope, (row, index, value, reason) in zip(
            scopes, applied[["range", "value", "reason"]].itertuples(), strict=True
        )
    }
    return SalesInput(file_name, measure, preview, overrides)
