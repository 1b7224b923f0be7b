"""From a Bayesian model to a weighted one: sample, add terms, search, weigh, cross-fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesnb.inference.blocks import batches
from bayesnb.inference.class_prior import ClassPrior
from bayesnb.inference.model import Model
from bayesnb.inference.rows import Rows
from bayesnb.inference.weights.coding import Coding, View
from bayesnb.inference.weights.held_out import HeldOut
from bayesnb.inference.weights.histograms import Cells, Histograms
from bayesnb.inference.weights.model import Coefficients, WeightedModel
from bayesnb.inference.weights.regression import Regression
from bayesnb.inference.weights.sample import Sample, stratified_sample
from bayesnb.inference.weights.search import ROUGH, search
from bayesnb.inference.weights.sources import Source
from bayesnb.inference.weights.terms import (
    MOST_APART,
    added_sources,
    coding_for,
    fitted_blocks,
    own_sources,
)
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table

MOST_ROWS = 10_000
_MOST_EVIDENCE = 2**25  # numbers


def weigh(base: Model, rows: Rows, dependence: bool) -> tuple[WeightedModel, Regression]:
    """The model with Laplace's posterior for its weights, and the regression behind that."""
    sample = stratified_sample(base, rows, _sample_size(base))
    model, regression = _fit(base, sample, dependence, None if sample.whole else rows)
    at = model.coefficients.centre
    if sample.whole:
        logits_of = partial(_after_refitting, base, sample, dependence)
    else:  # with this many rows, only the weights can overfit enough to matter
        logits_of = partial(_after_reweighing, regression, at)
    held_out = HeldOut.cross_fitted(sample.y, logits_of, base.seed(len(base.blocks), 4))
    coefficients = Coefficients(at, regression.laplace_root(at))
    return replace(model, coefficients=coefficients, held_out=held_out), regression


def _fit(
    base: Model, sample: Sample, dependence: bool, rows: Rows | None = None, tolerance: float = 1e-6
) -> tuple[WeightedModel, Regression]:
    """Terms and weights from the `sample`; their statistics from `rows`, if those are more."""
    own = own_sources(base, sample)
    coding = coding_for(own, sample)
    view = View(coding, sample.table)
    cells = Cells(list(coding.factors(base.specification.schema.names)), view, sample.y)
    sources = [*own, *added_sources(own, cells, view, sample.y, dependence)]
    regress = partial(regression_on, base, view, sample.y, sample.counts(base.count))
    regression, at = regress(sources), None
    if dependence:
        regression, at, chosen = search(regression, cells)
        sources += [Histograms.of(cells, chosen)] if chosen else []
    at = regression.mode(at, tolerance if rows is None else ROUGH)
    sources, regression, at = _pruned(sources, len(own), regression, at)
    if rows is not None:
        sources = _on_all_rows(base, coding, sources, rows)
        regression = regress(sources)
        sources, regression, at = _pruned(sources, len(own), regression, regression.mode(at))
    centre = Coefficients(at)
    model = WeightedModel(**vars(base), coding=coding, sources=tuple(sources), coefficients=centre)
    return model, regression


def regression_on(
    model: Model,
    whole: View,
    y: Labels,
    counts: np.ndarray,
    sources: Sequence[Source],
    leave_out: bool = True,
) -> Regression:
    """Of the labels on the evidence of `sources`. A row without evidence does not count."""
    kinds, classes = [kind for source in sources for kind in source.kinds], len(model.classes)
    evidence, counts = np.empty((len(kinds), classes, len(counts))), counts.copy()
    for rows in batches(len(counts), classes * sum(len(source.parts) for source in sources)):
        view = View(whole.coding, whole.table.rows(rows))
        left_out = y.rows(rows) if leave_out else None
        counts[rows] *= view.usable(model.blocks)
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


def _after_refitting(base: Model, sample: Sample, dependence: bool, out: np.ndarray) -> np.ndarray:
    # Leave-one-out evidence will not do here: each row's is made of the other rows' labels.
    rest = np.flatnonzero(~out)
    table, y = sample.table.rows(rest), sample.y.rows(rest)
    exact = fitted_blocks(base.specification.groups, base.specification.tally(table, y).statistics)
    blocks = (
        new if new.family.conjugate else old for new, old in zip(exact, base.blocks, strict=True)
    )
    smaller = replace(base, count=y.count, blocks=tuple(blocks))
    model, _ = _fit(
        smaller, Sample(table, y, sample.keys[rest], len(rest)), dependence, None, ROUGH
    )
    even = model.with_class_prior(ClassPrior(np.ones(len(base.classes))))
    return even.logits(sample.table.rows(np.flatnonzero(out)))


def _after_reweighing(regression: Regression, start: np.ndarray, out: np.ndarray) -> np.ndarray:
    at = replace(regression, counts=regression.counts * ~out).mode(start, ROUGH)
    return regression.log_proba(at).T[out] - regression.log_prior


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
    sources: list[Source], own: int, regression: Regression, at: np.ndarray
) -> tuple[list[Source], Regression, np.ndarray]:
    """Without the terms that got no weight, but for those of the first `own` sources."""
    remaining, kept, start = [], [], 0
    for number, source in enumerate(sources):
        active = at[start : (start := start + len(source.terms))] > 0
        names = set()
        if number < own or active.any():
            remaining.append(source.pruned(active))
            names = set(remaining[-1].terms)
        kept += [term in names for term in source.terms]
    mask = np.array(kept, bool)
    return remaining, regression.only(mask), np.delete(at, np.flatnonzero(~mask))
