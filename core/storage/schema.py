"""The keys under which values are stored. They are the file format, and the Python names beside them are not.

Renaming a class or a field changes only the left side of an entry. A new field needs a key and a default value.
Changing a key, an enum's value or a model's setting name needs a new format number and a migration.
"""

from core.common.notices import Notice
from core.ensembles.members import EnsembleMember
from core.evaluation.backtest import ModelResult, StandaloneBacktest
from core.evaluation.windows import Window
from core.features.public_holidays import HolidayConfig
from core.ingestion.assembly.ledger import Ledger
from core.ingestion.config import FileUpdate, ImportConfig
from core.ingestion.dataset import Dataset, Submission
from core.ingestion.inference.grouping import Grouping
from core.ingestion.inference.money_columns import Discount, MoneyColumns
from core.ingestion.inventory.records import InventoryTable
from core.ingestion.readers.source import ParseOptions
from core.ingestion.tables.control_totals import ControlTotalEntry, ControlTotals
from core.models.base import FitSummary
from core.models.forecast import Forecast, MemberFailure
from core.models.quantiles import QuantileForecast
from core.pipeline.config import ForecastConfig, ModelSpec
from core.pipeline.order_settings import ItemSetting, OrderConfig
from core.pipeline.pinned_forecasts import PinnedForecast
from core.pipeline.planning_config import (
    AuditEntry,
    Budget,
    CovariateChange,
    FinanceConfig,
    ForecastSnapshot,
    NewItem,
    Override,
    PastUnitValues,
    PlanConfig,
    ReportConfig,
    Scenario,
)
from core.pipeline.series_settings import (
    AdoptedScenario,
    Elasticity,
    HistoryCorrection,
    ModelPin,
    PlannedEvent,
    ReviewMark,
)
from core.timeseries.calendar import Calendar
from core.timeseries.fiscal_calendar import FiscalCalendar
from core.timeseries.fiscal_weeks import FiscalWeeks
from core.timeseries.panel import Covariate, Event, Panel

PROJECT_FORMAT = 2
IMPORT_PROFILE_FORMAT = 2

# For each stored class, the key of each field. A field whose key is None is not stored.
STORED_KEYS: dict[type, dict[str, str | None]] = {}


def _declare_keys(record_class: type, /, **keys: str | None) -> None:
    STORED_KEYS[record_class] = keys


# A hyperparameter is stored under its documented setting name. These are the keys of models' other fields.
MODEL_FIELD_KEYS = {
    "extra_members": "extra_members",
    "members": "members",
    "backtest_series": "backtest_series",
}

# fmt: off
# Configuration
_declare_keys(
    ForecastConfig,
    paths="paths", parse_options="parse_options", import_config="import_options", holidays="holidays",
    model_specs="models", metric="metric", reconciliation="reconciliation",
    requested_window_count="fold_count", selected_model="selected_model",
    history_corrections="history_corrections", successors="successors", pins="pins",
)
_declare_keys(
    ParseOptions,
    encoding="encoding", decimal="decimal", date_order="date_order", delimiters="delimiters",
    header_rows="header_rows",
)
_declare_keys(
    ImportConfig,
    files="file_roles", date="date_column", value="value_column", products="product_columns",
    by="key_columns", roles="column_roles", joins="joins", period="period",
    weeks_dated_by_end="weeks_dated_by_end", week_start="week_start", first_date="first_date",
    horizon="horizon", filters="included_values", excluded="excluded_values", start="start", end="end",
    absent="absent_rows", negatives="negatives", duplicates="duplicates", unreadable="unreadable",
    unfinished="incomplete_periods", outliers="outliers", stock_outs="stock_outs", short="short_series",
    dead="discontinued_series", total_rows="total_rows", statuses="statuses", signs="signs",
    updates="updates", inventory_columns="inventory_columns",
)
_declare_keys(FileUpdate, paths="files", closed_until="closed_until", policy="policy")
_declare_keys(HolidayConfig, country="country", custom_events="custom_events")
_declare_keys(ModelSpec, label="label", model="model", tuning_cutoff="tuning_cutoff")
_declare_keys(EnsembleMember, id="id", title="title", model="model", weight="weight")

