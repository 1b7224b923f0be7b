"""The state of a fit: its groups of terms, their regression and its coefficients, kept in step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb.weighting.regression.solver import Regression
from bayesnb.weighting.terms.base import TermSet
from bayesnb.weighting.terms.columns import ColumnTerms


def set_slices(term_sets: Sequence[TermSet]) -> list[slice]:
    """Return the place of each group's terms among those of all groups."""
    slices = []
    start = 0
    for group in term_sets:
        stop = start + len(group.terms)
        slices.append(slice(start, stop))
        start = stop
    return slices


@dataclass(frozen=True, eq=False)
class FitState:
    """The `regression` is on the terms of the `term_sets`, in their order.

    The `coefficients` are a weight for each of those terms, and then the biases. The first
    `own_sets` groups read the user's own blocks, one each, and always stay.
    """

    term_sets: tuple[TermSet, ...]
    own_sets: int
    regression: Regression
    coefficients: np.ndarray

    @classmethod
    def at_zero(cls, term_sets: Sequence[TermSet], own_sets: int, regression: Regression) -> Self:
        """Return the state in which no term has any weight yet."""
        size = len(regression.priors) + len(regression.log_prior)
        return cls(tuple(term_sets), own_sets, regression, np.zeros(size))

    @property
    def weights(self) -> np.ndarray:
        return self.coefficients[: len(self.regression.priors)]

    @cached_property
    def log_proba(self) -> np.ndarray:
        """The training rows' log probabilities, of shape (classes, rows)."""
        return self.regression.log_proba(self.coefficients)

    def with_terms(self, term_sets: Sequence[TermSet], evidence: np.ndarray) -> Self:
        """Return the state with more terms, at weights of zero. `evidence` is theirs."""
        priors = [prior for group in term_sets for prior in group.priors]
        return replace(
            self,
            term_sets=(*self.term_sets, *term_sets),
            regression=self.regression.extended(evidence, priors),
            coefficients=np.insert(self.coefficients, len(self.weights), np.zeros(len(priors))),
        )

    def regrouped(self, first: int, group: TermSet) -> Self:
        """Return the state with one `group` for the same terms as all groups from `first` on."""
        return replace(self, term_sets=(*self.term_sets[:first], group))

    def with_offset(self, offset: np.ndarray | None) -> Self:
        """Return the state with a fixed `offset`, of shape (classes, rows), in the logits."""
        return replace(self, regression=replace(self.regression, offset=offset))

    def solved(self, tolerance: float) -> Self:
        """Return the state at the posterior mode, to within `tolerance` nats."""
        return replace(self, coefficients=self.regression.mode(self.coefficients, tolerance))

    def pruned(self, first: int = 0) -> Self:
        """Return the state without the terms of weight zero, in the groups from `first` on.

        A group keeps any such term that costs it no work.
        """
        remaining = list(self.term_sets[:first])
        kept = np.ones(len(self.weights), bool)
        slices = set_slices(self.term_sets)
        for position in range(first, len(self.term_sets)):
            group = self.term_sets[position]
            active = self.weights[slices[position]] > 0
            names: set[str] = set()
            if position < self.own_sets or active.any():
                remaining.append(group.pruned(active))
                names = set(remaining[-1].terms)
            kept[slices[position]] = [term in names for term in group.terms]
        return replace(
            self,
            term_sets=tuple(remaining),
            regression=self.regression.only(kept),
            coefficients=np.delete(self.coefficients, np.flatnonzero(~kept)),
        )

    def without_dispensable(self, min_contribution: float) -> Self:
        """Return the state without the added terms that are not worth their time at prediction."""
        price = np.zeros(len(self.weights))
        added = list(zip(self.term_sets, set_slices(self.term_sets), strict=True))
        for group, terms in added[self.own_sets :]:
            price[terms] = min_contribution * group.cost
        dispensable = self.regression.dispensable(self.coefficients, price)
        coefficients = self.coefficients.copy()
        coefficients[np.flatnonzero(dispensable)] = 0
        return replace(self, coefficients=coefficients).pruned()

    def evidence_shares(self) -> dict[str, float]:
        """Return each kind of term's share of the weighted evidence for and against the classes."""
        regression = self.regression
        by_kind: dict[str, np.ndarray] = {}
        for position, terms in enumerate(set_slices(self.term_sets)):
            kind = self.term_sets[position].kind
            if position < self.own_sets and kind == ColumnTerms.kind:
                kind = "families"
            weighted = np.tensordot(self.weights[terms], regression.evidence[terms], 1)
            by_kind[kind] = by_kind.get(kind, 0) + weighted
        sizes = {
            kind: np.abs(evidence - evidence.mean(axis=0)).sum(axis=0) @ regression.counts
            for kind, evidence in by_kind.items()
        }
        total = sum(sizes.values())
        return {kind: float(size / total) for kind, size in sizes.items()} if total else {}
