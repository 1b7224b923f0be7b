"""Kernel-smoothed histograms of single numbers, on the scale of their ranks."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import isotonic_regression

from bayesnb.families.shared.dirichlet import log_spread
from bayesnb.families.shared.discrete import count_levels
from bayesnb.inputs.labels import Labels
from bayesnb.model.attribution import Attribution
from bayesnb.records import Record
from bayesnb.weighting.settings import SETTINGS
from bayesnb.weighting.terms.base import TermGroup, damped, undamped_variance
from bayesnb.weighting.terms.binning import mid_ranks
from bayesnb.weighting.terms.contingency import CellCounts
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.prior import TABLE_PRIOR, WeightPrior
from bayesnb.weighting.terms.settings import TERM_SETTINGS


@dataclass(frozen=True, eq=False)
class Curve(Record):
    """How to smooth one column. `directions` says of each class whether its share only rises (1),
    only falls (-1), or is free to turn (0)."""

    name: str
    style: str
    column: int
    bandwidth: float
    directions: np.ndarray

    def smoothed(self, count: np.ndarray) -> np.ndarray:
        """The rows near each fine bin, of shape (bins, classes)."""
        ranks = mid_ranks(count.sum(axis=0) + 1e-300)
        near = np.exp(-(((ranks[:, None] - ranks) / self.bandwidth) ** 2) / 2) @ count.T
        total = near.sum(axis=1) + 1e-300
        for k in np.flatnonzero(self.directions):
            rising = self.directions[k] > 0
            near[:, k] = (
                total * isotonic_regression(near[:, k] / total, weights=total, increasing=rising).x
            )
        return near


@dataclass(frozen=True, eq=False)
class SmoothTerms(TermGroup):
    """One term for each of `curves`, whose fine bins `stats` counts end to end."""

    curves: tuple[Curve, ...]
    stats: CellCounts
    pseudo_count: float
    knee: float

    cost: ClassVar = 0.25

    @classmethod
    def of(cls, derived: DerivedFeatures, y: Labels, names: list[str]) -> Self:
        curves, counts = [], derived.discretizer.counts[: derived.discretizer.numeric]
        shrink = (y.weights.sum() / 1000) ** -0.2  # the usual rate of a kernel's best width
        for column, count in enumerate(counts):
            for style, width in zip(
                ("smoothed", "lightly smoothed"), TERM_SETTINGS.bandwidths, strict=True
            ):
                free = Curve(
                    names[column], style, column, width * shrink, np.zeros(len(count), int)
                )
                if count.shape[1] > (1 if style == "smoothed" else 8):
                    curves.append(_monotone_where_it_fits(free, count))
        stats = _joined([counts[curve.column] for curve in curves], len(y.classes))
        return cls(tuple(curves), stats, SETTINGS.pseudo_count, SETTINGS.knee)

    @property
    def terms(self) -> list[str]:
        return [f"{curve.name} ({curve.style})" for curve in self.curves]

    @property
    def has_few_parameters(self) -> bool:
        return True

    @property
    def priors(self) -> list[WeightPrior]:
        return [TABLE_PRIOR._replace(pool=curve.style) for curve in self.curves]

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The Dirichlet of the classes at each bin, and their shares in its whole column."""
        counts = self.stats.by_column
        shares = np.repeat([_shares(count) for count in counts], self.stats.sizes, axis=0)
        near = np.vstack([c.smoothed(count) for c, count in zip(self.curves, counts, strict=True)])
        return near + self.pseudo_count * shares, shares

    @cached_property
    def _table(self) -> np.ndarray:
        alpha, shares = self._posterior
        return damped(np.log(alpha / shares), self.knee)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([curve.column for curve in self.curves])

    def _bins(self, derived: DerivedFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Each row's bin in each term, and whether it has one."""
        codes = derived.codes[self._columns].T
        return codes.clip(0) + self.stats.starts, (codes >= 0)[..., None]

    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        if y is None:
            places = derived.places[self._columns].T + self.stats.starts
            below = np.nan_to_num(places).astype(np.intp)
            low, high = self._table[below], self._table.take(below + 1, axis=0, mode="clip")
            return np.nan_to_num(low + (places - below)[..., None] * (high - low))
        (alpha, shares), (bins, present) = self._posterior, self._bins(derived)
        seen, own = alpha[bins], (np.arange(len(bins)), slice(None), y.codes)
        least = self.pseudo_count * shares[bins, y.codes[:, None]]
        seen[own] = np.maximum(seen[own] - y.left_out[:, None], least)
        return damped(np.log(seen / shares[bins]), self.knee) * present

    def add_weighted(self, derived: DerivedFeatures, weight: np.ndarray, out: np.ndarray) -> None:
        from bayesnb.kernels.terms import add_interpolated

        add_interpolated(derived.places, self._columns, self.stats.starts, self._table, weight, out)

    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        table, sources = self._table.T.copy(), derived.discretizer.sources
        for column, start, own in zip(self._columns, self.stats.starts, weight, strict=True):
            codes = np.arange(size := derived.discretizer.sizes[column])
            curves = [
                np.interp(derived.places[column], codes, t[start : start + size]) for t in table
            ]
            out.add([sources[column]], np.nan_to_num(curves)[None] * own)

    def with_classes(self, positions: np.ndarray, classes: int) -> Self:
        free = tuple(replace(curve, directions=np.zeros(classes, int)) for curve in self.curves)
        return replace(super().with_classes(positions, classes), curves=free)

    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        bins, present = self._bins(derived)
        variance = (log_spread(self._posterior[0]) ** 2)[bins] * present
        return undamped_variance(variance, self._table[bins], weight, self.knee)

    def statistics(self, derived: DerivedFeatures, y: Labels) -> CellCounts:
        bins, present = self._bins(derived)
        cells = np.where(present[..., 0], bins, -1).astype(np.int32)
        return replace(self.stats, count=count_levels(cells, y, self.stats.sizes.sum()))

    def pruned(self, active: np.ndarray) -> Self:
        stats = _joined(list(compress(self.stats.by_column, active)), len(self.stats.count))
        return replace(self, curves=tuple(compress(self.curves, active)), stats=stats)


def _joined(counts: list[np.ndarray], classes: int) -> CellCounts:
    sizes = np.array([count.shape[1] for count in counts], int)
    return CellCounts(np.hstack([np.empty((classes, 0)), *counts]), sizes)


def _shares(count: np.ndarray) -> np.ndarray:
    total = count.sum(axis=1) + 0.5
    return total / total.sum()


def left_out_fit(near: np.ndarray, count: np.ndarray) -> np.ndarray:
    """For each class, the leave-one-out log likelihood of whether a row is of it.

    `near`, of shape (bins, classes), are the rows that predict those which `count` has in each bin.
    """
    prior, rows = SETTINGS.pseudo_count * _shares(count), count.sum(axis=0)[:, None]
    total = np.maximum(near.sum(axis=1, keepdims=True) - 1, 0) + prior.sum()
    inside = (np.maximum(near - 1, 0) + prior) / total
    outside = 1 - np.minimum((near + prior) / total, 1 - 1e-3 / total)
    return (count.T * np.log(inside) + (rows - count.T) * np.log(outside)).sum(axis=0)


def _monotone_where_it_fits(free: Curve, count: np.ndarray) -> Curve:
    if len(count) > 2:
        return free
    near, total = free.smoothed(count), count.sum(axis=0)
    trend = np.sign((count @ (mid_ranks(total + 1e-300) - 0.5)).round(6)).astype(int)
    monotone = replace(free, directions=trend)
    lost = (left_out_fit(near, count) - left_out_fit(monotone.smoothed(count), count)).mean()
    return monotone if lost < TERM_SETTINGS.monotone_margin else free
