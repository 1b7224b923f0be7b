"""Prediction sets, from probabilities whose weights and choice of terms never saw the label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb.inference.class_prior import ClassPrior
from bayesnb.inference.model import softmax
from bayesnb.inference.weights.regression import Regression
from bayesnb.inference.weights.sample import rank_in_class
from bayesnb.records import Record

_FOLDS = 5
_ENOUGH_ROWS = 750  # which fix a coverage of 0.9 to within about 0.01


@dataclass(frozen=True, eq=False)
class HeldOut(Record):
    """The logits, less the class prior, of some rows with their label `codes` and `counts`."""

    logits: np.ndarray
    codes: np.ndarray
    counts: np.ndarray

    @classmethod
    def cross_fitted(
        cls, regression: Regression, fit: Callable[[Regression], np.ndarray], seed: list[int]
    ) -> Self:
        """`fit` gives the log probabilities of all rows, from those that count."""
        codes, rng = regression.codes, np.random.default_rng(seed)
        first = rng.integers(_FOLDS, size=len(regression.log_prior))
        folds = (rank_in_class(codes, rng.random(len(codes))) + first[codes]) % _FOLDS
        logits, done = np.zeros((len(codes), len(first))), np.zeros(len(codes), bool)
        for fold in np.unique(folds):
            out = folds == fold
            log_proba = fit(replace(regression, counts=regression.counts * ~out))
            logits[out], done[out] = log_proba.T[out] - regression.log_prior, True
            if done.sum() >= _ENOUGH_ROWS:
                break
        done &= regression.counts > 0
        return cls(logits[done], codes[done], regression.counts[done])

    def threshold(self, prior: ClassPrior, coverage: float) -> float:
        """The log probability that admits a class to a set, besides the most probable one.

        This is split conformal prediction, with the rows reweighted to the class `prior`.
        """
        codes, rows = self.codes, len(self.codes)
        mass = self.counts * prior.mean[codes] / np.bincount(codes, self.counts)[codes]
        # The new row counts as one more, of average weight, that may score lowest of all.
        allowed = (1 - coverage) * (rows + 1) - 1 + 1e-9
        if allowed < 0 or not mass.any():
            return -np.inf
        log_proba = softmax(self.logits + prior.log, log=True)
        right = log_proba.argmax(axis=1) == codes
        scores = np.where(right, np.inf, log_proba[np.arange(rows), codes])
        order = np.argsort(scores)
        missed = rows * np.cumsum(mass[order]) / mass.sum()
        return scores[order[np.searchsorted(missed[:-1], allowed)]]
