"""Count, mean and scatter matrix of the rows that have all of their cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.families.base import Statistics
from bayesnb.families.moments import Moments, ratio
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.limits import MAX_JOINT_COLUMNS, require_room


@dataclass(frozen=True, eq=False)
class Scatter(Statistics):
    """Shapes are (classes,), (classes, columns) and (classes, columns, columns).

    `margins` are the moments of each column by itself, from all of its cells.
    """

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    margins: Moments

    @classmethod
    def of(cls, cells: Table, y: Labels) -> Self:
        classes, width = len(y.classes), cells.width
        way_out = "give it fewer columns at a time, or use Gaussian()"
        if width > MAX_JOINT_COLUMNS:
            raise ValueError(
                f"MultivariateGaussian has {width:,} columns, over the limit of "
                f"{MAX_JOINT_COLUMNS:,}; {way_out}"
            )
        # The posterior and its factors take several arrays of this size.
        require_room(
            8 * classes * width**2, f"{classes:,} covariances of {width:,} columns", way_out
        )
        margins, x = Moments.of(cells, y), cells.numbers()
        complete = ~np.isnan(x).any(axis=1)
        count = np.bincount(y.codes, y.weights * complete, classes)
        mean, squares = np.zeros((classes, width)), np.zeros((classes, width, width))
        for k in np.flatnonzero(count):
            rows = np.flatnonzero(complete & (y.codes == k))
            deviation, weights = x[rows] - margins.mean[k], y.weights[rows]
            excess = weights @ deviation / count[k]
            deviation -= excess
            deviation *= np.sqrt(weights)[:, None]
            mean[k], squares[k] = margins.mean[k] + excess, deviation.T @ deviation
        return cls(count, mean, squares, margins)

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        gap, share = other.mean - self.mean, ratio(other.count, count)
        squares = self.squares + other.squares + outer(gap, self.count * share)
        mean = self.mean + gap * share[:, None]
        return type(self)(count, mean, squares, self.margins.merge(other.margins))


def outer(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each vector's outer product with itself, times its weight."""
    return weights[:, None, None] * vectors[:, :, None] * vectors[:, None, :]
