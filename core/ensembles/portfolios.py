"""Selects Auto's members, and gives each a prior weight for each series from the patterns measured in it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from core.common.arrays import Floats
from core.ensembles.candidates import Candidate, create_pretrained_candidate, iter_candidates
from core.ensembles.members import EnsembleMember
from core.ensembles.patterns import PanelStatistics, Pattern, get_panel_statistics
from core.models.base import Objective
from core.models.pretrained.installation import INSTALLATION_HINT, find_model_file
from core.timeseries.panel import Panel

Effort = Literal["quick", "standard", "thorough"]
# A weight is multiplied by exp(−penalty × strength) for each pattern that the model cannot express.
PENALTIES = {
    Pattern.TREND: 1,
    Pattern.YEARLY_SEASON: 3,
    Pattern.COVARIATE_EFFECT: 4,
    Pattern.INTERMITTENCY: 4,
    Pattern.SHORT_HISTORY: 6,
}
# A candidate is fitted if it has this prior weight in the panel, or this weight for any one series, or quantiles.
MIN_PANEL_WEIGHT = 0.03
MIN_SERIES_WEIGHT = 0.2
# A member is slow if it is backtested on less than one in this many series.
SLOW_MEMBER_SAMPLING_RATIO = 2
MIN_SLOW_MEMBER_WEIGHT = 0.07
# A required pattern gives the full weight from this strength on.
FULL_PATTERN_STRENGTH = 0.5
MIN_REPORTED_STRENGTH = 0.15
MISSING_MODEL_SENTENCE = f"Chronos-2 is not installed, so it was left out. {INSTALLATION_HINT}"


@dataclass(frozen=True, eq=False)
class Portfolio:
    selection_reason: str
    # Each member's weight for each series, on any scale. ``member.weight`` is its mean share in the panel.
    prior_weights: dict[EnsembleMember, Floats]
    series_weights: Floats

    @property
    def members(self) -> list[EnsembleMember]:
        return list(self.prior_weights)

    def is_worth_fitting(self, member: EnsembleMember, weights: Floats, min_series_weight: float) -> bool:
        """A member that is too slow to backtest on every series must matter to the panel as a whole."""
        panel_weight = weights @ self.series_weights
        if (member.model.backtest_sample_size or len(weights)) < len(weights) / SLOW_MEMBER_SAMPLING_RATIO:
            return panel_weight >= MIN_SLOW_MEMBER_WEIGHT
        return (
            panel_weight >= MIN_PANEL_WEIGHT
            or weights.max() >= min_series_weight
            or member.model.has_quantiles
        )

    def add_members(self, members: tuple[EnsembleMember, ...]) -> Portfolio:
        weights = {member: np.full_like(self.series_weights, member.weight) for member in members}
        return replace(self, prior_weights=self.prior_weights | weights)

    def select_members(self, members: list[EnsembleMember]) -> Portfolio:
        return replace(self, prior_weights={member: self.prior_weights[member] for member in members})


def select_portfolio(panel: Panel, objective: Objective, effort: Effort) -> Portfolio:
    portfolio = build_candidate_portfolio(panel, objective, effort)
    return portfolio.select_members(
        [
            member
            for member, weights in portfolio.prior_weights.items()
            if portfolio.is_worth_fitting(member, weights, MIN_SERIES_WEIGHT)
        ]
    )


def build_candidate_portfolio(panel: Panel, objective: Objective, effort: Effort) -> Portfolio:
    statistics = get_panel_statistics(panel)
    candidates = list(iter_candidates(statistics, objective, is_quick=effort == "quick"))
    selection_reason = _describe_patterns(statistics)
    if effort != "quick" and (pretrained := create_pretrained_candidate(statistics, panel.horizon)):
        if find_model_file():
            candidates.append(pretrained)
        else:
            selection_reason += f" {MISSING_MODEL_SENTENCE}"
    weights = np.array([_compute_prior_weights(candidate, statistics) for candidate in candidates])
    weights /= weights.sum(axis=0)
    prior_weights = {
        replace(candidate.member, weight=float(panel_weight)): member_weights
        for candidate, member_weights, panel_weight in zip(
            candidates, weights, weights @ statistics.series_weights, strict=True
        )
    }
    return Portfolio(selection_reason, prior_weights, statistics.series_weights)


def _compute_prior_weights(candidate: Candidate, statistics: PanelStatistics) -> Floats:
    weights = np.full(statistics.series_count, float(candidate.member.weight))
    for pattern in candidate.unexpressed_patterns:
        weights *= np.exp(-PENALTIES[pattern] * statistics.strengths[pattern])
    if required := candidate.required_pattern:
        # One series measures its own pattern poorly, so the panel's counts as much.
        strengths = (statistics.strengths[required] + statistics.compute_mean_strength(required)) / 2
        weights *= np.minimum(strengths / FULL_PATTERN_STRENGTH, 1) ** 2
    return weights + 1e-9


def _describe_patterns(statistics: PanelStatistics) -> str:
    labels = [
        pattern.label
        for pattern in Pattern
        if statistics.compute_mean_strength(pattern) >= MIN_REPORTED_STRENGTH
    ]
    if not labels:
        return "It found no strong pattern beyond the level."
    *first_labels, last_label = labels
    return f"It found {' and '.join(filter(None, [', '.join(first_labels), last_label]))}."
