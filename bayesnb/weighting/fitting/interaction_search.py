"""Choosing joint histograms, in rounds, by how much they explain of the labels' residuals."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from bayesnb.inputs.labels import Labels
from bayesnb.kernels import in_threads
from bayesnb.model.blocks import batches
from bayesnb.progress import progress
from bayesnb.weighting.regression.solver import ROUGH_TOLERANCE
from bayesnb.weighting.regression.state import FitState
from bayesnb.weighting.terms.base import TERM_CLIP_SCALE, soft_clip
from bayesnb.weighting.terms.contingency import (
    PSEUDO_COUNT,
    ContingencyTables,
    ContingencyTerms,
    Key,
)
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.discretizer import growth

# Each round adds a column to a table, and five columns already leave few rows a cell.
_ROUNDS = 4
# A wide table spreads its pairs over the rounds, which bounds the time.
_PAIRS_PER_ROUND = 1000
# Only the heaviest tables in hand are crossed with a further column.
_TABLES_EXTENDED = 20
# More would be the same interaction in other bins.
_CANDIDATES_PER_TABLE = 4
# The residuals are stale once this many tables have been added.
_ADDED_PER_ROUND = 24
# The log Bayes factor below which even a lone test is no evidence.
_MIN_GAIN = 2.0
# An interaction moves a cell's logit by about a half.
_EFFECT_PRECISION = 4.0
# With fewer on average, a table mostly repeats its prior.
_ROWS_PER_CELL = 8
# A table of this size is allowed however few the rows, since most cells may be empty.
_MIN_CELLS = 64
# Cells times classes in one table, which bounds the model's size.
_MAX_CELLS = 2**15
# A row that is predicted this well has nothing to tell the search.
_MIN_RESIDUAL = 0.003

# Fewer rows seldom show an interaction, and are not worth the time of a search.
_MIN_ROWS = 50


class _Candidates(NamedTuple):
    """The log Bayes factors of the most promising histograms, and how many were `tried`."""

    gains: dict[Key, float]
    tried: int


def with_interactions(state: FitState, derived: DerivedFeatures, y: Labels) -> FitState:
    """Return the state with any further joint histograms as its last set of terms."""
    if state.regression.counts.sum() < _MIN_ROWS:
        return state
    features = list(derived.discretizer.features(derived.table.names))
    tables = ContingencyTables(features, derived, PSEUDO_COUNT, y)
    first_set = len(state.term_sets)
    first_term = len(state.weights)
    state = state.solved(ROUGH_TOLERANCE)
    singles = [(number,) for number in range(len(tables.features))]
    if not singles:
        return state

    # A wide table spreads its columns over the rounds.
    stride = 1 + len(singles) ** 2 // _PAIRS_PER_ROUND
    earlier = {
        name.removesuffix(", interaction") for each in state.term_sets for name in each.terms
    }
    chosen: list[tuple[Key, bool]] = []
    best: list[Key] = []
    rounds = round(_ROUNDS * growth(state.regression.counts.sum()) ** 0.3)
    for turn in range(rounds):
        progress(f"searching for interactions, round {turn + 1}")
        heaviest = np.argsort(-state.weights[first_term:].round(6), kind="stable")
        held = [chosen[number][0] for number in heaviest]
        parents = list(dict.fromkeys(held + best))[:_TABLES_EXTENDED]
        parents += singles[turn % stride :: stride]

        candidates = _candidates(state, tables, parents, held)
        best = sorted(candidates.gains, key=lambda key: -candidates.gains[key])
        best = best[:_ADDED_PER_ROUND]
        significant = _select_significant(best, candidates, _unexplained(state))
        significant = [key for key in significant if tables.name(key) not in earlier]
        if not significant:
            if turn + 1 >= max(2, stride):
                break
            # Three columns may tell what no two do.
            best = best[:_CANDIDATES_PER_TABLE] if turn == 0 else []
            continue

        new = [(key, interaction) for key in significant for interaction in (False, True)]
        state = _with_histograms(state, tables, new).solved(ROUGH_TOLERANCE)
        chosen = list(compress(chosen + new, state.weights[first_term:] > 0))
        state = state.pruned(first_set)
    return state.regrouped(first_set, ContingencyTerms.of(tables, chosen)) if chosen else state


def _with_histograms(
    state: FitState, tables: ContingencyTables, terms: list[tuple[Key, bool]]
) -> FitState:
    """Add terms with the leave-one-out evidence that the `tables` have already worked out."""
    unclipped = np.array([tables.term(*term) for term in terms])
    evidence = soft_clip(unclipped.swapaxes(1, 2), TERM_CLIP_SCALE).swapaxes(1, 2)
    return state.with_terms([ContingencyTerms.of(tables, terms)], evidence)


def _candidates(
    state: FitState, tables: ContingencyTables, parents: list[Key], held: list[Key]
) -> _Candidates:
    """Score each way to cross one of `parents` with one more column, but for those `held`."""
    log_bayes_factors = tables.term_kernels.log_bayes_factors

    rows, moments = _residual_moments(state)
    classes = len(state.regression.log_prior)
    scale = (classes - 1) / moments.shape[1]
    sizes = np.array([feature.size for feature in tables.features])
    columns = np.array([feature.column for feature in tables.features])
    levels = _levels(tables, rows)
    affordable = state.regression.counts.sum() / _ROWS_PER_CELL
    max_cells = np.clip(affordable, _MIN_CELLS, _MAX_CELLS / classes)

    def crossed_with(parent: Key) -> tuple[np.ndarray, np.ndarray]:
        size = tables.size(parent)
        is_allowed = sizes * size <= max_cells
        for number in parent:
            is_allowed &= columns != columns[number]
        features = np.flatnonzero(is_allowed)
        cells = tables.cell(parent)[rows].astype(np.int32)
        precision = _EFFECT_PRECISION
        gain = log_bayes_factors(cells, size, levels, features, sizes, moments, precision)
        return features, (scale * gain).round(6)

    gains = {}
    tried = 0
    taken = {frozenset(key) for key in held}
    for parent, (features, gain) in zip(parents, in_threads(crossed_with, parents), strict=True):
        tried += len(features)
        for rank in np.argsort(-gain, kind="stable")[:_CANDIDATES_PER_TABLE]:
            key = (*parent, int(features[rank]))
            if frozenset(key) not in taken:
                taken.add(frozenset(key))
                gains[key] = gain[rank]
    return _Candidates(gains, tried)


def _levels(tables: ContingencyTables, rows: np.ndarray) -> np.ndarray:
    """Return the level of every feature in some `rows`, of shape (features, rows)."""
    levels = np.empty((len(tables.features), len(rows)), np.int32)

    def fill(features: slice) -> None:
        for number in range(features.start, features.stop):
            levels[number] = tables.cell((number,)).take(rows)

    list(in_threads(fill, list(batches(len(levels), len(rows)))))
    return levels


def _residual_moments(state: FitState) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that are not yet predicted well, and their residuals and then variances."""
    regression = state.regression
    proba = np.exp(state.log_proba)
    residuals = regression.residuals(proba)
    variances = proba * (1 - proba) * regression.counts
    rows = np.flatnonzero(np.abs(residuals).max(axis=0) > _MIN_RESIDUAL * regression.counts)
    free = slice(1 if len(proba) == 2 else None)  # the second of two classes mirrors the first
    moments = np.vstack([residuals[free], variances[free]]).T[rows]
    return rows, np.ascontiguousarray(moments)


def _select_significant(best: list[Key], candidates: _Candidates, noise: float) -> list[Key]:
    """Return the most of `best` whose k Bayes factors all exceed `(tried ** choices / k) ** noise`.

    With labels that are all noise, this is the e-value form of Benjamini and Hochberg's rule (Wang
    and Ramdas, 2022): a lone winner must outweigh every search that led to it. It eases as the
    labels become predictable, since a false term then has less noise to fit.
    """
    gains = np.array([candidates.gains[key] for key in best])
    choices = np.array([len(key) - 1 for key in best])
    ranks = np.arange(1, len(best) + 1)
    bars = noise * (choices * np.log(max(candidates.tried, 1)) - np.log(ranks))
    passing = np.flatnonzero(gains > np.maximum(bars, _MIN_GAIN))
    return best[: passing.max(initial=-1) + 1]


def _unexplained(state: FitState) -> float:
    """Return the share of the labels' log loss that the fit leaves."""
    regression = state.regression
    left = -regression.log_likelihood(state.log_proba)
    without_terms = -regression.log_likelihood(
        regression.normalised(np.zeros_like(state.log_proba))
    )
    return left / max(without_terms, 1e-300)
