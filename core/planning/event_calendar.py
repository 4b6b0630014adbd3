"""Reads and edits the calendar of promotions and other events, and describes their effects."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools
from core.common.formatting import format_fixed, format_percent
from core.common.notices import InputError, format_list, quote_text
from core.common.progress import Progress
from core.ingestion.config import ImportConfig
from core.ingestion.readers.source import ParseOptions, read_source
from core.ingestion.readers.workbook import WORKBOOK_SUFFIXES
from core.ingestion.tables.table import Table
from core.pipeline.planning_config import PlanConfig
from core.pipeline.scopes import Scope, format_date_range, format_scope, parse_timestamp
from core.pipeline.series_settings import Elasticity, PlannedEvent
from core.planning.effect_estimates import estimate_elasticities, estimate_uplifts
from core.planning.plan import Plan
from core.planning.scenarios import list_typed_elasticities
from core.timeseries.dates import DAY

MAX_EVENTS = 5000
MAX_ELASTICITY = 20
_KEYWORDS_BY_FIELD = {
    "uplift": "uplift lift",
    "start": "start starts from begin begins first",
    "end": "end ends to until last",
    "name": "event name promotion promo campaign type",
}


def create_event(
    name: str, scope: Scope, first_day: np.datetime64, last_day: np.datetime64, uplift_percent: float | None
) -> PlannedEvent:
    if not name.strip():
        raise InputError("The event has no name.")
    if last_day < first_day:
        raise InputError(f"The last day, {last_day}, is before the first, {first_day}.")
    if uplift_percent is not None and uplift_percent < -100:
        raise InputError(f"An uplift cannot be below -100%, but it is {uplift_percent:g}%.")
    start, stop = np.array([first_day, last_day + DAY]).astype("datetime64[s]").astype(str).tolist()
    return PlannedEvent(name.strip(), scope, start, stop, uplift_percent)


def add_events(plan_config: PlanConfig, events: Sequence[PlannedEvent]) -> PlanConfig:
    """An event replaces one with the same name, series and dates, so that importing a file twice doubles nothing."""
    names = {event.name.casefold(): event.name for event in (*events, *plan_config.events)}
    events_by_key = {
        (event.name.casefold(), frozenset(event.scope), event.start, event.stop): (
            event
            if names[event.name.casefold()] == event.name
            else replace(event, name=names[event.name.casefold()])
        )
        for event in (*plan_config.events, *events)
    }
    messages = ((f"Event. {event}", "") for event in events)
    return plan_config.record_changes(*messages, events=tuple(events_by_key.values()))


def read_events(
    path: Path, plan: Plan, parse_options: ParseOptions, progress: Progress
) -> list[PlannedEvent]:
    """Read a table with a name, a start, an optional end and uplift, and any of the series' label columns."""
    options = ParseOptions(decimal=parse_options.decimal, date_order=parse_options.date_order)
    table = next(iter(read_source([path], options, ImportConfig(), progress).tables.values()))
    if len(table) > MAX_EVENTS:
        raise InputError(f"it has {len(table)} rows, and the limit is {MAX_EVENTS} events.", table.name)
    lookup = plan.base_plan.series_lookup
    label_columns = {
        label: column.cells for name, column in table.columns.items() if (label := lookup.find_column(name))
    }
    names = _find_event_columns(table, [name for name in table.columns if not lookup.find_column(name)])
    starts = table.parse_date_column(names["start"]).astype("datetime64[D]")
    ends = table.parse_date_column(names["end"]).astype("datetime64[D]") if "end" in names else starts
    uplifts = _parse_uplifts(table, names["uplift"]) if "uplift" in names else np.full(len(table), np.nan)
    events = []
    for row, name in enumerate(table[names["name"]].cells):
        scope = tuple((label, cells[row]) for label, cells in label_columns.items() if cells[row])
        try:
            if not lookup.compute_series_mask(scope).any():
                raise InputError(f"No series is {format_scope(scope)}.")
            uplift = None if np.isnan(uplifts[row]) else float(uplifts[row])
            events.append(create_event(name, scope, starts[row], ends[row], uplift))
        except InputError as error:
            raise table.build_row_error(row, str(error)) from error
    return events


