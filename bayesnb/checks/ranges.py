"""New rows against the training rows: numbers far out of range, and columns that were empty."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, betaincinv

from bayesnb.families.protocol.description import Description
from bayesnb.families.shared.moments import ratio
from bayesnb.inputs.schema import likewise
from bayesnb.inputs.table import FrameTable, Positions, Table
from bayesnb.model.fitted import Model
from bayesnb.model.histograms import Histograms
from bayesnb.notices import Finding
from bayesnb.records import once_per_record

_ROWS = 100  # that are examined
_CELLS = 100_000
_FALSE_ALARMS = 0.002
_MIN_DISTANCE = 4.0
_MARGIN = 0.25  # of the training range, by which a far value lies outside it
_SMALL_SHARE = 0.125  # of the nonzero training values, which count as the small ones
_TINY = 0.1  # of a small value
_MIN_ROWS_TO_RULE_OUT = 50  # that must lack a tiny value before a single one is surprising


class Ranges(NamedTuple):
    """Where the training values lay, in the numeric `columns` that varied.

    The class means lie within `reach` of a `centre`, and no class has a larger `spread`. All three
    are of the logarithm in the columns that are `logged`. The `lowest` and `highest` values are
    NaN where they are not known, and are `exact` unless they are those of a sample. The `empty`
    columns had no values. A value is `tiny` if its size is below that, which is NaN if unknown.
    """

    columns: Positions
    centre: np.ndarray
    reach: np.ndarray
    spread: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    exact: np.ndarray
    logged: np.ndarray
    empty: list[int]
    tiny: np.ndarray

    @property
    def size(self) -> np.ndarray:
        """The size of a typical value in each column."""
        typical = np.hypot(self.centre, self.spread)
        typical[self.logged] = np.exp(self.centre[self.logged])
        return typical


class _Extent(NamedTuple):
    """For each column of a block, the ends of the class means, and as in `Ranges`."""

    lowest_mean: np.ndarray
    highest_mean: np.ndarray
    spread: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    exact: np.ndarray


@once_per_record
def training_ranges(model: Model) -> Ranges:
    known = _known_extremes(model)
    parts = [np.empty((8, 0))]
    empty = []
    for block in model.blocks:
        if not block.reads_values or block.holds_documents:
            continue
        described = block.description
        positions = np.asarray(block.columns)
        if (extent := _extent(described, *known[:, positions])) is None:
            continue
        is_logged = np.full(len(positions), described.scale is np.log)
        parts.append(np.array([positions, is_logged, *extent])[:, extent.spread > 0])
        empty += positions[~(extent.lowest_mean <= extent.highest_mean)].tolist()

    positions, is_logged, *fields = np.hstack(parts)
    extent = _Extent(*fields)
    columns: Positions = positions.astype(int)
    if len(columns) and (np.diff(columns) == 1).all():
        columns = range(columns[0], columns[-1] + 1)
    nearest_to_zero = np.maximum(extent.lowest, -extent.highest)
    return Ranges(
        columns=columns,
        centre=(extent.highest_mean + extent.lowest_mean) / 2,
        reach=(extent.highest_mean - extent.lowest_mean) / 2,
        spread=extent.spread,
        lowest=extent.lowest,
        highest=extent.highest,
        exact=extent.exact > 0,
        logged=np.flatnonzero(is_logged),
        empty=empty,
        tiny=np.fmax(_TINY * _small_sizes(model)[columns], nearest_to_zero / 4),
    )


def _small_sizes(model: Model) -> np.ndarray:
    """Return for each column a size that few of its nonzero values are under, in any class."""
    sizes = np.full(len(model.specification.schema.names), np.nan)
    if model.training is None or model.training.profile is None:
        return sizes
    histograms = model.training.profile.histograms
    sizes[histograms.columns] = _low_quantile_of_size(histograms)
    for block in model.blocks:
        if not block.reads_values or block.holds_documents:
            continue
        described = block.description
        if (moments := described.moments) is not None and described.scale in (None, np.log):
            by_class = np.sqrt(moments.mean**2 + ratio(moments.squares, moments.count))
            if described.scale is np.log:
                by_class = np.exp(moments.mean)
            smallest = np.where((moments.count > 0) & (by_class > 0), by_class, np.inf).min(axis=0)
            sizes[block.columns] = np.minimum(sizes[block.columns], smallest)
    return np.where(np.isfinite(sizes), sizes, np.nan)


def _low_quantile_of_size(histograms: Histograms) -> np.ndarray:
    """Bound a low quantile of the absolute values, by putting each at its bin's end nearest 0."""
    ends = np.c_[histograms.lowest, histograms.edges, histograms.highest]
    nearest = np.maximum(ends[:, :-1], -ends[:, 1:]).clip(0)
    count = histograms.count[..., :-1].sum(axis=0)
    order = np.argsort(nearest, axis=1)
    below = np.take_along_axis(count, order, axis=1).cumsum(axis=1)
    reached = below > _SMALL_SHARE * below[:, -1:]
    return np.where(reached, np.sort(nearest, axis=1), np.inf).min(axis=1, initial=np.inf)


