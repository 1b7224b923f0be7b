"""The prior of the weights: exponential, times a normal that pools terms of one kind."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesnb.weighting.terms.settings import TERM_SETTINGS


class WeightPrior(NamedTuple):
    """Weights in one `pool` scatter by `sd` around a common level; those in none, around zero.

    A term gets a weight only if the likelihood's slope exceeds `rate`. Chance gives steeper slopes
    to terms with more parameters, so those have higher rates.
    """

    pool: str = ""
    sd: float = TERM_SETTINGS.weight_sd
    rate: float = TERM_SETTINGS.weight_rate


JOINT_TERM_PRIOR = WeightPrior(sd=TERM_SETTINGS.joint_weight_sd)
"""A term that reads many columns or words, and could predict by itself."""

TABLE_PRIOR = WeightPrior(rate=TERM_SETTINGS.table_rate)
"""A contingency table."""

RARE_VALUE_PRIOR = WeightPrior(
    sd=TERM_SETTINGS.rare_weight_sd,
    rate=-TERM_SETTINGS.rare_weight / TERM_SETTINGS.rare_weight_sd**2,
)
"""A column that is judged by its counts. A negative rate moves the normal's centre up."""


def weight_prior(
    priors: Sequence[WeightPrior], pool_sd: float = TERM_SETTINGS.pool_sd
) -> tuple[np.ndarray, np.ndarray]:
    """Give `rate` and `precision` of the log density `-rate @ w - w @ precision @ w / 2`, `w >= 0`.

    Each pool's level is integrated out. The `m` weights in a pool then have the covariance
    `sd^2 I + pool_sd^2`, whose inverse is `(I - pull) / sd^2` with
    `pull = pool_sd^2 / (sd^2 + m pool_sd^2)`.
    """
    rate = np.array([prior.rate for prior in priors])
    variance = np.array([prior.sd for prior in priors]) ** 2
    pool = np.array([prior.pool for prior in priors], str)
    in_one_pool = (pool[:, None] == pool) & (pool != "")
    pool_variance = pool_sd**2
    pull = pool_variance / (variance + np.count_nonzero(in_one_pool, axis=1) * pool_variance)
    precision = (np.eye(len(pool)) - np.where(in_one_pool, pull, 0)) / variance
    return rate, precision
