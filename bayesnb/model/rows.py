"""Working through rows in pieces, which bounds memory and feeds the threads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from bayesnb.inputs.labels import (
    Labels,
    as_classes,
    as_groups,
    as_vector,
    as_weights,
    union,
)
from bayesnb.inputs.levels import count_many_levels, require_few_levels
from bayesnb.inputs.table import Table, as_table
from bayesnb.kernels import compiling, in_threads
from bayesnb.kernels.dispatch import LARGE
from bayesnb.limits import MAX_CLASSES, MAX_NUMBERS, require_room_for_levels, require_room_for_words
from bayesnb.model.specification import Specification, SufficientStatistics
from bayesnb.model.weight_sums import WeightSums
from bayesnb.progress import progress

Summary = TypeVar("Summary")

_LONG = 50_000  # rows


class Rows(Protocol):
    """Training rows, in memory or not."""

    @property
    def table(self) -> Table:
        """All of the rows if they are in memory, else the first few."""

    @property
    def weightless_labels(self) -> np.ndarray:
        """The distinct labels of the rows that weigh zero, which are otherwise left out."""

    def weight_sums(self, kind: str) -> WeightSums:
        """Sum the weights of each class, which are of this `kind`."""

    def scaled(self, classes: np.ndarray, factors: np.ndarray) -> "Rows":
        """The same rows, with the weights of each of the `classes` times its factor."""

    def reduce(
        self,
        specification: Specification,
        summarise: Callable[[Table, Labels], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Summarise aligned pieces of the rows, each with its own classes, and merge them."""


@dataclass(frozen=True, eq=False)
class RowsInMemory:
    """A table with its labels, weights and groups, less the rows of weight zero."""

    table: Table
    y: Any
    weights: np.ndarray | None
    groups: np.ndarray | None = None
    weightless_labels: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        table = as_table(X)
        y = as_vector(y, len(table))
        weights = as_weights(sample_weight, len(table))
        groups = as_groups(groups, len(table))
        if weights is None or weights.all():
            return cls(table, y, weights, groups)
        kept = np.flatnonzero(weights)
        weightless = labels_of_weight_zero(y, weights)
        groups = None if groups is None else groups[kept]
        return cls(table.rows(kept), y[kept], weights[kept], groups, weightless)

    def labels(self, rows: slice = slice(None)) -> Labels:
        weights = None if self.weights is None else self.weights[rows]
        labels = Labels.of(self.y[rows], weights, self.table.index[rows])
        return labels if self.groups is None else replace(labels, groups=self.groups[rows])

    def weight_sums(self, kind: str) -> WeightSums:
        return WeightSums.of(self.labels(), kind)

    def scaled(self, classes: np.ndarray, factors: np.ndarray) -> Self:
        y = self.labels().among(classes)
        return replace(self, weights=y.weights * factors[y.codes])

    def reduce(
        self,
        specification: Specification,
        summarise: Callable[[Table, Labels], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        table = specification.align(self.table)
        dense = len(table) * specification.dense_width(table)
        if not all(group.family.mergeable for group in specification.groups):
            pieces = 1.0
        elif dense:  # a family may copy its piece, so keep it a small share of the table
            pieces = dense / np.clip(dense / 16, 2**19, 2**22)
        else:  # each piece brings statistics as large as the model
            pieces = table.stored / max(2**21, 100 * table.width)

        def work(rows: slice) -> Summary:
            progress(f"reading row {rows.start + 1:,} of {len(table):,}")
            return summarise(table.rows(rows), self.labels(rows))

        with compiling(max(dense, table.stored) >= LARGE or None):
            return reduce(merge, in_threads(work, _split(len(table), pieces)))


def as_counted(rows: Rows, sums: WeightSums | None) -> Rows:
    """Return the rows with weights that are counts, given the `sums` of all weights so far."""
    if sums is None or sums.are_counts:
        return rows
    return rows.scaled(sums.classes, sums.class_scale)


def labels_of_weight_zero(y: Any, sample_weight: Any) -> np.ndarray:
    labels = as_vector(y, len(y))[as_weights(sample_weight, len(y)) == 0]
    return np.sort(as_classes(pd.factorize(labels)[1]))


def with_weightless_classes(totals: SufficientStatistics, rows: Rows) -> SufficientStatistics:
    """A class whose rows all weigh zero stays, so that the columns of predictions line up."""
    return totals.reindex_classes(union(totals.classes, rows.weightless_labels))


def compute_statistics(rows: Rows, specification: Specification) -> SufficientStatistics:
    if isinstance(rows, RowsInMemory) and len(rows.table) > _LONG:
        _refuse_early(rows, specification)
    return rows.reduce(specification, specification.statistics, specification.merge)


def _refuse_early(rows: RowsInMemory, specification: Specification) -> None:
    """At once, rather than when the pieces have taken minutes and most of the memory."""
    for group in specification.groups:
        if (kind := group.family.input_kind) not in ("category", "site", "text"):
            continue
        cells = specification.align(rows.table).columns(group.columns)
        total = 0
        if kind == "text":
            _refuse_many_words(group.family, cells, len(pd.unique(rows.y)))
            continue
        for position, name in enumerate(group.names):
            require_few_levels(name, levels := count_many_levels(cells, position))
            total += levels
        if total * MAX_CLASSES > MAX_NUMBERS:
            require_room_for_levels(len(pd.unique(rows.y)), total)


def _refuse_many_words(family: Any, cells: Table, classes: int) -> None:
    """Count the words of ever more rows, until it is clear whether those of all would fit."""
    step = len(cells) // 1000
    while step:
        sample = cells.rows(slice(None, None, step))
        one_class = Labels(np.zeros(1), np.zeros(len(sample), int), np.ones(len(sample)))
        stats = family.statistics(sample, one_class)
        counts = family.describe_columns(stats, cells.names).word_counts
        words = 0 if counts is None else counts.size
        require_room_for_words(classes, words)
        step = step // 3 if classes * words * step > MAX_NUMBERS else 0


def map_rows(
    work: Callable[[Table], np.ndarray], table: Table, dense_width: int, output_width: int
) -> np.ndarray:
    """`work` on pieces of the table, joined along the first axis.

    `output_width` is how many numbers it holds for each row at a time.
    """
    rows = len(table)
    cells = max(table.stored, rows * dense_width)
    pieces = max(cells / 2**20, rows * output_width / (2**18 if output_width < 2**10 else 2**21))
    if pieces <= 1:
        return work(table)
    empty = work(table.rows(slice(0, 0)))
    out = np.empty((rows, *empty.shape[1:]), empty.dtype)

    def fill(piece: slice) -> None:
        out[piece] = work(table.rows(piece))

    with compiling(cells >= LARGE or cells * output_width >= 2000 * LARGE or None):
        list(in_threads(fill, _split(rows, pieces)))
    return out


def _split(rows: int, pieces: float) -> list[slice]:
    ends = np.linspace(0, rows, max(1, min(rows, int(np.ceil(pieces)))) + 1).astype(int)
    return [slice(start, stop) for start, stop in pairwise(ends.tolist())]
