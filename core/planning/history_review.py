"""Lists the corrections of the history, automatic and typed, and records a planner's decisions on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, sum_across_series
from core.common.notices import InputError
from core.pipeline.planning_config import PlanConfig
from core.pipeline.scopes import format_date_range, format_scope
from core.pipeline.series_lookup import SeriesLookup, build_scopes
from core.pipeline.series_settings import CorrectionAction, HistoryCorrection
from core.pipeline.training_history import build_training_history, find_history_periods
from core.planning.plan import Plan
from core.preprocessing.corrections import Anomaly, preprocess_history

MAX_LISTED_ANOMALIES = 1000
ANOMALY_LABELS = {
    Anomaly.STOCK_OUT: "Stock-out",
    Anomaly.INCOMPLETE_PERIOD: "Incomplete period",
    Anomaly.SHUTDOWN: "Shutdown",
    Anomaly.OUTLIER: "Outlier",
}


@dataclass(frozen=True, eq=False)
class HistoryReview:
    # The planner's own corrections come first, and then the automatic ones, the latest first.
    corrections: list[HistoryCorrection]
    table: pd.DataFrame
    # The selection's total in each history period: as sold, and as corrected.
    actuals: Floats
    corrected_values: Floats
    # Marks the periods in which a series of the selection is not learnt from.
    hidden_mask: Bools


def review_history(plan: Plan, series_mask: Bools) -> HistoryReview:
    result = plan.result
    panel = result.dataset.panel
    series_mask = series_mask[: panel.series_count]
    lookup = SeriesLookup(panel)
    is_decided = np.zeros(panel.values.shape, bool)
    corrections, rows = [], []
    for correction in plan.plan_config.history_corrections:
        is_in_scope = lookup.compute_series_mask(correction.scope)
        cells = np.ix_(is_in_scope, find_history_periods(panel, correction.start, correction.stop))
        is_decided[cells] = True
        if (is_in_scope & series_mask).any():
            corrections.append(correction)
            rows.append((np.nansum(panel.values[cells], dtype=float), "Yours"))

    history = preprocess_history(result.history, result.dataset.import_config.corrections)
    runs = []
    for anomaly, indices in history.anomaly_indices.items():
        series_indices, periods = np.divmod(indices[~is_decided.ravel()[indices]], panel.history_length)
        series_indices, periods = (
            series_indices[series_mask[series_indices]],
            periods[series_mask[series_indices]],
        )
        is_start = (np.diff(series_indices, prepend=-1) != 0) | (np.diff(periods, prepend=-2) != 1)
        columns = {
            "series": series_indices[is_start],
            "start": periods[is_start],
            "stop": periods[np.roll(is_start, -1)] + 1,
        }
        runs.append(pd.DataFrame(columns).assign(label=ANOMALY_LABELS[anomaly]))
    if runs:
        latest_runs = pd.concat(runs).sort_values("stop", ascending=False, kind="stable")[
            :MAX_LISTED_ANOMALIES
        ]
        edges = panel.history_edges.astype(str).tolist()
        scopes = build_scopes(panel, None, latest_runs["series"].to_numpy())
        for scope, (series_index, start, stop, label) in zip(scopes, latest_runs.to_numpy(), strict=True):
            corrections.append(HistoryCorrection(scope, edges[start], edges[stop], "ignore"))
            rows.append((np.nansum(panel.values[series_index, start:stop], dtype=float), label))

    table = pd.DataFrame(
        [
            (
                format_scope(record.scope),
                format_date_range(record.start, record.stop),
                actual,
                source,
                record.action_label,
                record.note,
            )
            for record, (actual, source) in zip(corrections, rows, strict=True)
        ],
        columns=["Series", "Dates", "Actuals", "Found as", "Treatment", "Note"],
    )
    config = result.config.apply_plan_settings(plan.plan_config, plan.horizon_start)
    actuals = panel.values[series_mask]
    corrected = build_training_history(panel, config.history_corrections, config.successors).values[
        series_mask
    ]
    is_hidden = (np.isnan(corrected) & ~np.isnan(actuals)) | (history.anomaly_mask & ~is_decided)[series_mask]
    return HistoryReview(
        corrections=corrections,
        table=table,
        actuals=sum_across_series(actuals),
        corrected_values=sum_across_series(np.where(np.isnan(corrected), actuals, corrected)),
        hidden_mask=is_hidden.any(axis=0),
    )


def decide_corrections(
    plan: Plan, corrections: Sequence[HistoryCorrection], action: CorrectionAction, amount: float, note: str
) -> PlanConfig:
    """Give the cells of ``corrections`` this action. An earlier decision on exactly those cells is replaced."""
    panel = plan.result.dataset.panel
    lookup = SeriesLookup(panel)
    decisions = [
        replace(record, action=action, amount=amount, note=note.strip() or record.note)
        for record in corrections
    ]
    for decision in decisions:
        if not (
            len(find_history_periods(panel, decision.start, decision.stop))
            and lookup.compute_series_mask(decision.scope).any()
        ):
            raise InputError(f"Nothing was changed. {decision}. It covers no past sales.")
    cells = {(record.scope, record.start, record.stop) for record in decisions}
    plan_config = plan.plan_config
    others = (
        record
        for record in plan_config.history_corrections
        if (record.scope, record.start, record.stop) not in cells
    )
    return plan_config.record_changes(
        *((f"History. {decision}", decision.note) for decision in decisions),
        history_corrections=(*others, *decisions),
    )
