import pytest

from core.common.processes import map_in_processes
from core.common.progress import Progress


@pytest.mark.slow
def test_map_in_processes_with_several_items_returns_results_in_order():
    assert map_in_processes(pow, 2, range(5), Progress()) == [1, 2, 4, 8, 16]


def test_map_in_processes_with_failing_item_raises_its_exception():
    with pytest.raises(ZeroDivisionError):
        map_in_processes(divmod, 1, [1, 0], Progress())
