"""A term that reads all words of a document through one shrunken covariance.

It is the discriminant of `shrunken_discriminants`, on rows of tf-idf that have unit length. Words
that come together then share their evidence, where Naive Bayes gives it to each. The rows are many
and sparse, so the ridge regression is solved by conjugate gradients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.families.text.tokens import StoredCounts
from bayesnb.inputs.hashing import mixed
from bayesnb.inputs.labels import Labels
from bayesnb.model.attribution import Attribution
from bayesnb.model.blocks import Block, PointBlock
from bayesnb.model.fitted import DocumentTerm
from bayesnb.weighting.folds import dealt
from bayesnb.weighting.terms.base import (
    JOINT_CLIP_SCALE,
    OverRows,
    TermSet,
    add_clipped,
    clipped_variance,
    soft_clip,
)
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.prior import TermPrior
from bayesnb.weighting.terms.shrunken_discriminants import centred_indicators, unit_scale

# The discriminant's ridge. Documents have unit length, so this is their mean eigenvalue.
_TEXT_SHRINKAGE = 1.0
# A direction from four fifths of the documents is close to that from all.
_TEXT_FOLDS = 5
# A residual of this share of the labels no longer changes the scores of new documents.
_TEXT_TOLERANCE = 0.01
# Conjugate gradients take about fifteen.
_MAX_TEXT_STEPS = 50
# With fewer, its cross-fitted scores are too noisy to earn a weight.
_MIN_DISCRIMINANT_DOCUMENTS = 50
# Stored counts times classes. With more, the discriminant would dominate a fit's time.
_MAX_WORD_PRODUCTS = 2**26


@dataclass(frozen=True, eq=False)
class TextDiscriminant(TermSet):
    """The `directions`, of shape (words, classes), are over the vocabulary of the `block`.

    `idf` is each word's inverse document frequency, and `error` a score's variance between samples
    of training rows. `held_out` has the cross-fitted scores of the rows with the `keys`. Later
    batches change the term's weight, but not its directions.
    """

    block: Block
    idf: np.ndarray
    directions: np.ndarray
    error: float
    keys: np.ndarray
    held_out: np.ndarray
    clip_scale: float

    kind: ClassVar = "shrunken discriminants"

    @staticmethod
    def suits(block: Block, derived: DerivedFeatures, y: Labels) -> bool:
        """Tell whether a block counts words, in enough rows to learn from but not too many."""
        if "word_prob" not in block.family.dims or not block.used.any():
            return False
        if len(y.codes) < _MIN_DISCRIMINANT_DOCUMENTS:
            return False
        return 0 < derived.encoded(block).nnz * len(y.classes) <= _MAX_WORD_PRODUCTS

    @classmethod
    def of(cls, block: Block, derived: DerivedFeatures, y: Labels) -> Self:
        counts = derived.encoded(block)
        documents_with_word = y.weights @ counts.sign()
        idf = 1 + np.log((1 + y.weights.sum()) / (1 + documents_with_word))
        z = _tf_idf(counts, idf)
        keys = _keys(counts)

        # The last fit leaves out no row, and is the one that predicts.
        folds = _TEXT_FOLDS
        fold_of_row = dealt(keys, y, folds)
        is_seen = fold_of_row[:, None] != np.arange(folds + 1)
        by_fit = _ridge_directions(z, y, is_seen)
        held_out = np.zeros((len(keys), len(y.classes)))
        for fold in range(folds):
            rows = np.flatnonzero(fold_of_row == fold)
            held_out[rows] = z[rows] @ by_fit[:, fold]

        scale = unit_scale(held_out[:, None], y)[0]
        # This is the jackknife's variance, with the words taken as independent.
        variance_by_word = (folds - 1) * by_fit[:, :folds].var(axis=1).mean(axis=1)
        error = np.average(z.power(2) @ variance_by_word, weights=y.weights)
        distinct_keys, first = np.unique(keys, return_index=True)
        return cls(
            block=block,
            idf=idf,
            directions=scale * by_fit[:, folds],
            error=float(scale**2 * error),
            keys=distinct_keys,
            held_out=scale * held_out[first],
            clip_scale=JOINT_CLIP_SCALE,
        )

    @property
    def terms(self) -> list[str]:
        return [f"discriminant of {self.block.terms[0]}"]

    @property
    def priors(self) -> list[TermPrior]:
        return [TermPrior("text discriminant")]

    def _scores(self, derived: DerivedFeatures) -> np.ndarray:
        stored = derived.stored_counts(self.block)
        by_class = self.directions.take(stored.words, axis=0).T * _tf_idf_values(stored, self.idf)
        scores = np.empty((len(derived.table), len(by_class)))
        for k, of_words in enumerate(by_class):
            scores[:, k] = np.bincount(stored.rows, of_words, len(scores))
        return scores

    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        scores = self._scores(derived)
        if y is not None:
            # A row that has no key was not among those from which the directions come.
            place = pd.Index(self.keys).get_indexer(_keys(derived.encoded(self.block)))
            scores[place >= 0] = self.held_out[place[place >= 0]]
        return soft_clip(scores[:, None], self.clip_scale)

    def add_weighted(self, derived: DerivedFeatures, weight: np.ndarray, out: np.ndarray) -> None:
        add_clipped(derived, self._scores(derived)[:, None], weight, self.clip_scale, out)

    def cross_fitted(
        self, train: DerivedFeatures, y: Labels, test: DerivedFeatures, y_test: Labels
    ) -> np.ndarray:
        return self.evidence(test, y_test)  # the scores were cross-fitted by whole groups

    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        out.add(self.block.columns, self.evidence(derived).transpose(1, 2, 0) * weight[:, None])

    def document_terms(self, derived: DerivedFeatures, weight: np.ndarray) -> list[DocumentTerm]:
        # The scores are the log likelihood of a multinomial whose weights need not sum to 1.
        block = self.block
        params = {"word_prob": np.exp(self.directions.T)}
        as_multinomial = PointBlock(block.family, block.columns, block.names, block.stats, params)
        z = _tf_idf(derived.encoded(block), self.idf)
        return [
            DocumentTerm(as_multinomial, z, np.ones((z.shape[0], 1)), weight.T, self.clip_scale)
        ]

    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        has_words = np.diff(derived.encoded(self.block).indptr) > 0
        variance = np.where(has_words, self.error, 0)[:, None]
        return weight[0] ** 2 * clipped_variance(
            variance, self.evidence(derived)[:, 0], self.clip_scale
        )

    def statistics(self, derived: DerivedFeatures, y: Labels) -> None:
        return None

    def refitted(self, stats: None) -> Self:
        return self

    def updated(self, over_rows: OverRows, blocks: Sequence[tuple[Block, Block]]) -> Self:
        return self

    def with_classes(self, positions: np.ndarray, classes: int) -> Self:
        placing = np.eye(classes)[positions]
        return replace(self, directions=self.directions @ placing, held_out=self.held_out @ placing)


def _tf_idf_values(stored: StoredCounts, idf: np.ndarray) -> np.ndarray:
    """Give `log(1 + count) * idf` for each count, over the length of its row."""
    values = np.log1p(stored.counts) * idf[stored.words]
    return values / np.sqrt(np.bincount(stored.rows, values**2) + 1e-300)[stored.rows]


def _tf_idf(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    values = _tf_idf_values(StoredCounts.of(counts), idf)
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def _keys(counts: sparse.csr_array) -> np.ndarray:
    """Hash each row of counts."""
    of_words = mixed(counts.indices.astype(np.uint64) + np.uint64(1))
    of_cells = mixed(of_words + counts.data.astype(float).view(np.uint64))
    running_sum = np.concatenate([np.zeros(1, np.uint64), of_cells.cumsum()])
    return np.diff(running_sum[counts.indptr])


def _ridge_directions(z: sparse.csr_array, y: Labels, is_seen: np.ndarray) -> np.ndarray:
    """Regress the classes' indicators on `z`, once for each column of `is_seen`, on those rows.

    With `Z` and `T` the rows and the indicators times the roots of their weights, the directions
    are `Z' A`, where `(Z Z' + ridge I) A = T`. They have the shape (words, fits, classes).
    """
    rows, fits = is_seen.shape
    root_weights = np.repeat(np.sqrt(y.weights)[:, None] * is_seen, len(y.classes), axis=1)
    transposed = z.T.tocsr()

    residual = root_weights * np.tile(centred_indicators(y), fits)
    solution = np.zeros((rows, residual.shape[1]))
    direction = residual.copy()
    squares = (residual**2).sum(axis=0)
    goal = _TEXT_TOLERANCE**2 * squares
    for _ in range(_MAX_TEXT_STEPS):
        product = root_weights * (z @ (transposed @ (root_weights * direction)))
        product += _TEXT_SHRINKAGE * direction
        step = squares / ((direction * product).sum(axis=0) + 1e-300)
        solution += step * direction
        residual -= step * product
        previous_squares = squares
        squares = (residual**2).sum(axis=0)
        if (squares <= goal).all():
            break
        direction = residual + squares / (previous_squares + 1e-300) * direction
    return (transposed @ (root_weights * solution)).reshape(-1, fits, len(y.classes))
