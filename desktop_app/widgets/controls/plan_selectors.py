"""Populates combo boxes with a plan's measures and periods. The selected value is preserved if still available."""

from PySide6.QtWidgets import QComboBox

from core.planning.plan import Plan
from core.reporting.chart_events import choose_display_period
from desktop_app.widgets.controls.basics import ValueComboBox

DEFAULT_REASONS = (
    "Promotion",
    "Price change",
    "Customer order",
    "Supply",
    "Distribution",
    "Management target",
)


def populate_measure_combo(combo_box: ValueComboBox, plan: Plan) -> None:
    measures = plan.base_plan.measures
    options = {measure: plan.base_plan.get_measure_label(measure) for measure in measures}
    selected_measure = combo_box.value if combo_box.value in measures else measures[0]
    combo_box.set_options(options, selected_measure)


def populate_period_combo(combo_box: ValueComboBox, plan: Plan) -> None:
    periods = plan.available_periods
    options = {period: f"By {period.noun}" for period in periods}
    selected_period = (
        combo_box.value if combo_box.value in periods else choose_display_period(plan.result.dataset)
    )
    combo_box.set_options(options, selected_period)


class ReasonComboBox(QComboBox):
    def __init__(self) -> None:
        super().__init__(editable=True)
        self.setAccessibleName("Reason")
        self.addItems(DEFAULT_REASONS)
        self.setCurrentIndex(-1)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(14)
        if line_edit := self.lineEdit():
            line_edit.setPlaceholderText("Reason (optional)")
            line_edit.setAccessibleName("Reason")

    def add_used_reasons(self, plan: Plan) -> None:
        for reason in dict.fromkeys(override.reason for override in plan.plan_config.overrides):
            if self.findText(reason) < 0:
                self.addItem(reason)
