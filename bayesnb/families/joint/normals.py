"""The numbers' part of the mixture: a multivariate Student t for each component and class.

    scale ~ InverseWishart(mean `diagonal`, worth `diagonal_rows` rows)
    covariance[k] ~ InverseWishart(mean `scale`, worth `rows` rows)
    mean[k, c] = centre[k] + shift[c] + interaction[k, c]
    centre[k] ~ Normal(0, covariance[k] / kappa_centre)
    shift[c] ~ Normal(0, scale / kappa_shift)
    interaction[k, c] ~ Normal(0, covariance[k] / kappa)

A Student t is a normal whose precision has a gamma factor for each row (Liu and Rubin, 1995).
Given those factors, the scale and the shifts, the rest is normal-inverse-Wishart. The scale's own
posterior is taken as that of a covariance which all components share, and the diagonal has a vague
prior. Arrays have the axes (components, classes, columns), or some of them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from bayesnb.families.protocol.priors import empirical_bayes_mean
from bayesnb.records import Record

_ROWS = 2.0 ** np.arange(-1, 12, 0.5)
_KAPPAS = 2.0 ** np.arange(-15, 13)  # the weakest suits classes that lie 200 spreads apart
_DFS = 2.0 ** np.arange(2.5, 8)


@dataclass(frozen=True, eq=False)
class NormalPrior(Record):
    """The hyperparameters. The `scale` is known, or else is the mean of its posterior.

    That is worth `scale_rows` rows, of which `diagonal_rows` are its prior's.

    With one component the interactions are the classes' effects, and `kappa_shift` is infinite.
    """

    scale: np.ndarray
    rows: float
    kappa: float
    kappa_centre: float
    kappa_shift: float
    df: float
    scale_rows: float = np.inf
    diagonal_rows: float = np.inf

    @classmethod
    def initial(cls, columns: int, components: int) -> Self:
        kappa_shift = 1.0 if components > 1 else np.inf
        return cls(np.eye(columns), 2.0 * columns + 10, columns + 20.0, 0.3, kappa_shift, 10.0)


@dataclass(frozen=True, eq=False)
class NormalSums(Record):
    """Each cell of components by classes has a `count` of rows, and a `mean`.

    The `weight` is the count with each row's gamma factor, as the mean and the `scatter` about it
    are weighted. The scatter is summed over the classes.
    """

    count: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray


class Normals(NamedTuple):
    """Student t distributions with a `mean`, and a `root` whose square is the precision.

    A cell's covariance is its component's times its `inflation`. `df` is by component.
    """

    mean: np.ndarray
    root: np.ndarray
    inflation: np.ndarray
    df: np.ndarray


class _Conditional(NamedTuple):
    """The posterior given the shifts, with the interactions marginalised."""

    cell_rows: np.ndarray  # what each cell's mean is worth for the centre and the shift
    centre_rows: np.ndarray
    centre: np.ndarray
    psi: np.ndarray
    rows: np.ndarray


def draw_normals(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray, rng: np.random.Generator
) -> tuple[Normals, np.ndarray]:
    """Take one Gibbs step from some shifts, and return the distributions with the next shifts."""
    given = _conditional(prior, sums, shift)
    components, classes, columns = sums.mean.shape
    root = _wishart_root(given.psi, given.rows + columns + 1, rng)
    noise = rng.normal(size=(components, 1 + classes, columns)) @ np.linalg.inv(root).mT
    centre = given.centre + noise[:, 0] / np.sqrt(given.centre_rows)[:, None]
    if np.isfinite(prior.kappa_shift):
        shift, cov = _shift_conditional(prior, sums, given.cell_rows, centre, root.mT @ root)
        shift += (np.linalg.cholesky(cov) @ rng.normal(size=(classes, columns, 1)))[..., 0]
    mean = _shrunken_means(prior, sums, centre, shift)
    mean += noise[:, 1:] / np.sqrt(sums.weight + prior.kappa)[..., None]
    df = np.full(components, prior.df)
    return Normals(mean, root, np.ones((components, classes)), df), shift


def with_drawn_scale(prior: NormalPrior, rows: float, rng: np.random.Generator) -> NormalPrior:
    """Add the error of a scale that was estimated from so many `rows`.

    The diagonal to which the covariance is shrunk came from the same rows. However firm that prior
    is about the correlations, it cannot make a variance surer than the rows do.
    """
    is_pooled = np.isfinite(prior.scale_rows)
    scale = prior.scale
    if rows:
        strength = prior.diagonal_rows if is_pooled else prior.rows
        worth = strength * rows / (strength + rows)
        error = worth / rng.chisquare(worth + 2, len(scale)) - 1
        share = strength / prior.scale_rows if is_pooled else 1.0
        factor = np.sqrt(1 + share * error)
        scale = scale * np.outer(factor, factor)
    if is_pooled:
        df = np.array([prior.scale_rows + len(scale) + 1])
        root = _wishart_root(prior.scale_rows * scale[None], df, rng)[0]
        scale = np.linalg.inv(root.T @ root)
    return replace(prior, scale=scale)


def predictive_normals(prior: NormalPrior, sums: NormalSums, shift: np.ndarray) -> Normals:
    """Marginalise the parameters. The shifts count by their posterior mean and variance."""
    given = _conditional(prior, sums, shift)
    of_shift = np.zeros(sums.count.shape)
    if np.isfinite(prior.kappa_shift):
        precision = np.linalg.inv(given.psi) * given.rows[:, None, None]
        shift, cov = _expected_shift(prior, sums, shift, precision)
        of_shift = np.tensordot(precision, cov, ([1, 2], [1, 2])) / shift.shape[1]
        given = _conditional(prior, sums, shift)
    df = given.rows + 2
    root = np.linalg.inv(np.linalg.cholesky(given.psi / df[:, None, None]))
    borrowed = prior.kappa / (sums.weight + prior.kappa)
    inflation = 1 + borrowed / prior.kappa
    inflation += borrowed**2 * (1 / given.centre_rows[:, None] + of_shift)
    mean = _shrunken_means(prior, sums, given.centre, shift)
    # A t of t's is taken as one t, with as much variance in its scale as the two have together.
    return Normals(mean, root, inflation, 1 / (1 / df + 1 / prior.df))


def learnt_prior(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray
) -> tuple[NormalPrior, np.ndarray]:
    """Take one step of empirical Bayes, and return the prior with the shifts that suit it."""
    prior, precision = _with_learnt_covariance(prior, sums)
    columns = len(prior.scale)
    if np.isfinite(prior.kappa_shift):
        shift = _expected_shift(prior, sums, shift, precision)[0]
        prior = replace(prior, kappa_shift=_learnt_kappa_shift(prior, sums, shift, precision))
        shift = _expected_shift(prior, sums, shift, precision)[0]
        _, centre_rows, centre = _centres(prior, sums, shift)
        squares = np.einsum("kd,kde,ke->k", centre, precision, centre) + columns / centre_rows
        prior = replace(prior, kappa_centre=columns / squares[sums.count.any(axis=1)].mean())
    prior = replace(prior, kappa=_learnt_kappa(prior, sums, shift, precision))
    return prior, shift


def learnt_df(distances: np.ndarray, weights: np.ndarray, columns: int) -> float:
    """Return the degrees of freedom that rows' squared `distances` from their means suggest.

    Each candidate gets the scale that matches the mean log distance, so only the shape decides.
    """
    log_distances = np.log(np.maximum(distances, 1e-12))
    log_distances -= np.average(log_distances, weights=weights)
    scaled = log_distances + (digamma(columns / 2) - digamma(_DFS / 2))[:, None]
    half = (_DFS[:, None] + columns) / 2
    fit = gammaln(half) - gammaln(_DFS[:, None] / 2) + columns / 2 * scaled
    fit -= half * np.logaddexp(0, scaled)
    return float(empirical_bayes_mean(_DFS, fit @ weights))


def log_student_t(distances: np.ndarray, df: np.ndarray, columns: int) -> np.ndarray:
    """Turn squared Mahalanobis `distances` into log densities at a unit determinant, in place."""
    half = (df + columns) / 2
    constant = gammaln(half) - gammaln(df / 2) - columns / 2 * np.log(df * np.pi)
    np.maximum(distances, 0, out=distances)
    distances /= df
    np.log1p(distances, out=distances)
    distances *= -half
    distances += constant
    return distances


def _centres(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cell_rows = sums.weight * prior.kappa / (sums.weight + prior.kappa)
    centre_rows = cell_rows.sum(axis=1) + prior.kappa_centre
    centre = (cell_rows[:, None] @ (sums.mean - shift))[:, 0] / centre_rows[:, None]
    return cell_rows, centre_rows, centre


def _conditional(prior: NormalPrior, sums: NormalSums, shift: np.ndarray) -> _Conditional:
    cell_rows, centre_rows, centre = _centres(prior, sums, shift)
    residual = sums.mean - shift - centre[:, None]
    psi = prior.rows * prior.scale + sums.scatter
    psi += (residual * cell_rows[..., None]).mT @ residual
    psi += prior.kappa_centre * centre[:, :, None] * centre[:, None]
    return _Conditional(cell_rows, centre_rows, centre, psi, prior.rows + sums.count.sum(axis=1))


def _shift_conditional(
    prior: NormalPrior,
    sums: NormalSums,
    cell_rows: np.ndarray,
    centre: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the covariance of each class's shift, given the components."""
    information, pull = _shift_likelihood(sums, cell_rows, centre, precision)
    cov = np.linalg.inv(information + prior.kappa_shift * np.linalg.inv(prior.scale))
    return (cov @ pull[..., None])[..., 0], cov


