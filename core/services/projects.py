"""Moves a project onto another dataset: next period's files, or the same files read differently."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from core.common.formatting import format_fixed
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.ingestion.config import RestatementPolicy
from core.ingestion.dataset import Dataset
from core.ingestion.loader import build_dataset
from core.ingestion.readers.source import SourceTables
from core.pipeline.config import ForecastConfig
from core.planning.plan import build_plan
from core.planning.redaction import restrict_plan_config
from core.planning.restatements import find_restated_figures
from core.planning.rollover import carry_plan_forward
from core.planning.update_files import build_update_config, change_restatement_policy
from core.replenishment.updates import carry_orders_forward
from core.storage.project_file import ProjectState

POLICY_LABELS: dict[RestatementPolicy, str] = {
    "replace": "Use the new figures",
    "add": "Add them, as late rows",
    "keep": "Keep the old figures",
}


@dataclass(frozen=True, eq=False)
class Update:
    """One way to apply new files to a project."""

    config: ForecastConfig
    dataset: Dataset
    # The figures of closed periods that it changes: Series, Dates, Measure, Old and New.
    restated_figures: pd.DataFrame

    def describe_changes(self) -> str:
        if self.restated_figures.empty:
            return "No closed figure changes."
        sums = self.restated_figures.groupby("Measure", sort=False)[["Old", "New"]].sum()
        decimal_places = 2 if (sums.round(2) % 1).any(axis=None) else 0
        changes = (
            f"{measure} from {format_fixed(old, decimal_places)} to {format_fixed(new, decimal_places)}"
            for measure, old, new in sums.itertuples()
        )
        return (
            f"It changes {format_count(len(self.restated_figures), 'closed figure')}. {'; '.join(changes)}."
        )


def prepare_update(
    state: ProjectState, paths: Sequence[Path], progress: Progress
) -> tuple[ForecastConfig, SourceTables]:
    """Return the configuration that reads ``paths`` as the project's files were read, and their tables.

    The caller may let the user revise it, and then passes the loaded dataset to ``list_updates``.
    """
    return build_update_config(state.config, state.dataset, [path.absolute() for path in paths], progress)


def list_updates(
    state: ProjectState, config: ForecastConfig, dataset: Dataset, progress: Progress
) -> dict[RestatementPolicy, Update]:
    """Return the update under "replace" and, if that changes a closed period, the others that the files allow."""

    def build_update(config: ForecastConfig, dataset: Dataset) -> Update:
        return Update(
            config, dataset, find_restated_figures(state.dataset, dataset, state.plan_config.finance)
        )

    replacement = build_update(config, dataset)
    updates: dict[RestatementPolicy, Update] = {"replace": replacement}
    if replacement.restated_figures.empty or not config.import_config.updates:
        return updates
    policies: tuple[RestatementPolicy, ...] = ("add", "keep")
    for policy, subtask in zip(policies, progress.iter_subtasks([1, 1]), strict=True):
        with suppress(InputError):
            other_config, source = change_restatement_policy(
                config, dataset, state.dataset, policy, subtask.create_subtask(0, 0.5)
            )
            other_dataset = build_dataset(source, other_config.import_config, subtask.create_subtask(0.5, 1))
            update = build_update(other_config, other_dataset)
            # The old figures cannot be kept if their files are gone.
            if policy == "add" or update.restated_figures.empty:
                updates[policy] = update
    return updates


def select_distinct_updates(updates: dict[RestatementPolicy, Update]) -> dict[RestatementPolicy, Update]:
    """Leave out "add" where it comes to the same as "replace"."""
    if "add" in updates and updates["add"].restated_figures.equals(updates["replace"].restated_figures):
        return {policy: update for policy, update in updates.items() if policy != "add"}
    return updates


def update_project(state: ProjectState, update: Update) -> ProjectState:
    """Archive the plan of ``state``, which must have a result, and carry its decisions onto the new data."""
    assert state.result
    plan_config = carry_plan_forward(build_plan(state.result, state.plan_config), update.dataset)
    plan_config = carry_orders_forward(plan_config, state.dataset, update.dataset)
    if not update.restated_figures.empty:
        plan_config = plan_config.record_changes((f"Accepted a restatement. {update.describe_changes()}", ""))
    config = update.config.apply_plan_settings(plan_config, update.dataset.panel.history_edges[-1])
    return ProjectState(config, plan_config, update.dataset)


def reload_project(state: ProjectState, config: ForecastConfig, dataset: Dataset) -> ProjectState:
    """Keep the plan's decisions for the same files, loaded with other import options.

    The result has the same ``plan_config`` object unless a filter has removed something from it.
    """
    # The history may now have other periods than those that the cutoffs counted.
    specs = tuple(replace(spec, tuning_cutoff=0) for spec in config.model_specs)
    plan_config = restrict_plan_config(state.plan_config, state.dataset, dataset)
    config = config.apply_plan_settings(plan_config, dataset.panel.history_edges[-1])
    return ProjectState(replace(config, model_specs=specs), plan_config, dataset)
