"""The one stage that every history passes through before a model is trained on it."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from core.common.arrays import Bools, Ints
from core.preprocessing.closures import detect_closures
from core.preprocessing.inactivity import detect_stock_outs
from core.preprocessing.outliers import detect_incomplete_period, detect_outliers, detect_shutdowns
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Corrections:
    """The user's choices on how the history is learnt from. The actuals themselves never change."""

    # This covers shutdowns and an incomplete last period too.
    mask_outliers: bool = False
    mask_stock_outs: bool = False
    zero_discontinued: bool = True


DEFAULT_CORRECTIONS = Corrections()


class Anomaly(Enum):
    STOCK_OUT = auto()
    INCOMPLETE_PERIOD = auto()
    SHUTDOWN = auto()
    OUTLIER = auto()


@dataclass(frozen=True, eq=False)
class PreprocessedHistory:
    # The input panel, with every masked cell missing.
    panel: Panel
    # The flat indices into ``panel.values`` of each kind of anomaly. Closures are real zeros, and are not included.
    anomaly_indices: dict[Anomaly, Ints]

    @property
    def anomaly_mask(self) -> Bools:
        """Series × history: the cells that were masked as any anomaly."""
        return self.build_mask(*self.anomaly_indices)

    def build_mask(self, *anomalies: Anomaly) -> Bools:
        cell_mask = np.zeros(self.panel.values.shape, bool)
        for anomaly in anomalies:
            np.put(cell_mask, self.anomaly_indices[anomaly], True)
        return cell_mask


_DETECTORS = {
    Anomaly.STOCK_OUT: detect_stock_outs,
    Anomaly.INCOMPLETE_PERIOD: detect_incomplete_period,
    Anomaly.SHUTDOWN: detect_shutdowns,
    Anomaly.OUTLIER: detect_outliers,
}


def preprocess_history(panel: Panel, corrections: Corrections = DEFAULT_CORRECTIONS) -> PreprocessedHistory:
    """Mask the closures, and then each Anomaly in turn. Each detector sees the output of the step before it.

    ``panel`` must already be cut at the forecast's cutoff, so that no detector sees later values.
    """
    # Only the indices are memoised, since a masked copy would double the memory.
    cached_indices: dict[Anomaly, Ints] = panel.memoize_result((Anomaly, corrections), dict)
    closed_mask = detect_closures(panel)[:, : panel.history_length]
    if not (corrections.mask_outliers or corrections.mask_stock_outs or closed_mask.any()):
        return PreprocessedHistory(panel, {})
    masked_panel = replace(panel, values=np.where(closed_mask, np.float32(np.nan), panel.values))
    for anomaly, detect_cells in _DETECTORS.items():
        if corrections.mask_stock_outs if anomaly is Anomaly.STOCK_OUT else corrections.mask_outliers:
            if anomaly not in cached_indices:
                cell_mask = detect_cells(masked_panel)
                if panel.confirmed_mask is not None:
                    cell_mask = cell_mask & ~panel.confirmed_mask
                cached_indices[anomaly] = np.flatnonzero(cell_mask)
            np.put(masked_panel.values, cached_indices[anomaly], np.nan)
    return PreprocessedHistory(masked_panel, dict(cached_indices))
