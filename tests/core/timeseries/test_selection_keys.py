import numpy as np
import pytest

from core.timeseries.hierarchy import Selection
from tests.helpers import generate_shop_sales, load_directory, write_csv_files


@pytest.fixture
def panel(tmp_path):
    return load_directory(write_csv_files(tmp_path, sales=generate_shop_sales())).panel


@pytest.mark.parametrize("selection", [Selection(), Selection(None, 1), Selection(("shop",), 0)])
def test_selection_key_finds_the_same_name_in_a_reordered_panel(panel, selection):
    reordered = panel.select_series(np.arange(panel.series_count)[::-1])
    resolved = reordered.find_selection(panel.get_selection_key(selection))
    assert reordered.format_selection_name(resolved) == panel.format_selection_name(selection)


def test_selection_key_of_a_removed_series_finds_the_total(panel):
    key = panel.get_selection_key(Selection(None, 0))
    assert panel.select_series(np.arange(1, panel.series_count)).find_selection(key) == Selection()
