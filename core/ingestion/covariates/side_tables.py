"""Joins side tables: undated columns become static features, and dated columns covariates or events."""

import math
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools, find_first_indices, take_with_default
from core.common.group_codes import combine_codes
from core.common.notices import InputError, Notice, SuggestedFix, format_count
from core.ingestion.config import DATE_JOIN_TARGET, ColumnRole, FileRole, ImportConfig
from core.ingestion.covariates.accumulator import CovariateAccumulator, JoinTimeline
from core.ingestion.covariates.holiday_table import read_holidays
from core.ingestion.covariates.placement import GridPlacement
from core.ingestion.covariates.price_lists import find_price_lists
from core.ingestion.covariates.table_alignment import build_table_placement, find_calendar_rows
from core.ingestion.inference.calendar_columns import (
    find_regional_columns,
    is_event_name_column,
    is_event_type_column,
)
from core.ingestion.inference.column_roles import (
    infer_side_column_role,
    infer_static_feature_role,
    should_fill_with_zero,
)
from core.ingestion.inference.joins import infer_join
from core.ingestion.reshaping.updates import UpdateOrder
from core.ingestion.tables.column import Column
from core.ingestion.tables.row_matching import match_rows
from core.ingestion.tables.table import Table
from core.timeseries.dates import Dates
from core.timeseries.panel import Covariate, Event

# A lower match rate suggests that the table is joined on the wrong columns.
_MIN_EXPECTED_MATCH_RATE = 0.6


def join_side_tables(
    accumulator: CovariateAccumulator,
    tables: dict[str, Table],
    import_config: ImportConfig,
    timeline: JoinTimeline,
    update_order: UpdateOrder,
) -> None:
    """Calendar columns and static features are added first, because other tables may join on either."""
    side_tables = [tables[name] for name in import_config.list_files_with_role(FileRole.SIDE)]
    groups = _group_continued_tables(side_tables, update_order)
    pending_tables = list(groups)
    for table in pending_tables:
        if table.date_column and table.date_column.distinct_count == len(table):
            calendar = update_order.merge_side_tables(groups[table], [table.date_column.name])
            _register_calendar_columns(accumulator, calendar, timeline)
    while table_and_join := _find_static_table(accumulator, pending_tables, import_config):
        table, join = table_and_join
        accumulator.joins[table.name] = join
        merged_table = update_order.merge_side_tables(groups[table], list(join))
        _join_static_table(accumulator, merged_table, import_config, timeline)
        pending_tables.remove(table)

    for table in pending_tables:
        accumulator.joins[table.name] = _resolve_join(accumulator, table, import_config)
    for table in pending_tables:
        if join := accumulator.joins[table.name]:
            merged_table = update_order.merge_side_tables(groups[table], list(join))
            _join_dated_table(accumulator, merged_table, import_config, timeline)
        else:
            message = f"{table.name} is not used: none of its columns matches the series or the dates."
            accumulator.notices.append(Notice("unjoined", message))
    for table, group in groups.items():
        accumulator.joins |= {member.name: accumulator.joins[table.name] for member in group}

    for name in import_config.list_files_with_role(FileRole.HOLIDAYS):
        date_column = tables[name].date_column
        if not date_column:
            raise InputError("a holiday table needs a column of dates.", name)
        events, match_rate = read_holidays(tables[name], date_column.name, accumulator.series_table)
        accumulator.join_match_rates[name] = match_rate
        accumulator.events += events


def _group_continued_tables(tables: list[Table], update_order: UpdateOrder) -> dict[Table, list[Table]]:
    """Group the tables that have the same columns and continue one another, under the first of each group.

    Lists such as holidays.csv and promotions.csv may share their columns too, but they cover the same dates.
    """
    groups: dict[Table, list[Table]] = {}
    for table in sorted(tables, key=lambda table: update_order.get_rank(table.name)):
        candidates = [
            first for first in groups if first.has_columns(table.columns) and table.has_columns(first.columns)
        ]
        candidates.sort(key=lambda first: -SequenceMatcher(None, first.name, table.name).ratio())
        is_update = update_order.get_rank(table.name) > 0
        first = next((first for first in candidates if is_update or _are_consecutive(first, table)), table)
        groups.setdefault(first, []).append(table)
    return groups


def _are_consecutive(first_table: Table, second_table: Table) -> bool:
    if not (first_table.date_column and second_table.date_column):
        return False
    first, second = (
        pd.Series(column.date_candidates[0]) for column in (first_table.date_column, second_table.date_column)
    )
    overlap = min(first.max(), second.max()) - max(first.min(), second.min())
    return bool(overlap <= min(first.max() - first.min(), second.max() - second.min()) / 2)


