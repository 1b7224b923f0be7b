"""Class labels and row weights: their checks and their coding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from bayesnb.inputs.hashing import hash_levels
from bayesnb.limits import MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Labels:
    """The class and the weight of each row.

    Attributes
    ----------
    classes : array of shape (classes,)
        The distinct labels, sorted.
    codes : int array of shape (rows,)
        Each row's position in `classes`.
    weights : float array of shape (rows,)
        How many rows each one stands for.
    groups : uint64 array of shape (rows,), optional
        Equal for the rows of one group.
    units : float array of shape (rows,), optional
        The part of each weight that is one observation, if that is not 1.
    """

    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    units: np.ndarray | None = None

    @classmethod
    def of(cls, y: Any, weights: np.ndarray | None, index: Sequence[int]) -> Self:
        """Code a vector of labels, whose rows are numbered by `index`."""
        weights = np.ones(len(y)) if weights is None else weights
        if (classes := _own_codes(y)) is not None:
            return cls(as_classes(classes), y, weights)
        codes, distinct_labels = pd.factorize(y, size_hint=64)
        if codes.min(initial=0) < 0:
            raise ValueError(
                f"y has no label (NaN) in row {index[codes.argmin()]}; label that row, or drop it"
            )
        distinct_labels = as_classes(distinct_labels)
        order = np.argsort(distinct_labels)
        return cls(distinct_labels[order], np.argsort(order).take(codes), weights)

    def among(self, classes: np.ndarray) -> Self:
        """The same labels, coded as positions in a longer list of `classes`."""
        return replace(self, classes=classes, codes=locate(self.classes, classes)[self.codes])

    def rows(self, which: slice | np.ndarray) -> Self:
        groups, units = (None if v is None else v[which] for v in (self.groups, self.units))
        return type(self)(self.classes, self.codes[which], self.weights[which], groups, units)

    @property
    def count(self) -> np.ndarray:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes))

    @property
    def left_out(self) -> np.ndarray:
        """The weight that each row loses when it is left out."""
        return np.minimum(self.weights, 1.0 if self.units is None else self.units)

    def sum(self, values: Any) -> np.ndarray:
        """Weighted sums within classes: from shape (rows, columns) to (classes, columns)."""
        rows = len(self.codes)
        membership = sparse.csc_array(
            (self.weights, self.codes, np.arange(rows + 1)), shape=(len(self.classes), rows)
        )
        total = membership @ values
        return total.toarray() if sparse.issparse(total) else total

    def sum_in_group(self, values: np.ndarray) -> np.ndarray:
        """For each row, the weighted sum of `values`, of shape (rows, columns), over its group."""
        codes, distinct_groups = pd.factorize(self.groups)
        return Labels(distinct_groups, codes, self.weights).sum(values)[codes]


def _own_codes(y: Any) -> np.ndarray | None:
    """Return the classes if the labels are 0, 1, 2 and so on, which then need no hashing."""
    if not (isinstance(y, np.ndarray) and y.dtype == np.intp and len(y) > 1000):
        return None
    # As unsigned numbers, negative labels are huge.
    classes = int(y.view(np.uintp).max()) + 1
    if classes > MAX_CLASSES:
        return None
    for some in (y[:1000], y):
        if np.bincount(some, minlength=classes).all():
            return np.arange(classes)
    return None


def as_vector(y: Any, rows: int) -> Any:
    """`y` as a NumPy or pandas array of `rows` labels."""
    if y is None:
        raise ValueError("this classifier requires y to be passed, but the target y is None")
    if isinstance(y, pd.Series | pd.Index) and not isinstance(y.dtype, np.dtype):
        vector = y.array
    else:
        vector = np.asarray(y)
        if isinstance(y, list | tuple) and vector.dtype.kind == "U":
            # NumPy spells out numbers and NaN that stand among strings.
            given = np.asarray(y, dtype=object)
            vector = vector if pd.api.types.infer_dtype(given, skipna=False) == "string" else given
        if vector.dtype.kind == "T":
            vector = vector.astype(object)
        if vector.ndim != 1:
            vector = column_or_1d(vector, warn=True)
    if len(vector) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(vector)}; give one label for each row")
    return vector


def as_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one for each of {rows} rows"
        )
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"sample_weight is {weights[row]:g} in row {row}; make it finite and not negative"
        )
    return weights


def as_groups(groups: Any, rows: int) -> np.ndarray | None:
    """A number for each row's group, which is the same in every partition of the rows."""
    if groups is None:
        return None
    values = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    values = values[:, 0] if values.shape == (rows, 1) else values
    if values.shape != (rows,):
        raise ValueError(f"groups has shape {values.shape}; give one for each of {rows} rows")
    codes, distinct_groups = pd.factorize(values)
    if codes.min(initial=0) < 0:
        raise ValueError(f"groups has no value in row {codes.argmin()}; give that row a group")
    return hash_levels(distinct_groups)[codes]


