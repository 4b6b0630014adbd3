"""The part of the window that depends on the engine: the session, the pages and the import wizard."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QListWidget, QStackedWidget, QWidget

from core.common.notices import SuggestedFix, quote_text
from core.ingestion.config import RestatementPolicy
from core.ingestion.dataset import Dataset
from core.ingestion.readers.source import SourceTables
from core.pipeline.config import ForecastConfig
from core.pipeline.planning_config import PlanConfig
from core.planning.query import PlanLine
from core.reporting.overview import Headline
from core.services.projects import (
    Update,
    list_updates,
    prepare_update,
    reload_project,
    select_distinct_updates,
    update_project,
)
from core.storage.project_file import ProjectState, is_project_file
from core.timeseries.hierarchy import Selection
from desktop_app.pages.data_page import DataPage
from desktop_app.pages.explore_page import ExplorePage
from desktop_app.pages.export.page import ExportPage
from desktop_app.pages.forecast.page import ForecastPage
from desktop_app.pages.models.page import ModelsPage
from desktop_app.pages.orders.page import OrdersPage
from desktop_app.pages.overview_page import OverviewPage
from desktop_app.pages.plan.page import PlanPage
from desktop_app.shell.document import Document
from desktop_app.shell.restatement_page import RestatementPage
from desktop_app.state.session import Session
from desktop_app.state.settings import read_setting, write_setting
from desktop_app.widgets.controls.basics import (
    Banner,
    create_column,
    create_row,
    set_object_name,
    wrap_layout,
)
from desktop_app.widgets.controls.job_progress import JobProgressBar
from desktop_app.widgets.file_dialogs import TABLE_FILE_FILTER
from desktop_app.widgets.welcome import WelcomePage
from desktop_app.wizard.wizard import ImportWizard
from resources import SAMPLE_DIRECTORY

type ImportHandler = Callable[[ForecastConfig, Dataset], None]
_LINES_BY_HEADLINE = {
    Headline.LAST_YEAR: (PlanLine.LAST_YEAR, PlanLine.LAST_YEAR_VARIANCE),
    Headline.BUDGET: (PlanLine.BUDGET, PlanLine.BUDGET_VARIANCE),
}


class Workspace(QStackedWidget):
    """Shows the welcome page, the wizard or the pages. It is usable once ``build_pages`` is exhausted."""

    directory_requested = Signal()

    def __init__(self, parent: QWidget, welcome_page: WelcomePage) -> None:
        super().__init__(parent)
        self._welcome_page = welcome_page
        self.session = Session(self)
        self.document = Document(self, self.session)
        # It receives the wizard's result, and depends on why the wizard was started.
        self._import_handler: ImportHandler = self._create_project

        self.problem_banner = Banner()
        self.job_progress_bar = JobProgressBar(self.session.worker)
        self.sidebar = set_object_name(QListWidget(), "sidebar")
        self.sidebar.setAccessibleName("Steps")
        self.sidebar.setFixedWidth(120)
        self.page_stack = QStackedWidget()
        self._pages_view = self._build_pages_view()
        self.addWidget(self._pages_view)

        self.sidebar.currentRowChanged.connect(self.page_stack.setCurrentIndex)
        self.session.failed.connect(self.problem_banner.show_message)
        self.document.failed.connect(self._show_error)
        self.document.opened.connect(self._show_opened_project)
        for worker in (self.session.worker, self.document.worker):
            worker.busy_changed.connect(self._handle_busy_changed)

    @property
    def is_showing_pages(self) -> bool:
        return self.currentWidget() is self._pages_view

    @property
    def input_files(self) -> list[Path]:
        """The source files of the open dataset and of the wizard's dataset."""
        preview = self.wizard.import_preview
        datasets = (self.session.dataset, preview.dataset if preview else None)
        return [path for dataset in datasets if dataset for path in dataset.source_paths]

    def build_pages(self) -> Iterator[QWidget]:
        """Build and yield one page at a time, so that the caller can process events in between."""
        self.overview_page = OverviewPage(self.session)
        yield self._add_page("Overview", self.overview_page)
        self.data_page = DataPage(self.session)
        yield self._add_page("Data", self.data_page)
        self.explore_page = ExplorePage(self.session)
        yield self._add_page("Explore", self.explore_page)
        self.models_page = ModelsPage(self.session)
        yield self._add_page("Models", self.models_page)
        self.forecast_page = ForecastPage(self.session)
        yield self._add_page("Forecast", self.forecast_page)
        self.plan_page = PlanPage(self.session)
        yield self._add_page("Plan", self.plan_page)
        self.orders_page = OrdersPage(self.session)
        yield self._add_page("Orders", self.orders_page)
        self.export_page = ExportPage(self.session)
        yield self._add_page("Export", self.export_page)
        self.wizard = ImportWizard()
        self.addWidget(self.wizard)
        yield self.wizard
        self.restatement_page = RestatementPage()
        self.addWidget(self.restatement_page)
        self.addWidget(self._welcome_page)
        self.sidebar.setCurrentRow(0)
        self._connect_pages()
        self._hide_wizard()

    def show_page(self, page: QWidget) -> None:
        self.sidebar.setCurrentRow(self.page_stack.indexOf(page))

    def activate_series_search(self) -> None:
        """Focus the series search of the current page, or else of the Forecast or Explore page."""
        page: ExplorePage | PlanPage | ForecastPage
        if self.plan_page.worksheet_tab.isVisible():
            self.plan_page.worksheet_tab.search_edit.setFocus()
            return
        if self.orders_page.search_edit.isVisible():
            self.orders_page.search_edit.setFocus()
            return
        if self.explore_page.isVisible():
            page = self.explore_page
        elif self.plan_page.series_panel.isVisible():
            page = self.plan_page
        elif self.session.result:
            page = self.forecast_page
        else:
            page = self.explore_page
        self.show_page(page)
        page.series_panel.search_edit.setFocus()
        page.series_panel.search_edit.selectAll()

    def select_input_files(self, title: str) -> list[Path]:
        """Show a file dialog with ``title``, and return the selected paths, or none if it is cancelled."""
        file_names, _ = QFileDialog.getOpenFileNames(
            self, title, read_setting("folder", ""), TABLE_FILE_FILTER
        )
        paths = [Path(file_name) for file_name in file_names]
        if paths:
            write_setting("folder", str(paths[0].parent))
        return paths

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open a project file, or import data files. The current project stays open until that completes."""
        if len(paths) == 1 and is_project_file(paths[0]):
            self.wizard.stop_import()
            self._hide_wizard()
            self.document.open_project(paths[0])
        else:
            config = ForecastConfig(tuple(path.absolute() for path in paths))
            self._start_wizard(config, self._create_project, use_import_profile=True)

    def update_from_directory(self) -> None:
        title = "The folder with the new data"
        if directory := QFileDialog.getExistingDirectory(self, title, read_setting("folder", "")):
            self._start_update([Path(directory)])

    def update_from_files(self) -> None:
        if paths := self.select_input_files("The files with the new data"):
            self._start_update(paths)

    def run_forecast(self) -> None:
        self.session.run_forecast()
        if self.page_stack.currentWidget() is self.models_page and len(self.session.config.model_specs) > 1:
            self.models_page.tabs.setCurrentWidget(self.models_page.leaderboard_tab)
        elif self.page_stack.currentWidget() not in (self.forecast_page, self.plan_page, self.orders_page):
            self.show_page(self.overview_page)

    def _build_pages_view(self) -> QWidget:
        """Return a widget with the sidebar beside the error banner, the page stack and the progress bars."""
        document_progress_bar = JobProgressBar(self.document.worker)
        for progress_bar in (self.job_progress_bar, document_progress_bar):
            progress_bar.setContentsMargins(20, 0, 20, 10)
        content_column = create_column(
            self.problem_banner,
            self.page_stack,
            self.job_progress_bar,
            document_progress_bar,
            expanding=self.page_stack,
        )
        layout = create_row(self.sidebar, content_column, expanding=content_column)
        content_column.setSpacing(0)
        layout.setSpacing(0)
        return wrap_layout(layout)

    def _add_page(self, title: str, page: QWidget) -> QWidget:
        self.sidebar.addItem(title)
        self.page_stack.addWidget(page)
        page.ensurePolished()
        return page

    def _connect_pages(self) -> None:
        self.overview_page.headline_requested.connect(self._show_headline)
        self.overview_page.series_requested.connect(self._show_series)
        self.data_page.directory_requested.connect(self.directory_requested)
        self.data_page.wizard_requested.connect(self._edit_import_options)
        self.data_page.fix_selected.connect(self._reload_with_fix)
        self.plan_page.directory_update_action.triggered.connect(self.update_from_directory)
        self.plan_page.files_update_action.triggered.connect(self.update_from_files)
        self.models_page.run_requested.connect(self.run_forecast)
        self.models_page.leaderboard_tab.series_requested.connect(self._show_series)
        self.wizard.finished.connect(lambda config, dataset: self._import_handler(config, dataset))
        self.wizard.cancelled.connect(self._hide_wizard)
        self.restatement_page.cancelled.connect(self._hide_wizard)
        self.restatement_page.update_selected.connect(self._update_project)

    def _start_update(self, paths: list[Path]) -> None:
        """Read ``paths`` with the project's import options, and show the wizard's last step for confirmation."""
        job = partial(prepare_update, self.session.project_state, paths)
        worker = self.document.worker
        worker.call_when_idle(lambda: worker.start_job(job, self._confirm_update, self._show_error))

    def _confirm_update(self, prepared_update: tuple[ForecastConfig, SourceTables]) -> None:
        config, _ = prepared_update
        self._start_wizard(config, self._check_update)
        self.wizard.tabs.setCurrentIndex(self.wizard.tabs.count() - 1)

    def _edit_import_options(self) -> None:
        self._start_wizard(self.session.config, partial(self._reload_project, page=self.overview_page))

    def _reload_with_fix(self, suggested_fix: SuggestedFix) -> None:
        self._start_wizard(self.session.config, partial(self._reload_project, page=self.data_page))
        self.wizard.apply_fix(suggested_fix, finish_when_loaded=True)

    def _start_wizard(
        self, config: ForecastConfig, on_finished: ImportHandler, use_import_profile: bool = False
    ) -> None:
        self._import_handler = on_finished
        self.wizard.start_import(config, _describe_source(config), use_import_profile)
        self.setCurrentWidget(self.wizard)

    def _hide_wizard(self) -> None:
        self.setCurrentWidget(self._pages_view if self.session.dataset else self._welcome_page)

    def _create_project(self, config: ForecastConfig, dataset: Dataset) -> None:
        def replace_project() -> None:
            self.document.start_new_project(_describe_source(config))
            self._load_and_forecast(ProjectState(config, PlanConfig(), dataset), self.overview_page)

        self.document.confirm_unsaved_changes(replace_project)

    def _reload_project(self, config: ForecastConfig, dataset: Dataset, page: QWidget) -> None:
        state = reload_project(self.session.project_state, config, dataset)
        if state.plan_config is self.session.plan_config:
            self._load_and_forecast(state, page)
            return

        def start_filtered_project() -> None:
            # The filter removes part of the plan, so saving must not replace the project that has all of it.
            self.document.start_new_project(f"{self.document.name}, filtered")
            self._load_and_forecast(state, page)

        self.document.confirm_unsaved_changes(start_filtered_project)

    def _check_update(self, config: ForecastConfig, dataset: Dataset) -> None:
        def handle_updates(updates: dict[RestatementPolicy, Update]) -> None:
            if updates["replace"].restated_figures.empty:
                self._update_project(updates["replace"])
            else:
                self.restatement_page.show_updates(select_distinct_updates(updates))
                self.setCurrentWidget(self.restatement_page)

        job = partial(list_updates, self.session.project_state, config, dataset)
        self.wizard.worker.start_job(job, handle_updates, self._show_error)

    def _update_project(self, update: Update) -> None:
        self._load_and_forecast(update_project(self.session.project_state, update), self.plan_page)
        self.plan_page.tabs.setCurrentWidget(self.plan_page.review_tab)

    def _load_and_forecast(self, state: ProjectState, page: QWidget) -> None:
        """Load ``state`` into the session, show ``page`` and start a forecast."""
        self.session.load_project_state(state)
        self.show_page(page)
        self._hide_wizard()
        self.session.run_forecast()

    def _show_opened_project(self) -> None:
        self.show_page(self.overview_page)
        self._hide_wizard()

    def _show_headline(self, headline: Headline) -> None:
        """Open the page and the tab that hold the detail behind a tile of the Overview."""
        plan_page = self.plan_page
        self.session.set_selection(Selection())
        if headline is Headline.ORDERS:
            self.show_page(self.orders_page)
            return
        if headline is Headline.ERROR:
            self.models_page.tabs.setCurrentWidget(self.models_page.leaderboard_tab)
            self.show_page(self.models_page)
            return
        budget = self.session.plan_config.finance.budget
        tabs: dict[Headline, QWidget] = {
            Headline.BIAS: plan_page.tracking_tab,
            Headline.REVIEW: plan_page.review_tab,
        }
        if not budget:
            tabs[Headline.BUDGET] = plan_page.finance_tab
        plan_page.tabs.setCurrentWidget(tabs.get(headline, plan_page.worksheet_tab))
        if headline not in tabs:
            for line in _LINES_BY_HEADLINE.get(headline, ()):
                plan_page.worksheet_tab.line_actions[line].setChecked(True)
            plan_page.view_options.select_measure(
                budget.measure
                if budget and headline is Headline.BUDGET
                else self.overview_page.measure_combo.value
            )
        self.show_page(plan_page)

    def _show_series(self, series_index: int) -> None:
        self.show_page(self.forecast_page)
        self.forecast_page.show_series(series_index)

    def _show_error(self, message: str) -> None:
        """Show ``message`` in the banner of the current view."""
        if self.is_showing_pages:
            banner = self.problem_banner
        elif self.wizard.isVisible():
            banner = self.wizard.problem_banner
        else:
            banner = self._welcome_page.problem_banner
        banner.show_message(message)

    def _handle_busy_changed(self, is_busy: bool) -> None:
        """Clear the previous error when a job starts."""
        if is_busy:
            self.problem_banner.show_message("")


def _describe_source(config: ForecastConfig) -> str:
    """Return a display name for ``config.paths``: the only path's name, or else the first one's directory."""
    first_path = config.paths[0].absolute()
    if first_path == SAMPLE_DIRECTORY:
        return "the synthetic sample"
    return quote_text(first_path.name if len(config.paths) == 1 else first_path.parent.name)
