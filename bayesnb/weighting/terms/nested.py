"""Nested histograms of all columns at once, for sharp rules and for fine structure.

A histogram's cells are halved again and again, and the class shares in each are shrunk towards
those in the cell around it. Its evidence is the cell's probability given the class, averaged over
many such histograms. The cuts remember the labels that chose them, which leaving a row out of the
counts cannot undo. So a training row is judged only by the histograms that were cut without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import ClassVar, Self

import numpy as np

from bayesnb.families.shared.dirichlet import log_spread
from bayesnb.families.shared.discrete import count_levels
from bayesnb.inputs.labels import Labels
from bayesnb.kernels import compiling, in_threads
from bayesnb.model.attribution import Attribution, adding_up
from bayesnb.records import once_per_record
from bayesnb.weighting.terms.base import TermGroup, damped, damped_shares, undamped_variance
from bayesnb.weighting.terms.contingency import CellCounts
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.partitions import Partitions
from bayesnb.weighting.terms.prior import JOINT_TERM_PRIOR, WeightPrior
from bayesnb.weighting.terms.settings import TERM_SETTINGS


@dataclass(frozen=True, eq=False)
class NestedTerms(TermGroup):
    """One term for each of `pseudo_counts`. `stats` counts the leaves of the `partitions`."""

    partitions: Partitions
    stats: CellCounts
    pseudo_counts: tuple[float, ...]
    knee: float

    cost: ClassVar = 5.0

    @classmethod
    def of(cls, derived: DerivedFeatures, y: Labels) -> Self:
        partitions = Partitions.of(derived, y)
        stats = _count(partitions, derived, y)
        return cls(
            partitions, stats, TERM_SETTINGS.nested_pseudo_counts, TERM_SETTINGS.multivariate_knee
        )

    @property
    def terms(self) -> list[str]:
        return [f"nested histograms of all columns, alpha {a:g}" for a in self.pseudo_counts]

    @property
    def priors(self) -> list[WeightPrior]:
        return [JOINT_TERM_PRIOR] * len(self.pseudo_counts)

    @cached_property
    def _prior(self) -> np.ndarray:
        count = self.stats.count.sum(axis=1) / len(self.partitions.roots) + 0.5
        return count / count.sum()

    def _node_counts(self) -> np.ndarray:
        from bayesnb.kernels.partitions import sum_upwards

        return sum_upwards(self.partitions.nodes, np.ascontiguousarray(self.stats.count.T))

    def _node_shares(self) -> Iterator[np.ndarray]:
        """For each term, the class shares in every node."""
        from bayesnb.kernels.partitions import shrink_downwards

        nodes, count = self.partitions.nodes, self._node_counts()
        for pseudo_count in self.pseudo_counts:
            shares = np.tile(self._prior, (len(nodes), 1))
            shrink_downwards(nodes, count, pseudo_count, shares)
            yield shares

    @cached_property
    def _shares(self) -> np.ndarray:
        """The class shares in each leaf, of shape (leaves, terms * classes)."""
        leaves = self.partitions.nodes[:, 2] < 0
        return np.hstack([shares[leaves].astype(np.float32) for shares in self._node_shares()])

    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        if y is not None:
            return self._evidence(self._left_out_shares(derived, y), derived)
        return self._evidence(_mean(self._shares, self._leaves(derived)), derived)

    def _leaves(self, derived: DerivedFeatures) -> np.ndarray:
        return derived.once(self.partitions, lambda: self.partitions.leaves(derived))

    def cross_fitted(
        self, train: DerivedFeatures, y: Labels, test: DerivedFeatures, y_test: Labels
    ) -> np.ndarray:
        shares = self.refitted(self.statistics(train, y))._shares
        unseen = self.partitions.unseen(test, y_test)
        return self._evidence(_mean(shares, self.partitions.leaves(test), unseen), test)

    def _left_out_shares(self, derived: DerivedFeatures, y: Labels) -> np.ndarray:
        from bayesnb.kernels.partitions import add_left_out_shares

        children, count = self.partitions.nodes[:, 2], self._node_counts()
        parents = self.partitions.parents
        leaves = np.flatnonzero(children < 0)[self.partitions.leaves(derived, y)]
        tree = leaves, self.partitions.unseen(derived, y), parents, count, count.sum(axis=1)
        out = np.zeros((len(self.pseudo_counts), len(y.codes), len(y.classes)))

        def add(term: int) -> None:
            shrinkage = self.pseudo_counts[term], self._prior
            add_left_out_shares(*tree, y.codes, y.left_out, *shrinkage, out[term])

        list(in_threads(add, range(len(out))))
        return np.hstack(list(out)) / (len(leaves) / 2)

    def _evidence(self, shares: np.ndarray, derived: DerivedFeatures) -> np.ndarray:
        shares = shares.reshape(len(shares), len(self.pseudo_counts), len(self._prior))
        # No histogram can tell a share from zero that is far below one row of all.
        floor = self._prior * len(self.partitions.roots) / (self.stats.count.sum() + 1)
        evidence = damped(np.log((shares + floor) / self._prior), self.knee)
        return evidence * (derived.codes[self.partitions.columns] >= 0).any(axis=0)[:, None, None]

    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        """Each cut on a row's path is credited with the change that it makes. The histograms take
        the columns in random orders, so this approximates their Shapley values."""
        from bayesnb.kernels.partitions import add_steps

        (nodes, links, steps), columns = _paths(self), self.partitions.columns
        moved = np.zeros((len(derived.table), len(columns), len(self._prior)))
        add_steps(nodes[self._leaves(derived)], links, steps, moved)
        present = derived.codes[columns] >= 0
        shares = np.ascontiguousarray(moved.transpose(1, 2, 0)) / self._prior[:, None]
        # From relative changes in the class shares to their logarithm, by the secant.
        change = np.maximum(shares.sum(axis=0), -1 + 1e-4)
        change[np.abs(change) < 1e-9] = 1e-9
        shares *= np.log1p(change) / change * present[:, None]
        shares = damped_shares(shares, self.knee, weight.sum(axis=0))
        total = (self.evidence(derived).transpose(1, 2, 0) * weight[:, None]).sum(axis=0)
        claims = (np.abs(shares).sum(axis=1) + 1e-12) * present
        out.add(derived.discretizer.sources[columns], adding_up(shares, total, claims))

    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        leaves, rows = self._leaves(derived), self.stats.count.sum(axis=0)[:, None]
        shares = _mean(self._shares, leaves).reshape(leaves.shape[1], len(weight), len(self._prior))
        # The histograms overlap only in part, so together they have seen more rows than one.
        seen = (_mean(rows.astype(np.float32), leaves) + 1) * np.sqrt(len(leaves))
        variance = log_spread(seen[..., None] * shares + 1) ** 2
        return undamped_variance(variance, self.evidence(derived), weight, self.knee)

    def completeness(self, derived: DerivedFeatures) -> np.ndarray:
        # A path through a partition reads several columns, and is lost with any one of them.
        return derived.completeness() ** 4

    def statistics(self, derived: DerivedFeatures, y: Labels) -> CellCounts:
        return _count(self.partitions, derived, y)

    def pruned(self, active: np.ndarray) -> Self:
        return replace(self, pseudo_counts=tuple(compress(self.pseudo_counts, active)))


@once_per_record
def _paths(terms: NestedTerms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each leaf's node, and the `links` and `steps` that `kernels.partitions.add_steps` takes."""
    nodes, parents = terms.partitions.nodes, terms.partitions.parents
    shares = np.add.reduce(list(terms._node_shares()))
    steps = (shares - shares[parents]) / len(terms.pseudo_counts) / len(terms.partitions.roots)
    links = np.c_[parents, nodes[parents, 0]].astype(np.int32)
    return np.flatnonzero(nodes[:, 2] < 0).astype(np.int32), links, steps.astype(np.float32)


def _count(partitions: Partitions, derived: DerivedFeatures, y: Labels) -> CellCounts:
    leaves, size = partitions.leaves(derived, y), partitions.size
    with compiling(True):
        return CellCounts(count_levels(leaves.T, y, size), np.array([size]))


def _mean(values: np.ndarray, leaves: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray:
    """Over all partitions, or over the half of them that is `counted` for each row."""
    from bayesnb.kernels.partitions import sum_over_leaves

    out = np.zeros((leaves.shape[1], values.shape[1]))
    sum_over_leaves(leaves, counted, values, out)
    return out / (len(leaves) if counted is None else len(leaves) / 2)
