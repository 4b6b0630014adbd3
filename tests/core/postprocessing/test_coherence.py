import numpy as np
import pytest

from core.postprocessing.coherence import clip_to_part_bounds, find_parent_indices
from core.timeseries.hierarchy import Level

QUANTILES = {"lower_80": 0.1, "upper_80": 0.9}


def clip_total(total_bounds, part_forecast, part_bounds):
    def build_bounds(pairs):
        return dict(zip(QUANTILES, np.array(pairs, float).T[:, :, None], strict=True))

    bounds = clip_to_part_bounds(
        build_bounds([total_bounds]),
        build_bounds(part_bounds),
        np.array(part_forecast, float)[:, None],
        np.zeros(len(part_forecast), int),
        QUANTILES,
    )
    return [bound.item() for bound in bounds.values()]


@pytest.mark.parametrize(
    ("total_bounds", "expected"),
    [((149, 151), [140, 170]), ((100, 200), [135, 178]), ((138, 172), [138, 172])],
)
def test_clip_to_part_bounds_limits_total_to_between_widest_part_and_sum(total_bounds, expected):
    assert clip_total(total_bounds, [100, 50], [(90, 120), (45, 58)]) == expected


def test_clip_to_part_bounds_with_intermittent_parts_does_not_narrow_total():
    assert clip_total((0, 4), [0.5, 0.5], [(0, 1), (0, 1)]) == [0, 4]


def test_clip_to_part_bounds_with_one_part_returns_its_bounds():
    assert clip_total((0, 4), [0.5], [(0, 1)]) == [0, 1]


def test_find_parent_indices_accepts_only_finer_nested_levels():
    region = Level(("region",), np.array([0, 0, 0, 0, 1, 1]))
    shop = Level(("shop",), np.array([2, 2, 0, 0, 1, 1]))
    item = Level(("item",), np.array([0, 1, 2, 0, 1, 2]))
    assert find_parent_indices(region, shop).tolist() == [0, 1, 0]
    assert find_parent_indices(region, item) is None
    assert find_parent_indices(region, region) is None
