"""Reliability curves, and a test of whether they stray from the diagonal by more than chance."""

from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlogy

from bayesnb.calibration.binning import (
    Pools,
    Strategy,
    bin_edges,
    bin_index,
    fine_cells,
    simulate_bins,
    simulate_cells,
)
from bayesnb.calibration.forecasts import EPSILON, Event, Kind, check_choice, check_forecasts
from bayesnb.inputs.validation import tails

_BAND_DRAWS = 1000


def reliability(
    y: ArrayLike,
    proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    kind: Kind | None = None,
    method: Literal["binned", "isotonic"] = "binned",
    bins: ArrayLike = 10,
    strategy: Strategy = "uniform",
    ci_prob: float = 0.9,
    random_state: int | np.random.Generator | None = 0,
    positive: Any = None,
) -> xr.Dataset:
    """How often the forecast event happened, at each level of forecast.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The true labels.
    proba : array-like of shape (rows,) or (rows, classes)
        The forecast probabilities.
    labels, sample_weight, kind, positive
        See `bayesnb.calibration`. The default kind is "positive" for two classes, and
        "confidence" for more.
    method : {"binned", "isotonic"}
        The isotonic curve needs no choice of bins: each distinct forecast is one.
    bins, strategy
        As in `ece`, for the binned curve.
    ci_prob : float
        The probability of the consistency band.
    random_state : int or Generator
        Seeds the simulation of the band.

    Returns
    -------
    Dataset over ``bin``, and ``label`` if classwise
        ``predicted`` and ``observed`` are the mean forecast and the frequency, ``count`` the
        total weight, ``left`` and ``right`` the edges. ``lower`` and ``upper`` bound where
        ``observed`` would fall, point by point, if the forecasts were true. An empty bin is
        kept, with a count of 0 and NaN for its means.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic
    classifiers. PNAS 118(8).

    Examples
    --------
    >>> curve = reliability([0, 1, 1, 1], [0.1, 0.2, 0.8, 0.9], bins=3)
    >>> curve["count"].values, curve["observed"].values
    (array([2., 0., 2.]), array([0.5, nan, 1. ]))
    """
    check_choice("method", method, ("binned", "isotonic"))
    forecasts = check_forecasts(y, proba, labels, sample_weight, positive=positive)
    quantiles = tails(ci_prob)
    rng = np.random.default_rng(random_state)
    curves = [
        _binned(event, bin_edges(event, bins, strategy), quantiles, rng)
        if method == "binned"
        else _isotonic(event, quantiles, rng)
        for event in forecasts.events(kind)
    ]
    curve = curves[0]
    if kind == "classwise":
        curve = xr.concat(curves, "label", join="outer", fill_value={"count": 0})
        curve = curve.assign_coords(label=forecasts.labels)
    elif kind != "confidence" and forecasts.has_event:
        curve = curve.assign_attrs(positive=str(forecasts.labels[forecasts.position()]))
    return curve.assign_attrs(method=method, ci_prob=ci_prob)


def _binned(
    event: Event, edges: NDArray, quantiles: list[float], rng: np.random.Generator
) -> xr.Dataset:
    pools = Pools.of(event, bin_index(event.proba, edges), len(edges) - 1)
    band = pools.mean(np.quantile(simulate_bins(event, edges, _BAND_DRAWS, rng), quantiles, axis=0))
    return _curve(pools, pools.mean(pools.hits), band, edges[:-1], edges[1:])


def _isotonic(event: Event, quantiles: list[float], rng: np.random.Generator) -> xr.Dataset:
    distinct, index = np.unique(event.proba, return_inverse=True)
    cell = fine_cells(event)
    pools = Pools.of(event, index)
    cells = Pools.of(event, cell)
    simulated = [cells.isotonic(hits) for hits in simulate_cells(event, cell, _BAND_DRAWS, rng)]
    limits = np.quantile(simulated, quantiles, axis=0)
    centres = np.maximum.accumulate(cells.mean(cells.expected))
    band = np.array([np.interp(distinct, centres, limit) for limit in limits])
    return _curve(pools, pools.isotonic(pools.hits), band, distinct, distinct)


def _curve(
    pools: Pools, observed: NDArray, band: NDArray, left: NDArray, right: NDArray
) -> xr.Dataset:
    variables = {
        "predicted": pools.mean(pools.expected).clip(left, right),
        "observed": observed,
        "count": pools.count,
        "lower": band[0].clip(0, 1),
        "upper": band[1].clip(0, 1),
        "left": left,
        "right": right,
    }
    return xr.Dataset(
        {name: ("bin", values) for name, values in variables.items()}, {"bin": np.arange(len(left))}
    )


class GoodnessOfFit(NamedTuple):
    """The result of `goodness_of_fit`."""

    statistic: float
    pvalue: float


def goodness_of_fit(
    y: ArrayLike,
    proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    kind: Kind | None = None,
    draws: int = 999,
    random_state: int | np.random.Generator | None = 0,
    positive: Any = None,
) -> GoodnessOfFit:
    """Test the hypothesis that the forecasts are calibrated, given independent rows.

    The statistic is the likelihood ratio of the forecasts' isotonic recalibration to the
    forecasts themselves. Its null distribution is simulated, so the test keeps its size on few
    rows and on forecasts near 0 and 1, where chi-squared approximations do not.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The true labels.
    proba : array-like of shape (rows,) or (rows, classes)
        The forecast probabilities.
    labels, sample_weight, kind, positive
        As in `reliability`. The classwise test reports its worst class, Bonferroni-corrected.
    draws : int
        Simulations of each event. One event's p-value is never below ``1 / (draws + 1)``.
    random_state : int or Generator
        Seeds the simulations.

    Returns
    -------
    statistic : float
        The miscalibration of the log score, in nats a row.
    pvalue : float
        Small if the forecasts are miscalibrated.

    Examples
    --------
    >>> goodness_of_fit([0, 1] * 20, [0.99] * 40).pvalue
    0.001
    """
    rng = np.random.default_rng(random_state)
    tests = []
    for event in check_forecasts(y, proba, labels, sample_weight, positive=positive).events(kind):
        cell = fine_cells(event)
        cells = Pools.of(event, cell)
        simulated = simulate_cells(event, cell, draws, rng)
        ratios = _log_likelihood_ratios(cells, np.vstack([cells.hits, simulated]))
        tests.append(GoodnessOfFit(float(ratios[0]), float(np.mean(ratios >= ratios[0] - 1e-12))))
    worst = min(tests, key=lambda test: (test.pvalue, -test.statistic))
    return worst._replace(pvalue=min(1.0, worst.pvalue * len(tests)))


def _log_likelihood_ratios(cells: Pools, hits: NDArray) -> NDArray:
    fitted = np.array([cells.isotonic(row) for row in hits])
    misses = (cells.count - hits).clip(min=0)

    def log_likelihood(chance: NDArray) -> NDArray:
        chance = chance.clip(EPSILON, 1 - EPSILON)
        return (xlogy(hits, chance) + xlogy(misses, 1 - chance)).sum(axis=1)

    return (log_likelihood(fitted) - log_likelihood(cells.mean(cells.expected))) / cells.count.sum()