def _known_extremes(model: Model) -> np.ndarray:
    """Return three rows: each column's lowest value, its highest, and 1 if they are exact."""
    extremes = np.full((3, len(model.specification.schema.names)), np.nan)
    if model.training is not None and model.training.profile is not None:
        histograms = model.training.profile.histograms
        extremes[0, histograms.columns] = histograms.lowest
        extremes[1, histograms.columns] = histograms.highest
        extremes[2, histograms.columns] = histograms.exact
    return extremes


def _extent(
    described: Description, lowest: np.ndarray, highest: np.ndarray, exact: np.ndarray
) -> _Extent | None:
    if described.bounds is not None:
        lowest, highest = described.bounds
        spread = np.where(highest > lowest, highest - lowest, 0) / 4
        return _Extent(lowest, highest, spread, lowest, highest, np.ones(len(lowest)))
    if (moments := described.moments) is None or described.scale not in (None, np.log):
        return None
    count = moments.count
    lowest_mean = np.where(count > 0, moments.mean, np.inf).min(axis=0)
    highest_mean = np.where(count > 0, moments.mean, -np.inf).max(axis=0)
    sd = np.sqrt(ratio(moments.squares, np.maximum(count - 1, count / 2)))
    # Classes of a row or two show little of their spread, which their distance then stands in for.
    distance = np.where(highest_mean > lowest_mean, highest_mean - lowest_mean, 0)
    spread = np.maximum(sd.max(axis=0), distance / (1 + count.max(axis=0)))
    if described.scale is None and not (exact == 1).all():
        lowest, highest = _with_rare_values(moments.pooled, lowest, highest)
    return _Extent(lowest_mean, highest_mean, spread, lowest, highest, exact)


