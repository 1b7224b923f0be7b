"""Columns of unordered levels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesnb.families.protocol.base import Family, Parameters
from bayesnb.families.protocol.description import Description
from bayesnb.families.protocol.labelled import Axes, as_pandas, is_labelled, with_fields
from bayesnb.families.protocol.priors import (
    Dirichlet,
    aligned_fields,
    check_broadcastable,
    require_positive,
)
from bayesnb.families.protocol.scoring import Scorer
from bayesnb.families.shared.dirichlet import StackedDirichlet
from bayesnb.families.shared.discrete import Discrete, LevelCounts, count_levels
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import (
    Level,
    factorize,
    in_order,
    position_of_each,
    positions_in,
    truth_values,
)
from bayesnb.inputs.table import Table
from bayesnb.kernels import numba_loops_for, readonly
from bayesnb.limits import require_room_for_levels
from bayesnb.notices import notify
from bayesnb.records import once_per_record

# Levels that are whole numbers below this index a table directly, with no hashing.
_SMALL = 255
_LARGEST_TABLE = 2**22


@dataclass(frozen=True, eq=False)
class CategoryCounts(LevelCounts):
    levels: tuple[tuple[Level, ...], ...]

    shared: ClassVar = ("sizes", "levels")

    @classmethod
    def of(cls, levels: Sequence[tuple[Level, ...]], count: np.ndarray) -> Self:
        return cls(count, np.array([len(column) for column in levels]), tuple(levels))

    def merge(self, other: Self) -> Self:
        if self.levels == other.levels:
            return super().merge(other)
        levels = list(map(self._union, self.levels, other.levels))
        require_room_for_levels(len(self.count), sum(map(len, levels)))
        merged = self.of(levels, np.zeros((len(self.count), sum(map(len, levels)))))
        for part in (self, other):
            places = map(positions_in, levels, part.levels, merged.starts.tolist())
            merged.count[:, np.concatenate(list(places))] += part.count
        return merged

    @staticmethod
    def _union(first: tuple[Level, ...], second: tuple[Level, ...]) -> tuple[Level, ...]:
        for words, others in ((first, second), (second, first)):
            if set(others) <= set(truth_values(words).values()):
                return words
        return in_order(first + second)

    def positions(self, cells: Table) -> np.ndarray:
        """Of each cell among the levels of all columns; -1 if it is missing or unknown."""
        data = np.empty((cells.width, len(cells)), dtype=np.int32).T
        for position, where in enumerate(_positions(self)):
            codes, seen_levels = factorize(cells, position)
            places = np.array([*(where.get(level, -1) for level in seen_levels), -1], np.int32)
            data[:, position] = places.take(codes)
        return data

    def of_levels(self, levels: Sequence[tuple[Level, ...]]) -> np.ndarray:
        """Return the counts of some of each column's levels, which a prior holds for them."""
        places = np.concatenate(list(map(positions_in, self.levels, levels, self.starts.tolist())))
        if (places < 0).any():
            level = [level for column in levels for level in column][int(places.argmin())]
            raise ValueError(f"the prior's level_prob lacks the level {level!r}; fit again with it")
        return self.count[:, places]

    def reorder_columns(self, order: np.ndarray) -> Self:
        counts = self.by_column
        return self.of([self.levels[j] for j in order], np.hstack([counts[j] for j in order]))


