"""Where the chains start. A mixture has many modes, so they start in places of several kinds."""

import numpy as np
from scipy import sparse

from bayesnb.families.joint.gibbs import Rows
from bayesnb.families.joint.margin import MIN_ROWS
from bayesnb.families.joint.mixture import one_hot

_ROWS = 4000  # that choose the centres or the splits
_MAX_LEVELS = 500  # the commonest, which a start looks at
_LABEL_SHARE = 0.1  # of the variance that k-means sees
_MOST_IN_A_CLASS = 3  # components of its own at a start, since more would only add noise
_REGRESSED_LEVELS = 50  # the commonest, on which a missing score is regressed
_FILLING_SWEEPS = 15


class Starts:
    """Partitions of some rows into components, and their `scores` with the gaps filled."""

    def __init__(self, rows: Rows) -> None:
        levels = one_hot(rows.codes, rows.sizes.sum())
        commonest = np.argsort(-levels.sum(axis=0), kind="stable")[:_MAX_LEVELS]
        self._levels = levels[:, commonest].astype(np.float32)
        self._rows = rows
        self.scores = self._filled_scores()
        self._scores = self.scores.astype(np.float32)

    def partition(
        self, components: int, by_tree: bool, within_classes: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Return each row's component.

        Classes share a component's covariance, and a short chain does not part them. So classes
        whose spreads differ need a start in which each component is `within_classes`.
        """
        classes = self._rows.classes
        if within_classes and 1 <= components // classes <= _MOST_IN_A_CLASS:
            clusters = self.partition(components // classes, by_tree, False, rng)
            return clusters * classes + self._rows.labels
        if components == 1:
            return np.zeros(len(self.scores), int)
        return self._by_tree(components, rng) if by_tree else self._by_k_means(components, rng)

    def _filled_scores(self) -> np.ndarray:
        """Draw the gaps under one normal over the scores, the levels and the label.

        Gaps that began at the mean would make clusters of their own, and weaken every slope.
        """
        is_missing = np.isnan(self._rows.scores)
        if not is_missing.any():
            return self._rows.scores
        rng = np.random.default_rng(0)
        levels = self._levels[:, :_REGRESSED_LEVELS].toarray()
        x = np.hstack([np.nan_to_num(self._rows.scores), levels, self._labels(slice(None))])
        for _ in range(_FILLING_SWEEPS):
            centred = x - x.mean(axis=0)
            scatter = centred.T @ centred
            # The prior is a row for each column, with no correlation.
            prior = np.diag(scatter.diagonal() + 1) * x.shape[1] / len(x)
            precision = np.linalg.inv((scatter + prior) / (len(x) + x.shape[1]))
            for column in np.flatnonzero(is_missing.any(axis=0)):
                gaps = is_missing[:, column]
                variance = 1 / precision[column, column]
                step = rng.normal(-variance * centred[gaps] @ precision[column], np.sqrt(variance))
                centred[gaps, column] += step
                x[gaps, column] += step
        return x[:, : is_missing.shape[1]].round(6)

    def _by_k_means(self, components: int, rng: np.random.Generator) -> np.ndarray:
        """Find clusters of the cells and the label, in a few steps from rows at random."""
        sample = self._sample(rng)
        weight = np.sqrt(_LABEL_SHARE * self._features(sample).var(axis=0).sum())
        x = np.hstack([self._features(sample), weight * self._labels(sample)])
        centres = x[rng.choice(len(x), components, replace=len(x) < components)]
        for _ in range(3):
            members = _nearest(x, centres)
            in_cluster = sparse.csc_array(
                (np.ones(len(x), np.float32), members, np.arange(len(x) + 1)), (components, len(x))
            )
            centres = in_cluster @ x / np.maximum(in_cluster.sum(axis=1), 1)[:, None]
        parts = []
        for piece in self._pieces():
            x = np.hstack([self._features(piece), weight * self._labels(piece)])
            parts.append(_nearest(x, centres))
        return np.concatenate(parts)

    def _by_tree(self, components: int, rng: np.random.Generator) -> np.ndarray:
        """Take the leaves of a randomised tree that predicts the label and, less so, the cells.

        The label is only one column of many, so clusters alone would miss a rule that decides it.
        """
        from sklearn.tree import ExtraTreeRegressor

        sample = self._sample(rng)
        x = self._features(sample)
        projections = x @ rng.normal(size=(x.shape[1], 4))
        targets = np.hstack(
            [_of_unit_variance(projections) / 2, _of_unit_variance(self._labels(sample))]
        )
        tree = ExtraTreeRegressor(
            max_leaf_nodes=components,
            min_samples_leaf=MIN_ROWS,
            max_features=0.7,
            random_state=int(rng.integers(2**31)),
        ).fit(x, targets)
        leaves = np.concatenate([tree.apply(self._features(piece)) for piece in self._pieces()])
        return np.unique(leaves, return_inverse=True)[1]

    def _sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self._scores))[:_ROWS]

    def _pieces(self) -> list[slice]:
        return [slice(start, start + _ROWS) for start in range(0, len(self._scores), _ROWS)]

    def _features(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.hstack([self._scores[rows], self._levels[rows].toarray()])

    def _labels(self, rows: slice | np.ndarray) -> np.ndarray:
        return (self._rows.labels[rows, None] == np.arange(self._rows.classes)).astype(np.float32)


def _nearest(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (x @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _of_unit_variance(values: np.ndarray) -> np.ndarray:
    return values / np.sqrt(values.var(axis=0).sum() + 1e-12)
