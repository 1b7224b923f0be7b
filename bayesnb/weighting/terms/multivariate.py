"""Multivariate normal terms over all numbers at once, which undo what they count twice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from bayesnb.families import MultivariateGaussian, NormalInverseWishart
from bayesnb.families.multivariate_gaussian import left_out_evidence
from bayesnb.families.shared.moments import Moments
from bayesnb.families.shared.multivariate_normal import by_number_missing, log_density, whitening
from bayesnb.families.shared.scatter import Scatter
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.model.attribution import Attribution, block_shares
from bayesnb.model.blocks import BATCH, ExactBlock, batches
from bayesnb.weighting.terms.base import (
    TermGroup,
    add_damped,
    damped,
    damped_shares,
    drawn_variance,
)
from bayesnb.weighting.terms.derived_features import DerivedFeatures, as_cells
from bayesnb.weighting.terms.draws import block_draws
from bayesnb.weighting.terms.prior import JOINT_TERM_PRIOR, WeightPrior
from bayesnb.weighting.terms.settings import TERM_SETTINGS


@dataclass(frozen=True, eq=False)
class MultivariateTerms(TermGroup):
    """On the `values` or the `ranks` of the numbers, standardised.

    In the statistics, a missing cell is filled in from the row's other cells, under one `precision`
    for all classes. In the evidence it is marginalised out. A model of the first release does not
    `marginalise`: it fills the cell in there too, and shrinks the evidence by the share missing.
    """

    scale: str
    covariance_types: tuple[tuple[str, bool, float], ...]
    centre: np.ndarray
    spread: np.ndarray
    precision: np.ndarray
    stats: Scatter
    mean_strength: float
    min_variance: float
    knee: float
    marginalise: bool = True

    @classmethod
    def of(cls, scale: str, derived: DerivedFeatures, y: Labels) -> Self:
        x = getattr(derived, scale)
        moments = Moments.of(as_cells(x), y)
        centre, spread = moments.pooled.mean, np.sqrt(moments.total_variance)
        z = np.nan_to_num((x - centre) / spread)
        correlation = z.T * y.weights @ z / y.weights.sum()
        precision = np.linalg.inv(correlation + TERM_SETTINGS.ridge * np.eye(len(centre)))
        roomy = len(y.classes) * precision.size <= TERM_SETTINGS.max_covariance_numbers
        types = tuple(each for each in TERM_SETTINGS.covariance_types if each[1] or roomy)
        stats = _scatter(_standardised(x, centre, spread), precision, y)
        constants = (
            TERM_SETTINGS.mean_strength,
            TERM_SETTINGS.min_variance,
            TERM_SETTINGS.multivariate_knee,
        )
        return cls(scale, types, centre, spread, precision, stats, *constants)

    @property
    def terms(self) -> list[str]:
        return [f"{self.scale} of all numbers, {name}" for name, *_ in self.covariance_types]

    @property
    def has_few_parameters(self) -> bool:
        return True

    @property
    def priors(self) -> list[WeightPrior]:
        return [JOINT_TERM_PRIOR] * len(self.covariance_types)

    @cached_property
    def _blocks(self) -> list[ExactBlock]:
        columns, blocks = range(len(self.centre)), []
        within = np.diag(np.maximum(self.stats.margins.within_variance, self.min_variance))
        for _, shared, strength in self.covariance_types:
            family, rows = MultivariateGaussian(shared_covariance=shared), strength * len(columns)
            prior = NormalInverseWishart(
                0.0, self.mean_strength, len(columns) + 1 + rows, rows * within
            )
            posterior = family.posterior(prior, self.stats)
            blocks.append(ExactBlock(family, columns, columns, self.stats, prior, posterior))
        return blocks

    def _cells(self, derived: DerivedFeatures) -> tuple[Table, np.ndarray]:
        """The standardised numbers, and a factor on each row's evidence."""
        z = _standardised(getattr(derived, self.scale), self.centre, self.spread)
        if self.marginalise:
            return as_cells(z), np.ones(len(z))
        return as_cells(_filled(z, self.precision)), 1 - np.isnan(z).mean(axis=1)

    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        cells, present = self._cells(derived)
        data, count = self._blocks[0].encode(cells), self.stats.count
        evidence = [
            block.log_density(data)
            if y is None
            else left_out_evidence(block.prior, block.posterior, count, data, y.codes, y.left_out)
            for block in self._blocks
        ]
        return damped(np.hstack(evidence) * present[:, None, None], self.knee)

    def completeness(self, derived: DerivedFeatures) -> np.ndarray:
        return derived.completeness(slice(len(self.centre)))

    @cached_property
    def _whitening(self) -> list[tuple[np.ndarray, ...]]:
        """For each term, what turns a complete row into its predictive density in one product."""
        found: list[tuple[np.ndarray, ...]] = []
        for post in (block.posterior for block in self._blocks):
            whiten, log_det = whitening(post.psi)
            width, inflation = post.mean.shape[1], 1 + 1 / post.kappa
            means = (whiten @ post.mean[..., None])[..., 0]
            log_det, df = log_det + width * np.log(inflation), post.nu - width + 1
            found.append((whiten.reshape(-1, width).T.copy(), means, inflation, log_det, df))
        return found

    def add_weighted(self, derived: DerivedFeatures, weight: np.ndarray, out: np.ndarray) -> None:
        from bayesnb.kernels.terms import squared_distances

        cells, present = self._cells(derived)
        if (
            np.isnan(z := cells.cells).any()
            or (present < 1).any()
            or not self.stats.margins.varies.all()
        ):
            return super().add_weighted(derived, weight, out)
        evidence = np.empty((len(z), len(self._blocks), out.shape[1]))
        for term, (whiten, means, inflation, log_det, df) in enumerate(self._whitening):
            distance = np.empty(out.shape)
            for rows in batches(len(z), 32 * whiten.shape[1]):
                squared_distances(z[rows] @ whiten, means, distance[rows])
            evidence[:, term] = log_density(distance / inflation, log_det, z.shape[1], df)
        return add_damped(evidence, weight, self.knee, out)

    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        cells, present = self._cells(derived)
        data = self._blocks[0].encode(cells)
        for block, own in zip(self._blocks, weight, strict=True):
            shares = block_shares(block, data, block.log_density(data))
            shares = shares if self.marginalise else shares * present
            out.add(derived.discretizer.sources, damped_shares(shares, self.knee, own))

    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        cells, present = self._cells(derived)
        # One seed, because all of the blocks learn from the same rows.
        drawn = [block_draws(block, block.encode(cells), draws, seed) for block in self._blocks]
        scaled = np.hstack(drawn) * present[:, None, None, None]
        return drawn_variance(damped(scaled, self.knee), weight)

    def statistics(self, derived: DerivedFeatures, y: Labels) -> Scatter:
        z = _standardised(getattr(derived, self.scale), self.centre, self.spread)
        return _scatter(z, self.precision, y)

    def pruned(self, active: np.ndarray) -> Self:
        return replace(self, covariance_types=tuple(compress(self.covariance_types, active)))


