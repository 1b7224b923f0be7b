"""Rows that are picked from a table keep their numbers, which errors quote."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bayesnb.inputs.table import ArrayTable


@pytest.mark.parametrize(
    "which",
    [np.array([3, 0, -1]), np.arange(100) % 3 == 0, np.array([99], np.uint8), np.array([], int)],
)
def test_picked_rows_keep_their_numbers(which):
    table = ArrayTable(np.arange(600)[:, None], ["number"]).rows(slice(300, None, 3))
    picked = table.rows(which)
    assert_array_equal(picked.index, picked.cells[:, 0])


def test_picking_a_few_rows_takes_no_memory_for_the_others():
    table = ArrayTable(np.zeros((1_000_000, 1)), ["x"])
    tracemalloc.start()
    table.rows(np.array([5, 7]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
