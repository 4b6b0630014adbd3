"""Converts plan aggregates, planning decisions and the audit log to tables with display labels."""

import numpy as np
import pandas as pd

from core.common.formatting import format_localized
from core.common.notices import format_count
from core.pipeline.planning_config import Decision, Override
from core.pipeline.scopes import format_date_range, format_label, format_scope
from core.pipeline.series_settings import AdoptedScenario, PlannedEvent
from core.planning.overrides import NEW_ITEM_REASON
from core.planning.plan import Plan
from core.planning.query import PlanAggregate, PlanLine


def get_labelled_lines(aggregate: PlanAggregate) -> dict[str, np.ndarray]:
    """Return the lines of ``aggregate`` that have at least one value, keyed by label."""
    return {line.label: values for line, values in aggregate.populated_lines.items()}


def build_long_table(aggregate: PlanAggregate, lines: dict[str, np.ndarray] | None = None) -> pd.DataFrame:
    """Return a table with a row per group and date range, and a column per line.

    ``lines`` maps column names to groups × date ranges arrays. It defaults to the populated lines of ``aggregate``.
    """
    date_ranges = aggregate.date_ranges
    labels = _get_group_labels(aggregate)
    range_count = len(date_ranges.names)
    range_indices = np.tile(np.arange(range_count), len(labels))
    lines = lines or get_labelled_lines(aggregate)
    value_columns = {name: values.ravel() for name, values in lines.items()}
    date_columns = {
        "Period": pd.array(date_ranges.titles, "str").take(range_indices),
        "Begins": date_ranges.edges[range_indices],
    }
    return _join_labels(_repeat_rows(labels, range_count), pd.DataFrame(date_columns | value_columns))


def build_wide_table(aggregate: PlanAggregate, lines: dict[str, np.ndarray] | None = None) -> pd.DataFrame:
    """Return a table with a column per date range, and a row per group that holds its final line.

    Given ``lines``, which maps labels to groups × date ranges arrays, each group has a row per line instead.
    """
    labels = _get_group_labels(aggregate)
    selected_lines = lines or {PlanLine.FINAL.label: aggregate[PlanLine.FINAL]}
    row_count = len(labels) * len(selected_lines)
    value_table = pd.DataFrame(
        np.stack(list(selected_lines.values()), axis=1).reshape(row_count, -1),
        columns=aggregate.date_ranges.titles,
    )
    if lines:
        value_table.insert(0, "Line", np.tile(list(lines), len(labels)))
    return _join_labels(_repeat_rows(labels, len(selected_lines)), value_table)


def build_decisions_table(plan: Plan) -> pd.DataFrame:
    """Return a row per decision, in the order of application."""
    states_by_id = {id(decision): f"Not applied. {cause}" for decision, cause in plan.skipped_decisions}
    rows = [
        (*_describe_decision(decision), states_by_id.get(id(decision), "Applied"))
        for decision in plan.decisions
    ]
    return pd.DataFrame(rows, columns=["What", "Series", "Dates", "Reason", "State"])


def _describe_decision(decision: Decision) -> tuple[str, str, str, str]:
    """Return the texts for the operation, the scope, the dates and the reason."""
    if isinstance(decision, Override):
        dates = format_date_range(decision.start, decision.stop)
        return decision.operation_label, format_scope(decision.scope), dates, decision.reason
    if isinstance(decision, PlannedEvent):
        percent = decision.uplift_percent
        operation = "Event, as measured" if percent is None else f"Event, {format_localized(percent, '+g')}%"
        return (
            operation,
            format_scope(decision.scope),
            format_date_range(decision.start, decision.stop),
            decision.name,
        )
    if isinstance(decision, AdoptedScenario):
        dates = format_date_range(*decision.bounds[[0, -1]].astype(str))
        return "Adopted scenario", format_count(len(decision.keys), "series", "series"), dates, decision.name
    label = f"{format_label(decision.column, decision.name)}, at {format_localized(decision.percent, 'g')}%"
    dates = f"from {decision.start[:10]}" + (
        f", over {decision.ramp_days} days" if decision.ramp_days else ""
    )
    if decision.is_successor:
        return (
            f"Successor {label}",
            f"Replaces {format_scope(decision.reference_scope)}",
            dates,
            NEW_ITEM_REASON,
        )
    return f"New {label}", f"Like {format_scope(decision.reference_scope)}", dates, NEW_ITEM_REASON


def build_audit_log_table(plan: Plan) -> pd.DataFrame:
    """Return a row per audit entry, in reverse chronological order."""
    rows = [(entry.timestamp, entry.text, entry.reason) for entry in reversed(plan.plan_config.audit_log)]
    return pd.DataFrame(rows, columns=["When", "What", "Reason"]).astype({"When": "datetime64[s]"})


def _get_group_labels(aggregate: PlanAggregate) -> pd.DataFrame:
    """Return the label columns of ``aggregate``, with a row per group."""
    series_labels = aggregate.plan.panel.labels
    if not aggregate.level:
        return series_labels
    return series_labels[list(aggregate.level.columns)].iloc[aggregate.level.first_series_indices]


def _repeat_rows(table: pd.DataFrame, repeat_count: int) -> pd.DataFrame:
    return table.take(np.repeat(np.arange(len(table)), repeat_count))


def _join_labels(labels: pd.DataFrame, value_table: pd.DataFrame) -> pd.DataFrame:
    """Prepend ``labels`` to ``value_table``. A label column whose name is in both gets the suffix "(key)"."""
    renamed_columns = {name: f"{name} (key)" for name in value_table}
    label_table = labels.reset_index(drop=True).fillna("").rename(columns=renamed_columns)
    return pd.concat([label_table, value_table], axis=1)