def are_counts(weights: np.ndarray, kind: str = "auto") -> bool:
    """Return whether weights count rows, given a classifier's `weight_kind`.

    Unless the user says which they are, whole weights do, and any others are sampling weights.
    """
    if kind not in ("auto", "counts", "sampling"):
        raise ValueError(f"weight_kind is {kind!r}; use 'auto', 'counts' or 'sampling'")
    if kind == "auto":
        return bool((weights == np.rint(weights)).all())
    return kind == "counts"


def as_counts(weights: np.ndarray, kind: str = "auto") -> np.ndarray:
    """Scale sampling weights to sum to their effective sample size, and leave counts as they are.

    The size is that of Kish (1965), Survey Sampling.

    >>> as_counts(np.array([500.5, 500.5])).round(6).tolist()
    [1.0, 1.0]
    """
    if are_counts(weights, kind) or not weights.any():
        return weights
    relative = weights / weights.max()
    return relative * (relative.sum() / (relative @ relative))


def plain_label(label: Any) -> Any:
    """A label as the classifiers keep it: an interval from `pandas.cut` becomes its text."""
    return str(label) if isinstance(label, pd.Interval) else label


def plain_labels(labels: Any) -> np.ndarray:
    values = np.asarray(labels)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values.ravel()) == "interval":
        return np.vectorize(plain_label, [object])(values)
    return values


def as_classes(labels: Any) -> np.ndarray:
    """Distinct `labels` as an array of their own type, if they can be classes."""
    classes = plain_labels(labels)
    if classes.dtype.kind == "O":
        kind = pd.api.types.infer_dtype(classes)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
            classes = np.array(classes.tolist())
        elif kind not in ("string", "bytes", "empty"):
            raise ValueError(
                f"Unknown label type: y holds {classes[:4].tolist()}; "
                "make the labels all strings, all whole numbers or all booleans"
            )
    if classes.dtype.kind == "f":
        fractional = ~np.isfinite(classes) | (classes != np.round(classes))
        if fractional.any():
            raise ValueError(
                f"Unknown label type: y has {classes[fractional][0]:g}, so it looks continuous; "
                "choose a column of classes as the target, or cut this one into bins"
            )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} or more distinct labels, over the limit of {MAX_CLASSES:,} "
            "classes; if it is an id or a measurement, choose another target"
        )
    return classes


def union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sorted classes that are in either array."""
    if not (len(first) and len(second)):
        return first if len(first) else second
    if (first.dtype.kind in "OU") != (second.dtype.kind in "OU"):
        raise ValueError(
            f"the labels {first[:3].tolist()} and {second[:3].tolist()} differ in type; "
            "give every batch the same kind of label"
        )
    if first.dtype == second.dtype != object and np.array_equal(first, second):
        return np.sort(first)
    return as_classes(np.union1d(first, second))


def stacked_labels(first: Labels, second: Labels) -> Labels:
    """Return the labels and weights of some rows and then of others, in the classes of both."""
    classes = union(first.classes, second.classes)
    codes = np.r_[first.among(classes).codes, second.among(classes).codes]
    return Labels(classes, codes, np.r_[first.weights, second.weights])


def locate(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The position of each of the distinct `labels` in `classes`."""
    known = {label: position for position, label in enumerate(classes.tolist())}
    try:
        return np.array([known[plain_label(label)] for label in labels.tolist()], dtype=np.intp)
    except KeyError as unknown:
        raise ValueError(
            f"the label {unknown.args[0]!r} is not among the classes {classes[:20].tolist()}; "
            "correct it, or fit again with that class"
        ) from None
