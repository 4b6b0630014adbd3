"""Converts the JSON data of earlier formats to the current one, in memory. It depends on no class of the engine.

The tables here describe files that users already have, so they never change.
"""

from typing import Any

type JsonObject = dict[str, Any]

# Format 1 wrapped each object in its Python class name, and used field names as keys. Unlisted keys are unchanged.
_FORMAT_1_KEYS: dict[str, dict[str, str]] = {
    "Project": {
        "reading": "parse_options", "answers": "import_options", "reconcile": "reconciliation",
        "windows": "fold_count", "use": "selected_model", "planning": "plan_config",
    },
    "Reading": {},
    "Mapping": {
        "files": "file_roles", "date": "date_column", "value": "value_column", "products": "product_columns",
        "by": "key_columns", "roles": "column_roles", "filters": "included_values", "excluded": "excluded_values",
        "absent": "absent_rows", "unfinished": "incomplete_periods", "short": "short_series",
        "dead": "discontinued_series",
    },
    "Holidays": {"own": "custom_events"},
    "Entry": {"tuned_on": "tuning_cutoff"},
    "Member": {},
    "Dataset": {
        "mapping": "import_options", "ledger": "control_totals", "only_asked": "series_without_history",
        "first": "first_date", "last": "last_date", "matched": "match_rates", "details": "minor_notices",
        "rates": "unit_values", "remainders": "residual_amounts",
    },
    "Panel": {
        "attributes": "static_features", "first": "first_period", "drivers": "covariates", "new": "is_new",
    },
    "Calendar": {"shift": "start_offset", "stamp": "date_offset", "day": "day_offset"},
    "Driver": {"known_ahead": "is_known_future"},
    "Event": {"series": "series_mask"},
    "Submission": {"titles": "headers", "blanks": "forecast_columns", "times": "periods"},
    "Notice": {"places": "locations", "alternatives": "fixes"},
    "Alternative": {"question": "option", "answer": "value"},
    "Ledger": {"left_out": "excluded"},
    "Line": {"rows": "row_count"},
    "Grouping": {"by": "key_columns", "series": "series_count"},
    "Contender": {"tests": "folds"},
    "Forecast": {"origin": "sources", "fitted": "fit", "modelled": "is_modelled"},
    "Described": {"said": "details", "told": "summary", "inputs": "importance"},
    "Window": {"steps": "horizon"},
    "Planning": {"versions": "snapshots", "lapsed": "expired", "trail": "audit_log"},
    "Override": {"kind": "operation"},
    "NewItem": {"like": "source_scope"},
    "Scenario": {},
    "Change": {"driver": "covariate", "kind": "operation"},
    "Finance": {"price": "price_column", "cost": "cost_column", "fiscal": "fiscal_calendar", "group": "group_column"},
    "Fiscal": {"weeks": "week_pattern"},
    "Budget": {},
    "Version": {"archived": "archived_at", "statistical": "baseline", "adjusted": "final", "causes": "reason_indices"},
    "Note": {},
}  # fmt: skip
# Format 1 stored these enums by their display labels.
_FORMAT_1_ENUM_IDS = {
    "FileRole": {
        "history": "history", "rows to forecast": "future", "side table": "side", "holiday table": "holidays",
        "submission template": "template", "ignored": "ignored",
    },
    "ColumnRole": {
        "known ahead": "known", "history only": "past", "fixed attribute": "static", "weight": "weight",
        "ignored": "ignored",
    },
    "Absent": {"no sales": "zero", "not recorded": "missing", "closed": "closed", "out of stock": "out-of-stock"},
}  # fmt: skip


def migrate_project(document: JsonObject) -> JsonObject:
    """Return ``document``, the contents of project.json, in the current format."""
    if document["format"] == 1:
        document = _migrate_format_1_project(document)
    return document


