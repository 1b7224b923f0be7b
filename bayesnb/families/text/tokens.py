"""Documents as runs of numbered words, which are cheaper to score than a sparse matrix."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnb.families.shared.dirichlet import StackedDirichlet
from bayesnb.kernels import term_kernels
from bayesnb.records import once_per_record


class StoredCounts(NamedTuple):
    """Each count that is not zero, with its row and its word."""

    rows: np.ndarray
    words: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "StoredCounts":
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        return cls(rows, matrix.indices, matrix.data)


class Tokens(NamedTuple):
    """The `words` of all rows end to end, and where each row `starts`, out of `size` words."""

    words: np.ndarray
    starts: np.ndarray
    size: int
    binary: bool

    def counts(self) -> sparse.csr_array:
        cells = (np.ones(len(self.words)), self.words, self.starts)
        shape = len(self.starts) - 1
        counts = sparse.csr_array(cells, (shape, self.size), copy=True)
        counts.sum_duplicates()
        return counts.sign() if self.binary else counts

    def stored_counts(self) -> StoredCounts:
        """As `counts`, without the cost of building a sparse matrix for a few rows."""
        rows, words, counts = term_kernels(True).count_words(self.words, self.starts, self.binary)
        return StoredCounts(rows, words, counts)

    def log_predictive(self, posterior: StackedDirichlet) -> np.ndarray:
        """As `Multinomial.log_predictive`, up to a constant for each row."""
        draw_words = term_kernels(True).draw_words
        out = np.zeros((len(self.starts) - 1, 1, len(posterior.alpha)))
        draw_words(self.words, self.starts, self.binary, posterior.alpha, _totals(posterior), out)
        return out


@once_per_record
def _totals(posterior: StackedDirichlet) -> np.ndarray:
    return posterior.alpha.sum(axis=1)


def numbered(
    documents: Iterable[list[str]], number: Callable[[list[str]], Iterable[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """The `words` and `starts` of `Tokens`."""
    words = list[int]()
    starts = [0]
    for document in documents:
        words += number(document)
        starts.append(len(words))
    return np.fromiter(words, np.intp, len(words)), np.array(starts, np.intp)
