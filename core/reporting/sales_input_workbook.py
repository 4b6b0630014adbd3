"""Writes a part of the plan as a workbook for others to edit, which ``read_sales_input`` reads back."""

import io
from pathlib import Path

import numpy as np
import xlsxwriter

from core.common.arrays import Bools
from core.common.notices import InputError, format_count
from core.common.progress import Progress
from core.pipeline.planning_config import Measure
from core.planning.plan import Plan
from core.planning.query import PlanLine, query_plan
from core.planning.sales_input import (
    MAX_INPUT_CELLS,
    ORIGINAL_SHEET_NAME,
    REASON_COLUMN,
    format_last_year_header,
    format_sheet_name,
)
from core.timeseries.calendar import Period

INPUT_COLOUR = "#fffbe6"


def write_sales_input(
    plan: Plan, series_mask: Bools, period: Period, measure: Measure, progress: Progress, path: Path
) -> None:
    if measure is Measure.MARGIN:
        raise InputError("Margin cannot be changed directly. Show units or revenue.")
    if not series_mask.any():
        raise InputError("No series is selected. Select another row, or clear the filter and the class.")
    ranges = plan.build_date_ranges(period)
    if series_mask.sum() * len(ranges.names) > MAX_INPUT_CELLS:
        raise InputError(
            f"Select fewer series or a longer period: the limit is {format_count(MAX_INPUT_CELLS, 'cell')}."
        )
    lines = query_plan(plan, None, ranges, [PlanLine.FINAL, PlanLine.LAST_YEAR], measure)
    values = lines[PlanLine.FINAL][series_mask].round(2)
    last_year = np.nansum(lines[PlanLine.LAST_YEAR][series_mask], axis=1).round(2)
    labels = plan.panel.labels[series_mask].fillna("")
    label_count = labels.shape[1]
    headers = [*labels, format_last_year_header(measure), *ranges.titles, REASON_COLUMN]

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True, "bottom": 1, "text_wrap": True, "valign": "top"})
        number_pattern = "#,##0" if np.median(abs(np.nan_to_num(values))) >= 100 else "#,##0.00"
        for name in (format_sheet_name(measure, period), ORIGINAL_SHEET_NAME):
            sheet = workbook.add_worksheet(name)
            colours = {} if name == ORIGINAL_SHEET_NAME else {"bg_color": INPUT_COLOUR}
            input_format = workbook.add_format({"num_format": number_pattern, **colours})
            for column, header in enumerate(headers):
                sheet.write_string(0, column, header, header_format)
            for column, (header, texts) in enumerate(labels.items()):
                sheet.set_column(column, column, min(45, 4 + max(len(str(header)), texts.str.len().max())))
            sheet.set_column(
                label_count, len(headers) - 2, 14, workbook.add_format({"num_format": number_pattern})
            )
            sheet.set_column(len(headers) - 1, len(headers) - 1, 30)
            for row, (texts, total, numbers) in enumerate(
                zip(labels.to_numpy(), last_year, values.tolist(), strict=True), 1
            ):
                progress.check_cancelled()
                for column, text in enumerate(texts):
                    sheet.write_string(row, column, text)
                sheet.write_number(row, label_count, total)
                sheet.write_row(
                    row,
                    label_count + 1,
                    [None if np.isnan(number) else number for number in numbers],
                    input_format,
                )
                sheet.write_blank(row, len(headers) - 1, None, input_format)
            sheet.freeze_panes(1, plan.panel.keys.shape[1])
            sheet.autofilter(0, 0, len(values), len(headers) - 1)
            sheet.set_landscape()
            if name == ORIGINAL_SHEET_NAME:
                sheet.protect()
    path.write_bytes(buffer.getvalue())
