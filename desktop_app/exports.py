"""Creates the writer for each export file of a plan. The window and the command line both use it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from core.common.atomic_write import FileWriter
from core.common.progress import Progress
from core.planning.plan import Plan
from core.replenishment.orders import compute_order_plan
from core.reporting.report.blocks import Report
from core.reporting.report.contents import build_pdf_report
from core.reporting.report.sheets import build_workbook_report
from core.reporting.supplier_orders import build_orders_workbook
from core.reporting.tables import write_table

WORKBOOK_FILE_NAME = "report.xlsx"
PDF_FILE_NAME = "report.pdf"
ORDERS_WORKBOOK_FILE_NAME = "orders.xlsx"


def create_export_writer(plan: Plan, file_name: str, progress: Progress) -> FileWriter:
    """Return the writer for ``file_name``, which names a report or is a key of ``get_table_builders(plan)``."""
    if file_name == WORKBOOK_FILE_NAME:
        return partial(write_report_workbook, partial(build_workbook_report, plan), progress)
    if file_name == ORDERS_WORKBOOK_FILE_NAME:
        return partial(write_report_workbook, partial(build_all_orders_workbook, plan), progress)
    if file_name == PDF_FILE_NAME:
        return partial(_write_pdf, plan, progress)
    return partial(write_table, plan, file_name, progress)


def build_all_orders_workbook(plan: Plan) -> Report:
    return build_orders_workbook(compute_order_plan(plan), np.arange(plan.panel.series_count))


def write_report_workbook(build_report: Callable[[], Report], progress: Progress, path: Path) -> None:
    from core.reporting.report.workbook import write_workbook

    write_workbook(build_report(), progress, path)


def _write_pdf(plan: Plan, progress: Progress, path: Path) -> None:
    # The import is deferred because the PDF is the only export that needs Qt.
    from desktop_app.pdf.document import write_pdf

    progress.create_subtask(0, 1, "Writing the PDF")
    write_pdf(build_pdf_report(plan), path)
