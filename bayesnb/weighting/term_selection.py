"""Which terms a table gets, before any search."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from bayesnb.inputs.labels import Labels
from bayesnb.model.blocks import Block, batches
from bayesnb.model.fitted import Model, exact_block
from bayesnb.model.specification import BlockSpec, Specification
from bayesnb.weighting.settings import SETTINGS
from bayesnb.weighting.subsample import Sample
from bayesnb.weighting.terms.base import TermGroup, block_evidence, damped
from bayesnb.weighting.terms.columns import ColumnTerms
from bayesnb.weighting.terms.contingency import ContingencyTables, ContingencyTerms
from bayesnb.weighting.terms.derived_features import (
    FITTED,
    BinnedFeature,
    DerivedFeatures,
    Discretizer,
)
from bayesnb.weighting.terms.multivariate import MultivariateTerms
from bayesnb.weighting.terms.nested import NestedTerms
from bayesnb.weighting.terms.settings import TERM_SETTINGS
from bayesnb.weighting.terms.smooth import SmoothTerms, left_out_fit
from bayesnb.weighting.terms.text import TextTerms


def fitted_blocks(
    groups: Sequence[BlockSpec], statistics: Sequence[Any], specification: Specification
) -> tuple[Block, ...]:
    """Exact blocks. In a wide table, the strengths of default priors are fixed.

    A strength that is tuned to one column remembers a little of every label, even of a row that
    is left out. Over thousands of columns, those traces would pass for a signal.
    """
    wide = sum(len(group.terms) for group in specification.groups) > SETTINGS.max_columns
    return tuple(
        exact_block(
            BlockSpec(group.family.with_fixed_prior(), group.columns, group.names)
            if wide
            else group,
            stats,
        )
        for group, stats in zip(groups, statistics, strict=True)
    )


def column_terms(model: Model, sample: Sample) -> list[ColumnTerms]:
    """One for each block. In a wide table, a column must stand out from chance to get a weight."""
    blocks = [block for block in model.blocks if not block.holds_sites]
    used = np.concatenate([np.empty(0, bool), *(block.used for block in blocks)])
    if used.sum() > SETTINGS.max_columns:
        z = np.concatenate([_score_test(block, sample) for block in blocks]).round(6)
        best = np.argsort(np.argsort(-z, kind="stable")) < SETTINGS.max_columns
        used = best & (z > np.sqrt(2 * np.log(used.sum())))  # about the most that noise reaches
    masks = np.split(used, np.cumsum([len(block.used) for block in blocks]))
    return [
        ColumnTerms(
            block, block.used if block.family.joint else mask, f"block {number}", "", SETTINGS.knee
        )
        for number, (block, mask) in enumerate(zip(blocks, masks, strict=False))
    ]


def _score_test(block: Block, sample: Sample) -> np.ndarray:
    """For each term, the z statistic of a weight on it alone."""
    share = sample.y.count / sample.y.count.sum()
    score, information = np.zeros((2, len(block.used)))
    for rows in batches(len(sample.table), len(block.used) * len(share)):
        y = sample.y.rows(rows)
        evidence = damped(
            block_evidence(block, block.encode(sample.table.rows(rows)), y), SETTINGS.knee
        )
        evidence -= (evidence @ share)[..., None]
        score += y.weights @ evidence[np.arange(len(evidence)), :, y.codes]
        information += y.weights @ (evidence**2 @ share)
    return score / np.sqrt(information + 1e-12)


def discretizer_for(own: list[ColumnTerms], sample: Sample) -> Discretizer:
    """Of the columns that have a weight of their own."""
    columns: dict[str, list[int]] = {"number": [], "category": []}
    documents = []
    for group in (group for group in own if group.has_own_weight.any()):
        block = group.block
        if block.holds_documents:
            documents.append(BlockSpec(block.family, block.columns, block.names))
        elif block.family.input_kind in columns:
            has_own_weight = np.broadcast_to(group.has_own_weight, len(block.columns))
            columns[block.family.input_kind] += np.asarray(block.columns)[has_own_weight].tolist()
    numbers, categories = (sorted(found[: SETTINGS.max_columns]) for found in columns.values())
    return Discretizer.of(numbers, documents, categories, sample.table, sample.y)


def added_terms(
    own: list[ColumnTerms],
    tables: ContingencyTables,
    derived: DerivedFeatures,
    y: Labels,
    dependence: bool,
    names: list[str],
) -> Iterator[TermGroup]:
    """Other readings of the same columns. Without `dependence`, each term reads only one."""
    for group in own:
        yield from _variant_terms(group, derived, y, dependence)
    if y.count.max() < 2:  # no row has a classmate to be predicted from
        return
    if dependence and len(derived.discretizer.numbers):
        yield from (MultivariateTerms.of(scale, derived, y) for scale in ("values", "ranks"))
    if (smooth := SmoothTerms.of(derived, y, names)).curves:
        yield smooth
    steps = [at for at, feature in enumerate(tables.features) if _has_steps(feature, smooth)]
    if steps:
        yield ContingencyTerms.of(tables, [((at,), False) for at in steps])


def nested_terms(derived: DerivedFeatures, y: Labels) -> list[TermGroup]:
    several = (derived.discretizer.sizes > 1).sum() > 1
    return [NestedTerms.of(derived, y)] if several and y.count.max() >= 2 else []


def _has_steps(feature: BinnedFeature, smooth: SmoothTerms) -> bool:
    """Whether a number's fitted bins predict better than its smooth curves, after the price of
    choosing their cuts."""
    if feature.style != FITTED:
        return False
    pairs = zip(smooth.curves, smooth.stats.by_column, strict=True)
    own = [(curve, count) for curve, count in pairs if curve.column == feature.column]
    count, level = own[0][1], feature.level[:-1]
    binned = (level[:, None] == level) @ count.T
    best = max(left_out_fit(curve.smoothed(count), count).sum() for curve, _ in own)
    return (left_out_fit(binned, count).sum() - best) / 2 > TERM_SETTINGS.cut_penalty * (
        feature.size - 1
    )


def _variant_terms(
    own: ColumnTerms, derived: DerivedFeatures, y: Labels, dependence: bool
) -> Iterator[TermGroup]:
    """The terms that a block's family offers."""
    block = own.block
    offered = block.family.evidence_variants(block.stats, dependence)
    for other, variants in groupby(offered, lambda variant: variant.statistics_of):
        if block.holds_documents:
            terms = TextTerms.of(block, list(variants), derived, y)
            if np.any(terms.spec.family.informative(terms.stats)):
                yield terms
            continue
        stats = other.statistics(derived.table.columns(block.columns), y) if other else block.stats
        for suffix, family, _ in variants:
            fitted = exact_block(BlockSpec(family, block.columns, block.names), stats)
            alike = family.joint == block.family.joint
            mask = own.has_own_weight & fitted.used if alike else fitted.used
            yield ColumnTerms(fitted, mask, suffix, suffix, SETTINGS.knee)
