import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ontal_models.backbones.cpu_teams import CpuTeams


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_rows_come_back_in_order_from_teams_of_one_thread(rows):
    usual, callers = torch.get_num_threads(), {}

    def function(first, second):
        callers[threading.current_thread()] = torch.get_num_threads()
        return first + second, first

    first, second = torch.randn(2, rows, 4)
    torch.testing.assert_close(CpuTeams(3).run(function, first, second), (first + second, first))
    if rows < 3:
        assert callers == {threading.current_thread(): usual}
    else:
        assert threading.current_thread() not in callers
        assert set(callers.values()) == {1}
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(torch.get_num_threads).result() == usual
