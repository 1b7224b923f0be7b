"""The posterior of a softmax regression that has only an intercept and an effect for each site.

    logit_k = offset_k + intercept_k + effect_{site, k}

`site_sd` is the standard deviation, between sites, of the log odds of any two classes. It is
integrated out on a grid, and the rest by Laplace's method.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, ndtri

from bayesnb.records import Record

INTERCEPT_SD = 1.5
SD_RATE = 1.0  # of the exponential prior on `site_sd`
_NODES = 16
_AVERAGING_STEPS = 12


class SiteRows(NamedTuple):
    """Each row's `offset` and weighted `labels`, of shape (rows, classes), and the `membership`
    of the rows in the sites, of shape (sites, rows)."""

    offset: np.ndarray
    labels: np.ndarray
    membership: sparse.csr_array

    def expansion(self, totals: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log likelihood at the sites' `totals`, and each site's `information` and `score`."""
        log_p = log_softmax(self.offset + self.membership.T @ totals, axis=1)
        p = np.exp(log_p)
        expected = p * self.labels.sum(axis=1, keepdims=True)
        information = -np.stack(
            [self.membership @ (expected * p[:, [k]]) for k in range(p.shape[1])], 1
        )
        information += (self.membership @ expected)[..., None] * np.eye(p.shape[1])
        score = self.membership @ (self.labels - expected) + np.matvec(information, totals)
        return float((self.labels * log_p).sum()), information, score

    def mode(self, sd: float, totals: np.ndarray) -> tuple[np.ndarray, float]:
        """The intercept plus each site's effect, and the log marginal likelihood of `sd`."""
        for _ in range(50):
            fit, information, score = self.expansion(totals)
            given = _Conditional.of(information, score, sd)
            step = given.totals - totals
            if (size := np.abs(step).max(initial=0)) < 1e-6:
                break
            totals = totals + step / max(1, size / 2)
        squares = ((totals - given.intercept) ** 2).sum() * 2 / sd**2
        squares += given.intercept @ given.intercept / INTERCEPT_SD**2
        log_det = np.linalg.slogdet(given.pull)[1].sum() + np.linalg.slogdet(given.intercept_cov)[1]
        return totals, fit + (log_det - squares) / 2


class _Conditional(NamedTuple):
    """Given `site_sd`, a site's total is normal around `own + pull @ intercept`."""

    own: np.ndarray
    pull: np.ndarray
    cov: np.ndarray
    intercept: np.ndarray
    intercept_cov: np.ndarray

    @classmethod
    def of(cls, information: np.ndarray, score: np.ndarray, sd: float) -> Self:
        identity = np.eye(score.shape[1])
        variance = sd**2 / 2
        pull = np.linalg.inv(identity + variance * information)
        intercept_cov = np.linalg.inv(identity / INTERCEPT_SD**2 + (information @ pull).sum(axis=0))
        pulled = np.matvec(pull, score)
        return cls(
            variance * pulled, pull, variance * pull, intercept_cov @ pulled.sum(0), intercept_cov
        )

    @property
    def totals(self) -> np.ndarray:
        return self.own + self.pull @ self.intercept