def _find_event_columns(table: Table, column_names: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in column_names:
        words = set(keywords.split_words(name))
        field = next(
            (field for field, hints in _KEYWORDS_BY_FIELD.items() if words & set(hints.split())), None
        )
        if field is None and table[name].is_date:
            field = "start"
        if field and field not in names:
            names[field] = name
        elif not keywords.contains_keyword(name, "note notes comment comments description"):
            # It may be meant to restrict the series, and ignoring it would apply the event to all of them.
            raise InputError(
                f"{quote_text(name)} is not a column of the sales, nor Event, Start, End or Uplift.",
                table.name,
            )
    if missing_fields := [field.capitalize() for field in ("name", "start") if field not in names]:
        raise InputError(f"it has no column for: {format_list(missing_fields)}.", table.name)
    return names


def _parse_uplifts(table: Table, name: str) -> np.ndarray:
    """Return percentages. A spreadsheet stores 25% as 0.25, and the reader parses "25%" so too."""
    values = table.parse_number_column(name)
    has_percent_sign = np.array(["%" in text for text in table[name].cells])
    plain_values = np.nan_to_num(values[~has_percent_sign])
    is_workbook = any(suffix in table.name.lower() for suffix in WORKBOOK_SUFFIXES)
    are_fractions = is_workbook and (abs(plain_values) <= 5).all() and (plain_values % 1).any()
    return np.where(has_percent_sign | are_fractions, 100 * values, values).round(9)


def build_event_table(plan: Plan, series_mask: Bools) -> pd.DataFrame:
    """Return a row for each event that covers a series of ``series_mask``, by its index in the calendar."""
    events = plan.plan_config.events
    causes = {id(decision): cause for decision, cause in plan.skipped_decisions}
    rows = {}
    for index, event in sorted(enumerate(events), key=lambda pair: pair[1].start, reverse=True):
        event_mask = plan.base_plan.series_lookup.compute_series_mask(event.scope) & series_mask
        if not (event_mask.any() or series_mask.all()):
            continue
        slopes = estimate_uplifts(plan.result.dataset.panel, events, event.name)
        estimate = slopes.summarize_series(event_mask) if slopes else None
        measured = "None yet"
        if estimate:
            value, lower, upper = (format_percent(100 * number, True, 0) for number in astuple(estimate))
            measured = f"{value} ({lower} to {upper})"
        if parse_timestamp(event.stop) <= plan.actuals_end:
            use = "Past"
        else:
            use = (
                "As measured"
                if event.uplift_percent is None
                else format_percent(event.uplift_percent, signed=True)
            )
        dates = format_date_range(event.start, event.stop)
        rows[index] = event.name, format_scope(event.scope), dates, measured, causes.get(id(event), use)
    return pd.DataFrame(
        list(rows.values()), list(rows), ["Event", "Series", "Dates", "Measured (95%)", "In the forecast"]
    )


def describe_elasticity(plan: Plan, series_mask: Bools) -> str:
    if not plan.base_plan.price_column:
        return ""
    valuation, events = plan.base_plan.actuals.valuation, plan.plan_config.events
    slopes = valuation.dataset.panel.memoize_result(
        (Elasticity, valuation.columns, events), lambda: estimate_elasticities(valuation, events)
    )
    text = "No price has changed, so the elasticity cannot be measured."
    if estimate := slopes and slopes.summarize_series(series_mask):
        value, lower, upper = (format_fixed(number, 2) for number in astuple(estimate))
        text = f"The measured price elasticity is {value} (95%: {lower} to {upper})."
    typed_values = list_typed_elasticities(plan)[series_mask[: plan.result.history.series_count]]
    if len(values := np.unique(typed_values[~np.isnan(typed_values)])):
        part = " for some series" if np.isnan(typed_values).any() else ""
        return f"{text} Scenarios use your {format_list(format_fixed(value, 2) for value in values)}{part}."
    return f"{text} Scenarios use the model's response, unless you type one."


def set_elasticity(plan_config: PlanConfig, scope: Scope, value: float | None) -> PlanConfig:
    if value is not None and abs(value) > MAX_ELASTICITY:
        raise InputError(
            f"An elasticity must be between -{MAX_ELASTICITY} and {MAX_ELASTICITY}, such as -1.5."
        )
    records = tuple(record for record in plan_config.elasticities if record.scope != scope)
    if value is None:
        return plan_config.record_changes(
            (f"Removed the elasticity of {format_scope(scope)}", ""), elasticities=records
        )
    records = tuple(sorted((*records, Elasticity(scope, value)), key=lambda record: len(record.scope)))
    return plan_config.record_changes(
        (f"Elasticity of {format_scope(scope)}: {value:g}", ""), elasticities=records
    )
