"""The Gibbs sampler draws from the model's posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import bayesnb as bnb
from bayesnb.families.joint import normals
from bayesnb.families.joint.gibbs import Chain, Rows, initial_prior

SIZES = np.array([3])


def order_free(mixture):
    """A mean, a second moment, a covariance and a level's share, all of the first class."""
    weight = mixture.weight[:, 0]
    mean = mixture.normals.mean[:, 0]
    cov = np.linalg.inv(mixture.normals.root.mT @ mixture.normals.root)
    share = mixture.level_prob[:, 0, 0]
    return weight @ np.c_[mean[:, 0], cov[:, 1, 1] + mean[:, 1] ** 2, cov[:, 0, 1], share]


@pytest.mark.slow
def test_the_truth_has_a_uniform_rank_among_the_draws():
    """This is simulation-based calibration (Talts et al., 2018), with gaps in the rows."""
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 8)
    blank = Rows(np.full((16, 2), np.nan), np.full((16, 1), -1), SIZES, labels, 2, np.zeros(16))
    prior = initial_prior(blank, 2)
    normal = replace(prior.normal, rows=4.0, kappa=3.0, kappa_centre=1.0, df=6.0)
    prior = replace(prior, normal=normal)
    without_rows = Chain(blank, labels, prior, rng).state()
    ranks = []
    for _ in range(200):
        truth = without_rows.draw(without_rows.start(), rng)[0]
        scores, codes = truth.complete(blank.scores, blank.codes, labels, rng)
        scores[rng.random(scores.shape) < 0.15] = np.nan
        codes[rng.random(codes.shape) < 0.15] = -1
        rows = Rows(scores, codes, SIZES, labels, 2, np.ones(16))
        chain = Chain(rows, rng.integers(2, size=16), prior, rng)
        drawn = [order_free(chain.sweep()) for _ in range(65)][20::5]
        ranks.append((np.array(drawn) < order_free(truth)).sum(axis=0))
    for of_one in np.transpose(ranks):
        assert chisquare(np.bincount(of_one, minlength=10)).pvalue > 0.002


@pytest.mark.slow
def test_intervals_for_the_spread_cover_when_the_columns_are_independent():
    """The prior then shrinks firmly to a diagonal, which is itself only an estimate."""
    y = np.arange(60) % 2
    covered = []
    for seed in range(12):
        X = np.random.default_rng(seed).normal(size=(60, 4)) + y[:, None]
        model = bnb.BayesianNaiveBayes(bnb.JointMixture(), draws=100, random_state=0).fit(X, y)
        low, high = model.idata_.posterior["sigma"].quantile([0.05, 0.95], ("chain", "draw")).values
        covered.append((low < 1) & (high > 1))
    assert np.mean(covered) >= 0.8


def hold_prior(monkeypatch, prior):
    """Give every chain the `prior`. It still estimates the scale, which NUTS samples too."""

    def with_learnt_scale(chain, state):
        scale = normals._with_learnt_covariance(prior.normal, state.sums)[0].scale
        chain.prior = replace(prior, normal=replace(prior.normal, scale=scale))
        return chain.state()

    monkeypatch.setattr(Chain, "_with_learnt_prior", with_learnt_scale)
    monkeypatch.setattr(normals, "_learnt_rows", lambda *_: prior.normal.diagonal_rows)


@pytest.mark.slow
@pytest.mark.sampler
def test_it_agrees_with_nuts(monkeypatch):
    import pymc as pm

    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 25)
    side = rng.random(50) < 0.3 + 0.3 * y
    cells = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 50) + np.c_[3 * side, y]
    X = pd.DataFrame(cells, columns=["a", "b"])
    X.loc[::12, "b"] = np.nan
    X["c"] = np.where(side ^ (rng.random(50) < 0.2), "u", "v")
    model = bnb.BayesianNaiveBayes(bnb.JointMixture(2), random_state=0).fit(X, y)
    with model.to_pymc(X, y):
        nuts = pm.sample(900, tune=300, chains=1, random_seed=0, progressbar=False)

    # Each chain learns its own prior, and NUTS was given the most typical one. Two samplers can
    # agree only under one prior, so the chains are run again under that one.
    hold_prior(monkeypatch, model._model.blocks[0].prior)
    model.fit(X, y)
    for name in ("mu", "sigma", "corr", "level_prob"):
        ours = model.idata_.posterior[name]
        mean = nuts.posterior[name].mean(("chain", "draw"))
        sd = nuts.posterior[name].std(("chain", "draw"))
        assert_allclose((ours.mean(("chain", "draw")) - mean) / sd, 0, atol=0.5, err_msg=name)
        assert_allclose(ours.std(("chain", "draw")) / sd, 1, atol=0.35, err_msg=name)
