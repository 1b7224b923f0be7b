"""How the joint mixture sees a table: as scores that are about normal, and as levels.

Data is floats of shape (rows, columns): a number as it is, a level as its position in its column,
and NaN for a gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesnb.families.joint.margin import MIN_ROWS, Margin
from bayesnb.inputs.column_types import holds_numbers
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import Level, factorize, in_order, offsets, positions_in
from bayesnb.inputs.table import Table
from bayesnb.records import Record

_FEW_VALUES = 5  # a column of numbers with no more is one of levels
# A map that is half normal score tames skew, but bends a column whose classes lie far apart.
_LINEAR_SHARES = (0.5, 1.0)
_ROWS_PER_BIN = 15
_MAX_BINS = 3
_POINTS_PER_BIN = 8  # that stand for a bin in a mean or a median
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True, eq=False)
class Spike(Record):
    """A column of which most cells hold one `value`, as with amounts that are mostly zero.

    It is a hurdle: the first level is that value, and the other values fall into so many `bins`,
    which are equal slices of their `margin`. Within a bin, all rows have the same density.
    """

    value: float
    margin: Margin
    bins: int

    def to_levels(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels of some numbers, and their log densities within those levels."""
        scores, log_jacobian = self.margin.to_scores(x)
        levels = 1 + np.minimum(np.floor(ndtr(scores) * self.bins), self.bins - 1)
        log_density = np.log(self.bins) - scores**2 / 2 - _LOG_ROOT_TWO_PI + log_jacobian
        is_spike = x == self.value
        return np.where(is_spike, 0, levels), np.where(is_spike, 0, log_density)

    def from_levels(self, levels: np.ndarray, within: np.ndarray) -> np.ndarray:
        """Return the numbers at the quantiles `within` some levels."""
        scores = ndtri((np.maximum(levels - 1, 0) + within) / self.bins)
        return np.where(
            levels == 0, self.value, self.margin.as_cells(self.margin.from_scores(scores))
        )

    def support(self) -> tuple[np.ndarray, np.ndarray]:
        """Return rising numbers, and their probabilities in each level, as (numbers, levels)."""
        levels = np.repeat(np.arange(self.bins + 1), _POINTS_PER_BIN)
        within = np.resize(np.arange(_POINTS_PER_BIN) + 0.5, len(levels)) / _POINTS_PER_BIN
        values = self.from_levels(levels, within)
        order = np.argsort(values, kind="stable")
        return values[order], np.eye(self.bins + 1)[levels[order]] / _POINTS_PER_BIN


class Coded(NamedTuple):
    """Rows as the components see them.

    `scores` are NaN where missing. `codes` number the levels of all columns end to end, and are -1
    where missing. `log_jacobian` turns a row's density into one in the data's units.
    """

    scores: np.ndarray
    codes: np.ndarray
    log_jacobian: np.ndarray


