"""Assembles the network's input matrix, one block of series at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints, iter_row_blocks
from core.features.calendar import compute_fourier_terms
from core.features.covariates import CovariateOptions
from core.features.feature import FeatureRows
from core.features.holidays import build_holiday_covariates
from core.models.neural.covariate_inputs import CovariateInputs, StandardisedCovariate
from core.models.neural.sales_inputs import GroupInputs, SalesInputs, Standardisation
from core.models.pooled.pooled_calendar import MIN_SERIES_PER_GROUP
from core.timeseries.panel import Panel

MAX_GROUPINGS = 3
# The sales of a few groups over a few periods would only identify the date.
MIN_GROUP_PERIODS = 300
MAX_CATEGORIES = 40
MAX_COVARIATES = 12
MAX_INPUT_VALUE = 6
FOURIER_ORDER = 3
BLOCK_CELLS = 500_000
BLOCK_ROWS = 30_000


class InputBuilder:
    def __init__(self, panel: Panel, options: CovariateOptions) -> None:
        self._panel = panel
        levels = [
            level
            for level in panel.levels
            if len(level.columns) <= 1 and level.group_count * MIN_SERIES_PER_GROUP <= panel.series_count
        ]
        groupings = [level for level in levels if level.columns][-MAX_GROUPINGS:]
        self._groups = [
            GroupInputs(panel, level)
            for level in (*levels[:1], *groupings)
            if level.group_count * panel.history_length >= MIN_GROUP_PERIODS
        ]
        past_covariates = options.select_past_covariates(panel)
        # Text covariates act through the pooled effects.
        covariates = [
            item for item in (*options.prepare_covariates(panel), *past_covariates) if not item.labels
        ]
        self._covariates = [
            StandardisedCovariate(item, panel, groupings) for item in covariates[:MAX_COVARIATES]
        ]
        self._holidays = (
            build_holiday_covariates(panel, *options.get_holiday_window(panel)) if options.holidays else []
        )
        self._calendar_terms = list(_iter_calendar_terms(panel))
        label_codes = (pd.factorize(column)[0] for _, column in panel.labels.items())
        self._label_codes = [codes for codes in label_codes if 0 < codes.max() < MAX_CATEGORIES]

    def iter_blocks(
        self, series_indices: Ints, origins: Ints, target_periods: Ints
    ) -> Iterator[tuple[slice, Floats, Standardisation]]:
        """Yield consecutive slices of the rows with their inputs. ``series_indices`` must be in ascending order."""
        panel = self._panel
        series_width = max(
            panel.history_length, BLOCK_CELLS * len(origins) // (BLOCK_ROWS * panel.series_count)
        )
        for block in iter_row_blocks(panel.series_count, series_width, BLOCK_CELLS):
            selected = slice(*np.searchsorted(series_indices, [block.start, block.stop]))
            rows = FeatureRows(
                series_indices[selected] - block.start,
                origins[selected],
                target_periods[selected],
                block.start,
            )
            sales = SalesInputs(panel, panel.values[block])
            standard = sales.compute_standardisation(rows)
            sources: list[SalesInputs | GroupInputs | CovariateInputs] = [
                sales,
                *self._groups,
                *(CovariateInputs(item, panel, block) for item in self._covariates),
            ]
            columns = [column for source in sources for column in source.iter_inputs(rows, standard)]
            inputs = np.array([*columns, *self._iter_fixed_inputs(rows)], np.float32)
            inputs[np.isnan(inputs)] = 0
            yield selected, inputs.clip(-MAX_INPUT_VALUE, MAX_INPUT_VALUE, out=inputs).T, standard

    def _iter_fixed_inputs(self, rows: FeatureRows) -> Iterator[Floats]:
        """Yield the lead time, the calendar, and the indicators of holidays and labels."""
        lead_times = rows.target_periods - rows.origins + 1
        yield from (np.log(lead_times) - 1.5, 2 * lead_times / self._panel.horizon - 1, lead_times == 1)
        for term in self._calendar_terms:
            yield 0.7 * term[rows.target_periods]
        series_indices = rows.series_indices + rows.series_offset
        if self._holidays:
            offsets = self._holidays[2].get_values(series_indices, rows.target_periods)
            yield from (2 * (offsets == offset) for offset in (-1, 0, 1))
            yield offsets < -1
        for codes in self._label_codes:
            yield from codes[series_indices] == np.arange(codes.max() + 1)[:, None]


def _iter_calendar_terms(panel: Panel) -> Iterator[Floats]:
    has_two_years = panel.history_length > 2 * panel.period.periods_per_year
    yield from compute_fourier_terms(panel, FOURIER_ORDER if has_two_years else 0, FOURIER_ORDER).values()
    period_days = panel.period.duration_days
    if period_days < 28 and panel.history_length * period_days > 90:
        angles = 2 * np.pi * pd.DatetimeIndex(panel.dates).day.to_numpy() / 31
        yield from (function(order * angles) for order in (1, 2) for function in (np.sin, np.cos))
