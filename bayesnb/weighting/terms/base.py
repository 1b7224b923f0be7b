"""What every group of evidence terms provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp

from bayesnb.inputs.labels import Labels
from bayesnb.model.attribution import Attribution
from bayesnb.model.blocks import Block, ExactBlock, SampledBlock, batches
from bayesnb.model.fitted import DocumentTerm
from bayesnb.records import Record
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.prior import WeightPrior
from bayesnb.weighting.terms.settings import TERM_SETTINGS

OverRows = Callable[[Callable[[DerivedFeatures, Labels], Any]], Any]
"""It applies a function that gives statistics to all pieces of some rows, and merges them."""


def damped(evidence: np.ndarray, knee: float) -> np.ndarray:
    """Each class's shortfall from the best one (last axis), growing only logarithmically once it
    passes `knee`, so that one outlying cell cannot decide a row."""
    shortfall = evidence.max(axis=-1, keepdims=True) - evidence
    np.fmin(shortfall, 1e12, out=shortfall)
    shortfall /= knee
    np.log1p(shortfall, out=shortfall)
    shortfall *= -knee
    return shortfall


def damping(total: np.ndarray, knee: float) -> np.ndarray:
    """The factor by which `damped` shrinks each class's shortfall. Classes are the first axis."""
    shortfall = np.maximum(total.max(axis=0) - total, 1e-100) / knee
    return np.log1p(np.fmin(shortfall, 1e12 / knee)) / shortfall


def damped_shares(shares: np.ndarray, knee: float, weight: Any) -> np.ndarray:
    """A term's `shares`, of shape (columns, classes, rows), changed in place so that they add up to
    its damped evidence times its `weight`."""
    total = shares.sum(axis=0)
    shares -= shares[:, total.argmax(axis=0), np.arange(total.shape[1])][:, None]
    shares *= damping(total, knee) * weight
    return shares


def add_damped(evidence: np.ndarray, weight: np.ndarray, knee: float, out: np.ndarray) -> None:
    """Add the weighted sum of `damped(evidence)` over its terms to `out`."""
    from bayesnb.kernels import terms

    terms.add_damped(np.ascontiguousarray(evidence.swapaxes(1, 2)), weight, knee, out)


def undamped_variance(
    variance: np.ndarray, evidence: np.ndarray, weight: np.ndarray, knee: float
) -> np.ndarray:
    """What terms add to `TermGroup.variance`, from their `variance` before they were damped."""
    return np.einsum("ntk,t->nk", variance * np.exp(2 * evidence / knee), weight)


