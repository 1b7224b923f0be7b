"""The cuts of a forest: randomised trees over the coded columns, each grown on half of the rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb.inputs.hashing import mixed
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import offsets
from bayesnb.kernels import in_threads
from bayesnb.kernels.plain_forest import grow_together
from bayesnb.kernels.tree_layout import CHILD, Sapling, fill_row
from bayesnb.records import Record, once_per_record
from bayesnb.weighting.terms.derived_features import DerivedFeatures

# Their mean is smooth enough at this number, and prediction is linear in it.
_TREES = 48
# About the most leaves in one tree, which bounds the model's size.
_MAX_LEAVES = 5000
# The least chi-squared of a cut. It is low, since a cut may pay off only with the next.
_MIN_SPLIT_SCORE = 0.5
# The rows with which a node is shrunk to its parent: for sharp rules, and for noisy labels.
FOREST_PSEUDO_COUNTS = (0.5, 8.0)
# The places in a column at which a node may be cut. Their random shift smooths the mean.
_SPLIT_BINS = 32
# A tree tries the number of columns to a power in this range, as none suits every table.
_TRIED_COLUMN_POWERS = (0.4, 0.9)
# The levels of a column are ordered by their labels, blurred by this many standard errors.
_LEVEL_NOISE = 0.5


_MAX_POSITION = 250  # which fits in a byte

# A forest depends on the rows alone, so its random streams have fixed seeds.
_FILL_STREAM = 0
_GROWTH_STREAM = 1


@dataclass(frozen=True, eq=False)
class Trees(Record):
    """Trees over some of a discretizer's `columns`. `kernels.tree_layout` describes the arrays."""

    columns: np.ndarray
    nodes: np.ndarray
    roots: np.ndarray
    positions: np.ndarray
    fill: np.ndarray

    @classmethod
    def of(cls, derived: DerivedFeatures, y: Labels) -> Self:
        columns = derived.discretizer.column_order(derived.table.names)
        nursery = _Nursery(derived, y, columns)
        nodes_by_tree, positions = nursery.grow_all()

        # Each tree has numbered its own nodes and leaves from zero.
        roots = offsets(np.array([len(nodes) for nodes in nodes_by_tree]))
        leaves_before = (roots + np.arange(len(roots))) // 2
        for nodes, root, leaves in zip(nodes_by_tree, roots, leaves_before, strict=True):
            nodes[:, CHILD] += np.where(nodes[:, CHILD] < 0, -leaves, root).astype(np.int32)
        return cls(columns, np.vstack(nodes_by_tree), roots, np.array(positions), nursery.fill)

    @property
    def count(self) -> int:
        return len(self.roots)

    @property
    def leaf_nodes(self) -> np.ndarray:
        """The node of each leaf."""
        return np.flatnonzero(self.nodes[:, CHILD] < 0)

    @property
    def leaf_count(self) -> int:
        """The number of leaves in all, of which a tree has one more than it has cuts."""
        return (len(self.nodes) + len(self.roots)) // 2

    @property
    def parents(self) -> np.ndarray:
        """The parent of each node, which is -1 for a root."""
        children = self.nodes[:, CHILD]
        cut = np.flatnonzero(children >= 0)
        parents = np.full(len(children), -1)
        parents[children[cut]] = cut
        parents[children[cut] + 1] = cut
        return parents

    def cuts_by_depth(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """List the nodes that are cut, with their first children, from the roots down."""
        children = self.nodes[:, CHILD]
        by_depth = []
        nodes = self.roots
        while len(cut := nodes[children[nodes] >= 0]):
            first_child = children[cut]
            by_depth.append((cut, first_child))
            nodes = np.column_stack([first_child, first_child + 1]).ravel()
        return by_depth

    def leaves(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        """Find each row's leaf in each tree, in an array of shape (trees, rows).

        Training rows, which come with `y`, fill in their missing cells each in its own way, so that
        a missing cell says nothing of the class.
        """
        codes = derived.codes[self.columns]
        gaps = np.flatnonzero(codes < 0)
        codes += offsets(derived.discretizer.sizes[self.columns]).astype(codes.dtype)[:, None]
        positions = self.positions
        if len(gaps):
            columns, rows = np.divmod(gaps, codes.shape[1])
            if y is None:
                turns = 0
                positions = _positions_with_own_gaps(self)
            else:
                salts = _salts(_hashes(derived, self.columns))
                turns = fill_row(0, columns, salts[rows], self.count)
                positions = self._positions_with_gaps(self.count)
            codes[columns, rows] = self.positions.shape[1] + turns * len(self.columns) + columns
        # Narrow codes keep more rows in the processor's cache.
        codes = codes.astype(np.uint16 if positions.shape[1] <= 2**16 else np.uint32)
        return derived.forest_kernels.find_leaves(codes, self.nodes, self.roots, positions)

    def _positions_with_gaps(self, turns: int) -> np.ndarray:
        """Add a code for each column's gaps, as each of the next `turns` trees fills them."""
        fills = (np.roll(self.fill, -turn, axis=0) for turn in range(turns))
        of_gaps = [np.take_along_axis(self.positions, fill, axis=1) for fill in fills]
        return np.hstack([self.positions, *of_gaps])

    def out_of_bag(self, derived: DerivedFeatures, y: Labels) -> np.ndarray:
        """Tell whether each tree was grown without each row, in an array (trees, rows)."""
        return _out_of_bag(_hashes(derived, self.columns), y, len(self.roots))


@once_per_record
def _positions_with_own_gaps(trees: Trees) -> np.ndarray:
    return trees._positions_with_gaps(turns=1)


class _Nursery:
    """What all trees of a forest are grown from."""

    def __init__(self, derived: DerivedFeatures, y: Labels, columns: np.ndarray) -> None:
        discretizer = derived.discretizer
        self.y = replace(y, codes=np.argsort(discretizer.class_order)[y.codes])
        self.compiles = discretizer.compiles(derived.table)
        self.sizes = discretizer.sizes[columns]
        self.starts = offsets(self.sizes)
        self.categories = np.flatnonzero(columns >= discretizer.numeric)
        self.own_order = np.concatenate([np.arange(size) for size in self.sizes])
        self.codes = _numbered_on(derived, columns)

        hashes = _hashes(derived, columns)
        self.salts = _salts(hashes)
        self.out_of_bag = _out_of_bag(hashes, y, _TREES)
        fill = _fill([discretizer.counts[column] for column in columns], _TREES)
        self.fill = (fill + self.starts).astype(np.int32)

    def grow_all(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Grow the trees, and give the nodes and the positions of each."""
        trees = range(len(self.fill))
        limits = len(self.y.classes), _SPLIT_BINS, _MIN_SPLIT_SCORE
        if not self.compiles:
            saplings, positions = zip(*map(self._sapling, trees), strict=True)
            return grow_together(saplings, *limits), list(positions)

        from bayesnb.kernels.tree_growth import grow

        def grow_one(tree: int) -> tuple[np.ndarray, np.ndarray]:
            sapling, positions = self._sapling(tree)
            return grow(*sapling, *limits), positions

        nodes, positions = zip(*in_threads(grow_one, trees), strict=True)
        return list(nodes), list(positions)

    def _sapling(self, tree: int) -> tuple[Sapling, np.ndarray]:
        """Prepare one tree's rows, and give with them the position at which it sees each code."""
        rng = np.random.default_rng([_GROWTH_STREAM, tree])
        rows = np.flatnonzero(~self.out_of_bag[tree])
        y = self.y.rows(rows)
        codes = self.codes.take(rows, axis=1)
        if codes.min(initial=0) < 0:
            gap_columns, gap_rows = np.nonzero(codes < 0)
            stand_in = fill_row(tree, gap_columns, self.salts[rows[gap_rows]], len(self.fill))
            codes[gap_columns, gap_rows] = self.fill[stand_in, gap_columns]

        # Bins keep their order, and each tree gives the levels of a category one of its own.
        positions = self.own_order.astype(np.uint8)
        for column in self.categories:
            start = self.starts[column]
            size = self.sizes[column]
            positions[start : start + size] = _ordered_levels(codes[column] - start, size, y, rng)

        # A tree of `max_leaves` has cut nodes down to about twice their mean weight.
        min_weight = max(2, 2 * y.weights.sum() / _MAX_LEAVES)
        sapling = Sapling(
            positions=positions.take(codes),
            labels=y.codes,
            weights=y.weights,
            tried=round(len(self.sizes) ** rng.uniform(*_TRIED_COLUMN_POWERS)),
            min_weight=min_weight * (1 - 1e-9),
            rng=rng,
        )
        return sapling, positions


def _fill(counts: list[np.ndarray], trees: int) -> np.ndarray:
    """Choose the code that stands in for a missing cell, in each tree and column.

    Over the trees, a missing cell takes every quantile of its column once.
    """
    rng = np.random.default_rng(_FILL_STREAM)
    by_column = []
    for count in counts:
        quantiles = (rng.permutation(trees) + 0.5) / trees
        rows_up_to = np.cumsum(count.sum(axis=0))
        by_column.append(np.searchsorted(rows_up_to, quantiles * rows_up_to[-1] * (1 - 1e-9)))
    return np.column_stack(by_column)


def _numbered_on(derived: DerivedFeatures, columns: np.ndarray) -> np.ndarray:
    """Give the codes of some `columns`, each numbered on from the last. A gap stays -1."""
    codes = derived.codes[columns]
    starts = offsets(derived.discretizer.sizes[columns]).astype(np.int32)
    return np.where(codes < 0, np.int32(-1), codes + starts[:, None])


def _hashes(derived: DerivedFeatures, columns: np.ndarray) -> np.ndarray:
    """Hash each row's codes, so that what is drawn for a row does not depend on its place."""
    factors = mixed(np.arange(1, len(columns) + 1, dtype=np.uint64))
    codes = _numbered_on(derived, columns).astype(np.uint64)
    return mixed(np.einsum("j,ji->i", factors, codes))


def _salts(hashes: np.ndarray) -> np.ndarray:
    """Take the top 31 bits of the hashes, which can be multiplied without overflow."""
    return (hashes >> np.uint64(33)).astype(np.int64)


def _out_of_bag(hashes: np.ndarray, y: Labels, trees: int) -> np.ndarray:
    """Tell whether each tree is grown without each row.

    Each pair of trees splits the rows between them, by one bit of a hash of the row's group or else
    of its codes.
    """
    keys = hashes if y.groups is None else y.groups.astype(np.uint64)
    pair, member = np.divmod(np.arange(trees), 2)
    words = mixed(keys + np.arange(pair[-1] // 64 + 1, dtype=np.uint64)[:, None])
    bits = np.unpackbits(words.T.copy().view(np.uint8), axis=1).T
    return bits[pair] == member[:, None]


def _ordered_levels(
    codes: np.ndarray, size: int, y: Labels, rng: np.random.Generator
) -> np.ndarray:
    """Give a column's levels positions, so that a cut tends to part the classes.

    Each class gets a random score. The levels are ordered by a posterior draw of their mean score.
    """
    scores = rng.standard_normal(len(y.classes))[y.codes]
    total_weight = max(y.weights.sum(), 1e-300)
    scores -= y.weights @ scores / total_weight
    spread = np.sqrt(y.weights @ scores**2 / total_weight)

    rows = np.bincount(codes, y.weights, size)
    sums = np.bincount(codes, y.weights * scores, size)
    noise = _LEVEL_NOISE * spread * np.sqrt(rows + 1) * rng.standard_normal(size)
    means = (sums + noise) / (rows + FOREST_PSEUDO_COUNTS[-1])
    ranks = np.argsort(np.argsort(means, kind="stable"))
    return ranks * _MAX_POSITION // size if size > _MAX_POSITION else ranks
