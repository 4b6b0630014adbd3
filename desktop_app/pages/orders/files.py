"""Loads the inventory files, and exports the orders."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from core.common.arrays import Ints
from core.common.atomic_write import write_files_atomically
from core.common.notices import format_count
from core.common.progress import Progress
from core.ingestion.config import FileRole
from core.ingestion.inventory.records import InventoryTable
from core.replenishment.editing import add_inventory_tables, read_inventory_file
from core.replenishment.orders import OrderPlan
from core.reporting.supplier_orders import build_orders_workbook, write_supplier_files
from desktop_app.exports import ORDERS_WORKBOOK_FILE_NAME, write_report_workbook
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.widgets.controls.basics import Banner
from desktop_app.widgets.file_dialogs import ask_for_output_directory, ask_for_output_path, ask_for_table_path


class OrderFiles(QObject):
    loaded = Signal()

    def __init__(self, page: QWidget, session: Session, banner: Banner) -> None:
        super().__init__(page)
        self._page, self._session, self._banner = page, session, banner
        self.worker = Worker(self)
        session.dataset_changed.connect(self.worker.cancel_job)

    def load_file(self, role: FileRole) -> None:
        session = self._session
        if not (session.dataset and (path := ask_for_table_path(self._page, f"The file of {role.label}"))):
            return

        def store_tables(tables: list[InventoryTable]) -> None:
            orders = add_inventory_tables(session.plan_config.orders, tables)
            self.loaded.emit()
            session.set_plan_config(
                session.plan_config.record_changes(
                    (f"Loaded {role.label} from {path.name}", ""), orders=orders
                )
            )

        job = partial(read_inventory_file, path, role, session.dataset, session.config.parse_options)
        self.worker.start_job(job, store_tables, self._banner.show_message)

    def export_workbook(self, orders: OrderPlan, series_indices: Ints) -> None:
        if path := ask_for_output_path(self._page, ORDERS_WORKBOOK_FILE_NAME):
            write_file = partial(
                write_report_workbook, partial(build_orders_workbook, orders, series_indices)
            )
            inputs = orders.plan.result.dataset.source_paths
            self._start_export(
                lambda progress: write_files_atomically({path: partial(write_file, progress)}, inputs)
            )

    def export_csv_files(self, orders: OrderPlan, series_indices: Ints) -> None:
        if directory := ask_for_output_directory(self._page, "The folder for a CSV file per supplier"):
            self._start_export(lambda _: write_supplier_files(orders, series_indices, directory))

    def _start_export(self, write_files: Callable[[Progress], list[Path]]) -> None:
        def show_confirmation(paths: list[Path]) -> None:
            text = paths[0] if len(paths) == 1 else f"{format_count(len(paths), 'file')} in {paths[0].parent}"
            self._banner.show_message(f"Saved {text}", "success")

        self.worker.start_job(write_files, show_confirmation, self._banner.show_message)
