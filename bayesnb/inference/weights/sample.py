"""A stratified sample of bounded size, taken in one pass over rows that need not fit in memory."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.families.moments import ratio
from bayesnb.inference.model import Model
from bayesnb.inference.rows import Rows
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import FrameTable, SparseTable, Table

_FEWEST_OF_A_CLASS = 200


@dataclass(frozen=True, eq=False)
class Sample:
    """Of the rows `seen`, those with the lowest random `keys` in their class."""

    table: Table
    y: Labels
    keys: np.ndarray
    seen: int

    @property
    def whole(self) -> bool:
        return self.seen == len(self.table)

    def counts(self, class_count: np.ndarray) -> np.ndarray:
        """Row weights of the sample's own total, with the classes in their true proportions."""
        correction = ratio(class_count / class_count.sum() * self.y.weights.sum(), self.y.count)
        return self.y.weights * correction[self.y.codes]


def stratified_sample(model: Model, rows: Rows, size: int) -> Sample:
    """All rows if there are at most `size`, else about that many, with rare classes favoured."""
    fewest = min(_FEWEST_OF_A_CLASS, size / len(model.classes))
    quota = np.ceil(np.maximum(size * model.count / model.count.sum(), fewest))
    trim = partial(_trimmed, size, quota)
    of_piece = partial(_of_piece, trim, model.classes, model.chains.seed)
    return rows.reduce(model.specification, of_piece, partial(_merged, trim))


def rank_in_class(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, how many of its class have a lower key."""
    order, sizes = np.lexsort((keys, codes)), np.bincount(codes)
    rank = np.empty(len(codes), int)
    rank[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rank


def _of_piece(trim: partial, classes: np.ndarray, seed: int, table: Table, y: Labels) -> Sample:
    # Pieces come in no fixed order, so each takes its random stream from its own content.
    rng = np.random.default_rng([seed, int(table.index[0]), zlib.crc32(y.codes.tobytes())])
    return trim(Sample(table, y.among(classes), rng.random(len(table)), len(table)))


def _trimmed(size: int, quota: np.ndarray, sample: Sample) -> Sample:
    if sample.seen <= size:
        return sample
    kept = np.flatnonzero(rank_in_class(sample.y.codes, sample.keys) < quota[sample.y.codes])
    return Sample(sample.table.rows(kept), sample.y.rows(kept), sample.keys[kept], sample.seen)


def _merged(trim: partial, a: Sample, b: Sample) -> Sample:
    y = Labels(a.y.classes, np.r_[a.y.codes, b.y.codes], np.r_[a.y.weights, b.y.weights])
    return trim(Sample(_stacked(a.table, b.table), y, np.r_[a.keys, b.keys], a.seen + b.seen))


def _stacked(a: Table, b: Table) -> Table:
    if isinstance(a, FrameTable):
        return FrameTable(pd.concat([a.cells, b.cells], ignore_index=True), a.names)
    stack = sparse.vstack if isinstance(a, SparseTable) else np.vstack
    return type(a)(stack([a.cells, b.cells]), a.names)
