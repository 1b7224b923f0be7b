"""Some rows, with what the terms derive from them: bins, levels, normal scores and densities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb.families.protocol.optional import shortcut
from bayesnb.families.text.protocols import Tokenises, tokeniser
from bayesnb.families.text.tokens import StoredCounts
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.kernels import forest_kernels, term_kernels
from bayesnb.model.blocks import Block, ExactBlock
from bayesnb.model.specification import BlockSpec
from bayesnb.weighting.terms.discretizer import LEVELS, BinnedFeature, Discretizer, Located, length

__all__ = ["LEVELS", "BinnedFeature", "DerivedFeatures", "Discretizer", "length"]


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """Some rows with their derived columns, each computed on first use. NaN or -1 is missing."""

    discretizer: Discretizer
    table: Table
    _kept: dict[Any, Any] = field(default_factory=dict)
    _row_axes: dict[Any, int] = field(default_factory=dict)

    def rows(self, which: slice | np.ndarray) -> Self:
        if isinstance(which, slice) and which == slice(0, len(self.table)):
            return self
        part = type(self)(self.discretizer, self.table.rows(which))
        if Located in self._kept:
            part._kept[Located] = Located(self.codes[:, which].copy(), self.places[:, which].copy())
        for key, axis in list(self._row_axes.items()):
            index = [slice(None)] * axis + [which]
            part._kept[key] = self._kept[key][tuple(index)].copy()
            part._row_axes[key] = axis
        return part

    @cached_property
    def term_kernels(self) -> Any:
        """The module `kernels.terms`, or its twin in NumPy if the work is small."""
        return term_kernels(self.discretizer.compiles(self.table))

    @property
    def forest_kernels(self) -> Any:
        """The module `kernels.forest`, or its twin in NumPy if the work is small."""
        return forest_kernels(self.discretizer.compiles(self.table))

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Compute something of these rows, unless it has been kept under this `key`."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    def once_by_row(self, key: Any, compute: Callable[[], np.ndarray], axis: int) -> np.ndarray:
        """Keep an array whose `axis` runs over the rows, and hand its parts on to `rows`."""
        array = self.once(key, compute)
        self._row_axes[key] = axis
        return array

    def statistics(self, spec: BlockSpec, y: Labels) -> Any:
        """Take the statistics of the `spec`'s family, and keep the tokens if it splits text."""
        cells = self.table.columns(spec.columns)
        count_and_split = shortcut(spec.family, Tokenises.statistics_and_tokens)
        if not count_and_split:
            return spec.family.statistics(cells, y)
        stats, tokens = count_and_split(cells, y)
        self._kept["tokens", stats] = tokens
        return stats

    def _tokens(self, block: Block) -> Any:
        split = tokeniser(block.family)
        if not split:
            return None
        key = "tokens", block.stats
        return self.once(key, lambda: split(block.stats, self.table.columns(block.columns)))

    def encoded(self, block: Block) -> Any:
        """Give the block's data. Blocks over the same statistics share it."""
        # The statistics are kept too, so that no others can take over their identity.
        self._kept["statistics", id(block.stats)] = block.stats
        if tokens := self._tokens(block):
            return self.once(id(block.stats), tokens.counts)
        return self.once(id(block.stats), lambda: block.encode(self.table))

    def stored_counts(self, block: Block) -> StoredCounts:
        """Give the counts of a block of words."""
        if tokens := self._tokens(block):
            return tokens.stored_counts()
        return StoredCounts.of(self.encoded(block))

    def log_density(self, block: Block) -> np.ndarray:
        """Give the block's unclipped evidence, up to a constant for each row and term."""

        def compute() -> np.ndarray:
            if isinstance(block, ExactBlock) and (tokens := self._tokens(block)):
                return tokens.log_predictive(block.posterior)
            return block.masked(block.log_density(self.encoded(block)))

        return self.once_by_row(block, compute, axis=0)

    def usable(self, blocks: Sequence[Block]) -> np.ndarray:
        """Tell whether each row has a cell that gives any of the `blocks` evidence."""
        has_evidence = np.zeros(len(self.table), bool)
        # The first term of a block that has been computed already is nearly always enough.
        for block in sorted(blocks, key=lambda block: block not in self._kept):
            for terms in (slice(1), slice(None)):
                has_evidence |= self.log_density(block)[:, terms].any(axis=(1, 2))
                if has_evidence.all():
                    return has_evidence
        return has_evidence

    def length(self, spec: BlockSpec) -> np.ndarray:
        return self.once(("length", spec.columns[0]), lambda: length(spec, self.table))

    def relative_length(self, spec: BlockSpec, mean: float) -> np.ndarray:
        """Give each document's length over a `mean`, as one column. An empty one has 1."""

        def compute() -> np.ndarray:
            relative = self.length(spec)[:, None] / mean
            return np.where(relative > 0, relative, 1)

        return self.once(("length", spec.columns[0], mean), compute)

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, and the log of each document's length."""
        lengths = [self.length(spec) for spec in self.discretizer.documents]
        return self.discretizer.values(self.table, lengths)

    @property
    def _located(self) -> Located:
        return self.once(Located, lambda: self.discretizer.locate(self.table, self.values))

    @property
    def codes(self) -> np.ndarray:
        """The fine codes, of shape (columns, rows)."""
        return self._located.codes

    @property
    def places(self) -> np.ndarray:
        """As `codes` for the numeric columns, but continuous between the bins' knots."""
        return self._located.places

    @cached_property
    def ranks(self) -> np.ndarray:
        """The numbers as normal scores."""
        return self.discretizer.ranks(self._located)

    def completeness(self, columns: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Give, for each row, the share that it has of those `columns` which were expected."""
        expected = self.discretizer.expected
        if expected is None or not expected[columns].any():
            return np.ones(len(self.table))
        if self.discretizer.levels is None and not np.isnan(self.values).any():
            return np.ones(len(self.table))  # without the work of finding the bins
        return (self.codes[columns][expected[columns]] >= 0).mean(axis=0)

    def levels(self, feature: BinnedFeature) -> np.ndarray:
        return feature.level.take(self.codes[feature.column])