@dataclass(frozen=True, eq=False)
class RandomIntercepts(Record):
    """Nodes `sd` of `site_sd` with their `weight`. A site's log likelihood in its total `u` is
    taken as `score @ u - u @ information @ u / 2`."""

    sd: np.ndarray
    weight: np.ndarray
    information: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, rows: SiteRows) -> tuple[Self, float]:
        """With the log marginal likelihood."""
        totals = np.zeros((rows.membership.shape[0], rows.labels.shape[1]))
        ends = np.array([0.1, 3])
        for _ in range(
            2
        ):  # the nodes are even in the root of `sd`, and then closer around its bulk
            roots = np.linspace(ends[0], ends[1], _NODES)
            mass = np.empty(_NODES)
            for node_number, root in enumerate(roots):
                totals, fit = rows.mode(root**2, totals)
                mass[node_number] = (
                    fit - SD_RATE * root**2 + np.log(2 * SD_RATE * root * (roots[1] - roots[0]))
                )
            bulk = np.flatnonzero(mass > mass.max() - 8)
            ends = roots.take([bulk[0] - 1, bulk[-1] + 1], mode="clip")
        weight = np.exp(log_softmax(mass))
        totals = rows.mode(weight @ roots**2, totals)[0]
        return cls(roots**2, weight, *rows.expansion(totals)[1:]), np.logaddexp.reduce(mass)

    @classmethod
    def given(cls, rows: SiteRows, sd: float) -> Self:
        """With `site_sd` known."""
        totals = rows.mode(sd, np.zeros((rows.membership.shape[0], rows.labels.shape[1])))[0]
        return cls(np.array([sd]), np.ones(1), *rows.expansion(totals)[1:])

    def averaged(self, rows: SiteRows) -> Self:
        """Expand each site's log likelihood on average over its posterior, not at its mode.

        A small site's posterior is skewed, so a normal around its mode overstates a rare class.
        Under this one, the expected count of each class is the observed one. It is the variational
        fixed point of Opper and Archambeau (2009).
        """
        from scipy.stats import qmc

        classes = self.score.shape[1]
        halvings = int(np.clip(np.log2(2**19 / (rows.labels.size + 1)), 2, 5))
        z = ndtri(qmc.Sobol(classes, rng=0).random_base2(halvings))
        z = np.vstack([z, -z]) / np.sqrt((z**2).mean(axis=0))
        sd = self.weight @ self.sd
        information = self.information
        score = self.score
        for _ in range(_AVERAGING_STEPS):
            given = _Conditional.of(information, score, sd)
            root = np.linalg.cholesky(given.cov)
            mean_information = np.zeros_like(information)
            mean_gradient = np.zeros_like(score)
            for point in z:
                totals = given.totals + root @ point
                _, own_information, own_score = rows.expansion(totals)
                mean_information += own_information / len(z)
                mean_gradient += (own_score - np.matvec(own_information, totals)) / len(z)
            mean_score = mean_gradient + np.matvec(mean_information, given.totals)
            # Half steps keep a site that has only one class from swinging to and fro.
            information = (information + mean_information) / 2
            score = (score + mean_score) / 2
        return replace(self, information=information, score=score)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each site's total, and last of a new site's: its mean, and independent variances for
        the classes that give their differences about the right ones."""
        classes = self.score.shape[1]
        centring = np.eye(classes) - 1 / classes
        first = np.zeros(1)
        second = np.zeros(1)
        for sd, weight in zip(self.sd, self.weight, strict=True):
            given = self._given(sd)
            cov = centring @ (given.cov + given.pull @ given.intercept_cov @ given.pull) @ centring
            first = first + weight * (mean := given.totals @ centring)
            second = second + weight * (cov.diagonal(0, 1, 2) + mean**2)
        return first, (second - first**2) * classes / (classes - 1)

    def _given(self, sd: float) -> _Conditional:
        """With one more site, which has no rows."""
        information = np.pad(self.information, [(0, 1), (0, 0), (0, 0)])
        return _Conditional.of(information, np.pad(self.score, [(0, 1), (0, 0)]), sd)

    def draw(
        self, size: int, rng: np.random.Generator, paired: bool = False
    ) -> tuple[np.ndarray, ...]:
        """`site_sd`, the intercept, and the effects of shape (size, sites + 1, classes).

        If `paired`, they come in antithetic pairs, whose means are closer to the true ones.
        """
        sites, classes = self.score.shape
        signs = np.array([1, -1] if paired else [1])[:, None, None]
        nodes = rng.choice(len(self.sd), size, p=self.weight)
        noise = rng.random(size) - 0.5
        intercept = np.empty((len(signs), size, classes))
        totals = np.empty((len(signs), size, sites + 1, classes))
        for node in np.unique(nodes):
            given = self._given(self.sd[node])
            is_at_node = nodes == node
            z = rng.standard_normal((is_at_node.sum(), sites + 2, classes))
            intercept[:, is_at_node] = given.intercept + signs * (
                z[:, 0] @ np.linalg.cholesky(given.intercept_cov).T
            )
            errors = signs[..., None] * np.matvec(np.linalg.cholesky(given.cov), z[:, 1:])
            totals[:, is_at_node] = (
                given.own + np.matvec(given.pull, intercept[:, is_at_node, None]) + errors
            )
        effects = np.concatenate(totals - intercept[:, :, None])
        roots = np.sqrt(self.sd)
        sd = np.tile((roots[nodes] + noise * (roots[1] - roots[0])) ** 2, len(signs))
        return sd, *(
            v - v.mean(axis=-1, keepdims=True) for v in (np.concatenate(intercept), effects)
        )
