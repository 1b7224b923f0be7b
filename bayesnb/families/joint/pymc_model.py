"""One state's prior as a PyMC model, with each row's component marginalised."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from bayesnb.families.joint.coding import Coding
from bayesnb.families.joint.log_linear import LevelPrior, free_factors
from bayesnb.families.joint.mixture import one_hot
from bayesnb.families.joint.normals import NormalPrior
from bayesnb.families.joint.posterior import class_summaries
from bayesnb.families.joint.state import MixturePrior
from bayesnb.families.protocol.namespace import VariableNamespace


def parameters(scope: VariableNamespace, coding: Coding, prior: MixturePrior) -> dict[str, Any]:
    """Add the components, and the summaries that do not depend on their order."""
    components, classes = prior.concentration.shape
    stem = f"{scope['x']}_component"
    params: dict[str, Any] = {"weight": pt.ones((1, classes))}
    params |= dict.fromkeys(("mean", "cov", "level_prob"))
    if components > 1:
        params["weight"] = pm.Dirichlet(f"{stem}_weight", prior.concentration.T).T
    if prior.normal is not None:
        params |= _normals(stem, prior.normal, components, classes)
    if prior.levels is not None:
        params["level_prob"] = _level_prob(stem, prior.levels, components, classes)

    def from_scores(column: int, scores: Any) -> Any:
        margin = coding.margins[column]
        slopes = np.diff(margin.knots) / np.diff(margin.scores)
        bends = pt.maximum(scores[..., None] - margin.scores[1:-1], 0) * np.diff(slopes)
        return margin.knots[0] + slopes[0] * (scores - margin.scores[0]) + bends.sum(axis=-1)

    df = 1.0 if prior.normal is None else prior.normal.df
    for name, value in class_summaries(pt, coding, from_scores, df=df, **params).items():
        scope.deterministic(name, value)
    return params | {"df": df}


def log_density(coding: Coding, params: dict[str, Any], data: np.ndarray, y: Any) -> Any:
    """Return the graph of each row's log density in its own class."""
    scores, codes, log_jacobian = coding.split(data)
    log_joint = pt.log(params["weight"]).T[y]
    if params["level_prob"] is not None:
        levels = one_hot(codes, coding.sizes.sum()).toarray()
        log_joint += (pt.log(params["level_prob"])[:, y] * levels).sum(axis=2).T
    patterns, pattern = np.unique(~np.isnan(scores), axis=0, return_inverse=True)
    for number, is_known in enumerate(patterns):
        if not (columns := int(is_known.sum())):
            continue
        rows = np.flatnonzero(pattern == number)
        known = np.flatnonzero(is_known)
        factor = pt.linalg.cholesky(params["cov"][:, known][:, :, known])
        residuals = scores[np.ix_(rows, known)] - params["mean"][:, y[rows]][:, :, known]
        whitened = pt.linalg.solve_triangular(factor, residuals.mT, lower=True, b_ndim=2)
        df = params["df"]
        of_rows = gammaln((df + columns) / 2) - gammaln(df / 2) - columns / 2 * np.log(df * np.pi)
        of_rows -= (df + columns) / 2 * pt.log1p((whitened**2).sum(axis=1).T / df)
        of_rows -= pt.log(pt.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        log_joint = log_joint[rows].inc(of_rows)
    return pt.logsumexp(log_joint, axis=1) + log_jacobian


def _normals(stem: str, prior: NormalPrior, components: int, classes: int) -> dict[str, Any]:
    columns = len(prior.scale)
    of_scale = pt.diag(pm.LogNormal(f"{stem}_diagonal_sd", np.log(np.diag(prior.scale)) / 2, 0.5))
    if np.isfinite(prior.diagonal_rows):
        of_scale @= _inverse_wishart(f"{stem}_scale", prior.diagonal_rows, 1, columns)[0]
    factor = of_scale @ _inverse_wishart(stem, prior.rows, components, columns)

    centre = pm.Normal(f"{stem}_centre_z", shape=(components, 1, columns))
    interaction = pm.Normal(f"{stem}_interaction_z", shape=(components, classes, columns))
    mean = (centre / np.sqrt(prior.kappa_centre) + interaction / np.sqrt(prior.kappa)) @ factor.mT
    if np.isfinite(prior.kappa_shift):
        shift = pm.Normal(f"{stem}_shift_z", shape=(classes, columns))
        mean += shift @ of_scale.T / np.sqrt(prior.kappa_shift)
    return {"mean": mean, "cov": factor @ factor.mT}


def _inverse_wishart(stem: str, rows: float, count: int, columns: int) -> Any:
    """Return the Cholesky factors of covariances whose mean is the identity, and worth `rows`.

    It is Bartlett's decomposition, since NUTS cannot move on a Wishart directly.
    """
    freedom = rows + columns + 1 - np.arange(columns)[::-1]
    chi2 = pm.ChiSquared(f"{stem}_chi2", freedom, shape=(count, columns))
    bartlett = pt.sqrt(chi2)[:, :, None] * np.eye(columns)
    if columns > 1:
        i, j = np.tril_indices(columns, -1)
        bartlett = bartlett[:, i, j].set(pm.Normal(f"{stem}_z", shape=(count, len(i))))
    return np.sqrt(rows) * pt.linalg.solve_triangular(
        bartlett, pt.eye(columns), lower=True, b_ndim=2
    )


def _level_prob(stem: str, prior: LevelPrior, components: int, classes: int) -> Any:
    levels = len(prior.share)
    shapes = [(components, 1, levels), (1, classes, levels), (components, classes, levels)]
    product = pt.constant(prior.share)
    for which in free_factors(components):
        name = f"{stem}_factor_of_{('component', 'class', 'cell')[which]}"
        product *= pm.Gamma(name, prior.shape(which), prior.shape(which), shape=shapes[which])
    column = prior.by_level(np.arange(len(prior.sizes)))
    return product / (product @ (1.0 * (column[:, None] == column)))
