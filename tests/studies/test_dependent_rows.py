"""Studies of rows that are not independent, on labels that nothing predicts."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import bayesnb as bnb


@pytest.mark.slow
def test_copies_stay_in_one_fold():
    rng, rows = np.random.default_rng(0), np.tile(np.arange(150), 3)
    X, y = rng.normal(size=(150, 20))[rows], rows % 2
    with pytest.warns(bnb.Notice, match="300 of 450 rows are copies.*one fold"):
        result = bnb.study(X, y, models=["calibrated", "recalibrated"])
    assert (result.predictions["fold"].values.reshape(3, 150).std(axis=0) == 0).all()
    assert result.table["accuracy"].between(0.4, 0.6).all()
    with pytest.warns(bnb.Notice, match="too good wherever cv parts them"):
        bnb.study(X, y, models=["point"], cv=KFold(3))


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_near_copies_stay_in_one_fold(jitter):
    rng, rows = np.random.default_rng(0), np.tile(np.arange(150), 3)
    X = rng.normal(size=(150, 8))[rows] + rng.normal(0, jitter, (450, 8))
    X = np.c_[X, np.repeat([1, 2, 3], 150)]
    with pytest.warns(bnb.Notice, match="rows are near copies of others.*kept in one fold"):
        result = bnb.study(X, rng.integers(2, size=150)[rows], models=["calibrated"], cv=3)
    assert (result.predictions["fold"].values.reshape(3, 150).std(axis=0) == 0).mean() > 0.97
    assert result.table.loc["calibrated", "log_loss"] == pytest.approx(np.log(2), abs=0.04)


def test_rows_that_repeat_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    result = bnb.study(rng.random((400, 3)) < 0.5, np.arange(400) % 2, models=["point"])
    assert "group" not in result.predictions


@pytest.mark.slow
def test_the_calibrated_classifier_is_told_the_groups():
    rng, groups = np.random.default_rng(0), np.arange(480) // 8
    X = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.05, (480, 5))
    result = bnb.study(X, groups % 2, models=["calibrated"], groups=groups)
    assert result.table.loc["calibrated", "log_loss"] < 0.71


@pytest.mark.slow
def test_the_test_of_calibration_keeps_its_level_in_groups():
    rng, groups, pvalues = np.random.default_rng(0), np.arange(1000) // 10, []
    for _ in range(20):
        p = rng.uniform(0.1, 0.9, 100)
        result = bnb.evaluate(1 * (rng.random(100) < p)[groups], p[groups])
        grouped = bnb.Study(result.predictions.assign(group=("obs", groups)))
        pvalues.append(grouped.table["pvalue"].item())
    assert np.mean(np.array(pvalues) < 0.05) <= 0.15