# The dataset
_declare_keys(
    Dataset,
    import_config="import_options", panel="panel", submission="submission", notices="notices",
    source_paths="files", control_totals="control_totals",
    forecast_only_series_count="series_without_history", first_date="first_date", last_date="last_date",
    join_match_rates="match_rates", join_targets="join_targets", filter_choices="filter_choices",
    has_weekly_rows="has_weekly_rows", suggested_groupings="groupings", provenance=None,
    minor_notices="minor_notices", unit_values="unit_values", table_signatures="signatures",
    residual_amounts="residual_amounts", ledger="ledger", inventory="inventory",
)
_declare_keys(
    InventoryTable,
    role="role", file_name="file", keys="keys", values="values", row_numbers="rows", column_names="columns",
    notes="notes",
)
_declare_keys(
    Ledger,
    slot_edges="slot_edges", row_offsets="row_offsets", series_indices="series", units="units",
    amounts="amounts", money_columns="money_columns", source_revenue="source_revenue",
)
_declare_keys(
    MoneyColumns, per_unit_names="per_unit", total_names="totals", revenue_name="revenue",
    discount="discount",
)
_declare_keys(Discount, name="name", price_name="price", full_rate="full_rate")
_declare_keys(
    Panel,
    keys="keys", static_features="static_features", calendar="calendar", first_period_number="first_period",
    values="values", horizon="horizon", covariates="covariates", events="events", weight="weight",
    new_series_mask="is_new", confirmed_mask=None,
)
_declare_keys(
    Calendar,
    period="period", start_offset="start_offset", label_offset="date_offset", label_day_offset="day_offset",
    fiscal_weeks="fiscal_weeks",
)
_declare_keys(
    FiscalWeeks,
    week_counts="week_counts", first_month="first_month", week_start="week_start",
    anchor_offset_days="anchor_offset_days",
)
_declare_keys(
    Covariate,
    name="name", values="values", row_indices="rows", column_indices="columns",
    is_known_future="is_known_future", labels="labels",
)
_declare_keys(Event, name="name", dates="days", series_mask="series_mask")
_declare_keys(
    Submission,
    cells="cells", raw_headers="headers", delimiter="delimiter", output_columns="forecast_columns",
    series_indices="series", period_indices="periods", uses_decimal_comma="decimal_comma",
)
_declare_keys(
    Notice,
    cause="cause", message="message", occurrence_count="count", locations="locations",
    suggested_fixes="fixes",
)
_declare_keys(ControlTotals, source_totals="read", used_totals="used", exclusions="excluded")
_declare_keys(ControlTotalEntry, reason="reason", row_count="row_count", total="total")
_declare_keys(Grouping, by="key_columns", period="period", series="series_count")

# Forecasts and backtests
_declare_keys(
    ModelResult,
    label="label", title="title", settings_text="settings", forecast="forecast", folds="folds",
    failure_message="failure", model="model", standalone_backtest="standalone_backtest", pinball="pinball",
)
_declare_keys(StandaloneBacktest, windows="windows", folds="folds")
_declare_keys(
    Forecast,
    values="values", sources="sources", fitted_model="fit", modelled_mask="is_modelled",
    elapsed_seconds="seconds", quantiles="quantiles", member_failures="member_failures",
)
_declare_keys(QuantileForecast, probabilities="probabilities", values="values", centres="centres")
_declare_keys(MemberFailure, member_id="member_id", title="title", cutoff="cutoff", message="message")
_declare_keys(
    FitSummary,
    description="details", summary="summary", feature_importance="importance",
    member_weights="member_weights", series_weights="series_weights",
)
_declare_keys(Window, cutoff="cutoff", horizon="horizon")

# The plan
_declare_keys(
    PlanConfig,
    overrides="overrides", new_items="new_items", scenarios="scenarios", finance="finance",
    snapshots="snapshots", expired_decisions="expired", audit_log="audit_log", quantiles="quantiles",
    history_corrections="history_corrections", pins="pins", events="events", elasticities="elasticities",
    adopted_scenarios="adopted_scenarios", review_marks="review_marks", orders="orders",
)
_declare_keys(
    OrderConfig, tables="tables", settings="settings", has_backorders="backorders", decisions="decisions",
)
_declare_keys(ItemSetting, scope="scope", field="field", number="number", text="text")
_declare_keys(
    HistoryCorrection, scope="scope", start="start", stop="stop", action="action", amount="amount", note="note",
)
_declare_keys(ModelPin, scope="scope", model="model")
_declare_keys(
    PinnedForecast, pin="pin", series_indices="series", windows="windows", values="values",
    failure_message="failure",
)
_declare_keys(PlannedEvent, name="name", scope="scope", start="start", stop="stop", uplift_percent="uplift")
_declare_keys(Elasticity, scope="scope", value="value")
_declare_keys(
    AdoptedScenario, name="name", keys="keys", bounds="bounds", factors="factors", covariate_values="covariates",
    units="units", in_data_mask="is_in_data",
)
_declare_keys(ReviewMark, scope="scope", note="note", reviewed_at="reviewed_at")
_declare_keys(
    Override,
    scope="scope", start="start", stop="stop", operation="operation", amount="amount", reason="reason",
    measure="measure",
)
_declare_keys(
    NewItem,
    reference_scope="source_scope", column="column", name="name", percent="percent", start="start",
    ramp_days="ramp_days", is_successor="is_successor",
)
_declare_keys(Scenario, name="name", changes="changes")
_declare_keys(
    CovariateChange,
    scope="scope", start="start", stop="stop", covariate_name="covariate", operation="operation",
    amount="amount", is_event="is_event", text_value="text",
)
_declare_keys(
    FinanceConfig,
    price_column="price_column", cost_column="cost_column", currency="currency",
    fiscal_calendar="fiscal_calendar", budget="budget", group_column="group_column",
    revenue_column="revenue_column", past_unit_values="past_unit_values", report="report",
)
_declare_keys(PastUnitValues, column_name="column", keys="keys", values="values", stop="stop")
_declare_keys(
    ReportConfig,
    title="title", company="company", logo="logo", paper="paper", has_full_detail="full_detail",
)
_declare_keys(FiscalCalendar, first_month="first_month", week_pattern="week_pattern", week_start="week_start")
_declare_keys(
    Budget,
    file_name="file", measure="measure", keys="keys", bounds="bounds", values="values",
    month_meaning="months",
)
_declare_keys(
    ForecastSnapshot,
    archived_at="archived_at", keys="keys", bounds="bounds", naive="naive", statistical="baseline",
    adjusted="final", prices="prices", reason_indices="reason_indices", reasons="reasons",
)
_declare_keys(AuditEntry, timestamp="time", text="text", reason="reason")
# fmt: on
