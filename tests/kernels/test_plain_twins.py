"""Small tables run in NumPy and large ones in compiled loops, which must agree."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesnb as bnb
from bayesnb.kernels import dispatch, plain_forest, plain_terms, terms, tree_growth
from bayesnb.kernels.tree_layout import Sapling
from bayesnb.weighting.terms import trees


def test_a_fit_and_its_predictions_are_the_same_in_both(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    X["kind"] = rng.choice(list("uvwx"), 300)
    y = np.where((X["a"] > 0) ^ (X["kind"] < "w"), 2, np.where(X["b"] > 0, 1, 0))
    gappy = X.mask(rng.random(X.shape) < 0.05)
    # The two growers draw different random numbers, so both fits get the compiled one's trees.
    monkeypatch.setattr(
        trees, "grow_together", lambda each, *limits: [tree_growth.grow(*s, *limits) for s in each]
    )
    results = []
    for small_table in (0, 10**9):
        monkeypatch.setattr(dispatch, "SMALL_TABLE", small_table)
        model = bnb.CalibratedNaiveBayes(random_state=0).fit(gappy, y)
        explained = np.ravel(model.explain(gappy, by="column"))
        results.append(np.r_[model.predict_proba(X).ravel(), explained])
    assert model.weights_.filter(like="forest").sum() > 0
    assert model.weights_.filter(like="&").sum() > 0
    assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_both_growers_make_the_same_cuts_where_nothing_is_left_to_chance(seed):
    rng = np.random.default_rng(seed)
    # All columns are tried, at every value, and nodes stay too large for two cuts to tie.
    saplings = [
        Sapling(
            rng.integers(20, size=(3, 400), dtype=np.uint8),
            rng.integers(3, size=400),
            rng.uniform(0.5, 1.5, 400),
            3,
            80.0,
            rng,
        )
        for _ in range(3)
    ]
    together = plain_forest.grow_together(saplings, 3, 32, 3.0)
    for sapling, nodes in zip(saplings, together, strict=True):
        assert_array_equal(nodes, tree_growth.grow(*sapling, 3, 32, 3.0))
    assert sum(map(len, together)) > 15


def test_bayes_factors_agree():
    rng = np.random.default_rng(0)
    sizes = np.array([2, 5, 3])
    levels = rng.integers(-1, sizes[:, None], (3, 100), dtype=np.int32)
    cell = rng.integers(-1, 4, 100, dtype=np.int32)
    moments = np.c_[rng.normal(size=(100, 2)), rng.random((100, 2))]
    arguments = cell, 4, levels, np.array([0, 2]), sizes, moments, 4.0
    assert_allclose(plain_terms.log_bayes_factors(*arguments), terms.log_bayes_factors(*arguments))


@pytest.mark.slow
def test_a_small_table_does_not_load_numba():
    script = """
import sys
from sklearn.datasets import load_wine
import bayesnb as bnb
X, y = load_wine(return_X_y=True)
model = bnb.CalibratedNaiveBayes().fit(X, y)
model.predict_proba(X), model.predict_set(X), model.explain(X, by="column")
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
