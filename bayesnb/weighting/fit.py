"""From a Bayesian model to a weighted one: add terms, search, weigh, and cross-fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.fitted import Model
from bayesnb.model.rows import Rows
from bayesnb.model.streams import Stream, stream_rng
from bayesnb.progress import progress
from bayesnb.weighting.all_rows import on_sample, terms_on_all_rows, with_all_rows
from bayesnb.weighting.conformal import ConformalScores
from bayesnb.weighting.effective_size import Observations
from bayesnb.weighting.evidence import LabelledRows
from bayesnb.weighting.interaction_search import with_interactions
from bayesnb.weighting.model import Coefficients, WeightedModel
from bayesnb.weighting.projection import Projection
from bayesnb.weighting.regression import Regression
from bayesnb.weighting.settings import SETTINGS
from bayesnb.weighting.site_fit import fit_sites, grouped_by_site
from bayesnb.weighting.sites import site_block
from bayesnb.weighting.state import FitState
from bayesnb.weighting.subsample import Sample
from bayesnb.weighting.term_selection import (
    added_terms,
    column_terms,
    discretizer_for,
    forest_terms,
    with_rare_values,
)
from bayesnb.weighting.terms.contingency import ContingencyTables
from bayesnb.weighting.terms.derived_features import DerivedFeatures


def fit_weights(
    base: Model, observations: Observations, rows: Rows, dependence: bool, sets: bool = True
) -> tuple[WeightedModel, Regression]:
    """Return the model with Laplace's posterior for its weights, and the regression behind that.

    `base` is fitted to all `rows`, of which the `observations` may be a sample. Without `sets`,
    the model has no scores for prediction sets.
    """
    sample = observations.sample
    if sample.whole:
        model, state = _fit(base, sample, dependence)
    elif observations.independent:
        model, state = _fit(base, sample, dependence, rows)
    else:  # a row's group or copies reach beyond the sample, where they cannot be left out
        model, state = _fit(on_sample(base, sample), sample, dependence)
        model = with_all_rows(model, base, rows)

    root, slope = state.regression.laplace(state.coefficients)
    model = replace(
        model,
        coefficients=Coefficients(state.coefficients, root, slope=slope),
        conformal=_conformal_scores(base, model, state, sample, dependence) if sets else None,
        fingerprint=sample.fingerprint,
        projection=Projection.of(state.regression, state.coefficients),
        unabsorbed=SETTINGS.unabsorbed(sample.y.weights.sum()),
        evidence_shares=state.evidence_shares(),
    )
    return model, state.regression


def _fit(
    base: Model,
    sample: Sample,
    dependence: bool,
    rows: Rows | None = None,
    tolerance: float = SETTINGS.tolerance,
) -> tuple[WeightedModel, FitState]:
    """Choose terms and weights on the `sample`, with statistics from `rows` if those are more."""
    sample = grouped_by_site(base, sample)
    state, labelled = _choose_terms(base, sample, dependence)
    discretizer = labelled.derived.discretizer

    progress("weighing the evidence")
    state = state.solved(SETTINGS.search_tolerance)
    if sample.y.weights.sum() > SETTINGS.small_table:
        state = state.without_dispensable(SETTINGS.min_contribution)
    if rows is not None:
        progress("counting all rows")
        term_groups = terms_on_all_rows(base, discretizer, state.term_groups, rows)
        regression = labelled.regression(base, term_groups)
        state = replace(state, term_groups=term_groups, regression=regression)
    state = state.solved(tolerance).pruned()

    sites = None
    if site_block(base):
        base, sites, state = fit_sites(base, labelled.derived, state)

    is_large = base.count.sum() > SETTINGS.small_table
    model = WeightedModel(
        **vars(base),
        discretizer=discretizer,
        term_groups=state.term_groups,
        coefficients=Coefficients(state.coefficients),
        sites=sites,
        parameter_draws=SETTINGS.large_parameter_draws if is_large else SETTINGS.parameter_draws,
    )
    return model, state


def _choose_terms(base: Model, sample: Sample, dependence: bool) -> tuple[FitState, LabelledRows]:
    """Return the state with every term that may get a weight, and the rows that it is fitted to."""
    progress("adding terms")
    y = sample.y
    names = base.specification.schema.names
    families = column_terms(base, sample)
    discretizer = discretizer_for(families, sample)
    families = [with_rare_values(group, discretizer) for group in families]
    derived = DerivedFeatures(discretizer, sample.table)
    tables = ContingencyTables(list(discretizer.features(names)), derived, SETTINGS.pseudo_count, y)
    added = added_terms(families, tables, derived, y, dependence, discretizer.names(names))
    first_groups = [*families, *added]

    # The search is sharper on residuals that the forest has not smoothed over, but in a large
    # table it would then spend most of its time on what the forest finds anyway.
    last_groups = forest_terms(derived, y) if dependence else []
    if y.weights.sum() > SETTINGS.small_table:
        first_groups += last_groups
        last_groups = []

    labelled = LabelledRows(derived, y, sample.counts(base.count))
    state = FitState.at_zero(first_groups, len(families), labelled.regression(base, first_groups))
    if dependence:
        state = with_interactions(state, tables)
    if last_groups:
        state = state.with_terms(last_groups, labelled.regression(base, last_groups).evidence)
    return state, labelled


def _conformal_scores(
    base: Model, model: WeightedModel, state: FitState, sample: Sample, dependence: bool
) -> ConformalScores:
    """Predict some folds of the `sample` from the others, for the prediction sets."""
    # Text alone has a fixed handful of terms, while other columns have bins and tables to choose.
    has_choices = len(model.discretizer.sizes) > len(model.discretizer.documents)
    max_rows = SETTINGS.max_refit_rows if has_choices else SETTINGS.max_refit_rows / 10
    if sample.whole and len(sample.table) <= max_rows:
        logits_of = partial(after_refitting, base, sample, dependence)
    else:  # with this many rows, only the weights can overfit enough to matter
        logits_of = partial(_after_reweighing, state, sample.y.weights)
    rng = stream_rng(base, Stream.CONFORMAL_FOLDS)
    return ConformalScores.cross_fitted(sample.y, logits_of, rng)


def after_refitting(base: Model, sample: Sample, dependence: bool, held: np.ndarray) -> np.ndarray:
    """Return the logits, less the prior, of rows with any weight `held` out of a whole new fit."""
    # Leave-one-out evidence will not do here: each row's is made of the other rows' labels.
    left = sample.y.weights - held
    rest = replace(sample, y=replace(sample.y, weights=left)).rows(np.flatnonzero(left > 0))
    model, _ = _fit(on_sample(base, rest), rest, dependence, None, SETTINGS.search_tolerance)
    even = model.with_class_prior(ClassPrior(np.ones(len(base.classes))))
    return even.logits(sample.table.rows(np.flatnonzero(held)))


def _after_reweighing(state: FitState, weights: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Return the logits, less the prior, of rows with any weight `held` out of the regression."""
    regression = state.regression
    rest = replace(regression, counts=regression.counts * (1 - held / weights))
    coefficients = rest.mode(state.coefficients, SETTINGS.search_tolerance)
    return regression.log_proba(coefficients).T[held > 0] - regression.log_prior
