"""The derived columns that added terms are built on: bins, levels, normal scores and lengths."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from bayesnb.families import Categorical, Histogram
from bayesnb.families.histogram import quantile_edges
from bayesnb.families.scoring import counting_tokeniser, tokeniser
from bayesnb.families.shared.moments import ratio
from bayesnb.inputs.column_types import as_document
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.levels import lump_rare_levels, offsets
from bayesnb.inputs.table import ArrayTable, Table
from bayesnb.kernels import in_threads, readonly
from bayesnb.model.blocks import Block, ExactBlock
from bayesnb.model.specification import BlockSpec
from bayesnb.records import Record
from bayesnb.weighting.settings import SETTINGS
from bayesnb.weighting.terms import binning
from bayesnb.weighting.terms.settings import TERM_SETTINGS

EVEN, NARROW, FITTED, COARSE, LEVELS = "bins", "narrow bins", "fitted bins", "coarse bins", "levels"


@dataclass(frozen=True, eq=False)
class BinnedFeature(Record):
    """One column, reduced to a few levels in one `style`.

    `level` maps the column's fine codes to them, and ends in the -1 that a missing cell picks.
    """

    name: str
    style: str
    column: int
    level: np.ndarray

    @property
    def size(self) -> int:
        return int(self.level.max()) + 1

    @property
    def label(self) -> str:
        return self.name if self.style == LEVELS else f"{self.name} ({self.size} {self.style})"


@dataclass(frozen=True, eq=False)
class Discretizer(Record):
    """Fine codes for some columns: `numbers`, the lengths of `documents`, and then `categories`.

    `bins` and `levels` are the statistics of a `Histogram` and a `Categorical` on the sample.
    `expected` marks the columns that nearly all of its rows had. `knots` are the mean value in each
    fine bin, between which evidence is interpolated; the first release has none. `copy_of` is,
    for each column, the first one that had the same codes in every row.
    """

    numbers: np.ndarray
    documents: tuple[BlockSpec, ...]
    categories: np.ndarray
    bins: Any = None
    levels: Any = None
    expected: np.ndarray | None = None
    knots: np.ndarray | None = None
    copy_of: np.ndarray | None = None

    @classmethod
    def of(
        cls, numbers: Any, documents: Sequence[BlockSpec], categories: Any, table: Table, y: Labels
    ) -> Self:
        bare = cls(np.array(numbers, int), tuple(documents), np.array(categories, int))
        values, bins, levels, knots = DerivedFeatures(bare, table).values, None, None, None
        if values.size:
            edges, centres = zip(
                *in_threads(partial(_fine_bins, y.weights), list(values.T)), strict=True
            )
            bins, knots = (
                Histogram(edges=edges).statistics(as_cells(values), y),
                np.concatenate(centres),
            )
        if len(categories):
            levels = Categorical().statistics(table.columns(bare.categories), y)
        coded = replace(bare, bins=bins, levels=levels, knots=knots)
        present = np.array([count.sum() for count in coded.counts])
        expected = present >= SETTINGS.min_presence * y.weights.sum()
        return replace(coded, expected=expected, copy_of=coded._originals(table))

    def _originals(self, table: Table) -> np.ndarray | None:
        if len({count.tobytes() for count in self.counts}) == len(self.counts):
            return None
        first: dict[bytes, int] = {}
        codes = DerivedFeatures(self, table).codes
        return np.array([first.setdefault(own.tobytes(), j) for j, own in enumerate(codes)])

    @property
    def sources(self) -> np.ndarray:
        """For each column, the position of the user's column that it comes from."""
        documents = [group.columns[0] for group in self.documents]
        return np.r_[self.numbers, documents, self.categories].astype(int)

    @property
    def numeric(self) -> int:
        """How many of the columns are numbers."""
        return len(self.numbers) + len(self.documents)

    @cached_property
    def counts(self) -> list[np.ndarray]:
        """For each column, the sample's weight by class and fine code."""
        held = [stats for stats in (self.bins, self.levels) if stats is not None]
        return [part for stats in held for part in stats.by_column]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([count.shape[1] for count in self.counts], int)

    @cached_property
    def padded(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges and the knots of the numeric columns, as `kernels.terms.locate` takes them."""
        edges, knots = np.full((self.numeric, 256), np.inf), np.full((self.numeric, 256), np.nan)
        filled = np.arange(256) < self.sizes[: self.numeric, None]
        if self.numeric:
            edges[:, :-1][filled[:, 1:]] = np.concatenate(self.bins.edges)
            knots[filled] = np.nan if self.knots is None else self.knots
        return edges, knots

    @cached_property
    def empty_bins(self) -> np.ndarray | None:
        return None if self.bins is None or self.bins.seen.all() else ~self.bins.seen

    @cached_property
    def normal_scores(self) -> np.ndarray:
        """Of all numeric columns' bins end to end, and last of a missing cell."""
        totals = (count.sum(axis=0) + 1e-300 for count in self.counts[: self.numeric])
        return np.concatenate([*(ndtri(binning.mid_ranks(total)) for total in totals), [np.nan]])

    def names(self, columns: Sequence[Any]) -> list[str]:
        return [
            *(str(columns[at]) for at in self.numbers),
            *(f"length of {group.terms[0]}" for group in self.documents),
            *(str(columns[at]) for at in self.categories),
        ]

    def features(self, columns: Sequence[Any]) -> Iterator[BinnedFeature]:
        """Each distinct way to coarsen each column."""
        growth = SETTINGS.growth(max((count.sum() for count in self.counts), default=0))
        for column, (name, count) in enumerate(zip(self.names(columns), self.counts, strict=True)):
            if count.shape[1] < 2:
                continue
            if column >= self.numeric:
                styles = {
                    LEVELS: lump_rare_levels(count, round(TERM_SETTINGS.max_levels * growth**1.5))
                }
            else:
                styles = {
                    EVEN: binning.quantile_bins(count, round(TERM_SETTINGS.even_bins * growth)),
                    FITTED: binning.supervised_bins(count, round(TERM_SETTINGS.max_cuts * growth)),
                    COARSE: binning.quantile_bins(count, round(SETTINGS.coarse_bins * growth**0.5)),
                    NARROW: binning.quantile_bins(
                        count, round(TERM_SETTINGS.even_bins * growth * min(growth**3, 3))
                    ),
                }
            distinct = {tuple(level): style for style, level in reversed(styles.items())}
            for level, style in distinct.items():
                yield BinnedFeature(name, style, column, np.array([*level, -1], np.int32))


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """Some rows with their derived columns, each computed on first use. NaN or -1 is missing."""

    discretizer: Discretizer
    table: Table
    _kept: dict[Any, Any] = field(default_factory=dict)

    def rows(self, which: slice | np.ndarray) -> Self:
        if isinstance(which, slice) and which == slice(0, len(self.table)):
            return self
        part = type(self)(self.discretizer, self.table.rows(which))
        if "_located" in vars(self):
            vars(part)["_located"] = tuple(each[:, which].copy() for each in self._located)
        return part

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    def statistics(self, spec: BlockSpec, y: Labels) -> Any:
        """Those of the `spec`'s family on these rows, whose text need not be split again."""
        cells = self.table.columns(spec.columns)
        if not (both := counting_tokeniser(spec.family)):
            return spec.family.statistics(cells, y)
        stats, tokens = both(cells, y)
        self._kept["tokens", stats] = tokens
        return stats

    def _tokens(self, block: Block) -> Any:
        split = tokeniser(block.family)
        return split and self.once(
            ("tokens", block.stats), lambda: split(block.stats, self.table.columns(block.columns))
        )

    def encoded(self, block: Block) -> Any:
        """The block's data. Blocks over the same statistics share it."""
        tokens = self._tokens(block)
        return self.once(
            id(block.stats), tokens.counts if tokens else lambda: block.encode(self.table)
        )

    def log_density(self, block: Block) -> np.ndarray:
        """The block's undamped evidence, up to a constant for each row and term."""

        def compute() -> np.ndarray:
            if isinstance(block, ExactBlock) and (tokens := self._tokens(block)):
                return tokens.log_predictive(block.posterior)
            return block.masked(block.log_density(self.encoded(block)))

        return self.once(block, compute)

    def usable(self, blocks: Sequence[Block]) -> np.ndarray:
        """Whether each row has a cell that gives any of the `blocks` evidence."""
        found = np.zeros(len(self.table), bool)
        for block in sorted(blocks, key=lambda block: block not in self._kept):
            for terms in (slice(1), slice(None)):  # the first term is nearly always enough
                if not found.all():
                    found |= self.log_density(block)[:, terms].any(axis=(1, 2))
        return found

    def length(self, spec: BlockSpec) -> np.ndarray:
        return self.once(("length", spec.columns[0]), lambda: length(spec, self.table))

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, and the log of each document's length."""
        numbers, table = self.discretizer.numbers, self.table
        own = table.columns(numbers).floats() if len(numbers) else np.empty((len(table), 0))
        lengths = [np.log(self.length(group)) for group in self.discretizer.documents]
        return np.column_stack([own, *lengths]) if lengths else own

    @cached_property
    def _located(self) -> tuple[np.ndarray, np.ndarray]:
        from bayesnb.kernels.terms import locate

        discretizer, rows = self.discretizer, len(self.table)
        codes = np.empty((len(discretizer.sizes), rows), np.int32)
        places = np.empty((discretizer.numeric, rows))
        locate(readonly(np.asfortranarray(self.values)), *discretizer.padded, codes, places)
        if (empty := discretizer.empty_bins) is not None:
            numeric = codes[: len(places)]
            numeric[empty[numeric + discretizer.bins.starts[:, None]]] = -1
        if discretizer.levels is not None:
            cells, starts = self.table.columns(discretizer.categories), discretizer.levels.starts
            levels = Categorical().encode(discretizer.levels, cells) - starts
            codes[len(places) :] = np.maximum(levels, -1).T
        return codes, places

    @property
    def codes(self) -> np.ndarray:
        """The fine codes, of shape (columns, rows)."""
        return self._located[0]

    @property
    def places(self) -> np.ndarray:
        """As `codes` for the numeric columns, but continuous between the bins' knots."""
        return self._located[1]

    def completeness(self, columns: slice = slice(None)) -> np.ndarray:
        """For each row, the share that it has of those of the `columns` which were expected."""
        expected = self.discretizer.expected
        if expected is None or not expected[columns].any():
            return np.ones(len(self.table))
        if self.discretizer.levels is None and not np.isnan(self.values).any():
            return np.ones(len(self.table))  # without the work of finding the bins
        return (self.codes[columns][expected[columns]] >= 0).mean(axis=0)

    def levels(self, feature: BinnedFeature) -> np.ndarray:
        return feature.level.take(self.codes[feature.column])

    @cached_property
    def ranks(self) -> np.ndarray:
        """The numbers as normal scores."""
        scores, sizes = self.discretizer.normal_scores, self.discretizer.sizes
        codes, starts = self.codes[: len(self.places)], offsets(sizes)[: len(self.places), None]
        places = np.where(codes < 0, len(scores) - 1, self.places + starts)
        below = places.astype(np.intp)
        places -= below
        low, high = scores.take(below), scores.take(below + (places > 0))
        return (low + places * (high - low)).T


def length(group: BlockSpec, table: Table) -> np.ndarray:
    """The characters of each text, spaces aside, or the total of each row of counts; NaN for 0."""
    cells = table.columns(group.columns)
    if group.family.input_kind == "text":
        texts = map(as_document, cells.listed(0))
        total = np.array([sum(map(len, text.split())) for text in texts], float)
    else:
        total = group.family.encode(None, cells).sum(axis=1)
    return np.where(total > 0, total, np.nan)


def as_cells(values: np.ndarray) -> Table:
    return ArrayTable(values, range(values.shape[1]))


def _fine_bins(weights: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inner edges, and the mean value in each bin."""
    present = ~np.isnan(column)
    values, which = np.unique(column[present], return_inverse=True)
    mass = np.bincount(which, weights[present], len(values))
    bins = min(round(TERM_SETTINGS.fine_bins * SETTINGS.growth(weights.sum())), 250)
    # A very common value, such as zero, needs only one bin, and leaves the others to the rest.
    edges = quantile_edges(values, np.minimum(mass, 2 * mass.sum() / bins), bins)
    # A new value of rounded data can fall on an edge. Just beside it, units cannot move it across.
    edges = np.unique(edges - (1e-6 * np.diff(values).min() if len(values) > 1 else 0))
    at = np.searchsorted(edges, values, side="right")
    total, sums = (np.bincount(at, each, len(edges) + 1) for each in (mass, mass * values))
    return edges, ratio(sums, total)
