"""What every source of terms provides, and the source that is the user's own columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from bayesnb.inference.blocks import Block, ExactBlock, SampledBlock
from bayesnb.inference.weights.coding import View
from bayesnb.inference.weights.regression import ALONE
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.records import Record

Sampler = Callable[[View], np.ndarray]
"""Evidence under parameter draws, of shape (rows, terms, draws, classes)."""

_DAMPING = 4.0
_IMPORTANCE_DRAWS = 200


def damped(evidence: np.ndarray) -> np.ndarray:
    """Each class's shortfall from the best one (last axis), growing only logarithmically once it
    is large, so that one outlying cell cannot decide a row."""
    shortfall = np.fmin(evidence.max(axis=-1, keepdims=True) - evidence, 1e12)
    return -_DAMPING * np.log1p(shortfall / _DAMPING)


class Source(Record, ABC):
    """Some terms, each of which gets a weight. All evidence from a source is damped."""

    @property
    @abstractmethod
    def terms(self) -> list[str]:
        """The name of each term."""

    @property
    @abstractmethod
    def kinds(self) -> list[str]:
        """For each term, the kind whose weights its own resembles."""

    @abstractmethod
    def evidence(self, view: View, y: Labels | None = None) -> np.ndarray:
        """Of shape (rows, terms, classes). With `y`, the rows are training rows, each left out."""

    @abstractmethod
    def sampler(self, draws: int, seed: list[int]) -> Sampler: ...

    @property
    def parts(self) -> list[str]:
        """The names of what `explain` tells apart."""
        return self.terms

    def explain(self, view: View, weight: np.ndarray) -> np.ndarray:
        """The weighted evidence, of shape (rows, parts, classes)."""
        return self.evidence(view) * weight[:, None]

    def statistics(self, view: View, y: Labels) -> Any:
        """What `refitted` needs of these rows; `None` if the source has seen all rows already."""
        return None

    def refitted(self, stats: Any) -> Self:
        return self if stats is None else replace(self, stats=stats)  # type: ignore[type-var]

    def pruned(self, active: np.ndarray) -> Self:
        """Without the terms that are not `active`, as far as that saves work."""
        return self


@dataclass(frozen=True, eq=False)
class Columns(Source):
    """The terms of one block. Those that are used but not `apart` share one last weight."""

    block: Block
    apart: np.ndarray
    kind: str
    suffix: str = ""

    @property
    def _pooled(self) -> np.ndarray:
        return self.block.used & ~self.apart

    @property
    def parts(self) -> list[str]:
        return [f"{name}{self.suffix}" for name in self.block.terms]

    @property
    def terms(self) -> list[str]:
        names, rest = np.array(self.parts, object), self._pooled
        pool = [f"{names[rest][0]} and {rest.sum() - 1:,} more"] if rest.any() else []
        return [*names[self.apart], *pool]

    @property
    def kinds(self) -> list[str]:
        return [self.kind] * int(self.apart.sum()) + [ALONE] * int(self._pooled.any())

    def evidence(self, view: View, y: Labels | None = None) -> np.ndarray:
        return self._combined(block_evidence(self.block, view.table, y))

    def _combined(self, evidence: np.ndarray) -> np.ndarray:
        evidence = damped(evidence)
        if not self._pooled.any():
            return evidence[:, self.apart]
        rest = evidence[:, self._pooled].sum(axis=1, keepdims=True)
        return np.hstack([evidence[:, self.apart], rest])

    def explain(self, view: View, weight: np.ndarray) -> np.ndarray:
        each = self._pooled * weight[-1:].sum()
        each[self.apart] = weight[: self.apart.sum()]
        return damped(self.block.evidence(view.table)) * each[:, None]

    def sampler(self, draws: int, seed: list[int]) -> Sampler:
        return partial(self._under, block_sampler(self.block, draws, seed))

    def _under(self, drawn: Callable[[Table], np.ndarray], view: View) -> np.ndarray:
        return self._combined(drawn(view.table))


def block_evidence(block: Block, table: Table, y: Labels | None) -> np.ndarray:
    """A block's undamped evidence; with `y`, leaving out each row."""
    if y is not None and isinstance(block, ExactBlock):
        return block.loo_evidence(table, y)
    if y is not None and isinstance(block, SampledBlock):
        return _importance_sampled(block, table, y)
    return block.evidence(table)


def block_sampler(block: Block, draws: int, seed: list[int]) -> Callable[[Table], np.ndarray]:
    """Like a `Sampler`, for the undamped evidence of a table."""
    if block.family.joint:
        return partial(_of_joint_term, block.total_by_draw(1, draws, seed), draws, block)
    return partial(_of_terms, block, block.draw(1, draws, np.random.default_rng(seed)))


def blocks_evidence(blocks: Sequence[Block], table: Table, y: Labels | None) -> np.ndarray:
    return np.concatenate([block_evidence(block, table, y) for block in blocks], axis=1)


def _of_joint_term(total: Callable, draws: int, block: Block, table: Table) -> np.ndarray:
    totals = total(table)
    return totals.reshape(len(table), 1, draws, totals.shape[1] // draws) * block.used[0]


def _of_terms(block: Block, drawn: Any, table: Table) -> np.ndarray:
    return block.evidence_under(drawn, block.encode(table))


def _importance_sampled(block: SampledBlock, table: Table, y: Labels) -> np.ndarray:
    # Term by term, with the ratios truncated as in Ionides (2008).
    flat = block.flat
    step = max(1, len(next(iter(flat.values()))) // _IMPORTANCE_DRAWS)
    kept = {name: value[::step] for name, value in flat.items()}
    out = []
    for term in _of_terms(block, kept, table).swapaxes(0, 1):
        ratios = -y.left_out[:, None] * term[np.arange(len(term)), :, y.codes]
        ceiling = logsumexp(ratios, axis=1, keepdims=True) - np.log(ratios.shape[1]) / 2
        ratios = np.minimum(ratios, ceiling)[..., None]
        out.append(logsumexp(term + ratios, axis=1) - logsumexp(ratios, axis=1))
    return np.stack(out, axis=1)
