"""The negative binomial distribution of a slow seller's sales, in whole units."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import (
    Bools,
    Floats,
    compute_observed_mean,
    count_observed,
    divide_safely,
    has_whole_values,
)
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import count_recent_periods

# A slow seller has whole units, and no sale in at least this share of its recent periods.
MIN_ZERO_SHARE = 0.6
# Larger means are not rare sales, but a season or a launch, whose uncertainty is that of the level.
MAX_MEAN = 10
# A median or a forecast on the log scale is below the mean, which is at least this share of the recent one.
MIN_MEAN_SHARE = 0.5
MIN_DISPERSION = 1.01
MAX_DISPERSION = 200


@dataclass(frozen=True, eq=False)
class CountDistribution:
    # Series × horizon. The other fields have one value for each of its cells that is set.
    cell_mask: Bools
    means: Floats
    # The ratio of the variance to the mean, which is 1 for a Poisson distribution.
    dispersions: Floats

    @classmethod
    def build_from_sample(cls, sample: CalibrationSample, season_length: int) -> CountDistribution:
        history = sample.history[:, -count_recent_periods(1, season_length) :]
        recent_means = compute_observed_mean(history, default=0)[:, None]
        is_slow = (
            (np.count_nonzero(history == 0, axis=1) >= MIN_ZERO_SHARE * count_observed(history))
            & has_whole_values(history)
            & ~(history < 0).any(axis=1)
            & (sample.window_length == 1)
        )
        means = np.maximum(sample.forecast, MIN_MEAN_SHARE * recent_means)
        cell_mask = is_slow[:, None] & (recent_means > 0) & (means <= MAX_MEAN)
        variances = compute_observed_mean((history - recent_means) ** 2)[:, None]
        dispersions = divide_safely(variances, recent_means, 1).clip(MIN_DISPERSION, MAX_DISPERSION)
        return cls(
            cell_mask,
            means[cell_mask].astype(float),
            np.broadcast_to(dispersions, means.shape)[cell_mask].astype(float),
        )

    def compute_quantiles(self, probability: float) -> Floats:
        """Sum the masses of 0, 1, 2 and so on. For small counts this is many times as fast as SciPy's search."""
        quantiles = np.zeros(len(self.means))
        indices = np.arange(len(self.means))
        shapes = self.means / (self.dispersions - 1)
        masses = cumulative_masses = self.dispersions**-shapes
        count = 0
        while (is_below := cumulative_masses < probability).any():
            indices = indices[is_below]
            masses = (
                masses[is_below]
                * (shapes[indices] + count)
                / (count + 1)
                * (1 - 1 / self.dispersions[indices])
            )
            cumulative_masses = cumulative_masses[is_below] + masses
            count += 1
            quantiles[indices] = count
        return quantiles
