"""Labels and the columns that are named after them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesnb as bnb
from bayesnb.calibration import Temperature, scores

P = np.array([0.9, 0.7, 0.2, 0.4])
LOSS = -np.log([0.9, 0.7, 0.8, 0.6]).mean()


@pytest.mark.parametrize(
    ("event", "other", "names"),
    [
        ("yes", "no", ["p_yes", "p_no"]),
        ("yes", "no", ["P(Yes)", "P(No)"]),
        ("spam", "not spam", ["p_spam", "p_not_spam"]),
        ("spam", "non-spam", ["prob spam", "prob non spam"]),
        ("spam", "ham", ["p_spam", "p_not_spam"]),
        ("normal", "abnormal", ["risk_normal", "risk_abnormal"]),
        (11, 1, ["p11", "p1"]),
        (1, -1, ["p_1", "p_-1"]),
        (True, False, ["p_true", "p_false"]),
    ],
)
def test_columns_are_matched_by_name(event, other, names):
    y, frame = [event, event, other, other], pd.DataFrame(dict(zip(names, [P, 1 - P], strict=True)))
    for given in (
        frame,
        pl.from_pandas(frame),
        frame[names[::-1]],
        frame[names[:1]],
        frame[names[1]],
    ):
        assert scores(y, given, draws=1).loc["log_loss", "estimate"] == pytest.approx(LOSS)
    assert bnb.evaluate(y, frame).predictions["label"].values.tolist() == sorted([event, other])


def test_columns_that_name_no_class_get_a_notice():
    with pytest.warns(bnb.Notice, match="order of the sorted labels"):
        table = scores(list("yynn"), pd.DataFrame({"first": 1 - P, "second": P}))
    assert table.loc["log_loss", "estimate"] == pytest.approx(LOSS)


def test_a_class_that_no_row_has_is_known_by_its_column():
    frame = pd.DataFrame({"p_c": 0 * P, "p_b": P, "p_a": 1 - P})
    assert scores(list("bbaa"), frame).loc["log_loss", "estimate"] == pytest.approx(LOSS)


def test_labels_from_cut_work_wherever_labels_are_taken():
    x = np.random.default_rng(0).uniform(0, 20, 200)
    X, y = x[:, None], pd.Series(pd.cut(x, [0, 5, 10, 20]))
    model, bands = bnb.NaiveBayes().fit(X, y), y.cat.categories
    proba, accuracy = model.predict_proba(X), (model.predict(X) == y.astype(str)).mean()
    assert model.score(X, y) == accuracy > 0.9
    by_band = pd.DataFrame(proba, columns=model.classes_)[bands.astype(str)].set_axis(bands, axis=1)
    for table in (scores(y, proba), scores(y, by_band), scores(y, by_band.values, labels=bands)):
        assert table.loc["accuracy", "estimate"] == pytest.approx(accuracy)
    assert bnb.evaluate(y, proba).table["accuracy"].item() == pytest.approx(accuracy)
    assert Temperature().fit(model.predict_log_proba(X), y).temperature_ < 2
    assert bnb.Recalibrated(bnb.NaiveBayes()).fit(X, y).score(X, y) > 0.9
    assert bnb.NaiveBayes().partial_fit(X, y, classes=bands).score(X, y) == accuracy
    assert (
        model.predict(X, costs=pd.DataFrame(1 - np.eye(3), bands, bands)) == model.predict(X)
    ).all()
    shares = y.value_counts(normalize=True)
    np.testing.assert_allclose(model.with_class_prior(shares).class_prior_, model.class_prior_)
    assert "(5, 10]" in bnb.plots.reliability(y, proba, label=bands[1]).get_xlabel()


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_a_column_of_costs_that_is_no_class_is_an_action(labels):
    model = bnb.NaiveBayes().fit([[0], [1], [2], [4], [5], [6]], np.repeat(labels, 3))
    costs = pd.DataFrame([[0.2, 0, 1], [0.2, 1, 0]], labels, ["ask", *labels])
    assert model.predict([[0], [3], [6]], costs=costs).tolist() == [labels[0], "ask", labels[1]]
    actions = costs.set_axis(["ask", "wait", "treat"], axis=1)[::-1]
    assert model.predict([[0], [3], [6]], costs=actions).tolist() == ["wait", "ask", "treat"]
    with pytest.raises(ValueError, match="a row for each"):
        model.predict([[0]], costs=costs[:1])


def test_an_index_in_another_order_gets_a_notice():
    y = pd.Series([1, 1, 0, 0])
    for measure in (bnb.calibration.ece, bnb.evaluate):
        with pytest.warns(bnb.Notice, match="y and proba have the same index in different orders"):
            measure(y, pd.Series(P).iloc[[1, 0, 3, 2]])