def _shift_likelihood(
    sums: NormalSums, cell_rows: np.ndarray, centre: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the curvature of each shift's log likelihood, and its gradient at zero."""
    pull = ((cell_rows[..., None] * (sums.mean - centre[:, None])) @ precision).sum(axis=0)
    return np.tensordot(cell_rows.T, precision, 1), pull


def _expected_shift(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(2):
        cell_rows, _, centre = _centres(prior, sums, shift)
        shift, cov = _shift_conditional(prior, sums, cell_rows, centre, precision)
    return shift, cov


def _shrunken_means(
    prior: NormalPrior, sums: NormalSums, centre: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    additive = centre[:, None] + shift
    trust = sums.weight / (sums.weight + prior.kappa)
    return additive + trust[..., None] * (sums.mean - additive)


def _wishart_root(psi: np.ndarray, df: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw triangular roots of the precisions whose inverses are inverse Wishart (Bartlett)."""
    diagonal = np.arange(psi.shape[1])
    factor = np.tril(rng.normal(size=psi.shape), -1)
    factor[:, diagonal, diagonal] = np.sqrt(rng.chisquare(df[:, None] - diagonal[::-1]))
    return factor @ np.linalg.inv(np.linalg.cholesky(psi))


def _with_learnt_covariance(prior: NormalPrior, sums: NormalSums) -> tuple[NormalPrior, np.ndarray]:
    """Shrink the pooled covariance to its diagonal, and each component's to the pooled one.

    Each component's expected precision is returned too.
    """
    freedom = np.maximum(sums.count.sum(axis=1) - (sums.count > 0).sum(axis=1), 0)
    total = freedom.sum(keepdims=True)
    scatter = sums.scatter.sum(axis=0)
    diagonal = np.diag((np.diag(scatter) + 1) / (total + 1))
    rows = _learnt_rows(diagonal, scatter[None], total, _ROWS)
    prior = replace(prior, scale=diagonal, rows=rows)
    if np.isfinite(prior.kappa_shift):
        pooled = (rows * diagonal + scatter) / (rows + total)
        # The components were fitted to these very rows, which exaggerates how far they differ. So
        # the prior is worth at least a row for each column.
        own_rows = _learnt_rows(pooled, sums.scatter, freedom, _ROWS + len(pooled))
        prior = replace(prior, scale=pooled, rows=own_rows)
        prior = replace(prior, scale_rows=rows + float(total[0]), diagonal_rows=rows)
    cov = (prior.rows * prior.scale + sums.scatter) / (prior.rows + freedom)[:, None, None]
    return prior, np.linalg.inv(cov)


def _learnt_rows(
    scale: np.ndarray, scatter: np.ndarray, freedom: np.ndarray, grid: np.ndarray
) -> float:
    """Return the strength of an inverse Wishart prior, by the scatters' marginal likelihood."""
    columns = len(scale)
    whiten = np.linalg.inv(np.linalg.cholesky(scale))
    eigenvalues = np.maximum(np.linalg.eigvalsh(whiten @ scatter @ whiten.T), 0)
    rows = grid[:, None, None]
    df = rows + columns + 1
    added = freedom[:, None]
    steps = np.arange(columns)
    fit = gammaln((df + added - steps) / 2) - gammaln((df - steps) / 2)
    fit -= added / 2 * np.log(rows) + (df + added) / 2 * np.log1p(eigenvalues / rows)
    return float(empirical_bayes_mean(grid, fit.sum(axis=(1, 2))))


def _learnt_kappa(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray, precision: np.ndarray
) -> float:
    """Return the interactions' strength, by the marginal likelihood of the cells' means."""
    kappa = _KAPPAS[:, None, None]
    residual = sums.mean - shift
    pulled = residual @ precision
    cell_rows = sums.weight * kappa / (sums.weight + kappa)
    centre_rows = cell_rows.sum(axis=2) + prior.kappa_centre
    by_component = cell_rows.swapaxes(0, 1)
    of_centre = ((by_component @ pulled) * (by_component @ residual)).sum(axis=2).T / centre_rows
    squares = (cell_rows * (pulled * residual).sum(axis=2)).sum(axis=2) - of_centre
    log_det = np.log1p(sums.weight / kappa).sum(axis=2) + np.log(centre_rows)
    fit = -(shift.shape[1] * log_det + squares).sum(axis=1) / 2
    return float(empirical_bayes_mean(_KAPPAS, fit))


def _learnt_kappa_shift(
    prior: NormalPrior, sums: NormalSums, shift: np.ndarray, precision: np.ndarray
) -> float:
    """Return the shifts' strength, by their marginal likelihood given the components' centres."""
    cell_rows, _, centre = _centres(prior, sums, shift)
    information, pull = _shift_likelihood(sums, cell_rows, centre, precision)
    factor = np.linalg.cholesky(prior.scale)
    rows, directions = np.linalg.eigh(factor.T @ information @ factor)
    rows = np.maximum(rows, 0)
    squares = ((pull @ factor)[:, None] @ directions)[:, 0] ** 2
    kappa = _KAPPAS[:, None, None]
    # The centres take up what the shifts have in common, which leaves one class fewer.
    freedom = 1 - 1 / max(int(sums.count.any(axis=0).sum()), 1)
    fit = squares / (rows + kappa) - freedom * np.log1p(rows / kappa)
    return float(empirical_bayes_mean(_KAPPAS, fit.sum(axis=(1, 2)) / 2))
