"""Learning from rows without labels, by EM (Nigam, McCallum, Thrun and Mitchell, 2000).

Each such row enters every class with its probability as a weight. Where the model is wrong, they
can pull the classes towards clusters that have nothing to do with the labels. So the leave-one-out
score of the labelled rows decides whether they count in full, in part or not at all.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnb.families.scoring import soft_statistics
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.schema import Schema
from bayesnb.inputs.table import FrameTable, Table, as_table
from bayesnb.model.blocks import Block, ExactBlock, batches
from bayesnb.model.fitted import exact_block, exact_blocks, softmax
from bayesnb.model.rows import Rows, RowsInMemory
from bayesnb.model.specification import BlockSpec, Specification, SufficientStatistics
from bayesnb.progress import progress

_STEPS = 15
_NEGLIGIBLE = 1e-6  # a row's probability of a class that it is then left out of
# The fall in the summed Brier score that the rows must bring. It is lenient if the terms are
# independent within the classes that EM finds, as a lone one is, since EM is then likely to help.
_MARGIN, _LENIENT_MARGIN = 0.5, -1.5
_MAX_CORRELATION = 0.06  # the root mean square, beyond chance, that counts as independent


def stacked(rows: Rows, unlabelled: Any) -> Table:
    """The labelled rows, and then the others in the same columns."""
    if not isinstance(rows, RowsInMemory):
        raise ValueError("unlabelled= needs X in memory; compute it first")
    first = rows.table
    try:
        rest = Schema.of(first).align(as_table(unlabelled), first.names, "the labelled X")
    except ValueError as error:
        raise ValueError(f"in unlabelled: {error}") from None
    if isinstance(first, FrameTable) != isinstance(rest, FrameTable) or type(
        first.cells
    ) is not type(rest.cells):
        first, rest = (each.as_frame() for each in (first, rest))
    both = first.stacked(rest)
    return (
        FrameTable(both.cells.infer_objects(), first.names)
        if isinstance(both, FrameTable)
        else both
    )


def with_unlabelled(
    specification: Specification, given: Table, y: Labels
) -> tuple[SufficientStatistics, RowsInMemory] | None:
    """The statistics and the weighted rows to fit, or `None` if the labelled rows do better alone.

    `y` labels the first rows of the `given` table.
    """
    table = specification.align(given)
    known, mixture = len(y.codes), _Mixture(specification, table, y)
    labelled = table.rows(slice(known))
    alone = list(exact_blocks(specification, specification.statistics(labelled, y)))
    log_prior = np.log(y.count + 1e-300)
    proba = softmax(_logits(alone, [block.encode(table) for block in alone], log_prior))
    for step in range(_STEPS):
        progress(f"labelling the unlabelled rows, step {step + 1}")
        weights, before = mixture.weights(proba, 1), proba
        blocks = mixture.blocks(weights)
        proba = softmax(_logits(blocks, mixture.data, np.log(weights.sum(axis=0) + 1e-300)))
        if np.abs(proba - before)[known:].mean() < 1e-4:
            break
    margin = _LENIENT_MARGIN if _are_independent(blocks, mixture.data, proba) else _MARGIN
    best, lowest = None, _left_out_brier(alone, labelled, y)
    # In full, or with as much weight in all as the labelled rows have.
    tempered = min(1, y.weights.sum() / (len(table) - known))
    for share, needed in ((1, margin), (tempered, 2 * _MARGIN)):
        weights = mixture.weights(proba, share)
        blocks = mixture.blocks(weights)
        if (score := _left_out_brier(blocks, labelled, y)) < lowest - needed:
            totals = SufficientStatistics(y.classes, weights.sum(0), tuple(b.stats for b in blocks))
            best, lowest = (totals, weights), min(score, lowest)
    if best is None:
        return None
    rows, soft = _replicated(best[1], y.classes)
    return best[0], RowsInMemory(given.rows(rows), y.classes[soft.codes], soft.weights)


@dataclass(frozen=True)
class _Mixture:
    specification: Specification
    table: Table
    y: Labels

    @cached_property
    def _whole(self) -> tuple[Any, ...]:
        """Statistics that know every level and word."""
        rows = len(self.table)
        anyhow = Labels(self.y.classes, np.zeros(rows, np.intp), np.ones(rows))
        return self.specification.statistics(self.table, anyhow).by_block

    @cached_property
    def data(self) -> list[Any]:
        pairs = zip(self.specification.groups, self._whole, strict=True)
        return [g.family.encode(stats, self.table.columns(g.columns)) for g, stats in pairs]

    def weights(self, proba: np.ndarray, share: float) -> np.ndarray:
        """Of each row in each class."""
        own = np.eye(len(self.y.classes))[self.y.codes] * self.y.weights[:, None]
        return np.vstack([own, share * proba[len(own) :]])

    def blocks(self, weights: np.ndarray) -> list[Block]:
        groups = zip(self.specification.groups, self._whole, self.data, strict=True)
        return [
            exact_block(g, self._statistics(g, stats, data, weights), self.y.classes)
            for g, stats, data in groups
        ]

    def _statistics(self, group: BlockSpec, whole: Any, data: Any, weights: np.ndarray) -> Any:
        if direct := soft_statistics(group.family):
            return direct(whole, data, weights)
        rows, soft = _replicated(weights, self.y.classes)
        return group.family.statistics(self.table.columns(group.columns).rows(rows), soft)


def _replicated(weights: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, Labels]:
    rows, codes = np.nonzero(weights > _NEGLIGIBLE * weights.max(axis=1, keepdims=True))
    return rows, Labels(classes, codes, weights[rows, codes])


def _logits(blocks: list[Block], data: list[Any], log_prior: np.ndarray) -> np.ndarray:
    logits = np.tile(log_prior, (data[0].shape[0], 1))
    for block, encoded in zip(blocks, data, strict=True):
        for rows in batches(len(logits), len(block.used) * len(log_prior)):
            logits[rows] += block.masked(block.log_density(encoded[rows])).sum(axis=1)
    return logits


def _left_out_brier(blocks: list[Block], table: Table, y: Labels) -> float:
    """At the labelled rows' own class shares. A block without a closed form keeps the row."""
    logits = np.log(y.count + 1e-300) + sum(
        (
            block.loo_evidence(table, y) if isinstance(block, ExactBlock) else block.evidence(table)
        ).sum(axis=1)
        for block in blocks
    )
    return y.weights @ ((softmax(logits) - np.eye(len(y.classes))[y.codes]) ** 2).sum(axis=1)


def _are_independent(blocks: list[Block], data: list[Any], proba: np.ndarray) -> bool:
    """Whether the terms' evidence is uncorrelated within classes."""
    terms, classes = sum(len(block.used) for block in blocks), proba.shape[1]
    rows = slice(None, None, 1 + len(proba) * terms * classes // 2**23)
    evidence = np.hstack(
        [b.masked(b.log_density(d[rows])) for b, d in zip(blocks, data, strict=True)]
    )
    evidence = (evidence - evidence.mean(axis=2, keepdims=True)).clip(-8, 8)
    evidence = evidence[:, np.argsort(-np.abs(evidence).sum(axis=(0, 2)))[:50]]
    excess = 0.0
    for own, weight in zip(np.moveaxis(evidence, 2, 0), proba[rows].T + 1e-12, strict=True):
        cov = np.atleast_2d(np.cov(own.T, aweights=weight, ddof=0))
        spread = np.sqrt(cov.diagonal()) + 1e-12
        pairs = (cov / spread / spread[:, None])[np.triu_indices(len(cov), 1)]
        excess += weight.sum() * (pairs**2).mean() - 1.5 if len(pairs) else 0
    return excess / len(evidence) < _MAX_CORRELATION**2
