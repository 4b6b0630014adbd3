"""Data-quality checks on the panel: outliers, stock-outs, short series and discontinued series."""

from collections.abc import Iterator

import numpy as np

from core.common.arrays import Bools, Floats, apply_blockwise, has_sales
from core.common.formatting import format_localized
from core.common.notices import Notice, SuggestedFix
from core.ingestion.assembly.provenance import RowProvenance
from core.preprocessing.corrections import Anomaly, Corrections, preprocess_history
from core.preprocessing.inactivity import detect_discontinued_series
from core.timeseries.panel import MIN_OBSERVATIONS, Panel

# For each anomaly: its notice's cause, the import option that controls it, and its description.
_ANOMALY_NOTICES = {
    Anomaly.OUTLIER: (
        "outliers",
        "outliers",
        "Values far from their neighbours, with no holiday or promotion to explain them",
    ),
    Anomaly.STOCK_OUT: (
        "stock_outs",
        "stock_outs",
        "Periods that are flagged as out of stock, or in a run without sales that is too long for chance",
    ),
    Anomaly.SHUTDOWN: (
        "shutdowns",
        "outliers",
        "Periods in a run of low sales that ended, and that other years lack",
    ),
    Anomaly.INCOMPLETE_PERIOD: (
        "incomplete_period",
        "outliers",
        "Values in a last period that looks incomplete, because nearly every series drops in it",
    ),
}
ANOMALY_CAUSES = frozenset(cause for cause, _, _ in _ANOMALY_NOTICES.values())


@apply_blockwise
def find_short_series(values: Floats) -> Bools:
    """Return a mask of the series with fewer than ``MIN_OBSERVATIONS`` observations since their first sale.

    ``values`` is series × periods. No series is short if the history itself has fewer periods than that.
    """
    observed_since_first_sale = np.logical_or.accumulate(has_sales(values), axis=1) & ~np.isnan(values)
    return (
        observed_since_first_sale.any(axis=1)
        & (observed_since_first_sale.sum(axis=1) < MIN_OBSERVATIONS)
        & (values.shape[1] >= MIN_OBSERVATIONS)
    )


def iter_quality_notices(
    panel: Panel, provenance: RowProvenance, corrections: Corrections
) -> Iterator[Notice]:
    # Anomalies are reported whether or not they are corrected.
    history = preprocess_history(
        panel.build_training_panel(), Corrections(mask_outliers=True, mask_stock_outs=True)
    )
    for anomaly in _ANOMALY_NOTICES:
        cell_mask = history.build_mask(anomaly)
        if cell_mask.any():
            locations = provenance.locate_cells(cell_mask) or panel.format_locations(cell_mask)
            is_corrected = (
                corrections.mask_stock_outs if anomaly is Anomaly.STOCK_OUT else corrections.mask_outliers
            )
            yield _build_anomaly_notice(anomaly, int(cell_mask.sum()), locations, is_corrected)
    short_mask = find_short_series(panel.values)
    if short_mask.any():
        yield _build_short_series_notice(short_mask, provenance)
    discontinued_mask = detect_discontinued_series(panel.values, panel.period)
    if discontinued_mask.any():
        yield _build_discontinued_series_notice(discontinued_mask, provenance, corrections.zero_discontinued)


def _build_anomaly_notice(
    anomaly: Anomaly, cell_count: int, locations: tuple[str, ...], is_corrected: bool
) -> Notice:
    cause, option_name, description = _ANOMALY_NOTICES[anomaly]
    if is_corrected:
        outcome = "not learnt from"
        fix = SuggestedFix("Keep them", option_name, "keep")
    else:
        outcome = "kept as they are"
        fix = SuggestedFix("Correct for training", option_name, "correct")
    return Notice(
        cause=cause,
        message=f"{description} ({format_localized(cell_count)}) are {outcome}.",
        occurrence_count=cell_count,
        locations=locations,
        suggested_fixes=(fix,),
    )


def _build_short_series_notice(series_mask: Bools, provenance: RowProvenance) -> Notice:
    series_count = int(series_mask.sum())
    return Notice(
        cause="short",
        message=(
            f"Series with under {MIN_OBSERVATIONS} periods since their first sale "
            f"({format_localized(series_count)}) are forecast from what little there is."
        ),
        occurrence_count=series_count,
        locations=provenance.locate_series(series_mask),
        suggested_fixes=(SuggestedFix("Leave them out", "short", "drop"),),
    )


def _build_discontinued_series_notice(
    series_mask: Bools, provenance: RowProvenance, is_zeroed: bool
) -> Notice:
    if is_zeroed:
        outcome = "as zero"
        fix = SuggestedFix("Forecast them anyway", "dead", "forecast")
    else:
        outcome = "like any other"
        fix = SuggestedFix("Forecast zero", "dead", "zero")
    series_count = int(series_mask.sum())
    return Notice(
        cause="dead",
        message=(
            f"Series with no sales for half a year or more ({format_localized(series_count)}) "
            f"are forecast {outcome}."
        ),
        occurrence_count=series_count,
        locations=provenance.locate_series(series_mask),
        suggested_fixes=(fix,),
    )
