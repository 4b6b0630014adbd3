"""Converts a gesture in the worksheet to overrides. A gesture that cannot be applied whole raises InputError."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints
from core.common.notices import InputError, format_count, quote_text
from core.pipeline.planning_config import DEFAULT_REASON, Measure, Override, OverrideOperation, PlanConfig
from core.planning.override_parser import PASTE_TOLERANCE, parse_cell_numbers
from core.planning.query import PlanLine
from core.planning.worksheet import EDITABLE_LINES, Worksheet

MAX_PASTED_CELLS = 200_000
READ_ONLY_CAUSE = (
    "only a future final forecast or override can be changed. Past sales are corrected under History."
)


@dataclass(frozen=True, eq=False)
class CellBlock:
    """Rows × columns of ``sheet``. Each row is one line of one node, and the columns are of one period length."""

    sheet: Worksheet
    nodes: Ints
    lines: Sequence[PlanLine]
    column_indices: Ints

    @property
    def editable_mask(self) -> Bools:
        is_editable = np.array([line in EDITABLE_LINES for line in self.lines])
        return is_editable[:, None] & self.sheet.is_future[self.column_indices]

    def get_values(self, line: PlanLine | None = None) -> Floats:
        """Return the values of ``line`` for each row's node, or else of each row's own line."""
        if line:
            return self.sheet.get_values(line, self.nodes)[:, self.column_indices]
        values = np.empty((len(self.nodes), len(self.column_indices)))
        for own_line in set(self.lines):
            is_line = np.array([other is own_line for other in self.lines])
            values[is_line] = self.sheet.get_values(own_line, self.nodes[is_line])[:, self.column_indices]
        return values

    def build_cell_error(self, cell_mask: Bools, cause: str) -> InputError:
        row, column = np.argwhere(cell_mask)[0]
        name = self.sheet.tree.full_names.iloc[self.nodes[row]]
        title = self.sheet.columns.titles[self.column_indices[column]]
        return InputError(f"Nothing was changed. {name}, {title}: {cause}")


def select_like_columns(sheet: Worksheet, column_indices: Ints) -> Ints:
    """Keep the shortest kind of period, so that a range can be dragged across the subtotals."""
    set_indices = sheet.columns.set_indices[column_indices]
    return column_indices[set_indices == set_indices.min()]


def split_pasted_text(text: str) -> list[list[str]]:
    rows = [line.split("\t") for line in text.removesuffix("\n").removesuffix("\r").splitlines()]
    width = max(map(len, rows), default=0)
    if not text.strip():
        raise InputError("The clipboard holds no numbers.")
    if width * len(rows) > MAX_PASTED_CELLS:
        raise InputError(f"At most {format_count(MAX_PASTED_CELLS, 'cell')} can be pasted at once.")
    return [row + [""] * (width - len(row)) for row in rows]


def paste_texts(block: CellBlock, texts: list[list[str]], reason: str) -> list[Override]:
    """``texts`` has the shape of ``block``, or is one cell that fills it. An empty text changes nothing."""
    shape = len(block.nodes), len(block.column_indices)
    amounts, is_invalid = (
        np.broadcast_to(values.reshape(len(texts), -1), shape)
        for values in parse_cell_numbers([text for row in texts for text in row])
    )
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise block.build_cell_error(is_invalid, f"{quote_text(texts[row][column])} is not a number.")
    if len(texts) == len(texts[0]) == 1:
        return change_cells(block, "set", float(amounts[0, 0]), reason)
    return set_cells(block, amounts, reason)


def set_cells(block: CellBlock, amounts: Floats, reason: str) -> list[Override]:
    """Set each cell whose amount is not NaN and differs from its value. A total is set after its parts."""
    values = block.get_values()
    is_changed = ~np.isnan(amounts) & ~(abs(amounts - values) <= PASTE_TOLERANCE)
    if (is_changed & ~block.editable_mask).any():
        raise block.build_cell_error(is_changed & ~block.editable_mask, READ_ONLY_CAUSE)
    # An adjustment is relative to the statistical forecast.
    is_adjustment = np.array([line is PlanLine.ADJUSTMENT for line in block.lines])[:, None]
    amounts = np.where(is_adjustment, amounts - values + block.get_values(PlanLine.FINAL), amounts)
    return _build_overrides(block, is_changed, "set", amounts, reason)


def fill_cells(block: CellBlock, axis: int, reason: str) -> list[Override]:
    """Copy the first row down (``axis`` 0), or the first column to the right (1)."""
    values = block.get_values()
    amounts = np.broadcast_to(values.take([0], axis), values.shape)
    is_target = block.editable_mask
    if axis == 0:
        depths = block.sheet.node_depths[block.nodes]
        is_target &= ((depths == depths[0]) & [line is block.lines[0] for line in block.lines])[:, None]
    return set_cells(block, np.where(is_target, amounts, np.nan), reason)


def change_cells(
    block: CellBlock, operation: OverrideOperation, amount: float, reason: str
) -> list[Override]:
    """Apply one entry to every editable cell, once to each series even if its groups are selected too."""
    cell_mask = block.editable_mask
    if not cell_mask.any():
        raise block.build_cell_error(~cell_mask, READ_ONLY_CAUSE)
    is_row_used = cell_mask.any(axis=1)
    # Of a node's two editable lines, the outlook counts.
    is_row_used[:-1] &= ~(is_row_used[1:] & (block.nodes[1:] == block.nodes[:-1]))
    paths = block.sheet.tree.ancestor_paths[block.nodes]
    ancestors = np.where(paths == block.nodes[:, None], -1, paths)
    if operation in ("set", "add"):
        is_row_used &= ~np.isin(block.nodes, ancestors[is_row_used])
    else:
        is_row_used &= ~np.isin(ancestors, block.nodes[is_row_used]).any(axis=1)
    cell_mask &= is_row_used[:, None]
    if operation == "set":
        return set_cells(block, np.where(cell_mask, amount, np.nan), reason)
    if operation in ("percent", "reset"):
        is_unlocked = cell_mask & (block.get_values(PlanLine.IS_LOCKED) == 0)
        cell_mask = is_unlocked if is_unlocked.any() or operation == "reset" else cell_mask
    if operation == "reset" and not block.sheet.plan.plan_config.overrides:
        return []
    amounts = block.get_values(PlanLine.FINAL) if operation == "lock" else np.full(cell_mask.shape, amount)
    return _build_overrides(block, cell_mask, operation, amounts, reason)


def change_reasons(block: CellBlock, reason: str) -> PlanConfig:
    """Give ``reason`` to the overrides that were entered in ``block``, or in the rows and periods within it."""
    sheet = block.sheet
    plan_config = sheet.plan.plan_config
    scopes = set(sheet.build_scopes(block.nodes).values())
    column_sets = {tuple(column for column, _ in scope) for scope in scopes}
    start, stop = (
        str(sheet.columns.starts[block.column_indices].min()),
        str(sheet.columns.stops[block.column_indices].max()),
    )

    def is_selected(override: Override) -> bool:
        labels = dict(override.scope)
        return (
            override.start < stop
            and override.stop > start
            and any(
                tuple((column, labels.get(column)) for column in columns) in scopes for columns in column_sets
            )
        )

    selected = [override for override in plan_config.overrides if is_selected(override)]
    if not selected:
        raise InputError("No override was entered in the selected cells.")
    return replace_reasons(plan_config, selected, reason)


def replace_reasons(plan_config: PlanConfig, overrides: Sequence[Override], reason: str) -> PlanConfig:
    if not (reason := reason.strip()):
        raise InputError("Type or pick the reason first.")
    selected_ids = set(map(id, overrides))
    return plan_config.record_changes(
        (f"Gave a reason to {format_count(len(overrides), 'override')}. {overrides[0]}", reason),
        overrides=tuple(
            replace(override, reason=reason) if id(override) in selected_ids else override
            for override in plan_config.overrides
        ),
    )


def _build_overrides(
    block: CellBlock, cell_mask: Bools, operation: OverrideOperation, amounts: Floats, reason: str
) -> list[Override]:
    """The overrides are ordered by depth and then by column, so that they are applied in batches."""
    sheet = block.sheet
    if sheet.measure is Measure.MARGIN:
        raise InputError("Margin cannot be changed directly. Show units or revenue.")
    rows, columns = np.nonzero(cell_mask)
    order = np.lexsort((rows, columns, -sheet.node_depths[block.nodes[rows]]))
    rows, columns = rows[order], columns[order]
    scopes = sheet.build_scopes(block.nodes[rows])
    starts, stops = (
        dates[block.column_indices].astype(str).tolist()
        for dates in (sheet.columns.starts, sheet.columns.stops)
    )
    reason = reason.strip() or DEFAULT_REASON
    return [
        Override(scopes[node], starts[column], stops[column], operation, amount, reason, sheet.measure)
        for node, column, amount in zip(
            block.nodes[rows].tolist(), columns.tolist(), amounts[rows, columns].tolist(), strict=True
        )
    ]