def _with_rare_values(
    pooled: Any, lowest: np.ndarray, highest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Widen the extremes to what the moments of all rows prove, which a sample may have missed.

    If no value is below `m`, one is at least `mean + variance / (mean - m)` (Bhatia and Davis,
    2000). For a flag, that is its 1, and a flag is known by its moments even without a sample.
    """
    variance = ratio(pooled.squares, pooled.count)
    is_flag = np.isclose(variance, pooled.mean * (1 - pooled.mean), rtol=1e-6, atol=0)
    lowest = np.where(is_flag, np.fmin(lowest, 0), lowest)
    highest = np.where(is_flag, np.fmax(highest, 1), highest)
    proven = pooled.mean + ratio(variance, pooled.mean)
    return lowest, np.where((lowest == 0) & ~is_flag, np.fmax(highest, proven), highest)


@lru_cache(maxsize=256)
def _far(rows: int, columns: int) -> float:
    """Return the distance in standard deviations that most of these rows are unlikely to reach.

    It holds in every column and under any distribution, by Chebyshev's inequality.
    """
    most = rows // 2 + 1
    return max(betaincinv(most, rows - most + 1, _FALSE_ALARMS / columns) ** -0.5, _MIN_DISTANCE)


def without_empty(model: Model, table: Table) -> Table:
    """Return an aligned `table` without whatever it has in the columns that training had empty."""
    if (empty := training_ranges(model).empty) and isinstance(table, FrameTable):
        return table.with_columns(empty, np.full((len(table), len(empty)), np.nan))
    return table


def out_of_range(model: Model, table: Table) -> Iterator[Finding]:
    """Find the columns in which most values are far outside the training range, or far smaller."""
    ranges = training_ranges(model)
    if not len(ranges.columns) or not len(table):
        return
    step = len(table) // min(_ROWS, max(_CELLS // len(ranges.columns), 5)) + 1
    cells = (table if step == 1 else table.rows(slice(None, None, step))).columns(ranges.columns)
    try:
        given = cells.numbers()
    except ValueError:  # prediction reports the first such cell, which may not be among these
        return
    far = _far_cells(ranges, given)
    tiny = _tiny_cells(ranges, given, model.count)
    # Every prediction comes here, and on one row `count_nonzero` is quicker than `any`.
    if not np.count_nonzero(far | tiny):
        return

    tiny &= ~far.any(axis=0)
    advice = "check the unit and the decimal mark, since such probabilities are extrapolations"
    for faulty, fault in ((far, "far outside"), (tiny, "far smaller than is usual in")):
        if not faulty.any():
            continue
        columns = np.flatnonzero(faulty.any(axis=0)).tolist()
        first = columns[0]
        names = tuple(cells.names[j] for j in columns)
        message = (
            f"column {names[0]!r} is mostly {fault} its training range"
            f"{_range_in_words(ranges, first)}{likewise(names[1:])}, with values such as "
            f"{given[faulty[:, first], first][0]:g}"
        )
        yield Finding("out-of-range", message, names, advice)


def _far_cells(ranges: Ranges, given: np.ndarray) -> np.ndarray:
    """Mark the cells that are far from every class, in the columns where most are."""
    x = given
    if len(ranges.logged):
        x = given.astype(float)
        to_log = x[:, ranges.logged]
        x[:, ranges.logged] = np.log(np.where(to_log > 0, to_log, np.nan))
    beyond = np.abs(x - ranges.centre) - ranges.reach
    far = beyond > _MIN_DISTANCE * ranges.spread
    if not np.count_nonzero(far):
        return far

    present = np.isfinite(x).sum(axis=0)
    limits = np.array([_far(max(rows, 1), len(present)) for rows in present.tolist()])
    margin = (ranges.highest - ranges.lowest) * _MARGIN
    in_range = (given >= ranges.lowest - margin) & (given <= ranges.highest + margin)
    far = (beyond > limits * ranges.spread) & np.isfinite(x) & ~in_range
    return far & (2 * far.sum(axis=0) > present)


def _tiny_cells(ranges: Ranges, given: np.ndarray, class_count: np.ndarray) -> np.ndarray:
    """Mark the tiny cells, in the columns where most of those that are not zero are so.

    A smaller unit takes values towards zero, which is seldom many standard deviations away.
    """
    size = np.abs(given)
    tiny = size < ranges.tiny
    if not np.count_nonzero(tiny):
        return tiny

    is_nonzero = size > 0
    tiny &= is_nonzero
    nonzero = is_nonzero.sum(axis=0)
    tiny &= 2 * tiny.sum(axis=0) > nonzero
    for j in np.flatnonzero(tiny.any(axis=0)):
        nearest_to_zero = max(ranges.lowest[j], -ranges.highest[j])
        if class_count.sum() >= _MIN_ROWS_TO_RULE_OUT and nearest_to_zero > 3 * ranges.tiny[j]:
            continue
        # A value that recurs counts once, as when a column is held at its mean.
        values = given[is_nonzero[:, j], j]
        successes = len(np.unique(given[tiny[:, j], j]))
        by_chance = bdtrc(successes - 1, len(np.unique(values)), _SMALL_SHARE)
        tiny[:, j] &= by_chance < _FALSE_ALARMS / len(nonzero)
    return tiny


def _range_in_words(ranges: Ranges, j: int) -> str:
    if np.isnan(ranges.lowest[j]):
        centre = np.exp(ranges.centre[j]) if j in ranges.logged else ranges.centre[j]
        return f", which was centred near {float(f'{centre:.3g}'):g}"
    ends = f"{ranges.lowest[j]:g} to {ranges.highest[j]:g}"
    return f" of {ends}" if ranges.exact[j] else f", which was {ends} in a sample of the rows"
