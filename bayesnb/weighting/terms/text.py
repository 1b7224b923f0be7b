"""More terms for text and rows of counts: other smoothing, word pairs, and scaling by length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.families import Family, Variant
from bayesnb.inputs.labels import Labels
from bayesnb.model.attribution import Attribution
from bayesnb.model.blocks import Block
from bayesnb.model.fitted import DocumentTerm, exact_block
from bayesnb.model.specification import BlockSpec
from bayesnb.weighting.terms.base import (
    TERM_CLIP_SCALE,
    CountedTerms,
    OverRows,
    add_clipped,
    block_evidence,
    drawn_variance,
    soft_clip,
)
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.draws import block_draws
from bayesnb.weighting.terms.prior import TermPrior

# The words of a document repeat each other, by anything from not at all to entirely.
_LENGTH_POWERS = (
    ("summed", 0.0),
    ("over root length", 0.5),
    ("over length", 1.0),
)
# Dividing evidence by the usual number of words to this power brings its weights near 1.
_WORD_COUNT_POWER = 0.5


@dataclass(frozen=True, eq=False)
class TextTerms(CountedTerms):
    """The evidence of each of some `variants`, over each of some `powers` of the length.

    The words of a long document repeat each other, so its evidence grows more slowly than their
    number. `mean_length` is a geometric mean. All evidence is divided by the `mean_word_count` to
    the `word_count_power`. The statistics are those of the family in `spec`.
    """

    name: str
    spec: BlockSpec
    variants: tuple[tuple[str, Family], ...]
    powers: tuple[tuple[str, float], ...]
    clip_scale: float
    mean_length: float
    mean_word_count: float
    stats: Any
    from_sample: bool
    word_count_power: float

    kind: ClassVar = "text scalings"

    @classmethod
    def of(
        cls, block: Block, variants: Sequence[Variant], derived: DerivedFeatures, y: Labels
    ) -> Self:
        """Make the terms of some `variants` of a block's family, which share their statistics."""
        other = variants[0].statistics_of
        spec = BlockSpec(other or block.family, block.columns, block.names)
        log_lengths = np.ma.log(np.ma.masked_invalid(derived.length(spec)))
        mean_log_length = np.ma.average(log_lengths, 0, y.weights) if log_lengths.count() else 0.0
        terms = cls(
            name=str(block.terms[0]),
            spec=spec,
            variants=tuple((each.suffix, each.family) for each in variants),
            powers=_LENGTH_POWERS,
            clip_scale=TERM_CLIP_SCALE,
            mean_length=float(np.exp(mean_log_length)),
            mean_word_count=max(1.0, block.description.words_per_row),
            stats=block.stats,
            from_sample=other is not None,
            word_count_power=_WORD_COUNT_POWER,
        )
        return terms.refitted(terms.statistics(derived, y))

    @property
    def terms(self) -> list[str]:
        return [
            f"{self.name}{suffix}, {power}"
            for suffix, _ in self.variants
            for power, _ in self.powers
        ]

    @property
    def priors(self) -> list[TermPrior]:
        return [TermPrior("joint")] * len(self.terms)

    @cached_property
    def _blocks(self) -> list[Block]:
        specs = (replace(self.spec, family=family) for _, family in self.variants)
        return [exact_block(spec, self.stats) for spec in specs]

    def evidence(self, derived: DerivedFeatures, y: Labels | None = None) -> np.ndarray:
        if y is None:
            return self._clipped([derived.log_density(block) for block in self._blocks], derived)
        evidence = [block_evidence(block, derived.encoded(block), y) for block in self._blocks]
        return self._clipped(evidence, derived)

    def add_weighted(self, derived: DerivedFeatures, weight: np.ndarray, out: np.ndarray) -> None:
        evidence = [derived.log_density(block) for block in self._blocks]
        add_clipped(derived, self._scaled(evidence, derived), weight, self.clip_scale, out)

    def attribute(self, derived: DerivedFeatures, weight: np.ndarray, out: Attribution) -> None:
        evidence = self.evidence(derived).transpose(1, 2, 0) * weight[:, None]
        out.add(self.spec.columns, evidence.sum(axis=0, keepdims=True))

    def document_terms(self, derived: DerivedFeatures, weight: np.ndarray) -> list[DocumentTerm]:
        factors = self._factors(derived)
        by_variant = np.split(weight, len(self._blocks))
        return [
            DocumentTerm(block, derived.encoded(block), factors, of_variant.T, self.clip_scale)
            for block, of_variant in zip(self._blocks, by_variant, strict=True)
            if of_variant.any()
        ]

    def cross_fitted(
        self, train: DerivedFeatures, y: Labels, test: DerivedFeatures, y_test: Labels
    ) -> np.ndarray:
        return self.refitted(train.statistics(self.spec, y)).evidence(test)

    @cached_property
    def _exponents(self) -> np.ndarray:
        return -np.array([power for _, power in self.powers])

    def _factors(self, derived: DerivedFeatures) -> np.ndarray:
        """Give the factor on each row's evidence under each of the powers."""
        scale = self.mean_word_count**self.word_count_power
        return derived.relative_length(self.spec, self.mean_length) ** self._exponents / scale

    def _scaled(self, by_variant: list[np.ndarray], derived: DerivedFeatures) -> np.ndarray:
        factors = self._factors(derived)
        factors = factors.reshape(factors.shape + (1,) * (by_variant[0].ndim - 2))
        scaled = [each * factors for each in by_variant]
        return scaled[0] if len(scaled) == 1 else np.concatenate(scaled, axis=1)

    def _clipped(self, by_variant: list[np.ndarray], derived: DerivedFeatures) -> np.ndarray:
        return soft_clip(self._scaled(by_variant, derived), self.clip_scale)

    def variance(
        self, derived: DerivedFeatures, weight: np.ndarray, draws: int, seed: list[int]
    ) -> np.ndarray:
        # The variance should shrink as the evidence does in `_scaled`, not as its square.
        spread = self.mean_word_count ** (self.word_count_power / 2)
        drawn = [
            block_draws(block, derived.encoded(block), draws, seed, spread)
            for block in self._blocks
        ]
        return drawn_variance(self._clipped(drawn, derived), weight)

    def statistics(self, derived: DerivedFeatures, y: Labels) -> Any:
        return derived.statistics(self.spec, y) if self.from_sample else None

    def with_block(self, old: Block, new: Block) -> Self:
        return self.refitted(new.stats) if self.stats is old.stats else self

    def updated(self, over_rows: OverRows, blocks: Sequence[tuple[Block, Block]]) -> Self:
        if self.from_sample:
            return super().updated(over_rows, blocks)
        on_column = (new for _, new in blocks if new.columns[0] == self.spec.columns[0])
        block = next(block for block in on_column if block.holds_documents)
        return self.refitted(block.stats)

    def pruned(self, active: np.ndarray) -> Self:
        kept = np.any(active.reshape(len(self.variants), -1), axis=1)
        return replace(self, variants=tuple(compress(self.variants, kept)))
