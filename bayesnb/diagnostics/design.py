"""A bounded sample of a table, with numbers, categories and words on one footing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from bayesnb.inputs.column_types import infer_kinds
from bayesnb.inputs.labels import Labels, as_vector
from bayesnb.inputs.levels import factorize, lump_rare_levels
from bayesnb.inputs.table import SparseTable, Table, as_table
from bayesnb.model.specification import BlockSpec, Features, Specification

_MAX_ROWS = 5000
_MAX_LEVELS = 8  # the rarer levels of a column are taken together


class _Column(NamedTuple):
    name: Any
    values: np.ndarray  # (rows, 1) for a number, (rows, levels) for a category
    term: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Design:
    """Normal scores of numbers and indicators of levels, NaN where a cell is missing."""

    names: list[Any]  # (columns,)
    relevance: np.ndarray  # (columns,): the share of each one's variance that is between classes
    values: np.ndarray  # (rows, features)
    owner: np.ndarray  # (features,): the position in `names` of each one's column
    term: np.ndarray  # (features,): equal for features whose dependence the model knows
    labels: Labels
    complete: bool

    @property
    def is_level(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=1)[self.owner] > 1


def sample_rows(table: Table, y: Any, most: int = _MAX_ROWS) -> tuple[Table, Labels]:
    """All rows with their labels, or a fixed random choice of them."""
    labels = Labels.of(as_vector(y, len(table)), None, table.index)
    if len(labels.classes) < 2:
        raise ValueError(f"y has the classes {labels.classes.tolist()}; give rows of two or more")
    if len(table) <= most:
        return table, labels
    rows = np.sort(np.random.default_rng(0).choice(len(table), most, replace=False))
    return table.rows(rows), labels.rows(rows)


def design(X: Any, y: Any, features: Features, max_columns: int) -> Design:
    if max_columns < 1:
        raise ValueError(f"max_columns is {max_columns}; ask for at least one")
    whole = as_table(X)
    table, labels = sample_rows(whole, y)
    columns: list[_Column] = []
    complete = True
    for number, group in enumerate(Specification.resolve(features, whole).groups):
        cells = table.columns(group.columns)
        if group.family.input_kind == "category":
            columns += _categories(cells, number)
            continue
        if group.family.input_kind == "any":
            columns += _numbers_and_categories(cells, number)
            continue
        names, values, every = _numbers(group, cells, labels, max_columns)
        complete &= every
        # Counts are one term too, but one that takes its words to be independent.
        together = group.family.joint and not group.holds_documents
        columns += [
            _Column(name, values[:, [j]], (number, 0 if together else j))
            for j, name in enumerate(names)
        ]

    shares = np.array([_between_share(column.values, labels) for column in columns])
    usable = np.flatnonzero(~np.isnan(shares))
    chosen = np.sort(usable[np.argsort(-shares[usable], kind="stable")[:max_columns]])
    kept = [columns[j] for j in chosen]
    parts = [c.values if c.values.shape[1] > 1 else _normal_scores(c.values) for c in kept]
    owner = np.repeat(np.arange(len(kept)), [part.shape[1] for part in parts])
    return Design(
        names=[column.name for column in kept],
        relevance=shares[chosen],
        values=np.hstack([np.empty((len(table), 0)), *parts]),
        owner=owner,
        term=pd.factorize(pd.Series([column.term for column in kept]))[0][owner],
        labels=labels,
        complete=complete and len(chosen) == len(usable),
    )


def _categories(cells: Table, number: int) -> Iterator[_Column]:
    for j, name in enumerate(cells.names):
        codes, levels = factorize(cells, j)
        if len(levels) > 1:
            lumped = lump_rare_levels(np.bincount(codes[codes >= 0])[None], _MAX_LEVELS)[codes]
            indicators = lumped[:, None] == np.arange(min(len(levels), _MAX_LEVELS))
            yield _Column(name, np.where(codes[:, None] < 0, np.nan, indicators), (number, j))


def _numbers_and_categories(cells: Table, number: int) -> Iterator[_Column]:
    """Take each column as what its cells are, and all of them as one term."""
    for position, kind in enumerate(infer_kinds(cells)):
        column = cells.columns(range(position, position + 1))
        if kind in ("number", "date"):
            yield _Column(column.names[0], column.floats(), (number, 0))
        else:
            yield from (each._replace(term=(number, 0)) for each in _categories(column, number))


def _numbers(
    group: BlockSpec, cells: Table, labels: Labels, most: int
) -> tuple[list[Any], np.ndarray, bool]:
    """Names and values, and whether that is all of them: sparse ones are kept by frequency."""
    names = list(cells.names)
    if group.family.input_kind == "text":
        stats = group.family.statistics(cells, labels)
        matrix = group.family.encode(stats, cells).sign()
        names = [f"{names[0]}: {word}" for word in stats.words]
    elif isinstance(cells, SparseTable):
        matrix = cells.nonzeros()
    else:
        return names, cells.floats(), True
    frequency = np.bincount(matrix.indices, minlength=len(names))
    kept = np.sort(np.argsort(-frequency, kind="stable")[:most])
    values = sparse.csr_array(matrix[:, kept], dtype=float).toarray()
    return [names[j] for j in kept], values, len(kept) == len(names)


def _between_share(values: np.ndarray, labels: Labels) -> float:
    """NaN for a column that does not vary."""
    known = ~np.isnan(values[:, 0])
    values = values[known]
    codes = labels.codes[known]
    if not len(values) or not np.ptp(values, axis=0).any():
        return np.nan
    centred = (values - values.mean(axis=0)) / np.ptp(values)
    counts = np.bincount(codes).clip(min=1)
    between = sum((np.bincount(codes, column) ** 2 / counts).sum() for column in centred.T)
    return between / (centred**2).sum()


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values).rank()
    scores = ndtri((ranks - 0.5) / ranks.count()).to_numpy()
    return (scores - np.nanmean(scores)) / np.nanstd(scores)
