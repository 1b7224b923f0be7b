"""`features="auto"` finds the family that made a column."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb as bnb


@pytest.fixture(scope="module")
def data():
    rng, y = np.random.default_rng(0), np.arange(1500) % 2
    columns = {
        "normal": rng.normal(y, 1 + y),
        "skewed": rng.lognormal(y, 1 + y / 2),
        "count": rng.poisson(rng.gamma(1.5, 3 + 3 * y)),
        "claim": rng.lognormal(5 + y) * (rng.random(len(y)) < 0.4),
        "modes": rng.normal(rng.choice([-8, 8], len(y)) + y),
        "size": pd.Categorical(rng.choice(["S", "M", "L"], len(y)), ["S", "M", "L"], ordered=True),
        "colour": rng.choice(["red", "tan"], len(y)),
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes])
@pytest.mark.slow
def test_each_column_gets_the_family_that_made_it(data, kind, tmp_path):
    model = kind("auto").fit(*data)
    assert list(model.features_.values()) == [
        bnb.Gaussian(),
        bnb.LogNormal(),
        bnb.NegativeBinomial(),
        bnb.Hurdle(bnb.LogNormal()),
        bnb.GaussianMixture(),
        bnb.Ordinal(),
        bnb.Categorical(),
    ]
    model.save(tmp_path / "model.nc")
    assert_allclose(
        bnb.load(tmp_path / "model.nc").predict_proba(data[0]), model.predict_proba(data[0])
    )


def test_order_and_units_change_nothing_and_a_given_family_stays(data):
    X, y = data
    features = {"normal": bnb.Histogram(), ("skewed", "claim"): "auto"}
    plain = bnb.NaiveBayes(features).fit(X, y).features_
    assert (plain["normal"], plain["count"]) == (bnb.Histogram(), bnb.Gaussian())
    turned = X[::-1].assign(skewed=X.skewed * 1e9, claim=X.claim / 1e6)
    assert bnb.NaiveBayes(features).fit(turned, y[::-1]).features_ == plain


def test_rows_that_come_in_pieces_get_families_that_can_take_them(data):
    X, y = data
    streamed = bnb.BayesianNaiveBayes("auto").partial_fit(X[:700], y[:700])
    streamed.partial_fit(X[700:].assign(skewed=X.skewed - 0.01 - X.skewed[700:].min()), y[700:])
    lazy = bnb.BayesianNaiveBayes("auto").fit(dd.from_pandas(X, npartitions=3), y)
    assert lazy.features_["skewed"] == bnb.LogNormal()
    assert min(streamed.score(X, y), lazy.score(X, y)) > 0.75


@pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes])
def test_a_chosen_histogram_goes_on_learning_in_its_bins(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = np.c_[rng.choice([-5, 0, 1, 40], 900) * (1 + y * (rng.random(900) < 0.5)), rng.normal(y)]
    model = kind("auto").fit(X[:500], y[:500])
    assert isinstance(model.features_[0], bnb.Histogram)
    model.partial_fit(X[500:700], y[500:700]).partial_fit(X[700:], y[700:])
    stats = model._model.blocks[0].stats
    bins = np.searchsorted(stats.edges[0], X[:, 0], side="right")
    assert np.allclose(stats.count, pd.crosstab(y, bins))


def test_a_chosen_mixture_refuses_further_batches(data):
    X, y = data
    model = bnb.NaiveBayes("auto").fit(X[["modes"]], y)
    with pytest.raises(ValueError, match="'auto' gave column 'modes' the family GaussianMixture"):
        model.partial_fit(X[["modes"]], y)
