"""One state of a chain: the statistics of its components, which give parameters without rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayesnb.families.joint import log_linear, normals
from bayesnb.families.joint.log_linear import Factors, LevelPrior
from bayesnb.families.joint.mixture import Mixture
from bayesnb.families.joint.normals import NormalPrior, Normals, NormalSums
from bayesnb.records import Record


@dataclass(frozen=True, eq=False)
class MixturePrior(Record):
    """Each class's weights are Dirichlet with the `concentration`, (components, classes).

    A table without scores or without levels has no prior for them.
    """

    concentration: np.ndarray
    normal: NormalPrior | None
    levels: LevelPrior | None

    @property
    def strengths(self) -> list[float]:
        """The main hyperparameters, by which the priors of two chains can be compared."""
        strengths = [self.concentration.sum()]
        if self.normal is not None:
            normal = self.normal
            strengths += [normal.rows, normal.kappa, normal.kappa_centre, normal.df]
        return strengths


class Shared(NamedTuple):
    """The parameters that one Gibbs step hands to the next."""

    shift: np.ndarray
    factors: Factors


@dataclass(frozen=True, eq=False)
class State(Record):
    """The `sums` of the scores and the `level_count`, by component and class, under a `prior`.

    The classes' `shift` is about its posterior mean, and is where further steps start.
    """

    prior: MixturePrior
    sums: NormalSums
    level_count: np.ndarray
    shift: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.empty(0, int) if self.prior.levels is None else self.prior.levels.sizes

    def start(self) -> Shared:
        """Return about the posterior mean of the shared parameters."""
        if self.prior.levels is None:
            return Shared(self.shift, ())
        return Shared(self.shift, log_linear.expected_factors(self.prior.levels, self.level_count))

    def predictive(self) -> Mixture:
        """Return the distribution of a new row, with the parameters marginalised."""
        weight = self.prior.concentration + self.sums.count
        of_scores = self._no_normals()
        if self.prior.normal is not None:
            of_scores = normals.predictive_normals(self.prior.normal, self.sums, self.shift)
        return self._mixture(weight, of_scores, self.start().factors)

    def draw(self, shared: Shared, rng: np.random.Generator) -> tuple[Mixture, Shared]:
        """Take one Gibbs step over all the parameters."""
        weight = rng.standard_gamma(self.prior.concentration + self.sums.count) + 1e-300
        of_scores = self._no_normals()
        shift, factors = shared
        if self.prior.normal is not None:
            of_scores, shift = normals.draw_normals(self.prior.normal, self.sums, shift, rng)
        if self.prior.levels is not None:
            factors = log_linear.next_factors(self.prior.levels, self.level_count, factors, rng)
        return self._mixture(weight, of_scores, factors), Shared(shift, factors)

    def with_drawn_scale(self, rng: np.random.Generator) -> Self:
        """Return the state under a prior whose estimated covariance has been drawn too."""
        if self.prior.normal is None:
            return self
        normal = normals.with_drawn_scale(self.prior.normal, self.sums.count.sum(), rng)
        return replace(self, prior=replace(self.prior, normal=normal))

    def only(self, kept: np.ndarray) -> Self:
        """Empty the components that are not `kept`, which then follow their prior."""
        sums = NormalSums(
            count=self.sums.count * kept[:, None],
            weight=self.sums.weight * kept[:, None],
            mean=self.sums.mean * kept[:, None, None],
            scatter=self.sums.scatter * kept[:, None, None],
        )
        return replace(self, sums=sums, level_count=self.level_count * kept[:, None, None])

    def expand_classes(self, positions: np.ndarray, classes: int) -> Self:
        """Add classes that have no rows."""

        def moved(values: np.ndarray) -> np.ndarray:
            wider = np.zeros((len(values), classes, *values.shape[2:]))
            wider[:, positions] = values
            return wider

        concentration = np.tile(self.prior.concentration.mean(axis=1, keepdims=True), classes)
        concentration[:, positions] = self.prior.concentration
        sums = self.sums
        return type(self)(
            replace(self.prior, concentration=concentration),
            NormalSums(moved(sums.count), moved(sums.weight), moved(sums.mean), sums.scatter),
            moved(self.level_count),
            moved(self.shift[None])[0],
        )

    def _mixture(self, weight: np.ndarray, of_scores: Normals, factors: Factors) -> Mixture:
        level_prob = self.level_count
        if self.prior.levels is not None:
            level_prob = self.prior.levels.level_prob(factors)
        return Mixture(weight / weight.sum(axis=0), of_scores, level_prob, self.sizes)

    def _no_normals(self) -> Normals:
        """Return distributions over no columns, whose density is 1."""
        count = self.sums.count
        return Normals(self.sums.mean, self.sums.scatter, np.ones(count.shape), np.ones(len(count)))
