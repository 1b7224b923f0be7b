"""Count, mean and sum of squared deviations: centred, mergeable, and always float64."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesnb.families.protocol.statistics import Statistics
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.kernels import numba_loops_for, readonly

VARIANCE_FLOOR = 1e-9  # of a column's own variance


@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """The moments of the cells that are present, each of shape (classes, columns)."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, cells: Table, y: Labels) -> "Moments":
        found = _in_one_pass(cells, y)
        return cls._in_numpy(cells, y) if found is None else found[0]

    @classmethod
    def _in_numpy(cls, cells: Table, y: Labels) -> "Moments":
        x = cells.floats()
        cells.reject(x, lambda x: np.abs(x) > 1e140, "its square would overflow, so rescale it")
        present = ~np.isnan(x)
        # Any value of the class serves as its shift, and leaves a constant column exactly zero.
        shift = np.zeros((len(y.classes), cells.width))
        rows, columns = np.nonzero(present)
        shift[y.codes[rows], columns] = x[present]
        deviation = np.where(present, x - shift[y.codes], 0)
        return cls._from_shifted(shift, y.sum(present), y.sum(deviation), y.sum(deviation**2))

    @classmethod
    def _from_shifted(
        cls, shift: np.ndarray, count: np.ndarray, total: np.ndarray, squares: np.ndarray
    ) -> "Moments":
        excess = ratio(total, count)
        return Moments(count.copy(), shift + excess, np.maximum(squares - total * excess, 0))

    def merge(self, other: "Moments") -> "Moments":
        # Chan, Golub and LeVeque (1979), Updating formulae and a pairwise algorithm for computing
        # sample variances.
        count = self.count + other.count
        gap = other.mean - self.mean
        share = ratio(other.count, count)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return Moments(count, self.mean + gap * share, squares)

    def only(self, columns: np.ndarray) -> "Moments":
        return Moments(self.count[:, columns], self.mean[:, columns], self.squares[:, columns])

    def reorder_columns(self, order: np.ndarray) -> "Moments":
        return self.only(order)

    def without(self, x: np.ndarray, y: Labels) -> tuple["Moments", np.ndarray]:
        """Return each row's own class less that row, and whether its columns still vary.

        All have shape (rows, columns).
        """
        weight = np.where(np.isnan(x), 0, y.left_out[:, None])
        of_label = Moments(self.count[y.codes], self.mean[y.codes], self.squares[y.codes])
        pooled = self.pooled
        varies = pooled.less(x, weight).squares > 1e-13 * pooled.squares
        return of_label.less(x, weight), varies

    def less(self, x: np.ndarray, weight: np.ndarray) -> "Moments":
        count = self.count - weight
        count = np.where(count > 1e-12 * self.count, count, 0)
        gap = np.where(weight > 0, x - self.mean, 0)
        share = ratio(weight, count)
        squares = np.where(count > 0, self.squares - gap**2 * self.count * share, 0)
        return Moments(count, self.mean - gap * share, np.maximum(squares, 0))

    @property
    def pooled(self) -> "Moments":
        """The moments of all classes together, each of shape (columns,)."""
        count = self.count.sum(axis=0)
        shift = np.take_along_axis(self.mean, self.count.argmax(axis=0)[None], axis=0)[0]
        mean = shift + ratio((self.count * (self.mean - shift)).sum(axis=0), count)
        squares = (self.squares + self.count * (self.mean - mean) ** 2).sum(axis=0)
        return Moments(count, mean, squares)

    @property
    def varies(self) -> np.ndarray:
        return self.pooled.squares > 0

    @property
    def total_variance(self) -> np.ndarray:
        """Each column's variance; a token one if it is constant, so that densities exist."""
        pooled = self.pooled
        token = (1e-6 * np.maximum(np.abs(pooled.mean), 1)) ** 2
        return np.where(pooled.squares > 0, ratio(pooled.squares, pooled.count), token)

    @property
    def within_variance(self) -> np.ndarray:
        """Each column's variance within classes, or a share of its total if they show none."""
        # Fractional weights can give a class a spread from less than two rows' worth.
        freedom = np.maximum(self.count - 1, (self.squares > 0) * self.count / 2).sum(axis=0)
        squares = self.squares.sum(axis=0)
        total = self.total_variance
        return np.where(squares > 1e-24 * total, ratio(squares, freedom), total / (freedom + 1))

    def maximum_likelihood(self, shared_variance: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return means and floored variances. A class without cells takes the pooled ones."""
        seen = self.count > 0
        total = self.total_variance
        if shared_variance:
            variance = np.broadcast_to(ratio(self.squares.sum(0), self.count.sum(0)), seen.shape)
        else:
            variance = np.where(seen, ratio(self.squares, self.count), total)
        mean = np.where(seen, self.mean, self.pooled.mean)
        return mean, np.maximum(variance, VARIANCE_FLOOR * total)


@dataclass(frozen=True, eq=False)
class MomentsWithRange(Moments):
    """Moments with the `lowest` and the `highest` value of each column, in any class."""

    lowest: np.ndarray
    highest: np.ndarray

    shared: ClassVar = ("lowest", "highest")

    @classmethod
    def of(cls, cells: Table, y: Labels) -> "MomentsWithRange":
        if (found := _in_one_pass(cells, y)) is not None:
            moments, (lowest, highest) = found
        else:
            moments = cls._in_numpy(cells, y)
            x = cells.floats()[y.weights > 0]
            lowest = np.fmin.reduce(x, initial=np.nan)
            highest = np.fmax.reduce(x, initial=np.nan)
        return cls(moments.count, moments.mean, moments.squares, lowest, highest)

    def merge(self, other: Moments) -> Any:
        both = super().merge(other)
        if not isinstance(other, MomentsWithRange):
            return both
        lowest = np.fmin(self.lowest, other.lowest)
        highest = np.fmax(self.highest, other.highest)
        return MomentsWithRange(both.count, both.mean, both.squares, lowest, highest)

    def reorder_columns(self, order: np.ndarray) -> Any:
        moved = self.only(order)
        ends = self.lowest[order], self.highest[order]
        return MomentsWithRange(moved.count, moved.mean, moved.squares, *ends)

    @property
    def piled(self) -> np.ndarray:
        """From 0 to 1, how plainly each column's values are piled against one of its ends.

        They are if a large class has its mean within a standard deviation of that end, as where
        most amounts are zero. No normal distribution looks like that.
        """
        sd = np.sqrt(ratio(self.squares, self.count))
        room = np.minimum(self.mean - self.lowest, self.highest - self.mean)
        is_large = self.count >= self.count.sum(axis=0) / (2 * (self.count > 0).sum(axis=0).clip(1))
        is_tied = sd**2 <= VARIANCE_FLOOR * self.total_variance
        z = np.where(is_large & ~is_tied & (room >= 0), ratio(room, sd), np.inf)
        return ((0.95 - z.min(axis=0)) / 0.1).clip(0, 1)


def _in_one_pass(cells: Table, y: Labels) -> tuple[Moments, np.ndarray] | None:
    """Return the moments and the two ends of each column, or `None` if NumPy should find them."""
    if not (loops := numba_loops_for(len(cells) * cells.width, "normal")):
        return None
    sums = np.zeros((len(y.classes), 4, cells.width))
    ends = np.repeat([[np.inf], [-np.inf]], cells.width, axis=1)
    x = readonly(cells.numbers())
    loops.shifted_sums(x, readonly(y.codes), readonly(y.weights), sums, ends)
    if not np.isfinite(sums).all():
        return None
    return Moments._from_shifted(*sums.swapaxes(0, 1)), np.where(np.isinf(ends), np.nan, ends)


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """Return `top / bottom`, and zero where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)
