"""The logits of some rows under a weighted model, and every view of them.

    logit = log prior + clip_factor * (bias + sum over terms of weight * evidence) + site's part

A row that lacks columns has weights of its own. The clip_factor is that of `logit_clipping`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from bayesnb.model.attribution import Attribution
from bayesnb.model.blocks import Block, batches
from bayesnb.model.fitted import DocumentTerm
from bayesnb.model.streams import term_group_seed
from bayesnb.weighting.prediction.fitted import WeightedTerms
from bayesnb.weighting.prediction.intervals import LogitMoments
from bayesnb.weighting.regression.projection import Projection
from bayesnb.weighting.sites.effects import SiteMoments, SiteOffsets, site_block
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.monotone import MonotoneTerms


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A piece of rows under a model. Each quantity is computed when it is first needed."""

    model: WeightedTerms
    derived: DerivedFeatures

    def __len__(self) -> int:
        return len(self.derived.table)

    def rows(self, which: np.ndarray) -> Self:
        """Return the predictor of the rows at some increasing positions."""
        if len(which) == len(self):
            return self
        part = type(self)(self.model, self.derived.rows(which))
        if "_part_evidence" in vars(self):
            vars(part)["_part_evidence"] = self._part_evidence[which]
        return part

    @cached_property
    def usable(self) -> np.ndarray:
        """Whether each row has any evidence. A row that has none gets the class prior."""
        return self.derived.usable(self.model.blocks)

    @cached_property
    def site(self) -> SiteMoments:
        """What its site adds to each row's logits, in a model that has sites."""
        block = cast(Block, site_block(self.model))
        return cast(SiteOffsets, self.model.sites).moments(block, self.derived)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The weights and biases, of shape (coefficients, rows).

        The last axis has length 1 if they are the same in all rows.
        """
        centre = self.model.coefficients.centre
        if self.usable.all() and not len(self._incomplete):
            return centre[:, None]
        by_row = np.tile(centre[:, None], len(self))
        for rows, matrix, _ in self._projections():
            by_row[:, rows] = (centre @ matrix)[:, None]
        by_row[:, ~self.usable] = 0
        return by_row

    def logits(self) -> np.ndarray:
        """Return the logits, of shape (rows, classes)."""
        return self._logits_from(self._weighted_sum())

    def by_term(self) -> np.ndarray:
        """Return the logits in the order of the model's `terms`: (rows, terms, classes)."""
        explained = self._weighted_parts()
        weighted = explained.sum(axis=1)
        explained *= self._clip_factor(weighted)[:, None, None]
        explained[:, 0] += self.model.class_prior.log
        if self.model.sites is None:
            return explained
        return np.hstack([explained, self._site_evidence(weighted)[:, None]])

    def by_column(self) -> Attribution:
        """Return the logits by the user's own columns."""
        model = self.model
        attribution = Attribution(model.specification, model.class_prior.log, len(self))
        for group, weight in self.model.weighted_sets(self.coefficients):
            group.attribute(self.derived, weight, attribution)
        _share_among_copies(self.derived, attribution)

        bias = self.coefficients[-len(model.classes) :]
        weighted = (bias + attribution.values.sum(axis=0)).T
        clip_factor = self._clip_factor(weighted)
        attribution.values *= clip_factor
        attribution.prior += clip_factor * bias
        if model.sites is not None:
            of_site = self._site_evidence(weighted)
            attribution.add(cast(Block, site_block(model)).columns, of_site.T[None])
        return attribution

    def document_terms(self) -> Iterator[DocumentTerm]:
        """Yield the terms that read words, with each row's weights."""
        if any(block.holds_documents for block in self.model.blocks):
            shrunk = self.coefficients * self._clip_factor(self._weighted_sum())
            for group, weight in self.model.weighted_sets(shrunk):
                yield from group.document_terms(self.derived, weight)

    def moments(self, parameter_draws: int) -> LogitMoments:
        """Return the logits with what moves them, from which draws and intervals follow."""
        model = self.model
        centre = model.coefficients.centre
        evidence = [group.evidence(self.derived).swapaxes(1, 2) for group in model.term_sets]
        indicators = np.tile(np.eye(len(model.classes)), (len(self), 1, 1))
        design = np.dstack([*evidence, indicators])

        variance = self._parameter_variance(parameter_draws)
        for rows, matrix, lost in self._projections():
            design[rows] = design[rows] @ matrix.T
            variance[rows] += lost
        weighted = design @ centre
        factor = self._clip_factor(weighted)[:, None]
        # Clipping shrinks the errors with the evidence. Monotone draws are clipped one by one.
        if model.scale_sd is not None and not model.is_monotone.any():
            design *= factor[..., None]
            variance *= factor**2

        site_variance = np.zeros(variance.shape)
        site_keys = np.zeros(len(self), np.uint64)
        offset = np.tile(model.class_prior.log, (len(self), 1))
        if model.sites is not None:
            variance += self.site.variance
            site_variance = model.sites.own_variance(self.site)
            site_keys = self.site.keys
            offset += self.site.mean
        return LogitMoments(
            logits=self._logits_from(weighted),
            design=design,
            variance=variance,
            usable=self.usable,
            site_variance=site_variance,
            site_keys=site_keys,
            weighted=weighted,
            clipped=factor * weighted,
            offset=offset,
        )

    @cached_property
    def _incomplete(self) -> np.ndarray:
        """The positions of the rows that lack a column which nearly all training rows had."""
        if self.model.projection is None:
            return np.empty(0, int)
        is_incomplete = self.derived.completeness() < 1
        for terms in self.model.monotone_sets:
            if terms.hands_on:
                is_incomplete |= np.isnan(terms.values(self.derived))
        return is_incomplete.nonzero()[0]

    @cached_property
    def _part_evidence(self) -> np.ndarray:
        """The unweighted evidence, of shape (rows, parts, classes)."""
        nothing = np.empty((len(self), 0, len(self.model.classes)))
        by_group = [group.part_evidence(self.derived) for group in self.model.term_sets]
        return np.hstack([nothing, *by_group])

    def _projections(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Yield the incomplete rows that are alike, as `Projection.matrices` does."""
        groups = self.model.term_sets
        if not (len(self._incomplete) and groups):
            return
        incomplete = self.rows(self._incomplete)
        by_group = np.array([group.completeness(incomplete.derived) for group in groups]).T
        completeness = np.repeat(by_group, [len(group.terms) for group in groups], axis=1)
        parts_present = incomplete._part_evidence.any(axis=2) @ self.model.membership
        completeness[parts_present == 0] = 0
        # What a projection hands on may be negative, which a monotone curve must never get.
        for terms, place in zip(groups, self.model.set_slices, strict=True):
            if isinstance(terms, MonotoneTerms):
                is_absent = np.isnan(terms.values(incomplete.derived)) & terms.hands_on
                completeness[:, place] = np.where(is_absent, 0, -1)[:, None]
        projection = cast(Projection, self.model.projection)
        for alike, matrix, lost in projection.matrices(
            completeness, self.model.coefficients.centre
        ):
            yield self._incomplete[alike], matrix, lost

    def _logits_from(self, weighted: np.ndarray) -> np.ndarray:
        """Return the logits that predict, given the `weighted` evidence plus the biases."""
        logits = self._without_site(weighted)
        return logits if self.model.sites is None else self.model.sites.averaged(logits, self.site)

    def _without_site(self, weighted: np.ndarray) -> np.ndarray:
        return self.model.class_prior.log + self._clip_factor(weighted)[:, None] * weighted

    def _clip_factor(self, weighted: np.ndarray) -> np.ndarray:
        if self.model.logit_clipping is None:
            return np.ones(len(self))
        return self.model.logit_clipping.factor(weighted)

    def _site_evidence(self, weighted: np.ndarray) -> np.ndarray:
        """Return what the site adds to each logit; nothing for an impossible class."""
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self._logits_from(weighted) - self._without_site(weighted))

    def _weighted_sum(self) -> np.ndarray:
        """Return the sum of `_weighted_parts`, which complete rows get from compiled loops."""
        centre = self.model.coefficients.centre
        weighted = centre[None, -len(self.model.classes) :].repeat(len(self), axis=0)
        for group, weight in self.model.active_sets:
            group.add_weighted(self.derived, weight, weighted)
        weighted[~self.usable] = 0
        for batch in batches(len(self._incomplete), self.model.explanation_width):
            rows = self._incomplete[batch]
            weighted[rows] = self.rows(rows)._weighted_parts().sum(axis=1)
        return weighted

    def _weighted_parts(self) -> np.ndarray:
        """Return the biases, and then each part's weighted evidence: (rows, 1 + parts, classes)."""
        model = self.model
        evidence = self._part_evidence
        weights = self.coefficients[model.term_of_part]
        weights[model.term_of_part < 0] = 0
        parts = np.empty((len(self), 1 + evidence.shape[1], len(model.classes)))
        parts[:, 0] = self.coefficients[-len(model.classes) :].T
        np.multiply(evidence, weights.T[..., None], out=parts[:, 1:])
        return parts

    def _parameter_variance(self, draws: int) -> np.ndarray:
        """Return the variance that the terms' own parameters give each logit."""
        model = self.model
        variance = np.zeros((len(self), len(model.classes)))
        for group, weight in model.active_sets:
            seed = term_group_seed(model, model.term_sets.index(group))
            scale = model.unabsorbed if group.has_few_parameters else 1
            variance += scale * group.variance(self.derived, weight.clip(0), draws, seed)
        for group, terms in zip(model.term_sets, model.set_slices, strict=True):
            variance += group.unweighted_variance(self.derived, model.coefficients.centre[terms])
        return variance


def _share_among_copies(derived: DerivedFeatures, attribution: Attribution) -> None:
    """Give equal columns equal shares, since it is chance which of them an added term reads."""
    discretizer = derived.discretizer
    if discretizer.copy_of is None:
        return
    # A document is coded only by its length, which says nothing of whether it is a copy.
    documents = [spec.columns[0] for spec in discretizer.documents]
    coded_whole = ~np.isin(discretizer.sources, documents)
    for original in np.flatnonzero(np.bincount(discretizer.copy_of, coded_whole) > 1):
        copies = np.flatnonzero((discretizer.copy_of == original) & coded_whole)
        codes = derived.codes[copies]
        slots = attribution.slots[discretizer.sources[copies]]
        shares = attribution.values[slots]
        alike = ((codes == codes.max(axis=0)) & (codes >= 0))[:, None]
        mean = shares.sum(axis=0, where=alike) / np.maximum(alike.sum(axis=0), 1)
        attribution.values[slots] = np.where(alike, mean, shares)