def _register_calendar_columns(
    accumulator: CovariateAccumulator, table: Table, timeline: JoinTimeline
) -> None:
    """Make the other columns of ``table``, which has one row per date, available as join targets."""
    assert table.date_column
    calendar_rows = find_calendar_rows(table, table.date_column.name, timeline)
    for column in table.columns.values():
        if (
            not column.is_date
            and column.distinct_count > 1
            and not accumulator.series_table.find_column(column.name)
        ):
            normalized_name = keywords.normalize_name(column.name)
            accumulator.calendar_columns[normalized_name] = column
            accumulator.calendar_rows[normalized_name] = calendar_rows


def _resolve_join(
    accumulator: CovariateAccumulator, table: Table, import_config: ImportConfig
) -> dict[str, str]:
    """Return the configured or inferred join, which maps column names of ``table`` to join targets."""
    if table.name not in import_config.joins:
        return infer_join(table, accumulator.series_table, accumulator.calendar_columns)
    return {table[name].name: target for name, target in import_config.joins[table.name].items()}


def _find_static_table(
    accumulator: CovariateAccumulator, tables: list[Table], import_config: ImportConfig
) -> tuple[Table, dict[str, str]] | None:
    """Return the first of ``tables`` that joins only on columns of the series table, and its join."""
    for table in tables:
        join = _resolve_join(accumulator, table, import_config)
        if join and accumulator.series_table.has_columns(join.values()):
            return table, join
    return None


def _join_static_table(
    accumulator: CovariateAccumulator, table: Table, import_config: ImportConfig, timeline: JoinTimeline
) -> None:
    join = accumulator.joins[table.name]
    key_columns = [table[name] for name in join]
    source_rows = match_rows([accumulator.series_table[target] for target in join.values()], key_columns)
    _record_match_rate(accumulator, table, timeline, timeline.sales_mask & (source_rows < 0)[:, None])
    _record_repeated_keys(accumulator, table, join, "the first is used")
    for column in table.columns.values():
        if column.name in join:
            continue
        inferred_role = ColumnRole.IGNORED
        if not accumulator.has_column(column.name):
            inferred_role = infer_static_feature_role(column)
        role = import_config.roles.get((table.name, column.name), inferred_role)
        accumulator.roles[table.name, column.name] = role
        if role is ColumnRole.WEIGHT:
            accumulator.add_static_weight(table, column.name, source_rows, len(timeline.period_numbers))
        elif role is not ColumnRole.IGNORED:
            accumulator.add_static_feature(table.name, column, source_rows)


def _record_repeated_keys(
    accumulator: CovariateAccumulator, table: Table, join: dict[str, str], outcome: str
) -> None:
    key_codes = combine_codes((table[name].group_indices for name in join), len(table))
    if repeat_count := len(table) - 1 - int(key_codes.max()):
        message = (
            f"{table.name}: {format_count(repeat_count, 'row')} repeat the key of an earlier row; {outcome}."
        )
        locations = table.format_row_locations(pd.Index(key_codes).duplicated())
        accumulator.notices.append(Notice("repeated_keys", message, repeat_count, locations))


def _record_match_rate(
    accumulator: CovariateAccumulator, table: Table, timeline: JoinTimeline, unmatched_mask: Bools
) -> None:
    """Record the fraction of the cells with sales that ``table`` matches, with a notice if it is below 1."""
    unmatched_count = int(np.count_nonzero(unmatched_mask))
    match_rate = 1 - unmatched_count / max(1, int(np.count_nonzero(timeline.sales_mask)))
    accumulator.join_match_rates[table.name] = match_rate
    if not unmatched_count:
        return
    percentage = math.floor(100 * match_rate)
    if match_rate < _MIN_EXPECTED_MATCH_RATE:
        message = f"{table.name} has a row for only {percentage}% of the sales; check how it is joined."
        notices = accumulator.notices
    else:
        message = f"{table.name} has a row for {percentage}% of the sales; the rest are forecast without it."
        notices = accumulator.minor_notices
    notices.append(
        Notice(
            cause="unmatched_join",
            message=message,
            occurrence_count=unmatched_count,
            locations=timeline.provenance.locate_cells(unmatched_mask),
            suggested_fixes=(SuggestedFix("Leave the file out", "files", {table.name: FileRole.IGNORED}),),
        )
    )