def _standardised(x: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        z = x - centre
        z /= spread
    return z.clip(-1e6, 1e6, out=z)


def _conditionals(z: np.ndarray, precision: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Incomplete rows, their missing cells, and the covariance of those given the rest."""
    for rows, at in by_number_missing(z, BATCH // len(precision)):
        if at.size:
            yield rows, at, np.linalg.inv(precision[at[:, :, None], at[:, None, :]])


def _filled(z: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """With each missing cell's expectation in its place."""
    filled = np.where(np.isnan(z), 0, z)
    for rows, at, covariance in _conditionals(z, precision):
        pull = np.take_along_axis(filled[rows] @ precision, at, axis=1)
        filled[rows[:, None], at] = -(covariance @ pull[..., None])[..., 0]
    return filled


def _scatter(z: np.ndarray, precision: np.ndarray, y: Labels) -> Scatter:
    """The expected statistics, as in a step of EM.

    Without the spread of the filled cells, a class that often lacks a column would look tight.
    """
    stats = Scatter.of(as_cells(_filled(z, precision)), y)
    spread = np.zeros_like(stats.squares)
    for rows, at, covariance in _conditionals(z, precision):
        where = y.codes[rows, None, None], at[:, :, None], at[:, None, :]
        np.add.at(spread, where, covariance * y.weights[rows, None, None])
    margins = replace(stats.margins, squares=stats.margins.squares + spread.diagonal(0, 1, 2))
    return replace(stats, squares=stats.squares + spread, margins=margins)
