"""Edits the scenarios of a plan. Each edit adds an entry to the audit log."""

from core.common.notices import InputError, quote_text
from core.pipeline.planning_config import CovariateChange, PlanConfig, Scenario
from core.pipeline.scopes import format_label

# What the plan itself is called beside its scenarios.
BASE_SCENARIO_NAME = "Final forecast"


def resolve_scenario_name(plan_config: PlanConfig, typed_name: str) -> str:
    return typed_name.strip() or f"Scenario {len(plan_config.scenarios) + 1}"


def add_scenario(plan_config: PlanConfig, name: str, change: CovariateChange) -> PlanConfig:
    """Append ``change`` to the scenario ``name``, which is created if it does not exist."""
    if name == BASE_SCENARIO_NAME:
        raise InputError(f"{quote_text(name)} is what scenarios are compared with. Choose another name.")
    changes_by_name = {scenario.name: scenario.changes for scenario in plan_config.scenarios}
    changes_by_name[name] = (*changes_by_name.get(name, ()), change)
    return _replace_scenarios(plan_config, changes_by_name, f"{format_label('Scenario', name)}. {change}")


def remove_scenario_change(plan_config: PlanConfig, name: str, change_index: int) -> PlanConfig:
    """A scenario whose last change is removed is removed too."""
    changes_by_name = {scenario.name: scenario.changes for scenario in plan_config.scenarios}
    changes = changes_by_name[name]
    changes_by_name[name] = changes[:change_index] + changes[change_index + 1 :]
    return _replace_scenarios(
        plan_config, changes_by_name, f"{format_label('Scenario', name)}. Removed a change."
    )


def _replace_scenarios(
    plan_config: PlanConfig, changes_by_name: dict[str, tuple[CovariateChange, ...]], audit_text: str
) -> PlanConfig:
    scenarios = tuple(Scenario(name, changes) for name, changes in changes_by_name.items() if changes)
    return plan_config.record_changes((audit_text, ""), scenarios=scenarios)
