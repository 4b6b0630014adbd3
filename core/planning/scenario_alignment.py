"""Matches an adopted scenario to the series and periods of a later panel."""

import numpy as np

from core.common.arrays import Floats, Ints
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import AdoptedScenario
from core.timeseries.panel import Panel


def match_scenario_rows(scenario: AdoptedScenario, panel: Panel) -> Ints:
    """Return the row of ``scenario`` for each series of ``panel``, or -1."""
    series_codes, row_codes = SeriesLookup(panel).match_keys(scenario.keys)
    rows_by_code = np.full(max(series_codes.max(), row_codes.max(initial=0)) + 1, -1)
    rows_by_code[row_codes] = np.arange(len(row_codes))
    return rows_by_code[series_codes]


def align_scenario_values(scenario: AdoptedScenario, values: Floats, panel: Panel) -> Floats:
    """Return one of the arrays of ``scenario`` as series × the future periods of ``panel``, with NaN elsewhere."""
    edges = panel.period_edges[panel.history_length :]
    columns = np.searchsorted(scenario.bounds, edges[:-1] + np.diff(edges) // 2, "right") - 1
    padded_values = np.pad(values.astype(float), (0, 1), constant_values=np.nan)
    return padded_values[np.ix_(match_scenario_rows(scenario, panel), columns)]
