"""Partially pooled sites, in simulations and against NUTS."""

import numpy as np
import pandas as pd
import pytest
from family_cases import UNCOMPILED
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import bayesnb as bnb
from bayesnb.inference.compat import group_of, to_tree

both = pytest.mark.parametrize("kind", [bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes])


def visits(effects, rows, rng, first=0):
    site = np.repeat(np.arange(len(effects)), rows)
    y = rng.random(len(site)) < expit(effects[site])
    x = rng.normal(y - 0.5)
    return pd.DataFrame({"x": x, "ward": site + first}), y, expit(effects[site] + x)


@both
@pytest.mark.slow
def test_intervals_cover_at_known_and_new_sites(kind):
    rng, found = np.random.default_rng(0), []
    for _ in range(6):
        effects = rng.normal(-0.5, 1, 30)
        model = kind(site="ward", draws=200, random_state=0).fit(*visits(effects, 30, rng)[:2])
        for X, _, truth in (visits(effects, 5, rng), visits(rng.normal(-0.5, 1, 100), 2, rng, 99)):
            lower, upper = model.predict_interval(X).values[:, 1].T
            found += [np.mean((lower < truth) & (truth < upper)), np.mean(upper - lower)]
        found.append(model.idata_["posterior"]["site_sd"].mean())
    known, width, new, new_width, sd = np.reshape(found, (6, 5)).mean(axis=0)
    assert_allclose([known, new], 0.9, atol=0.05)
    assert new_width > 1.5 * width
    assert sd == pytest.approx(1, abs=0.15)


@both
@pytest.mark.slow
def test_a_model_of_sites_does_all_that_others_do(kind, tmp_path):
    rng = np.random.default_rng(0)
    X, y, _ = visits(rng.normal(size=8), 20, rng)
    X.loc[3, "ward"] = np.nan
    model = kind(site="ward", draws=50, random_state=0, missing="informative").fit(X, y)
    assert model.idata_["posterior"]["site_effect"].dims == ("chain", "draw", "site", "label")
    new = pd.concat([X[:5], X[:5].assign(ward=99), X[:5].assign(x=np.nan)])
    proba = model.predict_proba(new)
    assert_allclose(softmax(model.explain(new).sum("term").values, axis=1), proba)
    posterior = group_of(model.idata_, "posterior")
    if kind is bnb.CalibratedNaiveBayes:  # it predicts from the weights' mode, not from their mean
        for name, mode in zip(
            ("weight", "bias"), np.split(model._model.coefficients.centre, [-2]), strict=True
        ):
            posterior = posterior.assign({name: 0 * posterior[name] + mode})
    assert_allclose(model.with_posterior(posterior).predict_proba(new), proba, atol=0.05)
    model.save(tmp_path / "model.nc")
    assert_allclose(bnb.load(tmp_path / "model.nc").predict_proba(new), proba)
    assert "site_sd" in model.to_pymc(X, y).named_vars
    assert model.to_arviz(X, y)["posterior_predictive"]["y"].shape[2] == len(y)
    assert log_loss(y, model.loo_proba(X, y)) > log_loss(y, model.predict_proba(X))
    assert model.estimate_prevalence(X)["mean"][True] == pytest.approx(y.mean(), abs=0.1)


def test_leaving_a_row_out_of_its_site_is_refitting_and_batches_change_nothing():
    rng = np.random.default_rng(0)
    X, y, _ = visits(rng.normal(size=10), 10, rng)
    model = bnb.BayesianNaiveBayes({"x": bnb.Ignore()}, site="ward")
    refitted = [model.fit(X.drop(i), np.delete(y, i)).predict_proba(X[i:][:1])[0] for i in range(9)]
    assert_allclose(model.fit(X, y).loo_proba(X, y)[:9], refitted, atol=0.02)
    expected = model.predict_proba(X)
    assert_allclose(
        model.fit(X[:35], y[:35]).partial_fit(X[35:], y[35:]).predict_proba(X), expected
    )


@pytest.mark.slow
def test_a_column_that_only_names_the_site_is_not_trusted_at_new_sites():
    rng = np.random.default_rng(0)
    (X, y, _), (new, labels, _) = (visits(rng.normal(0, 1.5, n), 40, rng, n) for n in (15, 60))
    for table in (X, new):
        table["beds"] = rng.normal(size=200)[table.ward]
    plain, tempted = (
        log_loss(labels, bnb.CalibratedNaiveBayes(site="ward").fit(X[c], y).predict_proba(new))
        for c in (["x", "ward"], ["x", "ward", "beds"])
    )
    assert tempted < plain + 0.03


def test_an_effect_that_varies_between_sites_is_learnt():
    rng, ward = np.random.default_rng(0), np.arange(4000) % 20
    X = pd.DataFrame({"urban": rng.random(4000) < 0.5, "ward": ward})
    truth = expit(rng.normal(size=(20, 2))[ward, X.urban * 1])
    model = bnb.CalibratedNaiveBayes(site="ward").fit(X, rng.random(4000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesnb.Notice")
@both
@pytest.mark.sampler
def test_nuts_agrees(kind):
    rng = np.random.default_rng(0)
    X, y, _ = visits(rng.normal(size=12), 25, rng)
    quick = kind(site="ward", random_state=0).fit(X, y)
    nuts = kind(site="ward", inference="nuts", random_state=0, **UNCOMPILED).fit(X, y)
    rows = pd.concat([X[::10], X[:5].assign(ward=99)])
    assert np.abs(nuts.predict_interval(rows) - quick.predict_interval(rows)).mean() < 0.03
    assert_allclose(*(each.summary().loc["site_sd", "mean"] for each in (nuts, quick)), atol=0.12)


def test_draws_that_trade_the_bias_against_the_intercept_predict_the_same():
    X, y, _ = visits(np.linspace(-1, 1, 8), 20, np.random.default_rng(0))
    model = bnb.CalibratedNaiveBayes(site="ward", dependence=False, draws=100, random_state=0)
    drawn = to_tree(model.fit(X, y).idata_)["posterior"].to_dataset()
    trade = drawn["bias"].copy(data=np.random.default_rng(1).normal(size=drawn["bias"].shape))
    trade -= trade.mean(["chain", "draw"])
    traded = drawn.assign(
        bias=drawn["bias"] + trade, site_intercept=drawn["site_intercept"] - trade
    )
    found, expected = (model.with_posterior(each).predict_interval(X) for each in (traded, drawn))
    assert_allclose(found, expected)
