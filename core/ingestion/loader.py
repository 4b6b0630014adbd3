"""Builds a Dataset from source tables and import options, inferring every option that is not set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints, has_sales
from core.common.notices import Notice
from core.common.progress import Progress
from core.ingestion.assembly.aggregation import AggregationSpec
from core.ingestion.assembly.history_table import build_history_table
from core.ingestion.assembly.input_tables import InputTables, prepare_input_tables
from core.ingestion.assembly.ledger import build_ledger
from core.ingestion.assembly.missing_values import apply_missing_value_policy, clear_unreported_series
from core.ingestion.assembly.provenance import RowProvenance
from core.ingestion.assembly.sales_history import SalesHistory, build_sales_history
from core.ingestion.assembly.series_index import build_series_index, convert_to_frame
from core.ingestion.assembly.series_selection import SelectedSeries, select_panel_series
from core.ingestion.assembly.value_matrix import build_value_matrix
from core.ingestion.config import INVENTORY_ROLES, AbsentPolicy, FileRole, ImportConfig
from core.ingestion.covariates.accumulator import JoinedCovariates, JoinTimeline
from core.ingestion.covariates.history_columns import IndexedRows
from core.ingestion.covariates.joining import join_covariates
from core.ingestion.dataset import Dataset, Submission
from core.ingestion.inference.timing import infer_absent_policy
from core.ingestion.inventory.reader import InventoryReader
from core.ingestion.memory_estimate import WorkloadSize, check_workload_size
from core.ingestion.readers.source import SourceTables
from core.ingestion.reshaping.filters import restore_excluded_values
from core.ingestion.signatures import compute_table_signatures
from core.ingestion.submission.forecast_request import (
    build_submission,
    compute_horizons,
    find_future_date_column,
    find_new_series,
    parse_future_dates,
)
from core.ingestion.submission.template import SubmissionTemplate, read_template
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Period, infer_period
from core.timeseries.dates import compute_weekday
from core.timeseries.panel import Covariate, Panel


@dataclass(frozen=True, eq=False)
class _PanelLayout:
    """The series and the horizon that the sales, the rows to forecast and the template require."""

    series_table: Table
    sales_rows: IndexedRows
    # The period number of each of ``sales_rows.dates``.
    sales_period_numbers: Ints
    future_rows: IndexedRows | None
    template: SubmissionTemplate | None
    template_series_indices: Ints | None
    horizon: int
    # At least ``horizon``, and long enough to cover every requested row.
    max_horizon: int
    notices: tuple[Notice, ...]


@dataclass(frozen=True, eq=False)
class _UnfilteredPanel:
    """The panel of all series, with the absent policy applied."""

    panel: Panel
    absent_policy: AbsentPolicy
    # The series that have no row in the history.
    forecast_only_mask: Bools
    notices: tuple[Notice, ...]


def build_dataset(
    source: SourceTables,
    import_config: ImportConfig,
    progress: Progress,
    on_inference: Callable[[ImportConfig], None] = lambda _: None,
) -> Dataset:
    """Run the loading stages in order, and collect their results and notices.

    ``on_inference`` receives the options inferred so far, so that the wizard can show them beside an error.
    """
    subtask = progress.attach_memory_monitor().create_subtask(0, 1, "Working out the columns")
    inputs = prepare_input_tables(source, import_config, on_inference)
    history_table = build_history_table(
        inputs.tables, inputs.future_table, inputs.template_table, inputs.import_config
    )
    on_inference(history_table.import_config)
    subtask.report_fraction(0.2)

    history = build_sales_history(history_table, inputs, on_inference)
    aggregation = history.aggregation
    subtask.report_fraction(0.4)

    layout = _build_layout(history, inputs)
    subtask.report_fraction(0.6)

    values, absent_mask = build_value_matrix(
        sales=aggregation.sales,
        series_indices=layout.sales_rows.series_indices,
        series_count=len(layout.series_table),
        calendar=aggregation.calendar,
        history_range=history.period_range,
    )
    timeline = _build_timeline(history, layout, values)
    joined = join_covariates(
        series_table=layout.series_table,
        aggregation=aggregation,
        sales_rows=layout.sales_rows,
        future_rows=layout.future_rows,
        tables=inputs.tables,
        timeline=timeline,
        update_order=inputs.update_order,
        on_history_columns_joined=lambda: subtask.report_fraction(0.7),
    )
    subtask.report_fraction(0.9)

    unfiltered = _build_unfiltered_panel(
        values, absent_mask, aggregation=aggregation, layout=layout, timeline=timeline, joined=joined
    )
    selected = select_panel_series(
        unfiltered.panel,
        series_table=joined.series_table,
        history=history,
        provenance=timeline.provenance,
        sales_period_numbers=layout.sales_period_numbers,
    )
    submission, submission_notices = _build_optional_submission(history, layout, selected, values)

    label_choices = {name: column.unique().tolist() for name, column in unfiltered.panel.labels.items()}
    filter_choices = label_choices | aggregation.row_filter_choices
    resolved_config = replace(
        aggregation.import_config,
        excluded=restore_excluded_values(aggregation.import_config.excluded, filter_choices),
        roles=joined.roles,
        joins={
            name: join
            for name, join in import_config.joins.items()
            if aggregation.import_config.files.get(name) in INVENTORY_ROLES
        }
        | joined.joins,
        horizon=layout.horizon,
        absent=unfiltered.absent_policy,
    )
    inventory, inventory_notices = InventoryReader(selected.panel, resolved_config).read_dataset_tables(
        inputs.tables
    )
    notices = (
        *inputs.notices,
        *inventory_notices,
        *history.notices,
        *layout.notices,
        *joined.notices,
        *inputs.skipped_cell_notices.values(),
        *unfiltered.notices,
        *selected.filter_notices,
        *submission_notices,
        *selected.negative_value_notices,
    )
    used_files = [name for name, role in resolved_config.files.items() if role is not FileRole.IGNORED]
    return Dataset(
        import_config=resolved_config,
        panel=selected.panel,
        submission=submission,
        notices=notices,
        source_paths=tuple(source.paths[name] for name in used_files),
        control_totals=selected.control_totals,
        forecast_only_series_count=int((unfiltered.forecast_only_mask & selected.series_mask).sum()),
        first_date=history.first_date,
        last_date=history.last_date,
        join_match_rates=joined.join_match_rates,
        join_targets=joined.join_targets,
        filter_choices=filter_choices,
        has_weekly_rows=_has_weekly_rows(aggregation),
        suggested_groupings=aggregation.suggested_groupings,
        minor_notices=joined.minor_notices,
        unit_values=_select_covariate_series(joined.unit_values, selected.series_mask),
        table_signatures=compute_table_signatures(source.tables, {}),
        ledger=build_ledger(
            history,
            selected.panel,
            selected.provenance.series_indices,
            joined.money_columns,
            [
                replace(prices, row_indices=prices.row_indices[selected.series_mask])
                for prices in joined.price_lists
            ],
        ),
        inventory=inventory,
        provenance=selected.provenance,
    )


def _build_layout(history: SalesHistory, inputs: InputTables) -> _PanelLayout:
    """Index the series and compute the horizon. Raise InputError if the panel would be too large."""
    aggregation = history.aggregation
    sales = aggregation.sales
    calendar = aggregation.calendar
    future_table = inputs.future_table
    template, notices = _read_optional_template(history, inputs)
    template_keys = template.keys if template else None
    request_tables = [table for table in (future_table, template_keys) if table]
    series_table, (sales_series_indices, *request_series_indices) = build_series_index(
        aggregation.key_names, [sales.table, *request_tables]
    )

    future_rows = None
    requested_period_numbers = []
    if future_table:
        future_dates = parse_future_dates(future_table, history.source.date_column_name)
        future_rows = IndexedRows(future_table, request_series_indices[0], future_dates)
        requested_period_numbers.append(calendar.compute_period_numbers(future_dates))
    if template:
        requested_period_numbers.append(template.period_numbers)
    sales_period_numbers = calendar.compute_period_numbers(sales.dates)
    horizon, max_horizon = compute_horizons(
        aggregation.import_config,
        [*requested_period_numbers, sales_period_numbers],
        calendar,
        history.period_range,
        aggregation.unfiltered_sales,
    )
    workload = WorkloadSize(len(series_table), len(history.period_range), max_horizon)
    check_workload_size(
        workload, calendar, history.period_range.last_period_number, history.source.table.name
    )
    return _PanelLayout(
        series_table=series_table,
        sales_rows=IndexedRows(sales.table, sales_series_indices, sales.dates),
        sales_period_numbers=sales_period_numbers,
        future_rows=future_rows,
        template=template,
        template_series_indices=request_series_indices[-1] if template else None,
        horizon=horizon,
        max_horizon=max_horizon,
        notices=notices,
    )


def _read_optional_template(
    history: SalesHistory, inputs: InputTables
) -> tuple[SubmissionTemplate | None, tuple[Notice, ...]]:
    """Return no template if there is none, or if it is finer than the aggregated series or periods."""
    table = inputs.template_table
    if not table:
        return None, ()
    aggregation = history.aggregation
    if aggregation.is_aggregated and not aggregation.has_order_lines:
        message = f"No submission: {table.name} asks for finer series or periods than the chosen ones."
        return None, (Notice("template_too_fine", message),)
    sales = aggregation.sales
    label_table = replace(sales.table, columns={column.name: column for column in sales.extra_columns})
    date_column_name = find_future_date_column(inputs.future_table, history.source.date_column_name)
    template = read_template(
        table,
        label_table,
        inputs.future_table,
        date_column_name,
        aggregation.key_names,
        aggregation.calendar,
        aggregation.last_observed_period_number,
    )
    return template, ()


def _build_timeline(history: SalesHistory, layout: _PanelLayout, values: Floats) -> JoinTimeline:
    """Return the periods that covariates must cover. ``values`` is series × history periods."""
    sales = history.aggregation.sales
    first_period_number = history.period_range.first_period_number
    last_observed_period_number = history.aggregation.last_observed_period_number
    provenance = RowProvenance(
        table=replace(sales.table, columns={}),
        series_indices=layout.sales_rows.series_indices,
        period_indices=None if sales.is_wide else layout.sales_period_numbers - first_period_number,
    )
    last_period_number = max(
        history.period_range.last_period_number + layout.max_horizon,
        last_observed_period_number + layout.horizon,
    )
    return JoinTimeline(
        calendar=history.aggregation.calendar,
        period_numbers=np.arange(first_period_number, last_period_number + 1),
        sales_mask=has_sales(values),
        future_start_index=last_observed_period_number + 1 - first_period_number,
        provenance=provenance,
    )


def _build_unfiltered_panel(
    values: Floats,
    absent_mask: Bools,
    *,
    aggregation: AggregationSpec,
    layout: _PanelLayout,
    timeline: JoinTimeline,
    joined: JoinedCovariates,
) -> _UnfilteredPanel:
    """Resolve the absent policy and apply it. ``values`` and ``absent_mask`` are modified in place."""
    if layout.future_rows:
        _clear_requested_cells(absent_mask, layout.future_rows, timeline)
    configured_policy = aggregation.import_config.absent
    absent_policy = configured_policy or infer_absent_policy(
        values, absent_mask, aggregation.has_order_lines, _compute_history_weekdays(timeline)
    )
    row_counts = np.bincount(layout.sales_rows.series_indices, minlength=len(layout.series_table))
    forecast_only_mask = row_counts == 0
    new_series_mask = find_new_series(
        layout.series_table, forecast_only_mask, values, absent_mask, absent_policy, layout.future_rows
    )
    panel = Panel(
        keys=convert_to_frame(joined.series_table, aggregation.key_names, parse_numbers=False),
        static_features=convert_to_frame(
            joined.series_table, joined.static_feature_names, parse_numbers=True
        ),
        calendar=timeline.calendar,
        first_period_number=int(timeline.period_numbers[0]),
        values=values,
        horizon=layout.max_horizon,
        covariates=joined.covariates,
        events=joined.events,
        weight=joined.weight,
        new_series_mask=new_series_mask,
    )
    notices = []
    if updates := aggregation.import_config.updates:
        notices += clear_unreported_series(panel, absent_mask, np.datetime64(updates[-1].closed_until))
    notices += apply_missing_value_policy(
        panel,
        absent_mask=absent_mask & ~new_series_mask[:, None],
        policy=absent_policy,
        provenance=timeline.provenance,
        zero_ended_series=not (configured_policy or layout.future_rows or layout.template),
    )
    return _UnfilteredPanel(
        panel=panel,
        absent_policy=absent_policy,
        forecast_only_mask=forecast_only_mask,
        notices=tuple(notices),
    )


def _clear_requested_cells(absent_mask: Bools, future_rows: IndexedRows, timeline: JoinTimeline) -> None:
    """Clear ``absent_mask`` in place for the ``future_rows`` that are dated within the history.

    A requested row is not known to be zero, even if other series have rows after its date.
    """
    first_period_number = int(timeline.period_numbers[0])
    period_indices = timeline.calendar.compute_period_numbers(future_rows.dates) - first_period_number
    in_history = (period_indices >= 0) & (period_indices < timeline.history_length)
    absent_mask[future_rows.series_indices[in_history], period_indices[in_history]] = False


def _compute_history_weekdays(timeline: JoinTimeline) -> Ints | None:
    """Return the weekday of each history period, or None unless the periods are days."""
    if timeline.calendar.period is not Period.DAY:
        return None
    period_numbers = timeline.period_numbers[: timeline.history_length]
    return compute_weekday(timeline.calendar.compute_label_dates(period_numbers))


def _build_optional_submission(
    history: SalesHistory, layout: _PanelLayout, selected: SelectedSeries, unfiltered_values: Floats
) -> tuple[Submission | None, list[Notice]]:
    if layout.template is None or layout.template_series_indices is None:
        return None, []
    return build_submission(
        layout.template,
        layout.template_series_indices,
        selected.series_mask,
        unfiltered_values,
        history.period_range,
        history.source.table,
    )


def _has_weekly_rows(aggregation: AggregationSpec) -> bool:
    period = aggregation.calendar.period
    return period.is_week_based and period is infer_period(aggregation.unfiltered_sales.observed_dates)


def _select_covariate_series(covariates: tuple[Covariate, ...], series_mask: Bools) -> tuple[Covariate, ...]:
    return tuple(
        replace(covariate, row_indices=covariate.row_indices[series_mask]) for covariate in covariates
    )
