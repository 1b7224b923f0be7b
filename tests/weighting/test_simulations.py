"""Probabilities, intervals and sets, against simulations in which the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import bayesnb as bnb


def fitted(X, y, **settings):
    return bnb.CalibratedNaiveBayes(random_state=0, draws=100, **settings).fit(X, y)


def gaussian_classes(rows, correlation, share, rng):
    cov, shift = correlation + (1 - correlation) * np.eye(6), np.full(6, 0.7)
    y = (rng.random(rows) < share).astype(int)
    X = rng.multivariate_normal(np.zeros(6), cov, rows) + np.outer(y, shift)
    return X, y, expit((X - shift / 2) @ np.linalg.solve(cov, shift) + np.log(share / (1 - share)))


@pytest.mark.parametrize(("rows", "correlation", "share"), [(100, 0, 0.5), (500, 0.7, 0.3)])
@pytest.mark.slow
def test_intervals_and_sets_cover(rows, correlation, share):
    rng, held, labelled = np.random.default_rng(0), [], []
    for _ in range(14):
        model = fitted(*gaussian_classes(rows, correlation, share, rng)[:2])
        X, y, truth = gaussian_classes(300, correlation, share, rng)
        lower, upper = model.predict_interval(X).values[:, 1].T
        held.append((lower <= truth) & (truth <= upper))
        sets = model.predict_set(X)
        assert sets.any(axis=1).all()
        labelled.append(sets[np.arange(300), y])
    assert 0.83 <= np.mean(held) <= 0.98
    assert 0.87 <= np.mean(labelled) <= 0.93


@pytest.mark.parametrize(("rows", "columns"), [(40, 10_000), (1000, 20)])
@pytest.mark.slow
def test_noise_is_not_taken_for_a_signal(rows, columns):
    X, y = np.random.default_rng(0).normal(size=(rows + 200, columns)), np.arange(rows + 200) % 2
    model = fitted(X[:rows], y[:rows])
    assert np.abs(model.predict_proba(X[rows:]) - 0.5).mean() < 0.05
    assert model.predict_set(X[rows:])[np.arange(200), y[rows:]].mean() >= 0.85


def test_a_few_informative_columns_are_found_in_a_wide_table():
    X, y = np.random.default_rng(0).normal(size=(300, 2000)), np.arange(300) % 2
    X[:, [7, 1500]] += 2.5 * y[:, None]
    model = fitted(X[:100], y[:100])
    assert set(model.importance(X[100:]).index[:2]) == {7, 1500}
    assert model.score(X[100:], y[100:]) > 0.9


@pytest.mark.parametrize(("copies", "dependence"), [(200, True), (400, False)])
@pytest.mark.slow
def test_copies_of_a_column_count_once(copies, dependence):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    x = rng.normal(size=(2000, 1)) + 1.5 * y[:, None]
    one, many = (
        log_loss(y[300:], fitted(X[:300], y[:300], dependence=dependence).predict_proba(X[300:]))
        for X in (x, np.tile(x, copies))
    )
    assert many == pytest.approx(one, abs=0.01)


def test_copies_share_a_weight_and_noise_is_discounted():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    a, b, noise = (rng.random((3, 3000)) < 0.2 + 0.6 * np.outer([1, 1, 0], y)).astype(str)
    X = pd.DataFrame({"a": a, "noise": noise} | {f"b{copy}": b for copy in range(10)})
    weights = fitted(X, y, dependence=False).weights_
    assert weights["a"] == pytest.approx(weights.filter(like="b").sum(), abs=0.15)
    assert weights.filter(like="b").to_numpy() == pytest.approx(0.11, abs=0.02)
    assert weights["noise"] < 0.3


def test_only_dependence_sees_an_interaction():
    X = np.random.default_rng(0).integers(2, size=(600, 5)).astype(bool)
    y = X[:, 1] ^ X[:, 3]
    assert fitted(X[:400], y[:400]).score(X[400:], y[400:]) == 1
    additive = fitted(X[:400], y[:400], dependence=False)
    assert np.abs(additive.predict_proba(X[400:]) - 0.5).max() < 0.15


def test_word_order_tells_only_through_pairs():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(2, size=300), rng.choice(["aa", "bb", "cc", "dd"], (300, 6))
    orders = np.array(["dog bites man ", "man bites dog "])
    X = pd.DataFrame({"text": [orders[k] + " ".join(w) for k, w in zip(y, filler, strict=True)]})
    assert fitted(X[:200], y[:200]).score(X[200:], y[200:]) == 1
    assert fitted(X[:200], y[:200], dependence=False).score(X[200:], y[200:]) < 0.7


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 1], [0, 1]),
        ([0, 1, 2, 4, 5, 6], [0, 0, 0, 1, 1, 1]),
        ([*range(12), 30, 31], [0] * 12 + [1] * 2),
    ],
)
def test_tiny_and_separable_data_stay_modest(x, y):
    X = np.array(x, float)[:, None]
    model = fitted(X, y)
    assert 1e-4 < model.predict_proba(X).min() <= 0.5
    assert np.isfinite(model.predict_interval(X)).all()
    assert model.predict_set(X)[np.arange(len(y)), y].all()


def test_many_tiny_classes_are_as_confident_as_they_are_right():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(60), 3)
    X, new = rng.normal(size=(60, 10))[y] + rng.normal(size=(2, 180, 10))
    model = fitted(X, y)
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(
        model.score(new, y), abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "peer"),
    [("tabular/vehicle", 0.5), ("tabular/credit-g", 0.56), ("text/sms_spam", 0.06)],
)
@pytest.mark.slow
def test_real_data(data_dir, name, peer):
    X = pd.read_csv(data_dir / f"{name}.csv")
    y = pd.factorize(X.pop("class"))[0]
    X, new, y, truth = train_test_split(X, y, random_state=0, stratify=y)
    assert log_loss(truth, fitted(X, y).predict_proba(new)) < peer
