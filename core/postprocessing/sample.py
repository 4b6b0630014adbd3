"""The input of every calibration."""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Bools, Floats, Ints
from core.models.quantiles import QuantileForecast


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """A forecast, the history that it was trained on and, for a backtest fold, the actuals."""

    history: Floats
    forecast: Floats
    actuals: Floats | None = None
    # True where no sale is possible, so that the interval has zero width.
    closed_mask: Bools | bool = False
    # Each value is the rolling mean of this many periods.
    window_length: int = 1
    model_quantiles: QuantileForecast | None = None

    def select_series(self, rows: Ints) -> CalibrationSample:
        quantiles = self.model_quantiles
        if quantiles:
            centres = None if quantiles.centres is None else quantiles.centres[rows]
            quantiles = replace(quantiles, values=quantiles.values[:, rows], centres=centres)
        return CalibrationSample(
            self.history[rows],
            self.forecast[rows],
            None if self.actuals is None else self.actuals[rows],
            np.broadcast_to(self.closed_mask, self.forecast.shape)[rows],
            self.window_length,
            quantiles,
        )

    @property
    def errors(self) -> Floats:
        assert self.actuals is not None
        return np.where(self.closed_mask, np.nan, self.actuals - self.forecast)
