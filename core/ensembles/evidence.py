"""Updates the prior weights of Auto's members with their backtest errors, in the panel and in each series."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from core.common.arrays import Bools, Floats, divide_safely
from core.common.progress import Progress
from core.ensembles.members import EnsembleMember, MemberBacktest
from core.ensembles.portfolios import Portfolio
from core.ensembles.weights import compute_greedy_weights
from core.evaluation.metrics import EvaluationSplit
from core.models.forecast import ForecastSource
from core.models.quantiles import SCORED_PROBABILITIES, compute_pinball_losses

# Each strength of evidence is its value here times n / (n + 1), for n backtest windows.
# A weight is multiplied by (its error / the least error) ** −exponent, in the panel and then in each series.
PANEL_ERROR_EXPONENT = 4.5
SERIES_LOSS_EXPONENT = 1.5
QUANTILE_LOSS_EXPONENT = 3
# The share of the weights that goes to the best combination, which also rewards members that differ.
COMBINATION_SHARE = 0.33
# A loss counts as at least this share of the median member's, since one series can be fitted exactly by chance.
MIN_RELATIVE_LOSS = 0.01
# After the backtest, one series must give a member this weight to justify its final fit.
MIN_SERIES_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class MemberWeights:
    # One weight per series.
    point_weights: dict[EnsembleMember, Floats]
    quantile_weights: dict[EnsembleMember, float]


def learn_member_weights(portfolio: Portfolio, backtest: MemberBacktest, progress: Progress) -> MemberWeights:
    """The result omits the members that failed in the backtest, and those that it shows are not worth fitting."""
    members = list(backtest.folds)
    if len(members) < 2 or not backtest.training_windows:
        return MemberWeights(portfolio.select_members(members).prior_weights, dict.fromkeys(members, 1.0))
    evidence = len(backtest.training_windows) / (len(backtest.training_windows) + 1)
    # Members × series. A member that was backtested on a sample has only a fallback for the other series.
    is_forecast = np.array(
        [
            np.all([fold.sources != ForecastSource.FAILED for fold in backtest.folds[member]], axis=0)
            for member in members
        ]
    )
    splits = _select_common_series(backtest.training_splits, is_forecast.all(axis=0))

    weights = np.array([portfolio.prior_weights[member] for member in members])
    panel_weights = (weights / weights.sum(axis=0)) @ portfolio.series_weights
    weights *= (_learn_panel_weights(panel_weights, backtest, splits, evidence, progress) / panel_weights)[
        :, None
    ]
    losses = np.array(
        [backtest.compute_series_losses(values) for values in backtest.fold_predictions.values()]
    )
    relative_losses = np.where(is_forecast, divide_safely(losses, np.median(losses, axis=0), 1), 1)
    # Absolute errors are squared, to be on the scale of the other objectives' losses.
    exponent = (
        evidence * SERIES_LOSS_EXPONENT * (2 if backtest.forecast_cache.objective.targets_median else 1)
    )
    weights *= (relative_losses + MIN_RELATIVE_LOSS) ** -exponent
    weights /= weights.sum(axis=0)

    quantile_weights = _learn_quantile_weights(backtest, splits, evidence)
    point_weights = {
        member: member_weights
        for member, member_weights in zip(members, weights, strict=True)
        if portfolio.is_worth_fitting(member, member_weights, MIN_SERIES_WEIGHT)
    }
    return MemberWeights(point_weights, quantile_weights)


def _select_common_series(splits: list[EvaluationSplit], series_mask: Bools) -> list[EvaluationSplit]:
    if series_mask.all() or not series_mask.any():
        return splits
    return [replace(split, actuals=np.where(series_mask[:, None], split.actuals, np.nan)) for split in splits]


def _learn_panel_weights(
    prior: Floats,
    backtest: MemberBacktest,
    splits: list[EvaluationSplit],
    evidence: float,
    progress: Progress,
) -> Floats:
    compute_error = partial(backtest.forecast_cache.metric.compute_mean_score, splits)
    predictions = list(backtest.fold_predictions.values())
    errors = np.array([compute_error(values) for values in predictions])
    weights = _update_weights(prior, errors, evidence * PANEL_ERROR_EXPONENT)
    best_weights = compute_greedy_weights(predictions, compute_error, progress)
    return weights + evidence * COMBINATION_SHARE * (best_weights - weights)


def _learn_quantile_weights(
    backtest: MemberBacktest, splits: list[EvaluationSplit], evidence: float
) -> dict[EnsembleMember, float]:
    """Return a weight for each member that has quantiles in every fold, from its pinball loss."""
    losses = {}
    for member, folds in backtest.folds.items():
        cell_losses = [
            compute_pinball_losses(
                split.actuals,
                fold.quantiles.compute_quantiles_around(fold.values, SCORED_PROBABILITIES),
                SCORED_PROBABILITIES,
            )
            for split, fold in zip(splits, folds, strict=True)
            if fold.quantiles
        ]
        if len(cell_losses) == len(folds):
            losses[member] = np.nansum(cell_losses)
    if not losses:
        return {}
    weights = _update_weights(
        np.ones(len(losses)), np.array([*losses.values()]), evidence * QUANTILE_LOSS_EXPONENT
    )
    return dict(zip(losses, weights.tolist(), strict=True))


def _update_weights(prior: Floats, errors: Floats, exponent: float) -> Floats:
    """If the errors are undefined or all zero, the prior stands."""
    relative_errors = np.nan_to_num(divide_safely(errors, errors.max(), 1), nan=1)
    weights = prior * np.maximum(relative_errors, 1e-3) ** -exponent
    return weights / weights.sum()
