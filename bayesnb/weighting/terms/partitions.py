"""Randomised nested partitions of the coded columns, each chosen on half of the rows."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from bayesnb.inputs.hashing import mixed
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import offsets
from bayesnb.kernels import in_threads
from bayesnb.records import Record
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.settings import TERM_SETTINGS

_TOP = 250  # the highest position, which fits in a byte


@dataclass(frozen=True, eq=False)
class Partitions(Record):
    """Of some of a discretizer's `columns`. `kernels.partitions` describes the arrays."""

    columns: np.ndarray
    nodes: np.ndarray
    roots: np.ndarray
    positions: np.ndarray
    fill: np.ndarray

    @classmethod
    def of(cls, derived: DerivedFeatures, y: Labels) -> Self:
        counts, size = derived.discretizer.counts, TERM_SETTINGS.partitions
        columns = np.flatnonzero([count.shape[1] > 1 for count in counts])
        rng, starts = np.random.default_rng(0), offsets(derived.discretizer.sizes[columns])
        # Over the partitions, a missing cell takes every quantile of its column once.
        quantiles = ((rng.permutation(size) + 0.5) / size for _ in columns)
        running = (np.cumsum(counts[j].sum(axis=0)) for j in columns)
        fills = map(
            lambda q, total: np.searchsorted(total, q * total[-1] * (1 - 1e-9)), quantiles, running
        )
        empty = np.empty(0, np.int32)
        bare = cls(
            columns, empty, empty, empty, (np.column_stack(list(fills)) + starts).astype(np.int32)
        )
        codes, salts = bare._codes(derived), bare._salts(derived)
        grow = partial(bare._grown, derived, codes.T.copy(), salts, y, bare.unseen(derived, y))
        grown, positions = zip(*in_threads(grow, range(size)), strict=True)
        roots = offsets(np.array([len(nodes) for nodes in grown]))
        for nodes, root, leaves in zip(grown, roots, (roots + np.arange(size)) // 2, strict=True):
            nodes[:, 2] += np.where(nodes[:, 2] < 0, -leaves, root).astype(np.int32)
        return cls(columns, np.vstack(grown), roots, np.array(positions), bare.fill)

    @property
    def size(self) -> int:
        """The number of leaves in all."""
        return (len(self.nodes) + len(self.roots)) // 2

    @property
    def parents(self) -> np.ndarray:
        """Of each node; -1 for a root."""
        children = self.nodes[:, 2]
        parents, inner = np.full(len(children), -1), np.flatnonzero(children >= 0)
        parents[children[inner]] = parents[children[inner] + 1] = inner
        return parents

    def leaves(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        """Of shape (partitions, rows). Training rows, which come with `y`, fill in their missing
        cells each in its own way, so that a missing cell says nothing of the class."""
        from bayesnb.kernels.partitions import find_leaves

        codes, starts = (
            derived.codes[self.columns],
            offsets(derived.discretizer.sizes[self.columns]),
        )
        salted = y is not None and codes.min(initial=0) < 0
        salts = self._salts(derived) if salted else np.zeros(codes.shape[1], np.int64)
        out = np.empty((len(self.roots), codes.shape[1]), np.int32)
        find_leaves(codes, starts, salts, self.nodes, self.roots, self.positions, self.fill, out)
        return out

    def unseen(self, derived: DerivedFeatures, y: Labels) -> np.ndarray:
        """Whether each partition was chosen without each row: (partitions, rows).

        It follows from the row's group, or else its codes, so the order of rows does not matter.
        Each pair of partitions splits the rows between them.
        """
        keys = self._hashes(derived) if y.groups is None else y.groups.astype(np.uint64)
        pairs = np.arange(len(self.fill)) // 2
        words = mixed(keys + np.arange(pairs[-1] // 64 + 1, dtype=np.uint64)[:, None])
        bits = np.unpackbits(words.T.copy().view(np.uint8), axis=1).T[pairs]
        return bits == (np.arange(len(pairs)) % 2)[:, None]

    def _codes(self, derived: DerivedFeatures) -> np.ndarray:
        codes = np.ascontiguousarray(derived.codes[self.columns].T)
        starts = offsets(derived.discretizer.sizes[self.columns]).astype(np.int32)
        return np.where(codes < 0, np.int32(-1), codes + starts)

    def _hashes(self, derived: DerivedFeatures) -> np.ndarray:
        factors = mixed(np.arange(1, len(self.columns) + 1, dtype=np.uint64))
        return mixed(self._codes(derived).astype(np.uint64) @ factors)

    def _salts(self, derived: DerivedFeatures) -> np.ndarray:
        return (self._hashes(derived) >> np.uint64(33)).astype(np.int64)

    def _grown(
        self,
        derived: DerivedFeatures,
        by_column: np.ndarray,
        salts: np.ndarray,
        y: Labels,
        unseen: np.ndarray,
        number: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        from bayesnb.kernels.partitions import grow

        rng, rows = np.random.default_rng([1, number]), np.flatnonzero(~unseen[number])
        codes, y, discretizer = by_column[:, rows], y.rows(rows), derived.discretizer
        j, i = np.nonzero(codes < 0)
        codes[j, i] = self.fill[(number + (salts[rows[i]] * (2 * j + 1) >> 8)) % len(self.fill), j]
        sizes = discretizer.sizes[self.columns]
        positions = np.concatenate(
            [
                np.arange(size)
                if column < discretizer.numeric
                else _ordered(own - start, size, y, rng)
                for column, own, start, size in zip(
                    self.columns, codes, offsets(sizes), sizes, strict=True
                )
            ]
        ).astype(np.uint8)
        # From the root of the columns to all of them, since neither suits every table.
        tried = round(len(sizes) ** rng.uniform(0.4, 0.9))
        smallest = max(2, 2 * y.weights.sum() / TERM_SETTINGS.max_leaves) * (1 - 1e-9)
        limits = TERM_SETTINGS.split_bins, smallest, TERM_SETTINGS.min_split_score
        nodes = grow(positions[codes], y.codes, y.weights, len(y.classes), tried, *limits, rng)
        return nodes, positions


def _ordered(codes: np.ndarray, size: int, y: Labels, rng: np.random.Generator) -> np.ndarray:
    """Positions for a column's levels, in the order of a posterior draw of their mean score, when
    each class is given a random score."""
    scores = rng.standard_normal(len(y.classes))[y.codes]
    total = max(y.weights.sum(), 1e-300)
    scores -= y.weights @ scores / total
    spread, rows = np.sqrt(y.weights @ scores**2 / total), np.bincount(codes, y.weights, size)
    sums = np.bincount(codes, y.weights * scores, size)
    sums = sums + spread * np.sqrt(rows + 1) * rng.standard_normal(size) / 2
    ranks = np.argsort(
        np.argsort(sums / (rows + TERM_SETTINGS.nested_pseudo_counts[-1]), kind="stable")
    )
    return ranks * _TOP // size if size > _TOP else ranks
