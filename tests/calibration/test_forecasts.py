import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayesnb import calibration as cal

MEASURES = [
    cal.ece,
    cal.ece_by_chance,
    cal.smooth_ece,
    cal.slope_intercept,
    cal.decompose,
    cal.reliability,
    cal.goodness_of_fit,
    cal.scores,
]
Y, P = [0, 1, 1], [0.2, 0.6, 0.9]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("y", "proba", "options", "message"),
    [
        (Y, [0.2, np.nan, 0.9], {}, "nan in row 1.*NaN"),
        (Y, [0.2, 0.6, 1.2], {}, "1.2 in row 2.*out of range"),
        (Y, [-np.inf, 0.6, 0.9], {}, "-inf in row 0"),
        (Y, [0.2, "high", 0.9], {}, "numbers only"),
        (Y, [0.2, 0.6], {}, "3 rows.*shape"),
        (Y, np.full((3, 2, 2), 0.5), {}, "shape"),
        ([], [], {}, "at least one row"),
        (Y, [[0.5, 0.5], [0.5, 0.4], [0, 1]], {}, "0.9 in row 1.*sum to 1"),
        ([0, 1, 2], P, {}, "3 distinct labels"),
        (["a", "a", "a"], P, {}, "labels="),
        ([1, 2, 2], np.full((3, 3), 1 / 3), {}, "labels="),
        (["a", np.nan, "b"], P, {}, "missing label in row 1"),
        (Y, P, {"labels": [1, 2]}, "y has 0"),
        (Y, P, {"labels": [0, 1, 2]}, "each column's label once"),
        (Y, P, {"sample_weight": [1, -1, 1]}, "-1 in row 1"),
        (Y, P, {"sample_weight": [0, 0, 0]}, "every sample_weight is zero"),
    ],
)
def test_bad_input_says_what_is_wrong(measure, y, proba, options, message):
    with pytest.raises(ValueError, match=message):
        measure(y, proba, **options)


@pytest.mark.parametrize(
    "options", [{"kind": "top"}, {"bins": 0}, {"bins": [0, 0.7, 0.3, 1]}, {"strategy": "mass"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cal.ece(Y, P, **options)


def test_labels_of_any_type_and_order_give_the_same_answer(forecaster):
    y, proba = forecaster(200, 3)
    names = np.array(["z", "a", "m"])
    expected = pytest.approx(cal.decompose(y, proba))
    assert cal.decompose(names[y], proba, labels=names) == expected
    assert cal.decompose(pd.Series(names[y], dtype="category"), proba[:, [1, 2, 0]]) == expected
    assert cal.decompose(names[y], pd.DataFrame(proba, columns=names)) == expected
    assert cal.decompose(pl.Series(names[y]), pl.DataFrame(proba, list(names))) == expected
    assert cal.decompose(y + 0.0, proba) == expected
    assert cal.decompose([True, True], [0.5, 1]).score == 0.125


def test_probabilities_rounded_for_a_file_are_accepted(forecaster):
    y, proba = forecaster(500, 5)
    assert cal.decompose(y, proba.round(2)) == pytest.approx(cal.decompose(y, proba), abs=0.01)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "measure",
    [
        cal.ece,
        lambda *data, **weights: cal.ece(*data, **weights, kind="classwise", strategy="quantile"),
        cal.smooth_ece,
        cal.decompose,
        lambda *data, **weights: cal.slope_intercept(*data, **weights).slope,
        lambda *data, **weights: cal.reliability(*data, **weights, method="isotonic").observed,
        lambda *data, **weights: cal.scores(*data, **weights, draws=1).estimate,
    ],
)
def test_a_weight_counts_as_that_many_rows(forecaster, measure, classes):
    y, proba = forecaster(150, classes, sharpen=2)
    weights = np.random.default_rng(1).integers(4, size=150)
    repeated = measure(y.repeat(weights), proba.repeat(weights, axis=0))
    np.testing.assert_allclose(measure(y, proba, sample_weight=weights), repeated, rtol=1e-4)


@pytest.mark.parametrize("measure", MEASURES)
def test_memory_is_a_small_multiple_of_the_rows(forecaster, measure):
    y, proba = forecaster(200_000)
    tracemalloc.start()
    measure(y, proba)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
