"""Keeps closed periods as they were in an update, and lists the figures that new files would change."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.common.group_codes import combine_codes
from core.ingestion.dataset import Dataset
from core.pipeline.planning_config import FinanceConfig, Measure, PastUnitValues
from core.pipeline.scopes import format_date_range
from core.pipeline.series_lookup import SeriesLookup, normalize_labels
from core.planning.actuals import Actuals
from core.planning.money_columns import select_money_columns
from core.planning.unit_prices import Valuation
from core.timeseries.dates import Dates
from core.timeseries.hierarchy import format_row_names

MIN_CHANGE = 0.005
# A project without a ledger may hold its sales to float32 precision only.
FLOAT32_TOLERANCE = 2e-7


def carry_unit_values(finance: FinanceConfig, previous: Dataset, dataset: Dataset) -> FinanceConfig:
    """Record each fixed price or cost that ``dataset`` changes, so that the new one applies only from now on."""
    columns = select_money_columns(previous, finance)
    old_features, new_features = previous.panel.static_features, dataset.panel.static_features
    new_codes, old_codes = SeriesLookup(dataset.panel).match_keys(previous.panel.keys)
    records = []
    for name in {columns.price, columns.cost}.intersection(old_features, new_features):
        old_values = old_features[name].to_numpy(float)
        new_values = new_features[name].groupby(new_codes).first().reindex(old_codes)
        if not np.array_equal(old_values, pd.to_numeric(new_values, "coerce"), equal_nan=True):
            stop = str(previous.panel.history_edges[-1])
            records.append(PastUnitValues(name, previous.panel.keys, old_values, stop))
    return replace(finance, past_unit_values=(*finance.past_unit_values, *records))


def find_restated_figures(previous: Dataset, dataset: Dataset, finance: FinanceConfig) -> pd.DataFrame:
    """Return the old and new amount of each series, month and measure that differs, the largest change first."""
    old_actuals = Actuals(Valuation.build_from_config(previous, finance))
    new_actuals = Actuals(Valuation.build_from_config(dataset, carry_unit_values(finance, previous, dataset)))
    edges = _build_month_edges(previous, dataset)
    old_codes, new_codes, names = _match_series(previous, dataset)
    old_columns = old_actuals.valuation.columns
    periods = np.array([format_date_range(*pair) for pair in pairwise(edges.astype(str))], object)
    tables = []
    for measure in old_columns.measures:
        old_amounts = _sum_by_code(old_actuals, measure, edges, old_codes, len(names))
        new_amounts = _sum_by_code(new_actuals, measure, edges, new_codes, len(names))
        tolerances = MIN_CHANGE + (0 if previous.ledger else FLOAT32_TOLERANCE) * abs(old_amounts)
        rows, columns = np.nonzero(abs(new_amounts - old_amounts) > tolerances)
        table = pd.DataFrame(
            {
                "Series": names[rows],
                "Dates": periods[columns],
                "Measure": measure.capitalize() if old_columns.price else "Sales",
                "Old": old_amounts[rows, columns].round(2),
                "New": new_amounts[rows, columns].round(2),
            }
        )
        tables.append(table.iloc[np.argsort(-abs(table["New"] - table["Old"]).to_numpy(), kind="stable")])
    return pd.concat(tables, ignore_index=True)


def _build_month_edges(previous: Dataset, dataset: Dataset) -> Dates:
    """Return the first period edge in each month of the previous history, as far back as both datasets go."""
    edges = previous.panel.history_edges
    edges = edges[edges >= min(dataset.slot_edges[0], edges[-2])]
    return np.union1d(edges[np.unique(edges.astype("datetime64[M]"), return_index=True)[1]], edges[-1:])


def _match_series(previous: Dataset, dataset: Dataset) -> tuple[Ints, Ints, np.ndarray]:
    """Return a code for each old and each new series, by the keys that both have, and the name of each code."""
    key_names = [name for name in previous.panel.keys if name in dataset.panel.keys]
    keys = pd.concat([previous.panel.keys[key_names], dataset.panel.keys[key_names]])
    codes = combine_codes(
        (pd.factorize(normalize_labels(keys[name].fillna("")))[0] for name in keys), len(keys)
    )
    names = pd.Series(format_row_names(keys)).groupby(codes).first().to_numpy(object)
    return codes[: previous.panel.series_count], codes[previous.panel.series_count :], names


def _sum_by_code(actuals: Actuals, measure: Measure, edges: Dates, codes: Ints, code_count: int) -> Floats:
    sums = np.zeros((code_count, len(edges) - 1))
    if measure in actuals.valuation.columns.measures:
        np.add.at(sums, codes, np.nan_to_num(actuals.sum_by_series(measure, np.arange(len(codes)), edges)))
    return sums
