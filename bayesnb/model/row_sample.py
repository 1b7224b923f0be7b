"""A small, evenly spread sample of the training rows, on which checks cost next to nothing."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.inputs.labels import Labels, stacked_labels
from bayesnb.inputs.table import Table
from bayesnb.model.rows import Rows, RowsInMemory, compute_statistics
from bayesnb.model.specification import Specification, SufficientStatistics

_MIN_ROWS = 200
_MAX_ROWS = 4000
_CELLS = 2**16
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class RowSample(NamedTuple):
    """An aligned `table` and its labels, which stand for so many `rows` in so many `groups`.

    Rows that came without groups are in 0 of them.
    """

    table: Table
    y: Labels
    rows: int
    groups: int


def spread_positions(rows: int, size: int) -> np.ndarray:
    """Pick one of the `rows` from each of `size` equal stretches, out of step with any period."""
    if rows <= size:
        return np.arange(rows)
    ends = np.arange(size + 1) * rows // size
    shares = np.arange(size) * _GOLDEN_RATIO % 1
    return ends[:-1] + (shares * np.diff(ends)).astype(int)


def some_rows(table: Table, size: int) -> Table:
    """Return the table itself, or `size` of its rows if it has more."""
    return table if len(table) <= size else table.rows(spread_positions(len(table), size))


def sample_in_memory(rows: RowsInMemory, specification: Specification) -> RowSample:
    positions = spread_positions(len(rows.table), _size(specification))
    table = specification.align(some_rows(rows.table, len(positions)))
    weights = None if rows.weights is None else rows.weights[positions]
    y = Labels.of(rows.y[positions], weights, table.index)
    return RowSample(table, y, len(rows.table), _count_groups(rows.groups))


def statistics_and_sample(
    rows: Rows, specification: Specification
) -> tuple[SufficientStatistics, RowSample]:
    """Take both in one pass, since rows that are not in memory are dear to read twice."""
    if isinstance(rows, RowsInMemory):
        return compute_statistics(rows, specification), sample_in_memory(rows, specification)
    summarise = partial(_of_piece, specification)
    return rows.reduce(specification, summarise, partial(_merged, specification))


def _size(specification: Specification) -> int:
    return min(max(_CELLS // len(specification.schema.names), _MIN_ROWS), _MAX_ROWS)


def _count_groups(groups: np.ndarray | None) -> int:
    return 0 if groups is None else len(pd.unique(groups))


def _of_piece(
    specification: Specification, table: Table, y: Labels
) -> tuple[SufficientStatistics, RowSample]:
    whole = RowSample(table, y, len(table), _count_groups(y.groups))
    return specification.statistics(table, y), _thinned(whole, _size(specification))


def _merged(
    specification: Specification,
    first: tuple[SufficientStatistics, RowSample],
    second: tuple[SufficientStatistics, RowSample],
) -> tuple[SufficientStatistics, RowSample]:
    statistics = specification.merge(first[0], second[0])
    return statistics, _joined(first[1], second[1], _size(specification))


def _joined(first: RowSample, second: RowSample, size: int) -> RowSample:
    """Join two samples, each thinned in proportion to the rows that it stands for."""
    rows = first.rows + second.rows
    first = _thinned(first, max(1, round(size * first.rows / rows)))
    second = _thinned(second, max(1, round(size * second.rows / rows)))
    y = stacked_labels(first.y, second.y)
    return RowSample(first.table.stacked(second.table), y, rows, first.groups + second.groups)


def _thinned(sample: RowSample, size: int) -> RowSample:
    positions = spread_positions(len(sample.table), size)
    return sample._replace(table=sample.table.rows(positions), y=sample.y.rows(positions))
