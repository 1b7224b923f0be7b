"""What categories and histograms share: each cell is one of its column's few levels.

The levels of all columns are numbered end to end. Data is those numbers, and -1 where a cell is
missing or its level unseen.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesnb.families.protocol.base import FreeVariables, Parameters
from bayesnb.families.protocol.conjugate import ConjugateFamily, with_own_class
from bayesnb.families.protocol.namespace import VariableNamespace, numbered_dims
from bayesnb.families.protocol.scoring import Scorer
from bayesnb.families.protocol.statistics import Statistics
from bayesnb.families.shared.dirichlet import StackedDirichlet
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import offsets
from bayesnb.inputs.table import Table
from bayesnb.kernels import numba_loops_for, readonly
from bayesnb.limits import require_room_for_levels


@dataclass(frozen=True, eq=False)
class LevelCounts(Statistics):
    """`count` has shape (classes, levels), and `sizes` gives the levels in each column."""

    count: np.ndarray
    sizes: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return offsets(self.sizes)

    @property
    def by_column(self) -> list[np.ndarray]:
        return np.hsplit(self.count, self.starts[1:])

    @property
    def seen(self) -> np.ndarray:
        return self.count.sum(axis=0) > 0


def count_levels(data: np.ndarray, y: Labels, levels: int) -> np.ndarray:
    """The weight of each level in each class."""
    classes = len(y.classes)
    require_room_for_levels(classes, levels)
    if loops := numba_loops_for(data.size):
        count = np.zeros((classes, levels))
        loops.count_codes(readonly(data), readonly(y.codes), readonly(y.weights), count)
        return count
    rows, columns = np.nonzero(data >= 0)
    cell = y.codes[rows] * levels + data[rows, columns]
    flat = np.bincount(cell, y.weights[rows], classes * levels)
    return flat.astype(float).reshape(classes, levels)


class Discrete(ConjugateFamily):
    """A categorical likelihood with a Dirichlet prior. `dims` names one parameter."""

    alpha: Any

    @property
    def _parameter(self) -> str:
        return next(iter(self.dims))

    @property
    def _prior_is_learnt(self) -> bool:
        """Whether the prior is centred on the pooled frequencies, at a strength from the data."""
        return self.alpha is None

    def informative(self, stats: LevelCounts) -> np.ndarray:
        seen = StackedDirichlet(1.0 * stats.seen, stats.sizes)
        return seen.sums(seen.alpha) > 1

    def estimate(self, stats: LevelCounts) -> Parameters:
        if self._prior_is_learnt:
            smoothing = StackedDirichlet.uniform(1, stats.sizes)
        else:
            smoothing = self.prior(stats)
        return {self._parameter: smoothing.updated(stats.count).mean}

    def log_likelihood(self, params: Parameters, data: np.ndarray) -> np.ndarray:
        return _by_level(params[self._parameter])[data]

    def simulate(
        self, stats: LevelCounts, params: Parameters, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        data = np.full((len(codes), len(stats.sizes)), -1, dtype=np.int32)
        starts = stats.starts
        for j in np.flatnonzero(stats.sizes):
            p = params[self._parameter][:, starts[j] : starts[j] + stats.sizes[j]]
            data[:, j] = starts[j] + choose(p, codes, rng)
        return data

    def prior(self, stats: LevelCounts) -> StackedDirichlet:
        return StackedDirichlet.prior(self.alpha, stats.count, stats.sizes)

    def posterior(self, prior: StackedDirichlet, stats: LevelCounts) -> StackedDirichlet:
        return prior.updated(stats.count)

    def log_marginal_likelihood(self, prior: StackedDirichlet, stats: LevelCounts) -> np.ndarray:
        return prior.log_marginal_likelihood(stats.count)

    def draw(self, posterior: StackedDirichlet, size: int, rng: np.random.Generator) -> Parameters:
        return {self._parameter: posterior.draw(size, rng)}

    def with_common_error(
        self, draws: Parameters, prior: Any, stats: LevelCounts, rng: np.random.Generator
    ) -> Parameters:
        if not self._prior_is_learnt:
            return draws
        return {self._parameter: prior.with_common_error(draws[self._parameter], stats.count, rng)}

    def log_prior(self, prior: StackedDirichlet, draws: Parameters) -> np.ndarray:
        return prior.log_density(draws[self._parameter])

    def log_predictive(self, posterior: StackedDirichlet, data: np.ndarray) -> np.ndarray:
        return _by_level(posterior.mean).take(data, axis=0)

    def log_predictive_loo(
        self, prior: StackedDirichlet, stats: LevelCounts, data: np.ndarray, y: Labels
    ) -> np.ndarray:
        of_label, seen = prior.left_out(stats.count, data, y)
        evidence = self.log_predictive(prior.updated(stats.count), np.where(seen, data, -1))
        return with_own_class(evidence, y, of_label)

    def pymc_parameters(self, scope: VariableNamespace, prior: StackedDirichlet) -> dict[str, Any]:
        import pymc as pm
        import pytensor.tensor as pt

        # One variable for all columns of a size: a variable for each would compile slowly.
        classes = len(pm.modelcontext(None).coords["label"])
        name = scope[self._parameter]
        pieces = []
        places = []
        alpha = self._pymc_concentrations(scope, prior)
        for size in np.unique(prior.sizes[prior.sizes > 0]):
            levels = prior.starts[prior.sizes == size, None] + np.arange(size)
            shape = (classes, *levels.shape)
            p = pt.ones(shape)
            if size > 1:
                dims = numbered_dims(f"{name}_of_{size}", 3)
                p = pm.Dirichlet(f"{name}_of_{size}", alpha[..., levels], shape=shape, dims=dims)
            pieces.append(p.reshape((classes, levels.size)))
            places.append(levels.ravel())
        joined = pt.concatenate(pieces, axis=1)[:, np.argsort(np.concatenate(places))]
        return {self._parameter: scope.deterministic(self._parameter, joined), "layout": prior}

    def _pymc_concentrations(self, scope: VariableNamespace, prior: Any) -> Any:
        return prior.alpha

    def pymc_free_variables(
        self, scope: VariableNamespace, prior: Any, draws: Parameters, rng: np.random.Generator
    ) -> FreeVariables:
        variables = {}
        for size in np.unique(prior.sizes[prior.sizes > 1]):
            name = f"{scope[self._parameter]}_of_{size}"
            levels = prior.starts[prior.sizes == size, None] + np.arange(size)
            variables[name] = (numbered_dims(name, 3), draws[self._parameter][..., levels])
        return variables

    def pymc_log_density(self, scope: VariableNamespace, params: dict[str, Any], data: Any) -> Any:
        import pytensor.tensor as pt

        log_prob = pt.log(params[self._parameter]).T
        rows, columns = np.nonzero(data >= 0)
        if len(rows) < data.size / 2:  # as where each rater sees a few of the items
            total = pt.zeros((len(data), log_prob.shape[1]))
            return total[rows].inc(log_prob[data[rows, columns].astype(int)])
        # The last row, which a missing cell picks, is zero.
        by_level = pt.concatenate([log_prob, pt.zeros_like(log_prob[:1])])
        return by_level[data.astype(int)].sum(axis=1)

    def pymc_observe(
        self, scope: VariableNamespace, params: dict[str, Any], data: np.ndarray, y: Any
    ) -> None:
        import pymc as pm

        sizes = params["layout"].sizes
        starts = params["layout"].starts
        for size in np.unique(sizes[sizes > 1]):
            rows, columns = np.nonzero((data >= 0) & (sizes == size))
            p = params[self._parameter][y[rows, None], starts[columns, None] + np.arange(size)]
            observed = data[rows, columns] - starts[columns]
            pm.Categorical(f"{scope['x']}_of_{size}", p, observed=observed)

    def pymc_log_likelihood(self, params: dict[str, Any], stats: LevelCounts) -> Any:
        import pymc as pm

        return (stats.count * pm.math.log(params[self._parameter])).sum()

    def describe_prior(self, prior: StackedDirichlet, term: int) -> str:
        return prior.describe(term)

    def likelihood_scorer(self, stats: Any, params: Parameters, used: np.ndarray) -> Scorer:
        return partial(self._sum_levels, stats, self._evidence_table(stats, params, used))

    def _evidence_table(self, stats: Any, params: Parameters, used: np.ndarray) -> np.ndarray:
        """The evidence of each level, and last of a missing cell: (levels + 1, classes)."""
        evidence = _by_level(params[self._parameter])
        evidence[:-1][~np.repeat(used, stats.sizes)] = 0
        return evidence

    def predictive_scorer(
        self, stats: Any, posterior: StackedDirichlet, used: np.ndarray
    ) -> Scorer:
        return self.likelihood_scorer(stats, {self._parameter: posterior.mean}, used)

    def _sum_levels(self, stats: Any, evidence: np.ndarray, cells: Table) -> np.ndarray:
        data = self.encode(stats, cells)
        out = np.zeros((len(cells), evidence.shape[1]))
        if loops := numba_loops_for(data.size):
            loops.sum_codes(readonly(data), evidence, out)
        else:
            for column in data.T:
                out += evidence[column]
        return out


def _by_level(probabilities: np.ndarray) -> np.ndarray:
    """Log probabilities of shape (levels + 1, classes); the last row, which -1 picks, is zero."""
    evidence = np.zeros((probabilities.shape[1] + 1, len(probabilities)))
    np.log(probabilities.T, out=evidence[:-1])
    return evidence


def choose(probabilities: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One level from the row of `probabilities` that each of `codes` picks."""
    size = probabilities.shape[1]
    chosen = np.searchsorted(np.cumsum(probabilities), codes + rng.random(len(codes)))
    return np.clip(chosen - codes * size, 0, size - 1)
