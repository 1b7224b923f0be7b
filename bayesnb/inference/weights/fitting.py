"""From a Bayesian model to a weighted one: sample, add terms, search, weigh, cross-fit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayesnb.inference.blocks import batches
from bayesnb.inference.model import Model
from bayesnb.inference.rows import Rows
from bayesnb.inference.weights.coding import Coding, View
from bayesnb.inference.weights.held_out import HeldOut
from bayesnb.inference.weights.histograms import Cells, Histograms
from bayesnb.inference.weights.model import Coefficients, WeightedModel, usable
from bayesnb.inference.weights.regression import Regression
from bayesnb.inference.weights.sample import stratified_sample
from bayesnb.inference.weights.search import ROUGH, search
from bayesnb.inference.weights.sources import Source
from bayesnb.inference.weights.terms import MOST_APART, added_sources, coding_for, own_sources
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table

MOST_ROWS = 10_000
_MOST_EVIDENCE = 2**25  # numbers


def weigh(base: Model, rows: Rows, dependence: bool) -> tuple[WeightedModel, Regression]:
    """The model with Laplace's posterior for its weights, and the regression behind that."""
    sample = stratified_sample(base, rows, _sample_size(base))
    own = own_sources(base, sample)
    coding = coding_for(own, sample)
    view = View(coding, sample.table)
    cells = Cells(list(coding.factors(base.specification.schema.names)), view, sample.y)
    sources = [*own, *added_sources(own, cells, view, sample.y, dependence)]
    counts = sample.counts(base.count)
    fixed = regression_on(base, coding, sources, sample.table, sample.y, counts)
    regression, at = fixed, fixed.mode(tolerance=ROUGH)
    refit = partial(_fold_fit, at, cells if dependence else None)
    if dependence:
        regression, at, chosen = search(fixed, at, cells)
        sources += [Histograms.of(cells, chosen)] if chosen else []
    if not sample.whole:
        sources = _on_all_rows(base, coding, sources, rows)
        # Among this many rows, a choice of terms overfits too little to be worth repeating.
        fixed = regression = regression_on(base, coding, sources, sample.table, sample.y, counts)
        refit = partial(_fold_fit, at, None)
    at = regression.mode(at)
    held_out = HeldOut.cross_fitted(fixed, refit, base.seed(len(base.blocks), 4))

    sources, kept = _pruned(sources, at, len(own))
    regression, at = regression.only(kept), at[np.r_[kept, np.ones(len(base.classes), bool)]]
    coefficients = Coefficients(at, regression.laplace_root(at))
    model = WeightedModel(
        **vars(base), coding=coding, sources=sources, coefficients=coefficients, held_out=held_out
    )
    return model, regression


def regression_on(
    model: Model,
    coding: Coding,
    sources: Sequence[Source],
    table: Table,
    y: Labels,
    counts: np.ndarray,
    leave_out: bool = True,
) -> Regression:
    """Of the labels on the evidence of `sources`. A row without evidence does not count."""
    kinds, classes = [kind for source in sources for kind in source.kinds], len(model.classes)
    evidence, counts = np.empty((len(kinds), classes, len(table))), counts.copy()
    for rows in batches(len(table), classes * sum(len(source.parts) for source in sources)):
        view, left_out = View(coding, table.rows(rows)), y.rows(rows) if leave_out else None
        counts[rows] *= usable(model, view.table)
        if sources:
            by_source = [source.evidence(view, left_out) for source in sources]
            evidence[..., rows] = np.hstack(by_source).transpose(1, 2, 0)
    # The biases would cancel any other prior, and leaving a row out of this one leaks its label.
    log_prior = np.log((model.count + 1) / (model.count + 1).sum())
    return Regression(evidence, kinds, log_prior, y.codes, counts)


def _sample_size(model: Model) -> int:
    columns = min(MOST_APART, sum(block.used.sum() for block in model.blocks))
    terms = 3 * columns + 100
    return int(np.clip(_MOST_EVIDENCE // (terms * len(model.classes)), 500, MOST_ROWS))


def _fold_fit(start: np.ndarray, cells: Cells | None, regression: Regression) -> np.ndarray:
    if cells is None:
        return regression.log_proba(regression.mode(start, ROUGH))
    regression, at, _ = search(regression, start, cells)
    return regression.log_proba(at)


def _on_all_rows(model: Model, coding: Coding, sources: list[Source], rows: Rows) -> list[Source]:
    summarise = partial(_statistics, model.classes, coding, sources)
    found = rows.reduce(model.specification, summarise, _merged)
    return [source.refitted(stats) for source, stats in zip(sources, found, strict=True)]


def _statistics(
    classes: np.ndarray, coding: Coding, sources: list[Source], table: Table, y: Labels
) -> list:
    view, y = View(coding, table), y.among(classes)
    return [source.statistics(view, y) for source in sources]


def _merged(first: list, second: list) -> list:
    return [a and a.merge(b) for a, b in zip(first, second, strict=True)]


def _pruned(
    sources: list[Source], at: np.ndarray, own: int
) -> tuple[tuple[Source, ...], np.ndarray]:
    """Without the added terms that got no weight; and which of all terms remain."""
    remaining, kept, start = [], [], 0
    for number, source in enumerate(sources):
        active = at[start : (start := start + len(source.terms))] > 0
        names = set()
        if number < own or active.any():
            remaining.append(source.pruned(active))
            names = set(remaining[-1].terms)
        kept += [term in names for term in source.terms]
    return tuple(remaining), np.array(kept, bool)
