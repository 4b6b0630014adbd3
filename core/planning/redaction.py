"""Removes the decisions, budget rows and archives of the series that a new filter leaves out."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from core.common.arrays import Bools
from core.ingestion.dataset import Dataset
from core.ingestion.redaction import collect_hidden_labels, list_user_filters, mentions_label
from core.pipeline.planning_config import ForecastSnapshot, PlanConfig
from core.pipeline.scopes import Scope, format_scope
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import AdoptedScenario


def restrict_plan_config(plan_config: PlanConfig, previous: Dataset, dataset: Dataset) -> PlanConfig:
    """Return ``plan_config`` itself unless the filters of ``dataset`` are new and remove something from it."""
    old_options, options = previous.import_config, dataset.import_config
    has_same_filters = (old_options.filters, old_options.excluded) == (options.filters, options.excluded)
    if has_same_filters or not list_user_filters(dataset):
        return plan_config
    old_lookup, lookup = SeriesLookup(previous.panel), SeriesLookup(dataset.panel)
    hidden_labels = collect_hidden_labels(dataset)

    @cache
    def is_kept(scope: Scope) -> bool:
        was_matched = old_lookup.compute_series_mask(scope).any()
        is_removed = was_matched and not lookup.compute_series_mask(scope).any()
        if is_removed:
            hidden_labels.add(format_scope(scope))
        return not (is_removed or mentions_label(format_scope(scope), hidden_labels))

    def find_kept_rows(keys: pd.DataFrame) -> Bools:
        series_codes, row_codes = lookup.match_keys(keys)
        return np.isin(row_codes, series_codes) | (not all(map(lookup.find_column, keys)))

    finance = plan_config.finance
    if finance.budget and not (rows := find_kept_rows(finance.budget.keys)).all():
        budget = replace(finance.budget, keys=finance.budget.keys[rows], values=finance.budget.values[rows])
        finance = replace(finance, budget=budget if rows.any() else None)
    records = tuple(
        record
        if (rows := find_kept_rows(record.keys)).all()
        else replace(record, keys=record.keys[rows], values=record.values[rows])
        for record in finance.past_unit_values
    )
    scenarios = (
        replace(scenario, changes=tuple(change for change in scenario.changes if is_kept(change.scope)))
        for scenario in plan_config.scenarios
    )
    orders = plan_config.orders
    orders = replace(
        orders,
        tables=tuple(table.drop_unmatched_rows(dataset.panel.labels) for table in orders.tables),
        settings=tuple(setting for setting in orders.settings if is_kept(setting.scope)),
        decisions=orders.decisions and orders.decisions.drop_unmatched_rows(dataset.panel.labels),
    )
    restricted = replace(
        plan_config,
        orders=orders,
        overrides=tuple(override for override in plan_config.overrides if is_kept(override.scope)),
        new_items=tuple(item for item in plan_config.new_items if is_kept(item.reference_scope)),
        scenarios=tuple(scenario for scenario in scenarios if scenario.changes),
        history_corrections=tuple(
            record for record in plan_config.history_corrections if is_kept(record.scope)
        ),
        pins=tuple(pin for pin in plan_config.pins if is_kept(pin.scope)),
        events=tuple(event for event in plan_config.events if is_kept(event.scope)),
        elasticities=tuple(record for record in plan_config.elasticities if is_kept(record.scope)),
        review_marks=tuple(mark for mark in plan_config.review_marks if is_kept(mark.scope)),
        adopted_scenarios=tuple(
            _select_scenario_rows(scenario, rows)
            for scenario in plan_config.adopted_scenarios
            if (rows := find_kept_rows(scenario.keys)).any()
        ),
        finance=replace(finance, past_unit_values=records),
        snapshots=tuple(
            _select_rows(snapshot, find_kept_rows(snapshot.keys)) for snapshot in plan_config.snapshots
        ),
    )
    restricted = replace(
        restricted,
        expired_decisions=tuple(
            entry for entry in plan_config.expired_decisions if not mentions_label(entry[0], hidden_labels)
        ),
        audit_log=tuple(
            entry for entry in plan_config.audit_log if not mentions_label(entry.text, hidden_labels)
        ),
    )
    return plan_config if restricted == plan_config else restricted


def _select_scenario_rows(scenario: AdoptedScenario, rows: Bools) -> AdoptedScenario:
    if rows.all():
        return scenario
    covariate_values = {name: values[rows] for name, values in scenario.covariate_values.items()}
    return replace(
        scenario,
        keys=scenario.keys[rows],
        factors=scenario.factors[rows],
        units=scenario.units[rows],
        in_data_mask=scenario.in_data_mask[rows],
        covariate_values=covariate_values,
    )


def _select_rows(snapshot: ForecastSnapshot, rows: Bools) -> ForecastSnapshot:
    if rows.all():
        return snapshot
    reason_indices = snapshot.reason_indices[rows]
    return replace(
        snapshot,
        keys=snapshot.keys[rows],
        naive=snapshot.naive[rows],
        statistical=snapshot.statistical[rows],
        adjusted=snapshot.adjusted[rows],
        prices=None
        if snapshot.prices is None
        else np.broadcast_to(snapshot.prices, snapshot.adjusted.shape)[rows],
        reason_indices=reason_indices,
        reasons=tuple(
            reason if index in reason_indices else "" for index, reason in enumerate(snapshot.reasons)
        ),
    )
