import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root
from scipy.special import expit, logit, softmax
from scipy.stats import norm
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, log_loss

from bayesnb import calibration as cal


@pytest.mark.parametrize(("kind", "expected"), [("positive", 0.5), ("confidence", 0.2)])
def test_the_kinds_of_ece_differ_by_hand(kind, expected):
    p = np.array([0.7, 0.7, 0.3, 0.3])
    assert cal.ece([1] * 4, p, kind=kind) == pytest.approx(expected)
    assert cal.ece([1] * 4, np.c_[1 - p, p], kind=kind) == pytest.approx(expected)


def test_classwise_ece_averages_each_class_against_the_rest(forecaster):
    y, proba = forecaster(300, 3, sharpen=2)
    each = [cal.ece(y == k, proba[:, k], kind="positive") for k in range(3)]
    assert cal.ece(y, proba, kind="classwise") == pytest.approx(np.mean(each))
    with pytest.raises(ValueError, match="needs two classes"):
        cal.ece(y, proba, kind="positive")


def test_equal_mass_ece_agrees_with_scikit_learns_curve(forecaster):
    y, proba = forecaster(400, sharpen=2)
    observed, predicted = calibration_curve(y, proba[:, 1], n_bins=8, strategy="quantile")
    error = cal.ece(y, proba, kind="positive", bins=8, strategy="quantile")
    assert error == pytest.approx(np.abs(observed - predicted).mean())


@pytest.mark.parametrize(("rows", "classes", "kind"), [(50, 2, "positive"), (2000, 3, "classwise")])
def test_chance_ece_is_what_true_forecasts_get(forecaster, rows, classes, kind):
    _, proba = forecaster(rows, classes)
    outcomes = np.random.default_rng(1).multinomial(1, proba, (300, rows)).argmax(axis=2)
    mean = np.mean([cal.ece(y, proba, kind=kind) for y in outcomes])
    assert cal.ece_by_chance(outcomes[0], proba, kind=kind) == pytest.approx(mean, rel=0.05)


def test_smooth_ece_is_the_fixed_point_of_the_reflected_kernel():
    rng = np.random.default_rng(0)
    p = rng.uniform(size=300)
    y = rng.uniform(size=300) < expit(logit(p) / 3)
    width = cal.smooth_ece(y, p, kind="positive")
    grid = np.linspace(0, 1, 2001)[:, None]
    kernel = sum(norm.pdf(grid, image, width) for image in (p, -p, 2 - p))
    direct = np.trapezoid(np.abs(kernel @ (y - p)) / 300, grid[:, 0])
    assert width == pytest.approx(direct, rel=0.005)


def test_perfect_forecasts_have_no_error():
    y = [0, 1, 1, 0]
    assert cal.ece(y, y) == cal.ece_by_chance(y, y) == cal.smooth_ece(y, y) == 0
    assert cal.goodness_of_fit(y, y).pvalue == 1


def test_slope_and_intercept_are_a_logistic_regression(forecaster):
    y, proba = forecaster(500, sharpen=3)
    log_odds = np.log(proba[:, 1] / proba[:, 0]) + 1
    design = np.c_[log_odds, np.ones(500)]
    expected = root(lambda line: design.T @ (y - expit(design @ line)), [0, 0]).x
    assert cal.slope_intercept(y, expit(log_odds)) == pytest.approx(expected, abs=1e-4)


def test_multiclass_slope_and_intercepts_undo_a_known_distortion(forecaster):
    y, proba = forecaster(20_000, 3)
    bias = np.array([0.5, 0, -0.5])
    line = cal.slope_intercept(y, softmax(2 * (np.log(proba) - bias), axis=1))
    assert line.slope == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(line.intercept, bias, atol=0.05)


def test_brier_decomposition_by_hand():
    assert cal.decompose([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]) == pytest.approx(
        (0.185, 0.06, 0.125, 0.25)
    )


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("sharpen", [-1, 1, 50])
@pytest.mark.parametrize(("score", "peer"), [("brier", brier_score_loss), ("log", log_loss)])
def test_the_parts_add_up_to_scikit_learns_score(forecaster, score, peer, sharpen, classes):
    y, proba = forecaster(200, classes, sharpen=sharpen)
    parts = cal.decompose(y, proba, score=score)
    assert parts.score == pytest.approx(peer(y, proba), rel=1e-3)
    assert parts.score == pytest.approx(
        parts.miscalibration - parts.discrimination + parts.uncertainty
    )
    assert parts.uncertainty == pytest.approx(peer(y, np.tile(np.bincount(y) / 200, (200, 1))))


def test_log_miscalibration_is_what_isotonic_regression_removes(forecaster):
    y, proba = forecaster(300, sharpen=2)
    p = proba[:, 1].round(1).clip(0.05, 0.95)
    removed = log_loss(y, p) - log_loss(y, IsotonicRegression().fit_transform(p, y))
    assert cal.decompose(y, p, score="log").miscalibration == pytest.approx(removed)


@pytest.mark.parametrize(
    ("forecast", "published"), [("ENS", (0.066, 0.044, 0.244)), ("EMOS", (0.018, 0.030, 0.244))]
)
def test_niamey_rain_as_published_by_dimitriadis_gneiting_and_jordan(data_dir, forecast, published):
    rain = pd.read_csv(data_dir / "niamey.csv")
    assert cal.decompose(rain["obs"], rain[forecast])[1:] == pytest.approx(published, abs=5e-4)
