"""Unlabelled rows help where the model is right, and are left out where they mislead."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb as bnb

both = pytest.mark.parametrize("kind", [bnb.NaiveBayes, bnb.BayesianNaiveBayes])


@pytest.mark.parametrize(
    "kind", [bnb.NaiveBayes, partial(bnb.BayesianNaiveBayes, inference="exact")]
)
def test_three_labels_a_class_come_near_the_best_error(kind):
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = pd.DataFrame(rng.normal(y[:, None], size=(1000, 10))).mask(rng.random((1000, 10)) < 0.05)
    with nullcontext() if kind is bnb.NaiveBayes else pytest.warns(bnb.Notice, match="too narrow"):
        model = kind().fit(X[:6], y[:6], unlabelled=X.iloc[6:, ::-1])
    assert model.score(X, y) > 0.92 > kind().fit(X[:6], y[:6]).score(X, y)
    assert_allclose(model.class_count_, [500, 500], atol=30)


@both
def test_clusters_that_are_not_the_classes_are_left_out(kind):
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = np.c_[rng.normal(2 * y), rng.normal(rng.choice([-3, 3], (1000, 1)), size=(1000, 8))]
    model = kind().fit(X[:40], y[:40], unlabelled=X[40:])
    assert_allclose(model.predict_proba(X), kind().fit(X[:40], y[:40]).predict_proba(X))


def test_bad_unlabelled_rows_are_named():
    X = pd.DataFrame({"a": [1.0, 2, 5, 6], "b": list("uuvv")})
    with pytest.raises(ValueError, match="in unlabelled: X lacks the column 'b'"):
        bnb.NaiveBayes().fit(X, [0, 0, 1, 1], unlabelled=X[["a"]])
    assert bnb.NaiveBayes().fit(X, [0, 0, 1, 1], unlabelled=X[:0]).class_count_.sum() == 4


@pytest.mark.skipif("BAYESNB_DATA" not in os.environ, reason="set BAYESNB_DATA to run it")
def test_five_labels_a_class_make_a_spam_filter():
    table = pd.read_csv(
        Path(os.environ["BAYESNB_DATA"], "text/sms_spam.csv"), keep_default_na=False
    )
    few = table.groupby("class").sample(5, random_state=0)
    model = bnb.NaiveBayes().fit(few[["text"]], few["class"], unlabelled=table.drop(few.index))
    assert model.score(table, table["class"]) > 0.88
