"""Folds that learn from the past, and are tested on what follows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB

import bayesnb as bnb

RNG = np.random.default_rng(0)
DAY = RNG.permutation(np.arange(1200) // 10)
DATE = pd.Timestamp("2023-01-01") + pd.to_timedelta(DAY, unit="D")
X = pd.DataFrame({"x": RNG.normal(size=1200)})
Y = RNG.random(1200) < expit(X["x"] - 1 + 2 * (DAY >= 90))


@pytest.mark.parametrize(
    "time",
    [
        DAY,
        DATE.tz_localize("Asia/Tokyo"),
        DATE.astype(str),
        DATE.date,
        DATE.to_period("D"),
        pl.Series(DATE),
    ],
    ids=["numbers", "zoned", "text", "dates", "periods", "polars"],
)
def test_each_period_is_predicted_from_those_before_it(time):
    predictions = bnb.study(X, Y, models=[GaussianNB()], cv=3, time=time).predictions
    np.testing.assert_array_equal(predictions["obs"], np.flatnonzero(DAY >= 30))
    for fold, start in enumerate([30, 60, 90]):
        tested = (start <= DAY) & (start + 30 > DAY)
        expected = GaussianNB().fit(X[start > DAY], Y[start > DAY]).predict_proba(X[tested])
        np.testing.assert_allclose(predictions["proba"][0, predictions["fold"] == fold], expected)


def test_the_period_in_which_the_risk_rose_is_named():
    study = bnb.study(X.assign(date=DATE), Y, models="point", cv=3, time="date")
    last = "2023-04-01 to 2023-04-30"
    assert study.verdict[1].startswith(f"In the period '{last}', 'point' is miscalibrated")
    ratios = study.periods["estimate"].xs("observed_expected", level="score")
    assert ratios[last].item() > 1.8 > 1.3 > ratios.iloc[:2].max()
    assert study.to_dict()["periods"][-1]["rows"] == 300
    assert "Calibration over time" in study.to_html()


@pytest.mark.filterwarnings("ignore:.*'day':bayesnb.Notice")
def test_a_column_of_times_is_a_feature_only_if_it_has_a_family():
    def loss(table, **keywords):
        return bnb.study(table, Y, models="point", cv=2, **keywords).predictions["proba"]

    dated = X.assign(day=DAY)
    assert loss(dated, time="day").equals(loss(X, time=DAY))
    trend = loss(dated, time="day", spec={"features": {"day": bnb.Gaussian()}})
    assert not trend.equals(loss(X, time=DAY))


def test_a_group_that_is_tested_is_not_learnt_from():
    groups = np.where((DAY < 10) | (DAY >= 110), -1, np.arange(1200))
    study = bnb.study(X, Y, models=[GaussianNB()], cv=2, time=DAY, groups=groups)
    learnt = (DAY >= 10) & (DAY < 80)
    expected = GaussianNB().fit(X[learnt], Y[learnt]).predict_proba(X[DAY >= 80])
    np.testing.assert_allclose(
        study.predictions["proba"][0, study.predictions["fold"] == 1], expected
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"time": DATE.strftime("%d/%m/%Y")}, "in row 0; give numbers or dates such as"),
        ({"time": np.where(np.arange(1200) == 7, np.nan, DAY)}, "no value in row 7"),
        ({"time": np.ones(1200)}, "at least two times"),
        ({"time": np.argsort(np.argsort(Y))}, "have only one class"),
        ({"time": "y"}, "time: there is no column 'y'"),
        ({"time": DAY, "cv": [([0], [1])]}, "give cv their number"),
        ({"time": DAY, "groups": np.arange(1200) % 4}, "give time or groups, but not both"),
    ],
)
def test_bad_times_are_explained(keywords, message):
    with pytest.raises(ValueError, match=message):
        bnb.study(X, Y, models="point", **keywords)
