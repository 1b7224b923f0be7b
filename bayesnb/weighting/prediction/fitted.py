"""The fitted state of a weighted model."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.model.fitted import PRIOR_TERM, Model
from bayesnb.records import Record
from bayesnb.weighting.prediction.conformal import ConformalScores
from bayesnb.weighting.prediction.intervals import (
    DrawSettings,
)
from bayesnb.weighting.regression.logit_clipping import LogitClipping
from bayesnb.weighting.regression.projection import Projection
from bayesnb.weighting.regression.state import set_slices
from bayesnb.weighting.sites.effects import SiteOffsets, site_block
from bayesnb.weighting.terms.base import TermSet
from bayesnb.weighting.terms.derived_features import Discretizer
from bayesnb.weighting.terms.monotone import MonotoneTerms
from bayesnb.weighting.terms.prior import DEFAULT_PRIOR, WeightPrior


@dataclass(frozen=True, eq=False)
class Coefficients(Record):
    """The weights and then the biases: the `centre` that predicts, and the posterior around it.

    That is `draws` of shape (chains, draws, size), or else a normal whose covariance has the
    `covariance_factor`. It is cut off where a weight is negative, and tilted by the loss's
    `gradient` at that bound.
    """

    centre: np.ndarray
    covariance_factor: np.ndarray | None = None
    draws: np.ndarray | None = None
    gradient: np.ndarray | None = None

    def expansion(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and the Hessian of the negative log posterior at the centre."""
        whitening = np.linalg.inv(np.asarray(self.covariance_factor))
        slope = np.zeros(len(whitening)) if self.gradient is None else self.gradient
        return slope, whitening.T @ whitening


@dataclass(frozen=True, eq=False)
class WeightedTerms(Model):
    """What a fit has learnt: groups of terms, their weights, and what predictions need besides.

    Attributes
    ----------
    term_sets : tuple of TermSet
        The first ones read the `blocks`, which are the user's own, one each.
    parameter_draws : int
        How many draws of the terms' parameters an interval takes.
    fingerprint : float, optional
        That of all training rows.
    unabsorbed : float
        The factor on the variance from terms that have few parameters.
    importance : array, optional
        That of each slot of an `Attribution`, in some training rows.
    batches : tuple of float
        The fingerprints of the latest batches of rows.
    evidence_shares : dict, optional
        The share of the training rows' weighted evidence that each kind of term gave.
    logit_clipping : LogitClipping, optional
        An additive model has none.
    grouping : str, optional
        Why the fit put rows in groups of its own accord.
    scale_sd : float, optional
        The error in the logarithm of the logits' scale. A model of format 3 or before has none, and
        keeps the intervals that it had.
    """

    discretizer: Discretizer
    term_sets: tuple[TermSet, ...]
    coefficients: Coefficients
    parameter_draws: int
    conformal: ConformalScores | None = None
    fingerprint: float | None = None
    projection: Projection | None = None
    unabsorbed: float = 1.0
    sites: SiteOffsets | None = None
    importance: np.ndarray | None = None
    batches: tuple[float, ...] = ()
    draw_settings: DrawSettings = field(default_factory=DrawSettings)
    evidence_shares: dict[str, float] | None = None
    logit_clipping: LogitClipping | None = None
    grouping: str | None = None
    weight_prior: WeightPrior = DEFAULT_PRIOR
    scale_sd: float | None = None

    def __post_init__(self) -> None:
        # Fill every cache now, so that prediction changes nothing.
        for record in (self, self.discretizer, *self.term_sets):
            for kind in type(record).__mro__:
                for name, member in vars(kind).items():
                    if isinstance(member, cached_property):
                        getattr(record, name)

    def unweighted(self) -> Model:
        """Return the Bayesian model of the user's own blocks."""
        return Model(**{each.name: getattr(self, each.name) for each in fields(Model)})

    @property
    def terms(self) -> list[Any]:
        parts = [part for group in self.term_sets for part in group.parts]
        sites = site_block(self)
        return [PRIOR_TERM, *parts, *(sites.names if sites else ())]

    @property
    def weighted_terms(self) -> list[str]:
        """The name of each term that has a weight."""
        return [term for group in self.term_sets for term in group.terms]

    @cached_property
    def set_slices(self) -> list[slice]:
        """The place of each group's weights among the coefficients."""
        return set_slices(self.term_sets)

    def weighted_sets(self, coefficients: np.ndarray) -> list[tuple[TermSet, np.ndarray]]:
        """List each group of terms that has any weight among `coefficients`, with its weights."""
        pairs = zip(self.term_sets, self.set_slices, strict=True)
        return [(group, coefficients[terms]) for group, terms in pairs if coefficients[terms].any()]

    @cached_property
    def active_sets(self) -> list[tuple[TermSet, np.ndarray]]:
        """The `weighted_sets` under the weights that predict."""
        return self.weighted_sets(self.coefficients.centre)

    @cached_property
    def monotone_sets(self) -> list[MonotoneTerms]:
        return [terms for terms in self.term_sets if isinstance(terms, MonotoneTerms)]

    @cached_property
    def term_of_part(self) -> np.ndarray:
        """For each part of any group, the position of the weight that it gets; -1 for none."""
        positions = [np.empty(0, int)]
        for group, terms in zip(self.term_sets, self.set_slices, strict=True):
            in_group = group.term_of_part
            positions.append(np.where(in_group < 0, -1, terms.start + in_group))
        return np.concatenate(positions)

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Which parts belong to which terms, as a matrix of shape (parts, terms)."""
        parts = np.flatnonzero(self.term_of_part >= 0)
        shape = (len(self.term_of_part), len(self.coefficients.centre) - len(self.classes))
        return sparse.csr_array((np.ones(len(parts)), (parts, self.term_of_part[parts])), shape)

    @cached_property
    def is_monotone(self) -> np.ndarray:
        """Whether each term belongs to a monotone column."""
        of_group = np.array([isinstance(group, MonotoneTerms) for group in self.term_sets], bool)
        return of_group.repeat(np.array([len(group.terms) for group in self.term_sets], int))

    @cached_property
    def explanation_width(self) -> int:
        """How many numbers explain one row."""
        return len(self.terms) * len(self.classes)
