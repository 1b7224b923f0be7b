"""What a row's site adds to its logits. `site_fit` learns it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from bayesnb.families import Parameters
from bayesnb.model.blocks import Block, batches
from bayesnb.model.fitted import Model, softmax
from bayesnb.records import Record
from bayesnb.weighting.terms.derived_features import BinnedFeature, DerivedFeatures


class SiteMoments(NamedTuple):
    """The `mean` and `variance` of what sites add to some rows' logits: (rows, classes).

    `positions` holds each row's site, or -1 for a new one.
    """

    positions: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteInteraction(Record):
    """Effects of a coarse `feature` that vary between sites.

    `mean` and `variance` have a row for each site and level, and a last one for a new site.
    """

    feature: BinnedFeature
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteOffsets(Record):
    """The `mean` and `variance` of what each site, and last a new one, adds to the logits.

    Predictions average over the standard normal `nodes`. Adding `pooled` in place of a site's
    offset gives the class shares of all sites together.
    """

    mean: np.ndarray
    variance: np.ndarray
    nodes: np.ndarray
    pooled: np.ndarray
    interactions: tuple[SiteInteraction, ...]

    def moments(self, sites: np.ndarray, derived: DerivedFeatures) -> SiteMoments:
        """Return the moments for rows at these `sites`, with the interactions included."""
        mean = self.mean[sites]
        variance = self.variance[sites]
        for interaction in self.interactions:
            cells = site_cells(sites, derived, interaction.feature)
            mean += interaction.mean[cells]
            variance += interaction.variance[cells]
        return SiteMoments(sites, mean, variance)

    def averaged(self, logits: np.ndarray, moments: SiteMoments) -> np.ndarray:
        """Return the logits of the probabilities that are expected at each row's site."""
        centre = logits + moments.mean
        spread = np.sqrt(moments.variance)
        averaged = np.empty(logits.shape)
        for rows in batches(len(logits), 4 * self.nodes.size):
            at_nodes = centre[rows, None] + spread[rows, None] * self.nodes
            log_mean = logsumexp(softmax(at_nodes, log=True), axis=1) - np.log(len(self.nodes))
            averaged[rows] = log_mean + logsumexp(logits[rows], axis=1, keepdims=True)
        return averaged

    def with_draws(self, drawn: Parameters) -> Self:
        """Return the offsets with the moments of sampled effects."""
        intercept = drawn["site_intercept"]
        classes = len(self.pooled)
        totals = np.dstack([intercept[..., None] + drawn["site_effect"], intercept])
        variance = totals.var(axis=0).T * classes / (classes - 1)
        variance[-1] += (drawn["site_sd"] ** 2).mean() / 2
        return replace(self, mean=totals.mean(axis=0).T, variance=variance)


def site_block(model: Model) -> Block | None:
    """Return the model's block of sites, if it has one that gives any evidence."""
    return next((block for block in model.blocks if block.holds_sites and block.used.any()), None)


def site_cells(sites: np.ndarray, derived: DerivedFeatures, feature: BinnedFeature) -> np.ndarray:
    """Number each row by its site and its level of a `feature`; -1 if either is unknown."""
    levels = derived.levels(feature)
    return np.where((sites < 0) | (levels < 0), -1, sites * feature.size + levels)
