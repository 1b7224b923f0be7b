"""Merging the fine bins of a column into a few. Each function gives every bin its new number."""

import heapq

import numpy as np
from scipy.special import gammaln

from bayesnb.weighting.terms.settings import TERM_SETTINGS


def quantile_bins(count: np.ndarray, bins: int) -> np.ndarray:
    """At most `bins` runs that hold about equally many rows. `count` is (classes, fine bins)."""
    total = count.sum(axis=0)
    if len(total) <= bins:
        return np.arange(len(total))
    return np.unique(np.floor(mid_ranks(total) * bins + 1e-9), return_inverse=True)[1]


def mid_ranks(total: np.ndarray) -> np.ndarray:
    """The share of rows below the middle of each bin."""
    return np.clip((np.cumsum(total) - total / 2) / total.sum(), 1e-6, 1 - 1e-6)


def supervised_bins(count: np.ndarray, max_cuts: int = TERM_SETTINGS.max_cuts) -> np.ndarray:
    """Runs between the places where the mix of classes changes; two halves if it nowhere does.

    The best cut is made while its Dirichlet-multinomial Bayes factor, divided among the places
    that were tried, overcomes the prior odds.
    """
    below = np.pad(np.cumsum(count.T, axis=0), [(1, 0), (0, 0)])
    alpha = max(2, len(count) / 2) * (below[-1] + 0.5) / (below[-1] + 0.5).sum()

    def log_marginal(run: np.ndarray) -> np.ndarray:
        of_classes = (gammaln(run + alpha) - gammaln(alpha)).sum(axis=-1)
        return of_classes - gammaln(run.sum(axis=-1) + alpha.sum()) + gammaln(alpha.sum())

    def offer(start: int, stop: int) -> None:
        if len(inner := below[start + 1 : stop]):
            has_own_weight = log_marginal(inner - below[start]) + log_marginal(below[stop] - inner)
            gain = (
                has_own_weight
                - log_marginal(below[stop] - below[start])
                - np.log(len(inner))
                - TERM_SETTINGS.cut_penalty
            ).round(6)
            if gain.max() > 0:
                heapq.heappush(offers, (-gain.max(), start, start + 1 + int(gain.argmax()), stop))

    offers: list[tuple[float, int, int, int]] = []
    cuts: list[int] = []
    offer(0, count.shape[1])
    while offers and len(cuts) < max_cuts:
        _, start, cut, stop = heapq.heappop(offers)
        cuts.append(cut)
        offer(start, cut)
        offer(cut, stop)
    if not cuts:
        return quantile_bins(count, 2)
    return np.searchsorted(sorted(cuts), np.arange(count.shape[1]), side="right")
