"""The cutoffs of the backtest folds. All series share the same cutoffs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from core.timeseries.panel import MIN_OBSERVATIONS, Panel


@dataclass(frozen=True)
class Window:
    """A forecast of ``horizon`` periods, trained on the first ``cutoff`` periods."""

    cutoff: int
    horizon: int

    @property
    def end(self) -> int:
        return self.cutoff + self.horizon

    def select_preceding_windows(self, windows: Iterable[Window]) -> tuple[Window, ...]:
        """Return the ``windows`` that end by ``cutoff``. This window's forecast may learn from no others."""
        return tuple(window for window in windows if window.end <= self.cutoff)


def build_rolling_windows(panel: Panel, max_count: int) -> tuple[Window, ...]:
    """Return up to ``max_count`` consecutive windows that run to the end of the history, earliest first.

    Each is as long as the horizon, but at most a quarter of the history, and has at least half of the history to
    train on. A window with no observed value is omitted.
    """
    window_length = min(panel.horizon, panel.history_length // 4)
    periods_per_year = panel.period.periods_per_year
    has_yearly_season = panel.period.season_length == periods_per_year > 1
    spare_period_count = panel.history_length - round(1.25 * periods_per_year)
    if max_count and has_yearly_season and spare_period_count >= max(periods_per_year / 4, max_count):
        # With barely a year of training data, a fold would be harder for seasonal models than the final forecast.
        window_length = min(window_length, spare_period_count // max_count)
    if not window_length:
        return ()
    min_cutoff = max(panel.history_length / 2, MIN_OBSERVATIONS)
    cutoffs = (panel.history_length - window_length * offset for offset in range(max_count, 0, -1))
    windows = (Window(cutoff, window_length) for cutoff in cutoffs if cutoff >= min_cutoff)
    return tuple(
        window for window in windows if not np.isnan(panel.values[:, window.cutoff : window.end]).all()
    )
