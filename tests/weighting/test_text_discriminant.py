"""Words that come together share their evidence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import bayesnb as bnb
from bayesnb.inputs.labels import Labels
from bayesnb.weighting.terms.text_discriminant import _ridge_directions

BOILERPLATE = [f"legal{number}" for number in range(25)]
FILLER = [f"word{number}" for number in range(300)]


def letters(rows, seed, signal=3):
    """One word decides the class, and a footer of many words says a little."""
    rng = np.random.default_rng(seed)
    has_word, has_footer = rng.random((2, rows)) < 0.5
    texts = []
    for word, footer in zip(has_word, has_footer, strict=True):
        words = [
            *rng.choice(FILLER, 15),
            "refund" if word else "thanks",
            *BOILERPLATE * int(footer),
        ]
        texts.append(" ".join(rng.permutation(words)))
    risk = expit(signal * (2 * has_word + 0.6 * has_footer - 1.3))
    return pd.DataFrame({"letter": texts}), 1 * (rng.random(rows) < risk)


def make(**settings):
    return bnb.CalibratedNaiveBayes(bnb.Text(), draws=50, random_state=0, **settings)


@pytest.fixture(scope="module")
def fitted():
    return make().fit(*letters(600, 0))


def test_the_directions_are_those_of_a_ridge_regression():
    rng = np.random.default_rng(0)
    z = sparse.random_array((60, 200), density=0.05, format="csr", rng=rng)
    y = Labels(np.arange(3), np.arange(60) % 3, rng.uniform(0.5, 2, 60))
    is_seen = np.arange(60)[:, None] >= [0, 20]
    targets = np.eye(3)[y.codes] - y.count / y.count.sum()
    for directions, rows in zip(
        _ridge_directions(z, y, is_seen).swapaxes(0, 1), is_seen.T, strict=True
    ):
        peer = Ridge(1, fit_intercept=False).fit(z.toarray()[rows], targets[rows], y.weights[rows])
        assert_allclose(directions, peer.coef_.T, atol=0.01)


def test_a_footer_does_not_drown_the_word_that_matters(fitted):
    X, y = letters(1500, 1)
    without = make(dependence=False).fit(*letters(600, 0))
    assert fitted.weights_["discriminant of letter"] > 0.2
    assert log_loss(y, fitted.predict_proba(X)) < 0.93 * log_loss(y, without.predict_proba(X))


def test_the_words_explain_the_prediction(fitted):
    X = letters(20, 1)[0]
    words = fitted.explain(X, by="word")
    logits = words.pivot_table("evidence", "obs", "label", "sum").to_numpy()
    assert_allclose(softmax(logits, axis=1), fitted.predict_proba(X))
    by_word = words.query("label == 1").groupby("word")["evidence"].mean()
    assert (by_word.idxmin(), by_word.idxmax()) == ("thanks", "refund")
    assert abs(by_word["(length)"]) < 0.3


def test_it_is_saved_and_updated(fitted, tmp_path):
    X, y = letters(1500, 1)
    fitted.save(tmp_path / "model.nc")
    opened = bnb.load(tmp_path / "model.nc")
    assert_array_equal(opened.predict_interval(X[:50]), fitted.predict_interval(X[:50]))
    more, labels = letters(300, 2)
    opened.partial_fit(more + " aardvark", labels)
    assert log_loss(y, opened.predict_proba(X)) < log_loss(y, fitted.predict_proba(X)) + 0.01


def test_words_without_meaning_earn_no_trust():
    model = make().fit(*letters(300, 0, signal=0))
    assert np.abs(model.predict_proba(letters(300, 1)[0]) - 0.5).mean() < 0.06
