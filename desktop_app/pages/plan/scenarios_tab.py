"""The What if tab: edits named scenarios, and compares them with the plan."""

from dataclasses import dataclass

import pandas as pd

from core.analysis.overview import compute_growth_percent
from core.common import formatting
from core.common.notices import InputError
from core.common.progress import Progress
from core.pipeline.planning_config import Measure, Scenario
from core.planning.adoption import adopt_scenario
from core.planning.event_calendar import describe_elasticity, set_elasticity
from core.planning.override_parser import parse_number
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.scenarios import ScenarioResult, evaluate_scenario
from core.services.scenarios import (
    BASE_SCENARIO_NAME,
    add_scenario,
    remove_scenario_change,
    resolve_scenario_name,
)
from core.timeseries.calendar import Period
from core.timeseries.hierarchy import Selection
from desktop_app.pages.plan.change_form import CovariateChangeForm
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.session import Session
from desktop_app.theme import get_line_color
from desktop_app.widgets.charts.time_chart import ChartLine, TimeChart
from desktop_app.widgets.controls.basics import (
    Banner,
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
    wrap_layout,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView

USAGE_HINT = (
    "Name a scenario, and add changes for the selection. The fitted model answers, and overrides still apply."
)
NO_COVARIATES_MESSAGE = (
    "These files have no prices, promotions or events that are known ahead, so there is nothing to change."
)
REFIT_MESSAGE = "A saved model is fitted again before it can answer."
MAX_VISIBLE_CHANGE_ROWS = 3
MAX_VISIBLE_COMPARISON_ROWS = 4
# Pairs of a scenario name and its plan. The first pair is the plan without any scenario.
type NamedPlans = list[tuple[str, Plan]]


@dataclass(frozen=True, eq=False)
class _ScenarioComparison:
    scenario_results: list[ScenarioResult]
    table: pd.DataFrame
    chart_lines: list[ChartLine]
    elasticity_text: str


class ScenariosTab(PlanTab):
    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        # The cached scenario results are valid only for ``_cache_key``.
        self._scenario_cache: dict[Scenario, ScenarioResult] = {}
        self._cache_key: tuple[object, ...] = ()
        # The (scenario name, change index) of each row of ``changes_table``.
        self._change_keys: list[tuple[str, int]] = []

        self.name_edit = create_line_edit("Scenario", "Scenario's name")
        self.name_edit.setMaximumWidth(130)
        self.change_form = CovariateChangeForm()
        self.add_button = create_button("Add", self._add_change, is_primary=True)
        self.remove_button = create_button("Remove", self._remove_selected_change)
        self.description_label = create_label(variant="quiet")
        self.warning_banner = Banner()
        self.changes_table = FrameView("Changes", stretch_first_column=True)
        self.comparison_table = FrameView("Scenarios compared", stretch_first_column=True)
        self.chart = TimeChart("Scenarios")

        self.adopt_button = create_button("Adopt", self._adopt_selected_scenario)
        self.adopt_button.setToolTip("Puts the selected scenario's units and prices into the final forecast.")
        self.elasticity_label = create_label(variant="quiet")
        self.elasticity_edit = create_line_edit("Your elasticity", "Yours, as -1.5")
        self.elasticity_edit.setMaximumWidth(130)
        self.elasticity_edit.returnPressed.connect(self._set_elasticity)
        self._elasticity_panel = wrap_layout(
            create_row(self.elasticity_label, self.elasticity_edit, expanding=self.elasticity_label)
        )
        self._form_panel = wrap_layout(
            create_row(self.name_edit, self.change_form, self.add_button, expanding=self.change_form)
        )
        self._changes_panel = wrap_layout(create_row(self.changes_table, self.remove_button))
        layout = create_column(
            self.description_label,
            self._form_panel,
            self._elasticity_panel,
            self.problem_banner,
            self._changes_panel,
            self.warning_banner,
            self.chart,
            create_row(self.comparison_table, self.adopt_button),
            JobProgressBar(self.worker),
            expanding=self.chart,
        )
        self.setLayout(layout)

        self.change_form.amount_edit.returnPressed.connect(self._add_change)
        session.dataset_changed.connect(self._clear_cache)

    def _clear_cache(self) -> None:
        self._scenario_cache = {}
        self._cache_key = ()

    def show_plan(self, plan: Plan) -> None:
        scenarios = [scenario for scenario in plan.plan_config.scenarios if scenario.changes]
        self.change_form.populate_options(plan)
        has_targets = self.change_form.target_combo.count() > 0
        self._form_panel.setVisible(has_targets)
        self.description_label.setText(USAGE_HINT if has_targets else NO_COVARIATES_MESSAGE)
        self._show_changes(scenarios)
        if scenarios and not self.session.ensure_fitted_model():
            self.warning_banner.show_message(REFIT_MESSAGE, "warning")
            return
        self._start_comparison(plan, scenarios)

    def _show_changes(self, scenarios: list[Scenario]) -> None:
        descriptions_by_key = {
            (scenario.name, change_index): f"{scenario.name}: {change}"
            for scenario in scenarios
            for change_index, change in enumerate(scenario.changes)
        }
        self.changes_table.show_frame(pd.DataFrame({"Changes": list(descriptions_by_key.values())}))
        self._change_keys = list(descriptions_by_key)
        self.changes_table.set_visible_row_count(min(MAX_VISIBLE_CHANGE_ROWS, len(self._change_keys)))
        self._changes_panel.setVisible(bool(self._change_keys))

    def _start_comparison(self, plan: Plan, scenarios: list[Scenario]) -> None:
        selection = self.session.get_valid_selection(plan.panel)
        measure = self.view_options.measure
        period = self.view_options.period
        config = plan.plan_config
        cache_key = (
            plan.result,
            config.elasticities,
            config.adopted_scenarios,
            plan.base_plan.valuation.columns,
        )
        cache = self._scenario_cache if cache_key == self._cache_key else {}
        series_mask = plan.panel.build_selection_mask(selection)
        self.adopt_button.setEnabled(False)

        def compare_scenarios(progress: Progress) -> _ScenarioComparison:
            scenario_results = _evaluate_scenarios(plan, scenarios, cache, progress)
            named_plans = [(BASE_SCENARIO_NAME, plan)]
            for result in scenario_results:
                # A cached result may predate the current overrides and finance settings.
                named_plans.append((result.scenario.name, result.plan.apply_config(plan.plan_config)))
            return _ScenarioComparison(
                scenario_results=scenario_results,
                table=_build_comparison_table(named_plans, selection),
                elasticity_text=describe_elasticity(plan, series_mask),
                chart_lines=_build_chart_lines(named_plans, selection, measure, period),
            )

        def show_comparison(comparison: _ScenarioComparison) -> None:
            self._scenario_cache = {result.scenario: result for result in comparison.scenario_results}
            self._cache_key = cache_key
            self.elasticity_label.setText(comparison.elasticity_text)
            self._elasticity_panel.setVisible(bool(comparison.elasticity_text))
            self.adopt_button.setEnabled(bool(scenarios))
            self.warning_banner.show_message(_format_warnings(comparison.scenario_results), "warning")
            table = comparison.table
            formatters: ColumnFormatters = {
                column: _format_percent_change for column in table if column.endswith("%")
            }
            self.comparison_table.show_frame(table, formatters)
            self.comparison_table.set_visible_row_count(min(MAX_VISIBLE_COMPARISON_ROWS, len(table)))
            axis_label = f"{plan.base_plan.get_measure_label(measure)} per {period.noun}"
            self.chart.show_lines(comparison.chart_lines, period, axis_label)

        self.worker.start_job(compare_scenarios, show_comparison, self.problem_banner.show_message)

    def _add_change(self) -> None:
        with self.report_input_errors():
            plan_config = self.plan.plan_config
            scenario_name = resolve_scenario_name(plan_config, self.name_edit.text())
            plan_config = add_scenario(plan_config, scenario_name, self.change_form.build_change(self.scope))
            self.name_edit.setText(scenario_name)
            self.session.set_plan_config(plan_config)

    def _set_elasticity(self) -> None:
        with self.report_input_errors():
            text = self.elasticity_edit.text().strip()
            self.session.set_plan_config(
                set_elasticity(self.plan.plan_config, self.scope, parse_number(text) if text else None)
            )
            self.elasticity_edit.clear()

    def _adopt_selected_scenario(self) -> None:
        with self.report_input_errors():
            results = list(self._scenario_cache.values())
            # The first row is the plan itself.
            if not (row := self.comparison_table.current_row_label or len(results) == 1):
                raise InputError("Select the scenario to adopt, in the table below.")
            self.session.set_plan_config(adopt_scenario(self.plan, results[row - 1]))

    def _remove_selected_change(self) -> None:
        row_index = self.changes_table.current_row_label
        if row_index is None:
            self.problem_banner.show_message("Pick the change to remove.")
            return
        scenario_name, change_index = self._change_keys[row_index]
        plan_config = remove_scenario_change(self.plan.plan_config, scenario_name, change_index)
        self.session.set_plan_config(plan_config)


def _evaluate_scenarios(
    plan: Plan, scenarios: list[Scenario], cache: dict[Scenario, ScenarioResult], progress: Progress
) -> list[ScenarioResult]:
    """Return the result of each of ``scenarios``, evaluating only those that are not in ``cache``."""
    progress_weights = [scenario not in cache for scenario in scenarios]
    subtasks = progress.create_subtask(0, 1, "Trying the scenarios").iter_subtasks(progress_weights)
    return [
        cache.get(scenario) or evaluate_scenario(plan, scenario, subtask)
        for scenario, subtask in zip(scenarios, subtasks, strict=True)
    ]


def _format_warnings(scenario_results: list[ScenarioResult]) -> str:
    return " ".join(
        f"{result.scenario.name}: {warning}" for result in scenario_results for warning in result.warnings
    )


def _format_percent_change(percentage: float) -> str:
    return formatting.format_percent(percentage, signed=True) if percentage else ""


def _build_comparison_table(named_plans: NamedPlans, selection: Selection) -> pd.DataFrame:
    """Return a row per plan, with each measure's horizon total and its percentage change from the first row."""
    _, reference_plan = named_plans[0]
    horizon_range = reference_plan.build_horizon_range()
    table = pd.DataFrame({"Over the horizon": [name for name, _ in named_plans]})
    for measure in reference_plan.base_plan.measures:
        aggregates = [
            query_plan(plan, selection, horizon_range, [PlanLine.FINAL], measure=measure)
            for _, plan in named_plans
        ]
        totals = pd.Series([aggregate[PlanLine.FINAL][0, 0] for aggregate in aggregates]).to_numpy()
        measure_label = reference_plan.base_plan.get_measure_label(measure)
        table[measure_label] = totals
        table[f"{measure_label}, %"] = compute_growth_percent(totals, totals[:1])
    return table


def _build_chart_lines(
    named_plans: NamedPlans, selection: Selection, measure: Measure, period: Period
) -> list[ChartLine]:
    """Return a line per plan, over the complete date ranges or, if there are none, over the partial ones."""
    _, reference_plan = named_plans[0]
    date_ranges = reference_plan.build_date_ranges(period)
    visible_mask = date_ranges.is_complete if date_ranges.is_complete.any() else ~date_ranges.is_complete
    dates = date_ranges.label_dates[visible_mask]
    chart_lines = []
    for plan_index, (name, plan) in enumerate(named_plans):
        aggregate = query_plan(plan, selection, date_ranges, [PlanLine.FINAL], measure=measure)
        values = aggregate[PlanLine.FINAL][0, visible_mask]
        color = get_line_color(plan_index)
        chart_lines.append(ChartLine(name, dates, values, color, is_dashed=plan_index > 0))
    return chart_lines