def migrate_import_profile(profile: JsonObject) -> JsonObject:
    """Return ``profile``, the contents of a remembered-answers file, in the current format."""
    if profile["format"] != 1:
        return profile
    options = _rename_keys(profile["answers"], _FORMAT_1_KEYS["Mapping"])
    if "absent_rows" in options:
        options["absent_rows"] = _FORMAT_1_ENUM_IDS["Absent"][options["absent_rows"]]
    tables = {}
    for signature, table in profile["tables"].items():
        table = tables[signature] = _rename_keys(table, {"columns": "column_roles"})
        if "role" in table:
            table["role"] = _FORMAT_1_ENUM_IDS["FileRole"][table["role"]]
        if "column_roles" in table:
            role_ids = _FORMAT_1_ENUM_IDS["ColumnRole"]
            table["column_roles"] = {
                column: role_ids[label] for column, label in table["column_roles"].items()
            }
    return {"format": 2, "import_options": options, "parse_options": profile["reading"], "tables": tables}


def _migrate_format_1_project(document: JsonObject) -> JsonObject:
    config, dataset, result = (
        _convert_format_1_value(document[key]) for key in ("project", "dataset", "result")
    )
    plan_config = config.pop("plan_config")
    if result:
        # This copy was always saved empty.
        del result["project"]["plan_config"]
        result = _rename_keys(result, {"project": "forecast_config", "contenders": "model_results"})
    return {
        "format": 2,
        "forecast_config": config,
        "plan_config": plan_config,
        "dataset": dataset,
        "result": result,
    }


def _convert_format_1_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_convert_format_1_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "instant" | "path" | "Period" | "Negatives" | "Measure":
            return content
        case "FileRole" | "ColumnRole" | "Absent":
            return _FORMAT_1_ENUM_IDS[tag][content]
        case "list":
            return _convert_format_1_value(content)
        case "dict":
            pairs = _convert_format_1_value(content)
            return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
        case "array":
            return dict(zip(("member", "dtype", "shape"), content, strict=True))
        case "frame":
            row_count, columns = _convert_format_1_value(content)
            keys = ("name", "values", "labels")
            return {
                "row_count": row_count,
                "columns": [dict(zip(keys, column, strict=True)) for column in columns],
            }
    record = {key: _convert_format_1_value(item) for key, item in content.items()}
    if tag.startswith("model "):
        return _convert_format_1_model(tag.removeprefix("model "), record)
    return _convert_format_1_record(tag, _rename_keys(record, _FORMAT_1_KEYS[tag]))


def _convert_format_1_model(name: str, settings: JsonObject) -> JsonObject:
    if name == "ensemble":
        settings["members"] = [
            {"id": _derive_member_id(title), "title": title, "model": model}
            for title, model in settings["members"]
        ]
    return {"name": name, "settings": _rename_keys(settings, {"extras": "extra_members"})}


def _convert_format_1_record(tag: str, record: JsonObject) -> JsonObject:
    """Apply the changes other than renamed keys."""
    match tag:
        case "Mapping":
            record["column_roles"] = [[*key, role] for key, role in record["column_roles"].items()]
        case "Panel":
            # These repeated the dataset's import options.
            del record["correct_outliers"], record["correct_stock_outs"], record["zero_when_dead"]
        case "Dataset":
            del record["origins"]
        case "Alternative":
            record["option"] = _FORMAT_1_KEYS["Mapping"].get(record["option"], record["option"])
        case "Member":
            record["id"] = _derive_member_id(record["title"])
        case "Contender":
            is_auto = record["model"] and record["model"]["name"] == "auto"
            if is_auto and record["forecast"] and (fit := record["forecast"]["fit"]):
                # Auto's weights were stored only as its importances, by member title.
                fit["member_weights"] = {
                    _derive_member_id(title): weight for title, weight in fit["importance"].items()
                }
    return record


def _derive_member_id(title: str) -> str:
    return title.lower().replace(" ", "_")


def _rename_keys(record: JsonObject, new_keys: dict[str, str]) -> JsonObject:
    return {new_keys.get(key, key): value for key, value in record.items()}
