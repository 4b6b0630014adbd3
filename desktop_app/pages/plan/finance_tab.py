"""The Money and calendar tab: the price and cost columns, the fiscal calendar and the budget."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from PySide6.QtWidgets import QFileDialog, QFormLayout

from core.common.notices import AmbiguousInputError, SuggestedFix
from core.common.progress import Progress
from core.ingestion.config import WEEKDAYS
from core.pipeline.planning_config import Budget, Measure
from core.planning.budget import describe_budget
from core.planning.budget_file import BudgetOptions, read_budget
from core.planning.money_columns import find_unit_value_columns, get_row_money_columns
from core.planning.plan import Plan
from core.timeseries.fiscal_calendar import MONTH_NAMES, WeekPattern
from desktop_app.pages.plan.tab import PlanTab, PlanViewOptions
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.state.settings import read_setting
from desktop_app.widgets.controls.basics import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_line_edit,
    create_row,
)
from desktop_app.widgets.question_panel import QuestionPanel

NO_BUDGET_MESSAGE = (
    "A table like the sales, long or wide, for the total or by any of their columns, in any period."
)
FIELD_WIDTH_PX = 240


class FinanceTab(PlanTab):
    needs_series_tree = False

    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__(session, view_options)
        self.budget_worker = Worker(self)
        self.price_combo = ValueComboBox("Price of a unit")
        self.cost_combo = ValueComboBox("Cost of a unit")
        self.revenue_combo = ValueComboBox("Revenue of a row")
        self.currency_edit = create_line_edit("Currency", "Such as EUR or $")

        self.first_month_combo = ValueComboBox("The year begins in", dict(enumerate(MONTH_NAMES, 1)))
        pattern_options = {pattern: f"{pattern} weeks" for pattern in get_args(WeekPattern)}
        self.week_pattern_combo = ValueComboBox("Its months are", {None: "Calendar months"} | pattern_options)
        weekday_options = {index: weekday.capitalize() for index, weekday in enumerate(WEEKDAYS)}
        self.week_start_combo = ValueComboBox("Weeks begin on", {None: "Automatic"} | weekday_options)

        self.load_budget_button = create_button("Load a budget…", self._load_budget)
        self.remove_budget_button = create_button("Remove it", self._remove_budget)
        self.budget_measure_combo = ValueComboBox("The budget is in")
        self.budget_label = create_label(variant="quiet")
        self.question_panel = QuestionPanel()
        # The file that the question is about, and the answers so far.
        self._budget_request = Path(), BudgetOptions()

        self._build_layout()
        self._connect_signals()

    def _build_layout(self) -> None:
        fields_by_section = {
            "Money": (self.price_combo, self.cost_combo, self.revenue_combo, self.currency_edit),
            "Fiscal calendar": (self.first_month_combo, self.week_pattern_combo, self.week_start_combo),
        }
        form = QFormLayout()
        for section_title, fields in fields_by_section.items():
            form.addRow(create_label(section_title, "section"))
            for field in fields:
                field.setFixedWidth(FIELD_WIDTH_PX)
                form.addRow(field.accessibleName(), field)
        budget_row = create_row(
            self.load_budget_button, self.budget_measure_combo, self.remove_budget_button, STRETCH
        )
        budget_heading = create_label("Budget", "section")
        self.setLayout(
            create_column(
                form,
                budget_heading,
                self.budget_label,
                budget_row,
                self.question_panel,
                self.problem_banner,
                STRETCH,
            )
        )

    def _connect_signals(self) -> None:
        self.price_combo.value_selected.connect(
            lambda column: self._update_finance(f"Price: {column or 'none'}", price_column=column)
        )
        self.cost_combo.value_selected.connect(
            lambda column: self._update_finance(f"Cost: {column or 'none'}", cost_column=column)
        )
        self.revenue_combo.value_selected.connect(
            lambda column: self._update_finance(
                f"Revenue: {column or 'units times price'}", revenue_column=column
            )
        )
        self.question_panel.answer_selected.connect(self._answer_question)
        self.session.dataset_changed.connect(lambda: self.question_panel.show_question(None))
        self.currency_edit.editingFinished.connect(
            lambda: self._update_finance("Changed the currency", currency=self.currency_edit.text().strip())
        )
        self.first_month_combo.value_selected.connect(
            lambda month: self._update_fiscal_calendar(first_month=month)
        )
        self.week_pattern_combo.value_selected.connect(
            lambda pattern: self._update_fiscal_calendar(week_pattern=pattern)
        )
        self.week_start_combo.value_selected.connect(
            lambda weekday: self._update_fiscal_calendar(week_start=weekday)
        )
        self.budget_measure_combo.value_selected.connect(self._set_budget_measure)
        self.session.dataset_changed.connect(self.budget_worker.cancel_job)

    def show_plan(self, plan: Plan) -> None:
        finance = plan.plan_config.finance
        base_plan = plan.base_plan
        column_names = find_unit_value_columns(plan.result.dataset)
        column_options = {"": "None"} | {name: name for name in column_names}
        self.price_combo.set_options(column_options, base_plan.price_column)
        self.cost_combo.set_options(column_options, base_plan.cost_column)
        self.cost_combo.setEnabled(bool(base_plan.price_column))
        total_names = get_row_money_columns(plan.result.dataset).total_names
        revenue_options = {"": "Units times price"} | {name: name for name in total_names}
        self.revenue_combo.set_options(revenue_options, base_plan.valuation.columns.revenue)
        self.revenue_combo.setEnabled(bool(total_names))
        self.currency_edit.setText(finance.currency)

        self.first_month_combo.set_value(finance.fiscal_calendar.first_month)
        self.week_pattern_combo.set_value(finance.fiscal_calendar.week_pattern)
        self.week_start_combo.set_value(finance.fiscal_calendar.week_start)

        budget = finance.budget
        self.budget_label.setText(describe_budget(plan, budget) if budget else NO_BUDGET_MESSAGE)
        measure_options = {
            measure: f"In {base_plan.get_measure_label(measure).lower()}" for measure in base_plan.measures
        }
        self.budget_measure_combo.set_options(measure_options, budget.measure if budget else None)
        self.budget_measure_combo.setVisible(budget is not None)
        self.remove_budget_button.setVisible(budget is not None)

    def _update_finance(self, audit_text: str, **changes: Any) -> None:
        """Set the ``FinanceConfig`` fields in ``changes``, and log ``audit_text`` if any value differs."""
        plan_config = self.session.plan_config
        finance = replace(plan_config.finance, **changes)
        if finance != plan_config.finance:
            self.session.set_plan_config(plan_config.record_changes((audit_text, ""), finance=finance))

    def _update_fiscal_calendar(self, **changes: Any) -> None:
        """Set the ``FiscalCalendar`` fields in ``changes``."""
        fiscal_calendar = replace(self.plan.plan_config.finance.fiscal_calendar, **changes)
        self._update_finance(f"Fiscal year: {fiscal_calendar.description}", fiscal_calendar=fiscal_calendar)

    def _set_budget_measure(self, measure: Measure) -> None:
        if budget := self.plan.plan_config.finance.budget:
            self._update_finance(f"The budget is in {measure}", budget=replace(budget, measure=measure))

    def _load_budget(self) -> None:
        file_path, _ = QFileDialog.getOpenFileName(self, "Load a budget", read_setting("folder", ""))
        if file_path:
            self._read_budget(Path(file_path), BudgetOptions())

    def _answer_question(self, fix: SuggestedFix) -> None:
        path, options = self._budget_request
        changes: dict[str, Any] = {fix.option_name: fix.option_value}
        self._read_budget(path, replace(options, **changes))

    def _read_budget(self, path: Path, options: BudgetOptions) -> None:
        self._budget_request = path, options
        self.question_panel.show_question(None)
        self.problem_banner.show_message("")
        dataset = self.plan.result.dataset
        parse_options = self.session.config.parse_options
        finance = self.session.plan_config.finance

        def read_file(progress: Progress) -> Budget | AmbiguousInputError:
            try:
                return read_budget(path, dataset, parse_options, finance, options, progress)
            except AmbiguousInputError as question:
                if all(hasattr(options, fix.option_name) for fix in question.suggested_fixes):
                    return question.with_traceback(None)
                raise

        def show_outcome(outcome: Budget | AmbiguousInputError) -> None:
            if isinstance(outcome, Budget):
                self._update_finance(f"Loaded the budget {outcome.file_name}", budget=outcome)
            else:
                self.question_panel.show_question(outcome)

        self.budget_worker.start_job(read_file, show_outcome, self.problem_banner.show_message)

    def _remove_budget(self) -> None:
        self._update_finance("Removed the budget", budget=None)