@dataclass(frozen=True, eq=False)
class Coding(Record):
    """Each column has `levels`, or a `Margin` or a `Spike` among the `maps`, or has no cells.

    The components hold the columns at the positions `scored` as scores, and those at `levelled` as
    levels. Both are in an order that follows from the cells, and not from the table's layout.
    """

    levels: tuple[tuple[Level, ...], ...]
    maps: tuple[Margin | Spike | None, ...]
    scored: np.ndarray
    levelled: np.ndarray

    @classmethod
    def of(cls, cells: Table, y: Labels) -> Self:
        """Fit the coding, with the columns in the order of the table."""
        levels: list[tuple[Level, ...]] = []
        maps = []
        for position in range(cells.width):
            found = None
            if holds_numbers(cells.column(position)):
                found = _map_of(cells.columns(np.array([position])).floats()[:, 0], y)
            levels.append(() if found else in_order(factorize(cells, position)[1]))
            maps.append(found)
        is_scored = np.array([isinstance(each, Margin) for each in maps])
        is_used = np.array([bool(a or b) for a, b in zip(levels, maps, strict=True)])
        scored = np.flatnonzero(is_scored)
        levelled = np.flatnonzero(is_used & ~is_scored)
        return cls(tuple(levels), tuple(maps), scored, levelled)

    @property
    def sizes(self) -> np.ndarray:
        """How many levels each of the `levelled` columns has."""
        sizes = []
        for position in self.levelled:
            spike = self.maps[position]
            sizes.append(spike.bins + 1 if isinstance(spike, Spike) else len(self.levels[position]))
        return np.array(sizes, int)

    @property
    def numbers(self) -> list[int]:
        """The positions of all columns of numbers."""
        return [position for position, each in enumerate(self.maps) if each is not None]

    @property
    def margins(self) -> list[Margin]:
        """The margins of the `scored` columns."""
        return [each for j in self.scored if isinstance(each := self.maps[j], Margin)]

    def spans(self) -> Iterator[tuple[int, slice, Spike | None]]:
        """Yield each levelled column's position, the span of its codes, and any spike of it."""
        sizes = self.sizes
        for position, start, size in zip(self.levelled, offsets(sizes), sizes, strict=True):
            spike = self.maps[position]
            yield position, slice(start, start + size), spike if isinstance(spike, Spike) else None

    def encode(self, cells: Table) -> np.ndarray:
        data = np.full((cells.width, len(cells)), np.nan).T
        if numbers := self.numbers:
            data[:, numbers] = cells.columns(np.array(numbers)).floats()
        for position, known in enumerate(self.levels):
            if known:
                codes, seen = factorize(cells, position)
                places = np.append(positions_in(known, seen, 0), -1)
                data[:, position] = np.where(places < 0, np.nan, places)[codes]
        return data

    def decode(self, data: np.ndarray) -> pd.DataFrame:
        columns = {}
        for position, known in enumerate(self.levels):
            column = data[:, position]
            if known:
                column = np.array([*known, None], object)[np.nan_to_num(column, nan=-1).astype(int)]
            columns[position] = column
        return pd.DataFrame(columns).infer_objects()

    def split(self, data: np.ndarray) -> Coded:
        """Turn data into scores and codes."""
        scores = np.empty((len(data), len(self.scored)))
        codes = np.empty((len(data), len(self.levelled)), np.int32)
        log_jacobian = np.zeros(len(data))
        for j, (position, margin) in enumerate(zip(self.scored, self.margins, strict=True)):
            scores[:, j], of_column = margin.to_scores(data[:, position])
            log_jacobian += np.where(np.isnan(scores[:, j]), 0, of_column)
        for j, (position, span, spike) in enumerate(self.spans()):
            levels = data[:, position]
            if spike is not None:
                levels, of_column = spike.to_levels(levels)
                log_jacobian += np.where(np.isnan(levels), 0, of_column)
            codes[:, j] = np.where(np.isnan(levels), -1, levels + span.start)
        return Coded(scores, codes, log_jacobian)

    def join(self, scores: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn the scores and codes of complete rows into data."""
        data = np.full((len(scores), len(self.levels)), np.nan)
        for j, (position, margin) in enumerate(zip(self.scored, self.margins, strict=True)):
            data[:, position] = margin.as_cells(margin.from_scores(scores[:, j]))
        for j, (position, span, spike) in enumerate(self.spans()):
            levels = codes[:, j] - span.start
            if spike is not None:
                levels = spike.from_levels(levels, rng.uniform(1e-9, 1 - 1e-9, len(levels)))
            data[:, position] = levels
        return data


def _map_of(x: np.ndarray, y: Labels) -> Margin | Spike | None:
    """Return the map of a column of numbers, or `None` if its few values are levels."""
    present = ~np.isnan(x)
    values, places = np.unique(x[present], return_inverse=True)
    count = np.bincount(places, y.weights[present])
    # Values that were seen only once promise further ones (Good, 1953).
    if len(values) <= _FEW_VALUES and ((count < 2).sum() <= 1 or len(values) < 2):
        return None
    is_rest = np.arange(len(values)) != count.argmax()
    rest = count[is_rest].sum()
    if rest >= count.max() or rest < MIN_ROWS:
        margins = [Margin.of(values, count, share) for share in _LINEAR_SHARES]
        return max(margins, key=partial(_normality, x[present], y.rows(np.flatnonzero(present))))
    margin = Margin.of(values[is_rest], count[is_rest], linear_share=0.05)
    bins = int(np.clip(rest // _ROWS_PER_BIN, 1, _MAX_BINS))
    return Spike(float(values[count.argmax()]), margin, bins)


def _normality(x: np.ndarray, y: Labels, margin: Margin) -> float:
    """Return the mean log density of a column, if its scores were normal within each class."""
    scores, log_jacobian = margin.to_scores(x)
    mean = np.bincount(y.codes, y.weights * scores, len(y.classes)) / np.maximum(y.count, 1e-300)
    squares = (scores - mean[y.codes]) ** 2
    pooled = np.average(squares, weights=y.weights) + 1e-12
    sums = np.bincount(y.codes, y.weights * squares, len(y.classes))
    variance = ((sums + MIN_ROWS * pooled) / (y.count + MIN_ROWS))[y.codes]
    log_density = log_jacobian - (np.log(variance) + squares / variance) / 2
    return round(np.average(log_density, weights=y.weights), 9)  # rounding decides no tie