def drawn_variance(draws: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The same, from damped evidence of shape (rows, terms, draws, classes)."""
    total = np.einsum("ntdk,t->nkd", draws, np.sqrt(weight))
    # Only differences matter, and above all those from the class that leads.
    leader = np.arange(len(total)), total.mean(axis=2).argmax(axis=1)
    variance = (total - total[leader][:, None]).var(axis=2, ddof=min(1, total.shape[2] - 1))
    variance[leader] = np.inf
    shared = variance.min(axis=1) / 2
    variance -= shared[:, None]
    variance[leader] = shared
    return variance


class TermGroup(Record, ABC):
    """Some terms, each of which gets a weight. All evidence from a group is damped."""

    cost: ClassVar = 1.0
    """The work of computing a term, in units of `SETTINGS.min_contribution`."""

    @property
    @abstractmethod
    def terms(self) -> list[str]:
        """The name of each term."""

    @property
    @abstractmethod
    def priors(self) -> list[WeightPrior]:
        """The prior of each term's weight."""

    @abstractmethod
    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        """Of shape (rows, terms, classes). With `y`, the rows are training rows, each left out."""

    def cross_fitted(
        self, train: DerivedFeatures, y: Labels, test: DerivedFeatures, y_test: Labels
    ) -> np.ndarray:
        """The evidence of the `test` rows, had only the `train` rows been seen."""
        return self.refitted(self.statistics(train, y)).evidence(test)

    def add_weighted(self, derived: DerivedFeatures, weight: np.ndarray, out: np.ndarray) -> None:
        """Add the evidence times each term's `weight` to `out`, of shape (rows, classes)."""
        out += weight @ self.evidence(derived)

    @abstractmethod
    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        """Share the weighted evidence among the columns. `weight` has the shape (terms, rows), or
        (terms, 1) if it is the same in all rows."""

    def document_terms(self, derived: DerivedFeatures, weight: np.ndarray) -> list[DocumentTerm]:
        """Those of the terms that read words. `weight` is as in `attribute`."""
        return []

    @abstractmethod
    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        """What uncertainty in the terms' parameters adds to each logit: (rows, classes).

        A term's variance counts `weight` times, not its square: copies of a column err together,
        though they are drawn apart.
        """

    @property
    def has_few_parameters(self) -> bool:
        """Whether they are so few that the weights can make up for errors in them."""
        return False

    @property
    def parts(self) -> list[str]:
        """The names of what `explain` tells apart."""
        return self.terms

    @property
    def term_of_part(self) -> np.ndarray:
        """For each of the parts, the position of the term whose weight it gets; -1 for none."""
        return np.arange(len(self.terms))

    def part_evidence(self, derived: DerivedFeatures) -> np.ndarray:
        """Of shape (rows, parts, classes). A term's evidence is the sum over its parts."""
        return self.evidence(derived)

    def completeness(self, derived: DerivedFeatures) -> np.ndarray:
        """For each row, the share of their cells that these terms have, if they have any."""
        return np.ones(len(derived.table))

    def statistics(self, derived: DerivedFeatures, y: Labels) -> Any:
        """What `refitted` needs of these rows; `None` if the group has seen all rows already."""
        return None

    def refitted(self, stats: Any) -> Self:
        return self if stats is None else replace(self, stats=stats)  # type: ignore[type-var]

    def with_block(self, old: Block, new: Block) -> Self:
        """With the statistics of the `new` block, if these terms read those of the `old` one."""
        return self

    def with_classes(self, positions: np.ndarray, classes: int) -> Self:
        """With further classes that have no rows, as in `Statistics.expand_classes`."""
        return self.refitted(vars(self)["stats"].expand_classes(positions, classes))

    def updated(self, over_rows: OverRows, blocks: Sequence[tuple[Block, Block]]) -> Self:
        """With further rows. `blocks` are the model's own, each before and after those rows."""
        return self.refitted(vars(self)["stats"].merge(over_rows(self.statistics)))

    def pruned(self, active: np.ndarray) -> Self:
        """Without the terms that are not `active`, as far as that saves work."""
        return self


def block_evidence(block: Block, data: Any, y: Labels | None = None) -> np.ndarray:
    """A block's undamped evidence for encoded `data`; with `y`, leaving out each row."""
    if y is not None and isinstance(block, ExactBlock):
        return block.masked(block.family.log_predictive_loo(block.prior, block.stats, data, y))
    if y is not None and isinstance(block, SampledBlock):
        return _importance_sampled(block, data, y)
    return block.masked(block.log_density(data))


def _importance_sampled(block: SampledBlock, data: Any, y: Labels) -> np.ndarray:
    # Term by term, after Ionides (2008), Truncated importance sampling.
    draws = min(TERM_SETTINGS.importance_draws, next(iter(block.draws.values())).shape[1])
    kept, pieces = block.draw(1, draws, np.random.default_rng(0)), []
    for rows in batches(len(y.codes), len(block.used) * draws * len(y.classes)):
        evidence, labels = block.evidence_under(kept, data[rows]), y.rows(rows)
        own = evidence[np.arange(len(evidence)), :, :, labels.codes, None]
        ratios = -labels.left_out[:, None, None, None] * own
        ratios = np.minimum(ratios, logsumexp(ratios, axis=2, keepdims=True) - np.log(draws) / 2)
        pieces.append(logsumexp(evidence + ratios, axis=2) - logsumexp(ratios, axis=2))
    return np.concatenate(pieces)
