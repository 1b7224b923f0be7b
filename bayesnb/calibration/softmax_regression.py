"""Fit softmax regressions on log-probabilities, for calibration slopes and recalibrators.

`_regress` is the one regression here. A lone scale or shift is the root of one monotone equation,
which a bracketing search finds at any order of magnitude, so those two do not go through it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, logsumexp, softmax

_MAX_POLISHED = 100  # classes


def affine(scores: NDArray, slope: NDArray, intercept: NDArray) -> NDArray:
    """Apply one slope, a slope a class, or a matrix of them."""
    return (scores @ slope if slope.ndim == 2 else scores * slope) + intercept


def log_odds(scores: NDArray) -> NDArray:
    """Return each class's log odds against the rest, exactly even where a probability is near 1."""
    is_top = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    others = np.where(is_top, -np.inf, scores)
    rest = np.where(is_top, logsumexp(others, axis=1, keepdims=True), np.log1p(-np.exp(others)))
    return scores - rest


def cross_entropy(logits: NDArray, targets: NDArray) -> float:
    return float(-np.vdot(targets, log_softmax(logits, axis=1)))


def fit_scale(scores: NDArray, targets: NDArray) -> float:
    """Return the positive factor on `scores` of least cross-entropy to weighted `targets`."""
    weights = targets.sum(axis=1)
    reached = np.vdot(targets, scores)

    def gradient(log_scale: float) -> float:
        proba = softmax(np.exp(log_scale) * scores, axis=1)
        return weights @ np.einsum("ik,ik->i", proba, scores) - reached

    # The loss is convex in the factor, which for Naive Bayes can be of any order of magnitude.
    low = -np.log1p(np.abs(scores).max()) - 10
    high = 10.0
    if gradient(low) >= 0:
        return float(np.exp(low))
    return float(np.exp(high if gradient(high) <= 0 else brentq(gradient, low, high, xtol=1e-6)))


def fit_shift(odds: NDArray, weights: NDArray, events: float) -> float:
    """Return what to add to log `odds` so that they expect `events`, which are not none or all."""
    reach = np.abs(odds).max() + 50
    shift = brentq(
        lambda t: weights @ expit(odds + np.sinh(t)) - events, *np.arcsinh([-reach, reach])
    )
    return float(np.sinh(shift))


def fit_intercepts(scores: NDArray, targets: NDArray) -> NDArray:
    """Return the intercepts of least cross-entropy at a slope of 1. The first is 0."""
    counts = targets.sum(axis=0)
    if len(counts) == 2:
        shift = fit_shift(scores[:, 1] - scores[:, 0], targets.sum(axis=1), counts[1])
        return np.array([0, shift])
    intercept = _regress(
        lambda intercept: scores + intercept,
        lambda residuals: residuals.sum(axis=0),
        targets,
        origin=np.zeros(len(counts)),
        options={"ftol": 1e-14, "gtol": 1e-8 * counts.min()},
    )
    return intercept - intercept[0]


def fit_line(scores: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """Return the one slope and the intercepts of least cross-entropy, for `scores` of any size."""
    targets = targets * len(targets) / targets.sum()
    start = min(fit_scale(scores, targets), 1.0)
    unit = max(start, 1 / max(scores.std(), 1.0))
    slope, intercept = fit_affine(unit * scores, targets, np.array(start / unit), penalty=1e-6)
    if len(intercept) <= _MAX_POLISHED:
        step = _newton_step(unit * scores, targets, slope, intercept)
        # A long step means that the classes are separated, and that only the penalty holds.
        if abs(step[0]) < 0.01 * abs(slope):
            slope = slope + step[0]
            intercept = intercept + step[1:] - step[1:].mean()
    return float(unit * slope), intercept


def _newton_step(scores: NDArray, targets: NDArray, slope: NDArray, intercept: NDArray) -> NDArray:
    """Return a step in the slope and intercepts, for the digits that a line search cannot see."""
    proba = softmax(slope * scores + intercept, axis=1)
    expected = proba * targets.sum(axis=1, keepdims=True)
    centred = scores - np.einsum("ik,ik->i", proba, scores)[:, None]
    mixed = (expected * centred).sum(axis=0)
    hessian = np.zeros((len(intercept) + 1, len(intercept) + 1))
    hessian[0] = hessian[:, 0] = np.r_[np.vdot(expected * centred, centred), mixed]
    hessian[1:, 1:] = np.diag(expected.sum(axis=0)) - expected.T @ proba
    gradient = np.r_[np.vdot(targets, centred), (targets - expected).sum(axis=0)]
    return np.linalg.lstsq(hessian, gradient, 1e-10)[0]


def fit_affine(
    scores: NDArray, targets: NDArray, start: NDArray, *, penalty: float, positive: bool = False
) -> tuple[NDArray, NDArray]:
    """Return slopes shaped like `start`, and centred intercepts, of least penalised cross-entropy.

    `targets` has shape (rows, classes), and each row sums to its weight. `penalty` is the
    precision of a normal prior centred on slopes of `start` and no intercepts.
    """
    classes = scores.shape[1]
    # On centred scores the intercepts no longer move with the slopes, and far fewer steps do.
    centre = np.average(scores, axis=0, weights=targets.sum(axis=1))
    scores = scores - centre
    offset = affine(centre, start, np.zeros(classes))

    def unpack(flat: NDArray) -> tuple[NDArray, NDArray]:
        return flat[:-classes].reshape(start.shape), flat[-classes:]

    def gradient(residuals: NDArray) -> NDArray:
        if start.ndim == 2:
            by_slope = scores.T @ residuals
        else:
            by_slope = np.einsum("ik,ik->k" if start.ndim else "ik,ik->", scores, residuals)
        return np.r_[np.ravel(by_slope), residuals.sum(axis=0)]

    fitted = _regress(
        lambda flat: affine(scores, *unpack(flat)),
        gradient,
        targets,
        origin=np.r_[start.ravel(), offset - offset.mean()],
        penalty=penalty,
        unit=targets.sum(axis=1).sum(),
        bounds=[(0, None)] * start.size + [(None, None)] * classes if positive else None,
        options={"maxiter": 200, "ftol": 1e-7 if start.ndim == 2 else 1e-11, "gtol": 1e-7},
    )
    slope, intercept = unpack(fitted)
    intercept = affine(-centre, slope, intercept)
    return slope, intercept - intercept.mean()


def _regress(
    logits: Callable[[NDArray], NDArray],
    gradient: Callable[[NDArray], NDArray],
    targets: NDArray,
    *,
    origin: NDArray,
    penalty: float = 0.0,
    unit: float = 1.0,
    **settings: Any,
) -> NDArray:
    """Minimise the cross-entropy of `logits(parameters)`, plus a normal penalty around `origin`.

    `gradient` carries a gradient in the logits back to the parameters. The `settings` go to
    L-BFGS-B, which sees the loss in multiples of `unit`.
    """
    weights = targets.sum(axis=1, keepdims=True)

    def objective(parameters: NDArray) -> tuple[float, NDArray]:
        log_proba = log_softmax(logits(parameters), axis=1)
        shift = parameters - origin
        loss = penalty * shift @ shift / 2 - np.vdot(targets, log_proba)
        slope = penalty * shift + gradient(weights * np.exp(log_proba) - targets)
        return loss / unit, slope / unit

    return minimize(objective, origin, jac=True, method="L-BFGS-B", **settings).x
