"""Fitting the effects of sites beside the weights, as in a mixed model with random intercepts."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from bayesnb.families.shared.random_intercepts import RandomIntercepts, SiteRows
from bayesnb.inputs.levels import lump_rare_levels
from bayesnb.model.fitted import Model, softmax
from bayesnb.model.recognition import hash_block
from bayesnb.weighting.regression.solver import TOLERANCE
from bayesnb.weighting.regression.state import FitState
from bayesnb.weighting.rows.subsample import Sample
from bayesnb.weighting.sites.columns import SD_GRID, nested_sd
from bayesnb.weighting.sites.effects import (
    SiteInteraction,
    SiteMoments,
    SiteOffsets,
    site_block,
    site_cells,
)
from bayesnb.weighting.terms.binning import quantile_bins
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.discretizer import COARSE_BINS, LEVELS, BinnedFeature

# The most columns whose effects may vary between sites.
_SITE_INTERACTIONS = 3
# The log Bayes factor that each needs. It is low, since such effects are shrunk anyway.
_MIN_SITE_INTERACTION_GAIN = 0.5
# Site effects and weights hardly depend on each other, so fitting them in turn is quick.
_BACKFITTING_ROUNDS = 5
# Under this spread between sites, an effect is not shrunk at all.
_FLAT_SITE_SD = 10.0


class _Effects(NamedTuple):
    """One set of random effects: those of the sites, or of a `feature`'s levels within each site.

    `totals` holds the present estimate for each of them, of shape (effects, classes).
    """

    feature: BinnedFeature | None
    rows: SiteRows
    posterior: RandomIntercepts
    totals: np.ndarray
    sd_probabilities: np.ndarray | None = None

    @property
    def offset(self) -> np.ndarray:
        """What the effects add to each row's logits, of shape (rows, classes)."""
        return self.rows.membership.T @ self.totals

    def refitted(self, other_logits: np.ndarray, with_posterior: bool) -> "_Effects":
        """Return the effects at their mode, given all other parts of the logits."""
        rows = self.rows._replace(offset=other_logits)
        posterior = self.posterior
        if with_posterior and self.feature is None:
            posterior = RandomIntercepts.of(rows)[0]
        elif with_posterior:
            posterior = RandomIntercepts.given(rows, posterior.sd[0])
        totals = rows.mode(posterior.weight @ posterior.sd, self.totals)[0]
        return self._replace(rows=rows, posterior=posterior, totals=totals)


def grouped_by_site(model: Model, sample: Sample) -> Sample:
    """Return the sample with its sites as groups, unless it has groups already.

    Evidence then comes from other sites, so a column that only names the site gets no weight.
    """
    block = site_block(model)
    if block is None or sample.y.groups is not None:
        return sample
    sites = hash_block(block, sample.table.columns(block.columns))
    if (sites == sites[0]).all():
        return sample
    return replace(sample, y=replace(sample.y, groups=sites))


def fit_sites(
    model: Model, derived: DerivedFeatures, state: FitState
) -> tuple[Model, SiteOffsets, FitState]:
    """Fit the sites' effects and the weights in turn.

    Returns the model with the effects' posterior in its block of sites, the offsets that predict,
    and the state with those offsets in its regression.
    """
    block = cast(Any, site_block(model))
    sites = block.encode(derived.table)[:, 0]
    classes = len(model.classes)
    labels = np.eye(classes)[state.regression.codes] * state.regression.counts[:, None]

    rows = SiteRows(state.log_proba.T, labels, _membership(sites, len(block.stats.seen)))
    posterior = RandomIntercepts.of(rows)[0]
    of_sites = _Effects(None, rows, posterior, posterior.moments()[0][:-1])
    names = derived.discretizer.names(model.specification.schema.names)
    effects = [of_sites, *_interactions(of_sites, sites, derived, names)]
    for _ in range(_BACKFITTING_ROUNDS):
        state, effects = _backfitted(state, effects, with_posterior=False)
    state, effects = _backfitted(state, effects, with_posterior=True)

    of_sites, *crossed = effects
    mean, variance = of_sites.posterior.moments()
    between_sites = of_sites.posterior.weight @ of_sites.posterior.sd**2 / 2
    offsets = SiteOffsets(
        mean=mean,
        variance=variance,
        nodes=_normal_nodes(classes),
        pooled=_pooled_offset(of_sites.rows._replace(offset=state.log_proba.T), sites),
        interactions=tuple(map(_as_interaction, crossed)),
        common_variance=np.maximum(variance[-1] - between_sites, 0),
    )

    # The shift goes into the bias, and the offsets that the regression and `pooled` hold lose it.
    moments = offsets.moments(block, derived)
    shift = _shift_to_observed_shares(state.log_proba.T, offsets, moments, labels)
    coefficients = state.coefficients.copy()
    coefficients[-classes:] += shift
    state = replace(state, coefficients=coefficients).with_offset((moments.mean - shift).T)
    offsets = replace(offsets, pooled=offsets.pooled - shift)
    offsets = _with_average_new_site(offsets, moments, state)

    fitted = replace(block, posterior=replace(block.posterior, effects=of_sites.posterior))
    blocks = tuple(fitted if each is block else each for each in model.blocks)
    return replace(model, blocks=blocks), offsets, state


