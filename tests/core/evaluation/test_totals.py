import numpy as np

from core.evaluation.totals import build_totals_panel
from tests.helpers import make_panel


def test_build_totals_panel_with_missing_value_fills_it_forward():
    panel = make_panel([[5, 5, np.nan, 5], [np.nan, 2, 2, 2]], 1)
    assert build_totals_panel(panel, panel.levels).values.tolist() == [[5, 7, 7, 7]]
