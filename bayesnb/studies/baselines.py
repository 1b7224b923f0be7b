"""The models that a study sets beside the package's own, each tuned on inner folds."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from bayesnb.calibration import DirichletScaling, recalibrated
from bayesnb.calibration.cross_fitting import Fold, learnable, stratified
from bayesnb.calibration.forecasts import EPSILON
from bayesnb.families import Categorical
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import SparseTable, Table, as_table
from bayesnb.model.specification import BlockSpec, Features, Specification

_PENALTIES = 4.0 ** np.arange(5, -6, -1)
_MAX_TREES = 1000
_PATIENCE = 15  # rounds of boosting without a gain
_MAX_DENSE_COLUMNS = 100  # that boosting is given for a block of words or of many levels
# A third of many rows is enough to tune on.
_MANY_ROWS = 3000


class Reference(ClassifierMixin, BaseEstimator):
    """A classifier that splits its own training rows, and so is told their groups."""

    random_state: int | None

    def _split(self, y: Any, weights: Any, groups: Any, count: int) -> tuple[Labels, list[Fold]]:
        labels = Labels.of(y, weights, range(len(y)))
        self.classes_ = labels.classes
        folds = stratified(labels.codes, groups, count, self.random_state)
        return labels, learnable(folds, labels.codes)


class Recalibrated(Reference):
    """A classifier, then a Dirichlet map that is fitted to its cross-validated predictions."""

    def __init__(self, classifier: Any, random_state: int | None = None) -> None:
        self.classifier = classifier
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        folds = self._split(y, sample_weight, groups, 5 if len(y) < 1000 else 3)[1]
        whole = recalibrated.Recalibrated(self.classifier, DirichletScaling(), cv=folds)
        with config_context(enable_metadata_routing=False):  # nobody can set this one's requests
            self.whole_ = whole.fit(as_table(X), y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.whole_.predict_proba(X)


class Logistic(Reference):
    """Ridge logistic regression on standardised numbers, one-hot levels and tf-idf words.

    It reads and leaves out the same columns as Naive Bayes does under the same `features`.
    """

    def __init__(self, features: Features = None, random_state: int | None = None) -> None:
        self.features = features
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        table = as_table(X)
        (labels, folds) = self._split(y, sample_weight, groups, 3)
        self.encoders_ = [
            (block.columns, _encoder(block, table.columns(block.columns), labels))
            for block in _blocks(self.features, table)
        ]
        design = self._encode(table)
        penalty = _best_penalty(design, labels, folds[: 1 if len(table) > _MANY_ROWS else None])
        self.regression_ = _regress(LogisticRegression(), penalty, design, labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.regression_.predict_proba(self._encode(as_table(X)))

    def _encode(self, table: Table) -> Any:
        parts = [encode(table.columns(columns)) for columns, encode in self.encoders_]
        parts.append(np.zeros((len(table), 1)))  # so that there is a column if all are left out
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        return np.hstack(parts)


class Boosting(Reference):
    """Gradient-boosted trees, of which there are as many as predict inner folds best.

    Numbers go in as they are, with their gaps. Other columns are coded as for `Logistic`, and a
    wide block of them, such as words, is reduced to its leading singular vectors.
    """

    def __init__(self, features: Features = None, random_state: int | None = None) -> None:
        self.features = features
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        table = as_table(X)
        labels, folds = self._split(y, sample_weight, groups, 3)
        self.encoders_ = [
            (block.columns, self._dense_encoder(block, table.columns(block.columns), labels))
            for block in _blocks(self.features, table)
        ]
        design = self._encode(table)
        weights = labels.weights / labels.weights.mean()
        rounds = []
        for train, test in folds[: 1 if len(table) > _MANY_ROWS else None]:
            trees = self._trees(len(train), _MAX_TREES, early_stopping=True)
            columns = _filled_columns(design[train])
            trees.fit(
                design[train][:, columns],
                labels.codes[train],
                weights[train],
                X_val=design[test][:, columns],
                y_val=labels.codes[test],
                sample_weight_val=weights[test],
            )
            rounds.append(int(np.argmax(trees.validation_score_)))
        self.columns_ = _filled_columns(design)
        self.trees_ = self._trees(len(table), max(round(np.mean(rounds or [1])), 1))
        self.trees_.fit(design[:, self.columns_], labels.codes, weights)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.trees_.predict_proba(self._encode(as_table(X))[:, self.columns_])

    def _trees(self, rows: int, rounds: int, early_stopping: bool = False) -> Any:
        return HistGradientBoostingClassifier(
            max_iter=rounds,
            min_samples_leaf=int(np.clip(rows // 10, 2, 20)),
            l2_regularization=1.0,
            early_stopping=early_stopping,
            n_iter_no_change=_PATIENCE,
            random_state=self.random_state,
        )

    def _encode(self, table: Table) -> np.ndarray:
        parts = [encode(table.columns(columns)) for columns, encode in self.encoders_]
        return np.hstack([np.zeros((len(table), 1)), *parts])

    def _dense_encoder(
        self, block: BlockSpec, cells: Table, labels: Labels
    ) -> Callable[[Table], np.ndarray]:
        if block.family.input_kind == "number" and not isinstance(cells, SparseTable):
            return lambda new: new.floats()
        encode = _encoder(block, cells, labels)
        coded = encode(cells)
        if not sparse.issparse(coded):
            return encode
        if coded.shape[1] <= _MAX_DENSE_COLUMNS * (1 if block.holds_documents else cells.width):
            return lambda new: encode(new).toarray()
        reduction = TruncatedSVD(_MAX_DENSE_COLUMNS, random_state=self.random_state)
        reduction.set_output(transform="default").fit(coded)
        return lambda new: reduction.transform(encode(new))


def _filled_columns(design: np.ndarray) -> np.ndarray:
    """Which columns have any value. scikit-learn cannot bin one that has none."""
    return ~np.isnan(design).all(axis=0)


def _blocks(features: Features, table: Table) -> Iterator[BlockSpec]:
    """The blocks of `features`. One that holds columns of any kind is split by their kinds."""
    for block in Specification.resolve(features, table).groups:
        if block.family.input_kind != "any":
            yield block
            continue
        positions = np.asarray(block.columns)
        for part in Specification.resolve(None, table.columns(positions)).groups:
            yield replace(part, columns=positions[np.asarray(part.columns)])


def _encoder(group: BlockSpec, cells: Table, labels: Labels) -> Callable[[Table], Any]:
    family = group.family
    if family.input_kind in ("category", "date"):
        # The levels of a date are its hour, its weekday and its month.
        coder = Categorical() if family.input_kind == "category" else family
        levels = coder.statistics(cells, labels)

        def one_hot(new: Table) -> sparse.csr_array:
            codes = coder.encode(levels, new)
            rows, columns = np.nonzero(codes >= 0)
            places = rows.astype(np.int32), codes[rows, columns]
            return sparse.csr_array((np.ones(len(rows)), places), (len(new), levels.sizes.sum()))

        return one_hot
    if group.holds_documents:
        words = family.statistics(cells, labels)
        counts = family.encode(words, cells)
        if not counts.shape[1]:
            return lambda new: np.zeros((len(new), 0))
        tfidf = TfidfTransformer().fit(counts)
        return lambda new: tfidf.transform(family.encode(words, new).log1p())
    if isinstance(cells, SparseTable):
        scaler = MaxAbsScaler().set_output(transform="default").fit(_zero_filled(cells))
        return lambda new: scaler.transform(_zero_filled(new))

    values = cells.floats()
    known = ~np.isnan(values).all(axis=0)
    incomplete = np.isnan(values).any(axis=0)
    standard = StandardScaler().set_output(transform="default").fit(np.where(known, values, 0))

    def standardised(new: Table) -> np.ndarray:
        scaled = standard.transform(new.floats())
        return np.hstack([np.nan_to_num(scaled) * known, np.isnan(scaled[:, incomplete])])

    return standardised


def _zero_filled(cells: Table) -> sparse.csr_array:
    matrix = cells.nonzeros().astype(float)
    matrix.data = np.nan_to_num(matrix.data)
    return matrix


def _best_penalty(design: Any, labels: Labels, folds: list[Fold]) -> float:
    """Weaken the penalty, from warm starts, until the held-out log loss rises."""
    models = [LogisticRegression(warm_start=True) for _ in folds]
    best = 1.0
    least = np.inf
    for penalty in _PENALTIES if folds else ():
        loss = 0.0
        for model, (train, test) in zip(models, folds, strict=True):
            _regress(model, penalty, design[train], labels.rows(train))
            columns = np.searchsorted(model.classes_, labels.codes[test])
            truth = model.predict_proba(design[test])[np.arange(len(test)), columns]
            loss -= labels.weights[test] @ np.log(truth.clip(min=EPSILON))
        if loss > 1.01 * least:
            break
        if loss < least:
            best = penalty
            least = loss
    return best


def with_penalty(model: LogisticRegression, penalty: float) -> LogisticRegression:
    """Set the penalty, which is `alpha` from scikit-learn 1.10 on, and `1 / C` before that."""
    if "alpha" in model.get_params():
        return model.set_params(alpha=penalty)
    return model.set_params(C=1 / penalty)


def _regress(model: Any, penalty: float, design: Any, labels: Labels) -> Any:
    with warnings.catch_warnings():
        # Stopping short under a weak penalty only regularises, and the user cannot act on it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        with_penalty(model, penalty).set_params(solver="lbfgs", max_iter=200)
        return model.fit(design, labels.codes, labels.weights / (labels.weights.mean() or 1))