def _shift_to_observed_shares(
    logits: np.ndarray, offsets: SiteOffsets, moments: SiteMoments, labels: np.ndarray
) -> np.ndarray:
    """Return the shift of all logits after which the predictions add up to the `labels`.

    They do so at the effects' modes. But a small site's posterior is skewed, and averaging over a
    normal around its mode moves every risk towards one half.
    """
    counts = labels.sum(axis=1)
    classes = labels.shape[1]
    shift = np.zeros(classes)
    for _ in range(_BACKFITTING_ROUNDS):
        proba = softmax(offsets.averaged(logits + shift, moments))
        information = counts @ (proba * (1 - proba)) * classes / (classes - 1)
        shift += (labels.sum(axis=0) - counts @ proba) / (information + 1)
    return shift - shift.mean()


def _with_average_new_site(
    offsets: SiteOffsets, known: SiteMoments, state: FitState
) -> SiteOffsets:
    """Shift a new site, so that it would give the rows the mean risk of the known sites."""
    rows = np.flatnonzero(known.positions >= 0)
    known = SiteMoments(*(values[rows] for values in known))
    logits = state.with_offset(None).log_proba.T[rows]
    sizes = np.bincount(known.positions)
    each_site_equal = sizes.mean() / sizes[known.positions, None]
    expected = each_site_equal * softmax(offsets.averaged(logits, known))

    parts: list[Any] = [offsets, *offsets.interactions]
    new = known._replace(
        mean=np.broadcast_to(sum(part.mean[-1] for part in parts), logits.shape),
        variance=np.broadcast_to(sum(part.variance[-1] for part in parts), logits.shape),
    )
    mean = offsets.mean.copy()
    mean[-1] += _shift_to_observed_shares(logits, offsets, new, expected)
    return replace(offsets, mean=mean)


def _as_interaction(effects: _Effects) -> SiteInteraction:
    mean, variance = effects.posterior.moments()
    feature = cast(BinnedFeature, effects.feature)
    return SiteInteraction(feature, mean, variance, SD_GRID, effects.sd_probabilities)


def _backfitted(
    state: FitState, effects: list[_Effects], with_posterior: bool
) -> tuple[FitState, list[_Effects]]:
    """Refit the weights given all effects, and then each set of effects given everything else."""
    offset = np.sum([each.offset for each in effects], axis=0)
    state = state.with_offset(offset.T).solved(TOLERANCE).with_offset(None)
    of_terms = state.log_proba.T
    refitted = []
    for old in effects:
        offset = offset - old.offset
        new = old.refitted(of_terms + offset, with_posterior)
        offset = offset + new.offset
        refitted.append(new)
    return state, refitted


def _pooled_offset(rows: SiteRows, sites: np.ndarray) -> np.ndarray:
    """Return the one offset that gives the class shares of all sites together."""
    as_one_site = rows._replace(membership=_membership(np.zeros_like(sites), 1))
    start = np.zeros((1, rows.labels.shape[1]))
    return as_one_site.mode(_FLAT_SITE_SD, start)[0][0]


class _Candidate(NamedTuple):
    """A column's log Bayes factor for an effect that varies between sites."""

    gain: float
    column: int
    sd_probabilities: np.ndarray
    feature: BinnedFeature
    rows: SiteRows


def _interactions(
    of_sites: _Effects, sites: np.ndarray, derived: DerivedFeatures, names: list[str]
) -> list[_Effects]:
    """Choose the few columns whose effect varies between sites, by marginal likelihood."""
    columns = np.flatnonzero(derived.discretizer.sizes > 1).tolist()
    candidates = [_candidate(of_sites, sites, derived, column, names[column]) for column in columns]
    chosen = []
    for candidate in sorted(candidates, reverse=True)[:_SITE_INTERACTIONS]:
        if candidate.gain > _MIN_SITE_INTERACTION_GAIN:
            posterior = RandomIntercepts.given(candidate.rows, candidate.sd_probabilities @ SD_GRID)
            start = np.zeros(posterior.score.shape)
            chosen.append(
                _Effects(
                    candidate.feature, candidate.rows, posterior, start, candidate.sd_probabilities
                )
            )
    return chosen


def _candidate(
    of_sites: _Effects, sites: np.ndarray, derived: DerivedFeatures, column: int, name: str
) -> _Candidate:
    discretizer = derived.discretizer
    coarsen = quantile_bins if column < discretizer.numeric else lump_rare_levels
    level = np.append(coarsen(discretizer.counts[column], COARSE_BINS), -1)
    feature = BinnedFeature(name, LEVELS, column, level.astype(np.int32))

    grid = (len(of_sites.totals), feature.size)
    membership = _membership(site_cells(sites, derived, feature), grid[0] * grid[1])
    rows = of_sites.rows._replace(membership=membership)
    _, information, score = rows.expansion(np.repeat(of_sites.totals, feature.size, axis=0))
    information = information.reshape(*grid, *information.shape[1:])
    score = score.reshape(*grid, *score.shape[1:])
    gain, sd_probabilities = nested_sd(information, score, of_sites.posterior)
    return _Candidate(round(gain, 6), column, sd_probabilities, feature, rows)


def _membership(cells: np.ndarray, size: int) -> sparse.csr_array:
    """Return which rows are in each of `size` cells. A row whose cell is -1 is in none."""
    known = np.flatnonzero(cells >= 0)
    return sparse.csr_array((np.ones(len(known)), (cells[known], known)), (size, len(cells)))


def _normal_nodes(classes: int) -> np.ndarray:
    """Return points whose mean and covariance are exactly those of independent standard normals."""
    half = np.random.default_rng(0).standard_normal((max(32, 2 * classes), classes))
    half = np.linalg.qr(half)[0] * np.sqrt(len(half))
    return np.vstack([half, -half])
