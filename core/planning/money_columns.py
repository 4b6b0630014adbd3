"""Resolves the price, cost and revenue columns that the finance settings name or leave to inference."""

import re
from dataclasses import dataclass

import numpy as np

from core.common import keywords
from core.common.notices import InputError, format_list, quote_text
from core.ingestion.dataset import Dataset
from core.ingestion.inference.money_columns import MoneyColumns
from core.pipeline.planning_config import FinanceConfig, Measure
from core.timeseries.panel import Covariate

# "Fuel price" and "shipping cost" are not the product's, so only these words may precede or follow the keyword.
_PREFIX_PATTERN = (
    r"(unit|sell|selling|sales?|list|net|avg|average|retail|item|lineitem|product|purchase|standard|std"
    r"|einzel|verkaufs|stück)*"
)
_SUFFIX_PATTERN = r"(each|perunit|price|unitario|unitaire)?(eur|usd|gbp|chf)?"
_TOTAL_COST_PATTERN = (
    r"(total|line|extended|product)*(cost|cogs|kosten|wareneinsatz)"
    r"(ofgoods(sold)?|ofsales|amount|total|value)?(eur|usd|gbp|chf)?"
)


@dataclass(frozen=True)
class SelectedColumns:
    """A name is empty if there is no such column. Without a price column, ``price`` is the revenue column."""

    price: str = ""
    cost: str = ""
    revenue: str = ""

    @property
    def measures(self) -> list[Measure]:
        return [Measure.UNITS, Measure.REVENUE, Measure.MARGIN][: 1 + bool(self.price) + bool(self.cost)]


def get_row_money_columns(dataset: Dataset) -> MoneyColumns:
    return dataset.ledger.money_columns if dataset.ledger else MoneyColumns()


def find_unit_value_columns(dataset: Dataset) -> dict[str, Covariate]:
    """Return the numeric columns that could hold a price or a cost, by name. Static features are included."""
    panel = dataset.panel
    static_covariates = (
        Covariate(
            name=str(name),
            values=np.pad(column.to_numpy(float)[:, None], (0, 1), constant_values=np.nan),
            row_indices=np.arange(panel.series_count),
            column_indices=np.zeros(len(panel.period_numbers), int),
            is_known_future=True,
        )
        for name, column in panel.static_features.select_dtypes("number").items()
    )
    covariates = (*static_covariates, *panel.covariates, *dataset.unit_values)
    return {covariate.name: covariate for covariate in covariates if not covariate.labels}


def select_money_columns(dataset: Dataset, finance: FinanceConfig) -> SelectedColumns:
    """No price is inferred if the name of the value column suggests that the sales are already revenue."""
    names = list(find_unit_value_columns(dataset))
    row_columns = get_row_money_columns(dataset)
    total_names = list(row_columns.total_names)
    if finance.revenue_column is not None:
        revenue = _find_column_by_name(total_names, finance.revenue_column)
    else:
        revenue = "" if finance.price_column == "" else row_columns.revenue_name
    if finance.price_column is not None:
        price = _find_column_by_name(names, finance.price_column)
    elif keywords.is_revenue_name(dataset.import_config.value or ""):
        price = ""
    else:
        per_unit_names = [name for name in names if name not in total_names]
        price = _infer_column(per_unit_names, _build_name_pattern(keywords.PRICE_KEYWORDS))
    if not (price or revenue):
        return SelectedColumns()
    if finance.cost_column is not None:
        cost = _find_column_by_name(names, finance.cost_column)
    else:
        cost = _infer_column(total_names, _TOTAL_COST_PATTERN)
        cost = cost or _infer_column(names, _build_name_pattern(keywords.COST_KEYWORDS))
    return SelectedColumns(price or revenue, cost, revenue)


def validate_money_columns(dataset: Dataset, finance: FinanceConfig) -> None:
    """Raise InputError if a column that ``finance`` names cannot be used."""
    selected = select_money_columns(dataset, finance)
    if finance.revenue_column and not selected.revenue:
        available_names = format_list(get_row_money_columns(dataset).total_names, 12) or "none"
        raise InputError(
            f"{quote_text(finance.revenue_column)} cannot be the revenue. The columns that hold each row's "
            f"total are: {available_names}."
        )
    for requested_name, selected_name in (
        (finance.price_column, selected.price),
        (finance.cost_column, selected.cost),
    ):
        if requested_name and not _find_column_by_name([selected_name], requested_name):
            available_names = format_list(find_unit_value_columns(dataset), 12) or "none"
            raise InputError(
                f"{quote_text(requested_name)} cannot be used. A cost column requires a price column, "
                f"and the numeric columns are: {available_names}."
            )


def _find_column_by_name(column_names: list[str], requested_name: str) -> str:
    normalized_name = keywords.normalize_name(requested_name)
    return next((name for name in column_names if keywords.normalize_name(name) == normalized_name), "")


def _build_name_pattern(keyword_list: str) -> str:
    return f"{_PREFIX_PATTERN}({keyword_list.replace(' ', '|')}){_SUFFIX_PATTERN}"


def _infer_column(column_names: list[str], pattern: str) -> str:
    """Return the shortest name whose joined words match ``pattern``, or an empty string."""
    matching_names = (
        name for name in column_names if re.fullmatch(pattern, "".join(keywords.split_words(name)))
    )
    return min(matching_names, key=len, default="")
