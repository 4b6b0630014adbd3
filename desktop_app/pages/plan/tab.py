"""The base class and the view options of the Plan page's tabs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from core.common.arrays import Bools
from core.common.notices import InputError
from core.pipeline.planning_config import Measure
from core.pipeline.scopes import Scope
from core.pipeline.series_lookup import convert_selection_to_scope
from core.planning.plan import Plan
from core.planning.series_classes import compute_class_mask
from core.timeseries.calendar import Period
from core.timeseries.fiscal_calendar import DateRanges
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets import formats
from desktop_app.widgets.controls.basics import Banner, DeferredRefresh, ValueComboBox
from desktop_app.widgets.controls.plan_selectors import populate_measure_combo, populate_period_combo

CLASS_OPTIONS = {"": "All classes"} | {
    letters: f"Class {letters}" for letters in (*"ABCXYZ", *map("".join, product("ABC", "XYZ")))
}


class PlanViewOptions(QObject):
    """The measure and the period that the page shows.

    ``changed`` is emitted when the user selects either, and when the session's plan or selection changes.
    """

    changed = Signal()

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self._session = session
        self.measure_combo = ValueComboBox("Show")
        self.period_combo = ValueComboBox("Period")
        self.class_combo = ValueComboBox("Class", CLASS_OPTIONS, "")
        self.class_combo.setToolTip(
            "A, B and C are by last year's sales; X, Y and Z are from steady to erratic."
        )
        self.class_combo.value_selected.connect(self.changed)
        self.measure_combo.value_selected.connect(self.changed)
        self.period_combo.value_selected.connect(self.changed)
        session.selection_changed.connect(self.changed)
        session.plan_changed.connect(self._handle_plan_changed)
        session.dataset_changed.connect(lambda: self.period_combo.set_options({}, None))

    @property
    def measure(self) -> Measure:
        return self.measure_combo.value

    @property
    def period(self) -> Period:
        return self.period_combo.value

    @property
    def class_letters(self) -> str:
        return self.class_combo.value

    def select_measure(self, measure: Measure) -> None:
        if (plan := self._session.plan) and measure in plan.base_plan.measures:
            self.measure_combo.set_value(measure)
            self.changed.emit()

    def _handle_plan_changed(self) -> None:
        if plan := self._session.plan:
            populate_measure_combo(self.measure_combo, plan)
            populate_period_combo(self.period_combo, plan)
        self.changed.emit()


def format_date_range_titles(date_ranges: DateRanges) -> list[str]:
    """Return the titles of ``date_ranges``. Those that are dates are formatted in the user's locale."""
    if date_ranges.dates is None:
        return date_ranges.titles
    localized_names = [formats.format_date(date, date_ranges.period) for date in date_ranges.dates]
    return replace(date_ranges, names=localized_names).titles


class PlanTab(QWidget):
    """A tab whose ``show_plan`` is called only while the tab is visible and the session has a plan."""

    # False for a tab that lists the series itself.
    needs_series_tree = True

    def __init__(self, session: Session, view_options: PlanViewOptions) -> None:
        super().__init__()
        self.session = session
        self.view_options = view_options
        self.worker = Worker(self)
        self.problem_banner = Banner()
        self.deferred_refresh = DeferredRefresh(self, self._refresh_content)
        view_options.changed.connect(self.deferred_refresh.request_refresh)
        view_options.changed.connect(lambda: self.problem_banner.show_message(""))

    def _refresh_content(self) -> None:
        self.worker.cancel_job()
        if plan := self.session.plan:
            self.show_plan(plan)

    def show_plan(self, plan: Plan) -> None:
        raise NotImplementedError

    @property
    def plan(self) -> Plan:
        assert self.session.plan
        return self.session.plan

    @property
    def scope(self) -> Scope:
        """The session's selection, as (column, value) pairs."""
        panel = self.plan.panel
        return convert_selection_to_scope(panel, self.session.get_valid_selection(panel))

    def defer_series_mask(self, plan: Plan) -> Callable[[], Bools]:
        """Return a function, for any thread, that marks the selected series of the selected class."""
        selection, class_letters = (
            self.session.get_valid_selection(plan.panel),
            self.view_options.class_letters,
        )

        def compute_mask() -> Bools:
            class_mask = compute_class_mask(plan, class_letters)
            return plan.panel.build_selection_mask(selection) & (True if class_mask is None else class_mask)

        return compute_mask

    @contextmanager
    def report_input_errors(self) -> Iterator[None]:
        """Catch an ``InputError`` in the block, and show its message in ``problem_banner``."""
        try:
            yield
        except InputError as error:
            self.problem_banner.show_message(str(error))
