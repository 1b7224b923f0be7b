import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import bayesnb as bnb

every = pytest.mark.parametrize(
    "kind", [bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes]
)
Y = np.arange(200) % 2
X = np.random.default_rng(0).normal(5 + Y[:, None] * [1, 2], size=(200, 2))


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        ("café", unicodedata.normalize("NFD", "café")),
        (unicodedata.normalize("NFD", "한국어"), "한국어"),
        ("İyi", "iyi"),
        ("❤\ufe0f", "❤"),
        ("😀", "😀"),
        ("🇹🇷", "🇹🇷"),
        ("👩\u200d🚀", "👩\u200d🚀"),
    ],
)
def test_one_word_however_it_is_stored(trained, asked):
    model = bnb.NaiveBayes(bnb.Text()).fit([f"so {trained}", "so 😡"] * 10, Y[:20])
    assert model.predict_proba([f"so {asked}"])[0, 0] == pytest.approx(11 / 12)


@every
def test_one_level_however_it_is_stored(kind):
    forms = [unicodedata.normalize(form, "Zürich") for form in ("NFD", "NFC")]
    mixed, clean = ([[a], ["Bern"], [b], ["Bern"]] * 10 for a, b in (forms, forms[1:] * 2))
    expected = kind().fit(clean, Y[:40]).predict_proba(clean)
    assert_allclose(kind().fit(mixed, Y[:40]).predict_proba(mixed), expected)


@every
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda d: pd.Series(d["t"])])
def test_lists_of_tokens_are_text(kind, table):
    rng = np.random.default_rng(0)
    tokens = [rng.choice([["a", "b c", "d"], ["d", "e", "b"]][k], 4).tolist() for k in Y]
    model = kind().fit(table({"t": tokens}), Y)
    assert list(model.features_.values()) == [bnb.Text()]
    new = table({"t": [["b c", "zzz"], ["b"]]})
    assert model.predict(new).tolist() == [0, 1]
    assert "zzz" not in set(model.explain(new, by="word").query("evidence != 0")["word"])


@every
@pytest.mark.parametrize("empty", [np.nan, None])
def test_a_column_that_was_empty_gives_no_evidence(kind, empty):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(note=empty)
    model = kind().fit(frame, Y)
    later = frame.assign(note="called back")
    assert_allclose(model.predict_proba(later), model.predict_proba(frame))
    assert model.importance(later)["note"] == 0


@every
@pytest.mark.parametrize("unit", [1e-90, 1e-160, 1e-200, 1e-300])
@pytest.mark.parametrize("features", [None, bnb.MultivariateGaussian(), "auto"])
@pytest.mark.slow
def test_tiny_numbers_are_as_in_any_other_unit(kind, unit, features):
    expected = kind(features).fit(X, Y).predict_proba(X)
    tiny = X * [unit, 1]
    assert_allclose(kind(features).fit(tiny, Y).predict_proba(tiny), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:the unlabelled rows were shared")
@pytest.mark.parametrize(
    "kind", [bnb.NaiveBayes, partial(bnb.BayesianNaiveBayes, inference="exact")]
)
def test_unlabelled_rows_of_tiny_numbers_are_as_in_any_other_unit(kind):
    usual, tiny = (kind().fit(x[:10], Y[:10], unlabelled=x[10:]) for x in (X, X * 1e-200))
    assert usual.class_count_.sum() > 11
    assert_allclose(tiny.predict_proba(X * 1e-200), usual.predict_proba(X), atol=1e-5)


def test_a_model_of_tiny_numbers_speaks_in_them_and_is_saved(tmp_path):
    tiny = pd.DataFrame(X * 1e-200, columns=["a", "b"])
    bnb.BayesianNaiveBayes().fit(tiny, Y).save(tmp_path / "m.nc")
    model = bnb.load(tmp_path / "m.nc")
    assert model.score(tiny, Y) > 0.8
    assert_allclose(model.effect(tiny, "a")["value"].median(), tiny["a"].median(), 0.01)
    with pytest.warns(bnb.Notice, match="are in units of 1e-200"):
        model.summary()


@every
@pytest.mark.parametrize("family", [bnb.Gaussian(), bnb.LogNormal(), bnb.Histogram()])
def test_a_column_in_another_unit_gets_a_notice(kind, family):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = kind(family).fit(frame, Y)
    with pytest.warns(bnb.Notice, match="column 'b' is mostly far outside its training range"):
        model.predict(frame.assign(b=frame.b * 100)[:3])
    assert len(model.predict(frame.assign(b=np.where(frame.index < 20, 1e6, frame.b)))) == 200


def test_no_training_row_or_class_is_out_of_range():
    X, y = load_breast_cancer(return_X_y=True)
    model = bnb.NaiveBayes().fit(X, y)
    pieces = [*np.split(X, len(X)), *np.array_split(X[X[:, 3].argsort()], 200), X[y == 0]]
    assert all(len(model.predict(rows)) == len(rows) for rows in pieces)


@every
def test_the_limit_on_levels_holds_over_all_rows(kind):
    ids = pd.DataFrame({"id": np.arange(3_000_000) + 1000})
    with pytest.raises(ValueError, match="column 'id' has 3,000,000 levels"):
        kind(bnb.Categorical()).fit(ids, np.arange(len(ids)) % 2)


def test_the_limit_on_levels_holds_over_all_batches(monkeypatch):
    monkeypatch.setattr("bayesnb.inputs.levels.MAX_LEVELS", 300)
    ids = pd.DataFrame({"id": np.arange(1000, 1200)})
    model = bnb.NaiveBayes(bnb.Categorical()).partial_fit(ids, Y)
    with pytest.raises(ValueError, match="column 'id' has 400 levels"):
        model.partial_fit(ids + 200, Y)
    assert model.class_count_.sum() == 200


def test_the_limit_on_words_holds_over_all_rows(monkeypatch):
    for module in ("limits", "model.rows"):
        monkeypatch.setattr(f"bayesnb.{module}.MAX_NUMBERS", 1_000_000)
    texts = pd.DataFrame({"t": [f"word{n}" for n in range(60_000)]})
    with pytest.raises(ValueError, match="counting 10,000 words in 200 classes"):
        bnb.NaiveBayes(bnb.Text()).fit(texts, np.arange(60_000) % 200)


def test_the_limit_on_ordered_levels_holds_over_all_batches():
    model = bnb.NaiveBayes(bnb.Ordinal()).partial_fit(np.arange(600)[:, None], np.arange(600) % 2)
    with pytest.raises(ValueError, match="1,200 or more"):
        model.partial_fit(np.arange(600, 1200)[:, None], np.arange(600) % 2)


@pytest.mark.parametrize("words_first", [True, False])
def test_truth_values_count_alike_as_words_and_as_booleans(words_first):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    booleans = pd.DataFrame({"member": rng.random(200) < 0.3 + 0.4 * y})
    words = booleans.astype(str)
    first, second = (words, booleans) if words_first else (booleans, words)
    batches = bnb.NaiveBayes(bnb.Categorical()).fit(first[:100], y[:100])
    batches.partial_fit(second[100:], y[100:])
    whole = bnb.NaiveBayes(bnb.Categorical()).fit(words, y)
    assert_allclose(batches.predict_proba(words), whole.predict_proba(words))
    assert_allclose(batches.predict_proba(booleans), whole.predict_proba(words))
