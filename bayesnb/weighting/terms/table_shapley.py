"""Exact Shapley values of a function that is given as a table."""

from itertools import combinations
from math import comb

import numpy as np


def table_shapley(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Share `values` (classes, *cells) among the axes, in an array (axes, classes, *cells).

    Some axes are worth the mean value of the `rows` that agree with a cell on them. The mean of
    all rows is shared equally.

    >>> both = np.array([[[0.0, 0.0], [0.0, 4.0]]])
    >>> table_shapley(both, np.ones((2, 2)))[:, 0, 1, 1]
    array([2., 2.])
    """
    width = rows.ndim
    rows = rows[None] + 1e-9
    weighted = values * rows
    shares = np.zeros((width, *values.shape))
    for size in range(width + 1):
        # The share of all orders in which a given axis completes these, or comes next.
        completing = 1 / (size * comb(width, size)) if size else 0
        next_up = 1 / ((width - size) * comb(width, size)) if 0 < size < width else 0
        for known in combinations(range(width), size):
            rest = tuple(axis + 1 for axis in range(width) if axis not in known)
            worth = weighted.sum(rest, keepdims=True) / rows.sum(rest, keepdims=True)
            for axis in range(width):
                shares[axis] += (completing if axis in known else -next_up) * worth
    return shares