@dataclass(frozen=True)
class Categorical(Discrete):
    """A probability for each level of each column, in each class. An unseen level is as missing.

    Parameters
    ----------
    alpha : float, or by name as in `NormalInverseGamma`, optional
        Pseudo-counts of each level in each class. Left out, the point classifier adds one, and
        the Bayesian ones shrink to the pooled frequencies as far as the data say.
    level_prob : Dirichlet, optional
        Pseudo-counts that differ between levels: a mapping over the levels, or a DataFrame of
        classes by levels. A level is named as it is in the data, for every column that has it,
        or as `"column=level"`.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = [["red"], ["red"], ["tan"], ["tan"]], [0, 0, 1, 1]
    >>> model = bnb.NaiveBayes(bnb.Categorical()).fit(X, y)
    >>> model.predict_proba([["red"], ["mauve"]])
    array([[0.75, 0.25],
           [0.5 , 0.5 ]])
    """

    alpha: Any = None
    _: KW_ONLY
    level_prob: Dirichlet | None = None

    dims: ClassVar = {"level_prob": ("label", "level")}
    axis: ClassVar = "categorical_feature"
    input_kind: ClassVar = "category"

    def __post_init__(self) -> None:
        require_positive(self, alpha=self.alpha)
        if self.level_prob is None:
            return
        if not isinstance(self.level_prob, Dirichlet) or self.alpha is not None:
            raise ValueError(
                f"Categorical has level_prob={self.level_prob!r}; give either Dirichlet(counts) "
                "there, or alpha="
            )

    @property
    def _prior_is_learnt(self) -> bool:
        return self.alpha is None and self.level_prob is None

    def prior(self, stats: Any) -> StackedDirichlet:
        if self.level_prob is None:
            return super().prior(stats)
        alpha = self.level_prob.alpha
        if isinstance(alpha, CategoryCounts):
            alpha = alpha.of_levels(stats.levels)
        alpha = check_broadcastable(stats.count.shape, "level_prob", alpha)
        return StackedDirichlet(alpha * np.ones(stats.count.shape), stats.sizes)

    def with_aligned_prior(self, stats: Any, classes: np.ndarray, columns: Sequence[Any]) -> Self:
        if self.level_prob is None or not is_labelled(self.level_prob.alpha):
            return aligned_fields(self, Axes(classes, columns), "alpha")
        alpha = _aligned_with_levels(self.level_prob.alpha, classes, columns, stats.levels)
        # With their levels, they also serve a fit on some of the rows, which may have fewer.
        pseudo_counts = CategoryCounts.of(stats.levels, alpha)
        return with_fields(self, level_prob=with_fields(self.level_prob, alpha=pseudo_counts))

    def with_fixed_prior(self) -> Family:
        return super().with_fixed_prior() if self.level_prob is None else self

    def statistics(self, cells: Table, y: Labels) -> CategoryCounts:
        shape = (len(y.classes), cells.width, _SMALL)
        loops = numba_loops_for(len(cells) * cells.width)
        if loops and _plain_numbers(cells) and np.prod(shape) <= _LARGEST_TABLE:
            x = readonly(cells.numbers())
            count = np.zeros(shape)
            if loops.count_small_integers(x, readonly(y.codes), readonly(y.weights), count):
                seen = count.sum(axis=0) > 0
                numbers = [tuple(np.flatnonzero(column).tolist()) for column in seen]
                return CategoryCounts.of(numbers, np.ascontiguousarray(count[:, seen]))
        levels = []
        counts = []
        for position in range(cells.width):
            codes, seen_levels = factorize(cells, position)
            levels.append(in_order(seen_levels))
            data = np.append(positions_in(levels[-1], seen_levels, 0), np.int32(-1))[codes]
            counts.append(count_levels(data[:, None], y, len(levels[-1])))
        return CategoryCounts.of(levels, np.hstack(counts))

    def encode(self, stats: CategoryCounts, cells: Table) -> np.ndarray:
        for position, known in enumerate(stats.levels):
            seen_levels = factorize(cells, position)[1]
            if (
                seen_levels
                and known
                and isinstance(seen_levels[0], str) != isinstance(known[0], str)
            ):
                _notify_of_other_type(cells.names[position], seen_levels, known)
        return stats.positions(cells)

    def decode(self, stats: CategoryCounts, data: np.ndarray) -> pd.DataFrame:
        levels = np.array([*(level for column in stats.levels for level in column), None], object)
        return pd.DataFrame(levels[data]).infer_objects()

    def coords(self, stats: CategoryCounts, columns: Sequence[Any]) -> dict[str, Sequence[Any]]:
        pairs = zip(columns, stats.levels, strict=True)
        levels = [f"{column}={level}" for column, levels in pairs for level in levels]
        return {self.axis: columns, "level": levels}

    def describe_columns(self, stats: CategoryCounts, columns: Sequence[Any]) -> Description:
        return Description(levels=stats.levels, frequencies=stats)

    def soft_statistics(self, stats: Any, data: np.ndarray, weights: np.ndarray) -> Any:
        rows, columns = np.nonzero(data >= 0)
        levels = data[rows, columns]
        count = [np.bincount(levels, of_class[rows], stats.sizes.sum()) for of_class in weights.T]
        return replace(stats, count=np.array(count, float))

    predictive_scorer = Discrete.predictive_scorer  # it holds for this `encode`

    def likelihood_scorer(
        self, stats: CategoryCounts, params: Parameters, used: np.ndarray
    ) -> Scorer:
        general = super().likelihood_scorer(stats, params, used)
        levels: list[Any] = [level for column in stats.levels for level in column]
        if not levels or not all(
            isinstance(level, int) and 0 <= level < _SMALL for level in levels
        ):
            return general
        shape = (len(params["level_prob"]), len(used), max(levels) + 2)
        if np.prod(shape) > _LARGEST_TABLE:
            return general
        evidence = np.zeros(shape)
        column = np.repeat(np.arange(len(used)), stats.sizes)
        evidence[:, column, np.array(levels, int)] = self._evidence_table(stats, params, used)[
            :-1
        ].T
        return partial(_sum_small_integers, evidence, general)


def _aligned_with_levels(
    given: Any, classes: np.ndarray, columns: Sequence[Any], levels: Sequence[Sequence[Level]]
) -> np.ndarray:
    """Line up labelled pseudo-counts with the levels of all columns, laid end to end."""
    counts = as_pandas(given)
    spelt = {str(key) for axis in counts.axes for key in axis}
    names = []
    for column, own_levels in zip(columns, levels, strict=True):
        for level in own_levels:
            in_full = f"{column}={level}"
            names.append(in_full if in_full in spelt else level)
    distinct = {str(name): name for name in names}
    aligned = Axes(classes, list(distinct.values()), "level").align("level_prob", counts)
    aligned = np.broadcast_to(aligned, (len(classes), len(distinct)))
    return aligned[:, pd.Index(list(distinct)).get_indexer(list(map(str, names)))]


def _notify_of_other_type(name: Any, given_levels: list[Level], known: tuple[Level, ...]) -> None:
    if position_of_each(known, 0).keys().isdisjoint(given_levels):
        notify(
            "changed-type",
            f"column {name!r} has {given_levels[0]!r} where the model knows {known[0]!r}, so it "
            "gives no evidence; convert it to the type that it had in training",
            [name],
        )


def _plain_numbers(cells: Table) -> bool:
    return cells.numeric and getattr(cells.cells, "dtype", None) != np.dtype(bool)


@once_per_record
def _positions(stats: CategoryCounts) -> list[dict[Level, int]]:
    pairs = zip(stats.levels, stats.starts.tolist(), strict=True)
    return [position_of_each(levels, start) for levels, start in pairs]


def _sum_small_integers(evidence: np.ndarray, general: Scorer, cells: Table) -> np.ndarray:
    if (loops := numba_loops_for(len(cells) * cells.width)) and cells.numeric:
        out = np.empty((len(evidence), len(cells)))
        if loops.sum_small_integers(readonly(cells.numbers()), evidence, out):
            return out.T
    return general(cells)
