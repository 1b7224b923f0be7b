"""Tables with more columns than the multivariate normal terms can take."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import bayesnb as bnb
from bayesnb.inputs.labels import Labels
from bayesnb.studies.baselines import with_penalty
from bayesnb.weighting.terms import shrunken_discriminants as discriminants
from bayesnb.weighting.terms.shrunken_discriminants import Components, Shrinkage


def spectra(rows, seed=0):
    """Smooth curves, in which a faint peak of the class hides under large ones."""
    peaks = np.exp(-(((np.linspace(0, 1, 300) - np.linspace(0, 1, 8)[:, None]) / 0.2) ** 2))
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    heights = rng.normal(size=(rows, 8))
    heights[:, 3:5] = rng.normal(0, 0.05, (rows, 2)) + 0.2 * np.eye(3, 2)[y]
    return heights @ peaks + rng.normal(0, 0.003, (rows, 300)), y


def make():
    return bnb.CalibratedNaiveBayes(random_state=0, draws=50)


@pytest.fixture(scope="module")
def fitted():
    return make().fit(*spectra(90))


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_the_directions_are_those_of_a_ridge_regression(shape):
    rng = np.random.default_rng(0)
    z, codes = rng.normal(size=shape), np.arange(shape[0]) % 3
    y = Labels(np.arange(3), codes, rng.uniform(0.5, 2, shape[0]))
    variance = np.average((z - np.average(z, 0, y.weights)) ** 2, 0, y.weights).sum()
    ridge = 0.1 * variance * y.weights.sum() / min(y.weights.sum(), shape[1])
    peer = Ridge(ridge).fit(z, np.eye(3)[codes], y.weights)
    assert_allclose(discriminants.directions(z, y, [Shrinkage("", 0.1, 0)])[0], peer.coef_.T)


def test_missing_cells_are_filled_in_from_the_rest_of_their_row():
    X, _ = spectra(100)
    is_missing = np.random.default_rng(0).random((20, 300)) < 0.3
    filled = Components.of(X[:80], np.ones(80)).filled(X[80:], is_missing)
    assert np.abs(filled - X[80:]).max() < 0.02


def test_a_faint_peak_is_found_in_spectra(fitted):
    X, y = spectra(600, seed=1)
    peer = with_penalty(LogisticRegression(max_iter=1000), 0.1).fit(*spectra(90))
    assert log_loss(y, fitted.predict_proba(X)) < min(0.25, log_loss(y, peer.predict_proba(X)))
    assert fitted.predict_set(X)[np.arange(600), y].mean() > 0.85


def test_gaps_cost_little_and_explanations_add_up(fitted):
    X, y = spectra(150, seed=1)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    X[0] = np.nan
    proba = fitted.predict_proba(X)
    assert log_loss(y, proba) < 0.3
    assert_allclose(proba[0], 1 / 3)
    explained = np.asarray(fitted.explain(X, by="column"))
    assert_allclose(log_softmax(explained.sum(axis=1), axis=1), np.log(proba), atol=1e-8)
    assert not explained[:, 1:][np.isnan(X)].any()
    lower, upper = np.moveaxis(np.asarray(fitted.predict_interval(X)), 2, 0)
    assert ((lower <= proba) & (proba <= upper)).mean() > 0.9


def test_it_is_saved_and_updated(fitted, tmp_path):
    X, y = spectra(600, seed=1)
    fitted.save(tmp_path / "model.nc")
    opened = bnb.load(tmp_path / "model.nc")
    assert_allclose(opened.predict_proba(X), fitted.predict_proba(X))
    for seed in (2, 3):
        opened.partial_fit(*spectra(60, seed))
    assert log_loss(y, opened.predict_proba(X)) < log_loss(y, fitted.predict_proba(X)) + 0.02


def test_units_and_row_order_change_nothing(fitted):
    X, y = spectra(90)
    units = np.geomspace(1e-3, 1e3, 300)
    other = make().fit(X[::-1] * units + 5, y[::-1])
    assert_allclose(other.predict_proba(X * units + 5), fitted.predict_proba(X), atol=1e-4)


def test_a_fingerprint_of_yes_and_no_is_read_like_one_of_numbers():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    bits = rng.random((300, 300)) < np.where(np.arange(300) < 100, 0.2 + 0.1 * y[:, None], 0.3)
    losses = []
    for X in (pd.DataFrame(np.where(bits, 1.0, 0.0)), pd.DataFrame(np.where(bits, "yes", "no"))):
        model = make()
        model._sets = False
        losses.append(log_loss(y[120:], model.fit(X[:120], y[:120]).predict_proba(X[120:])))
    peer = with_penalty(LogisticRegression(), 10).fit(bits[:120], y[:120])
    assert max(losses) < log_loss(y[120:], peer.predict_proba(bits[120:])) + 0.03
    assert abs(losses[0] - losses[1]) < 0.05


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 3)
    X = rng.normal(size=(30, 300))[groups] + rng.normal(0, 0.1, (90, 300))
    model = make()
    model._sets = False
    model.fit(X, groups % 2, groups=groups)
    assert np.abs(model.predict_proba(rng.normal(size=(200, 300))) - 0.5).mean() < 0.1
