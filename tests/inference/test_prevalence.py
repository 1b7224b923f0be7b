"""The class shares behind unlabelled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta

import bayesnb as bnb

both = pytest.mark.parametrize("kind", [bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes])


def rows(n, shares, rng, gap=1.0):
    y = rng.choice(len(shares), n, p=shares)
    return rng.normal(gap * np.array([[0, 0, 0], [1, -1, 1], [1, 1, 0]])[y]), y


@pytest.mark.filterwarnings("ignore:column .* alone tells the class")
def test_where_every_row_is_certain_the_posterior_is_a_beta():
    rng = np.random.default_rng(0)
    model = bnb.BayesianNaiveBayes(random_state=0).fit(*rows(500, [0.5, 0.5], rng, 20))
    X, y = rows(40, [0.9, 0.1], rng, 20)
    exact = beta(1 + y.sum(), 1 + (y == 0).sum())
    assert_allclose(
        model.estimate_prevalence(X).loc[1], [exact.mean(), *exact.interval(0.9)], atol=0.01
    )


@both
@pytest.mark.slow
def test_intervals_cover(kind):
    rng, held = np.random.default_rng(0), []
    for _ in range(40 if kind is bnb.BayesianNaiveBayes else 12):
        model = kind(draws=50, random_state=0).fit(*rows(400, [0.5, 0.3, 0.2], rng))
        for shares in rng.dirichlet([2, 2, 2], 2):
            found = model.estimate_prevalence(rows(400, shares, rng)[0])
            held += [*((found.lower < shares) & (shares < found.upper))]
            assert (found.upper - found.lower).mean() < 0.5
    assert np.mean(held) > 0.83
    assert_allclose(model.with_class_prior(found["mean"]).class_prior_, found["mean"])


@both
@pytest.mark.parametrize("change", ["shifted", "between the classes"])
def test_rows_that_are_no_mixture_get_a_notice(kind, change):
    rng = np.random.default_rng(0)
    model = kind(draws=50, random_state=0).fit(*rows(500, [0.5, 0.5], rng, 3))
    X = (
        rows(300, [0.5, 0.5], rng, 3)[0] + [0, 2, 0]
        if change == "shifted"
        else rng.normal([1.5, -1.5, 1.5], 0.5, (300, 3))
    )
    with pytest.warns(bnb.Notice, match="do not look like any mixture"):
        model.estimate_prevalence(X)


def test_the_uncalibrated_classifier_says_when_columns_repeat_each_other():
    X, y = rows(2000, [0.5, 0.5], np.random.default_rng(0), 0.5)
    with pytest.warns(bnb.Notice, match="use CalibratedNaiveBayes"):
        bnb.BayesianNaiveBayes(draws=50).fit(np.tile(X, 5), y).estimate_prevalence(np.tile(X, 5))