def _join_dated_table(
    accumulator: CovariateAccumulator, table: Table, import_config: ImportConfig, timeline: JoinTimeline
) -> None:
    join = accumulator.joins[table.name]
    placement = build_table_placement(accumulator, table, join, timeline)
    value_columns = [column for column in table.columns.values() if column.name not in join]
    if not value_columns:
        # A table of only keys and dates lists when something, such as a promotion, is active.
        table = table.add_ones_column(table.stem)
        value_columns = [table[table.stem]]
    date_column_name = next((name for name, target in join.items() if target == DATE_JOIN_TARGET), None)
    dates = table.parse_date_column(date_column_name) if date_column_name else None
    price_lists = {}
    if date_column_name and dates is not None:
        history_days = timeline.history_length * timeline.calendar.period.duration_days
        price_lists = find_price_lists(value_columns, date_column_name, dates, placement, history_days)
    price_covariates = {
        name: prices.build_covariate(timeline.period_edges) for name, prices in price_lists.items()
    }
    if prices := next(iter(price_covariates.values()), None):
        is_missing = np.isnan(prices.values)[:, prices.column_indices[: timeline.history_length]]
        unmatched_mask = timeline.sales_mask & is_missing[prices.row_indices]
    else:
        unmatched_mask = placement.find_unmatched_cells(timeline.sales_mask)
    _record_match_rate(accumulator, table, timeline, unmatched_mask)
    _record_repeated_keys(accumulator, table, join, "their numbers are averaged")
    applies_to_all_series = len(join) == 1
    regional_columns = (
        find_regional_columns(value_columns, accumulator.series_table) if applies_to_all_series else {}
    )

    covariates = {}
    for column in value_columns:
        role_key = (table.name, column.name)
        if import_config.roles.get(role_key) is ColumnRole.IGNORED:
            accumulator.roles[role_key] = ColumnRole.IGNORED
            continue
        numbers = column.numbers if column.is_numeric else None
        covariate = price_covariates.get(column.name) or placement.build_covariate(
            column.name, column, numbers, is_known_future=True
        )
        inferred_role = ColumnRole.IGNORED
        if not _is_redundant_column(accumulator, column, value_columns):
            inferred_role = infer_side_column_role(column, covariate, dates, timeline.future_start_index)
        role = import_config.roles.get(role_key, inferred_role)
        accumulator.roles[role_key] = role
        if role is ColumnRole.IGNORED:
            continue
        if column.is_numeric:
            # Parsing reports unreadable cells, which matter only in a column that is used.
            table.parse_number_column(column.name)
        if role is ColumnRole.STATIC:
            _add_first_values_as_static_feature(accumulator, table.name, column, placement)
        elif (
            dates is not None
            and role is ColumnRole.KNOWN
            and applies_to_all_series
            and is_event_name_column(column)
        ):
            accumulator.events += _build_events(column, dates)
        else:
            coverage_start = timeline.history_length if role is ColumnRole.KNOWN else 0
            if should_fill_with_zero(column) and covariate.compute_coverage(coverage_start):
                covariate = replace(covariate, values=np.nan_to_num(covariate.values))
            covariates[column.name] = replace(covariate, is_known_future=role is not ColumnRole.PAST)

    for merged_name, (region_column, names_by_region) in regional_columns.items():
        column_names = list(names_by_region.values())
        if all(name in covariates and not covariates[name].labels for name in column_names):
            covariates_by_region = {region: covariates.pop(name) for region, name in names_by_region.items()}
            merged_covariate = _merge_regional_covariates(merged_name, covariates_by_region, region_column)
            role = accumulator.roles[table.name, column_names[0]]
            accumulator.add_covariate(table.name, merged_covariate, role, timeline.history_length)
    accumulator.price_lists += [price_lists[name] for name in covariates if name in price_lists]
    for name, covariate in covariates.items():
        accumulator.add_covariate(
            table.name, covariate, accumulator.roles[table.name, name], timeline.history_length
        )


def _is_redundant_column(
    accumulator: CovariateAccumulator, column: Column, value_columns: list[Column]
) -> bool:
    """Return whether ``column`` is a join target, is already present, or only gives the type of an event."""
    join_targets = {
        keywords.normalize_name(target) for join in accumulator.joins.values() for target in join.values()
    }
    return (
        keywords.normalize_name(column.name) in join_targets
        or accumulator.has_column(column.name)
        or is_event_type_column(column, value_columns)
    )


def _add_first_values_as_static_feature(
    accumulator: CovariateAccumulator, file_name: str, column: Column, placement: GridPlacement
) -> None:
    first_rows = find_first_indices(placement.row_group_indices, int(placement.row_group_indices.max()) + 1)
    source_rows = take_with_default(first_rows, placement.series_group_indices, -1)
    accumulator.add_static_feature(file_name, column, source_rows)


def _build_events(name_column: Column, dates: Dates) -> list[Event]:
    days = dates.astype("datetime64[D]")
    event_names = pd.unique(name_column.distinct_texts[~name_column.null_value_mask])
    return [Event(name, days[name_column.cells == name]) for name in event_names]


def _merge_regional_covariates(
    name: str, covariates_by_region: dict[str, Covariate], region_column: Column
) -> Covariate:
    """Return one covariate in which each series reads the values of its region in ``region_column``."""
    covariates = list(covariates_by_region.values())
    region_indices = pd.Index(list(covariates_by_region)).get_indexer(region_column.normalized_texts)
    # The last row applies to the series whose region has no column.
    values = np.vstack([*(covariate.values[0] for covariate in covariates), covariates[0].values[-1]])
    return replace(covariates[0], name=name, values=values, row_indices=region_indices[region_column.codes])
