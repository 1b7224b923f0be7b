"""Which terms a table gets, before any search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnb.inference.blocks import Block, batches
from bayesnb.inference.model import Model, exact_block
from bayesnb.inference.specification import Group
from bayesnb.inference.weights.coding import COARSE, LEVELS, Coding, View
from bayesnb.inference.weights.covariances import Covariances
from bayesnb.inference.weights.documents import Documents
from bayesnb.inference.weights.histograms import Cells, Histograms
from bayesnb.inference.weights.sample import Sample
from bayesnb.inference.weights.sources import Columns, Source, block_evidence, damped
from bayesnb.inputs.labels import Labels

MOST_APART = 256  # columns with weights and added terms of their own


def fitted_blocks(groups: Sequence[Group], statistics: Sequence[Any]) -> tuple[Block, ...]:
    """Exact blocks. In a wide table, the strengths of default priors are fixed.

    A strength that is tuned to one column remembers a little of every label, even of a row that
    is left out. Over thousands of columns, those traces would pass for a signal.
    """
    wide = sum(len(group.terms) for group in groups) > MOST_APART
    return tuple(
        exact_block(replace(group, family=group.family._untuned()) if wide else group, stats)
        for group, stats in zip(groups, statistics, strict=True)
    )


def own_sources(model: Model, sample: Sample) -> list[Columns]:
    """One for each block. In a wide table, only columns that stand out from chance are apart."""
    used = np.concatenate([np.empty(0, bool), *(block.used for block in model.blocks)])
    if used.sum() > MOST_APART:
        z = np.concatenate([_score_test(block, sample) for block in model.blocks]).round(6)
        best = np.argsort(np.argsort(-z, kind="stable")) < MOST_APART
        used = best & (z > np.sqrt(2 * np.log(used.sum())))  # about the most that noise reaches
    masks = np.split(used, np.cumsum([len(block.used) for block in model.blocks]))
    return [
        Columns(block, block.used if block.family.joint else apart, f"block {number}")
        for number, (block, apart) in enumerate(zip(model.blocks, masks, strict=False))
    ]


def _score_test(block: Block, sample: Sample) -> np.ndarray:
    """For each term, the z statistic of a weight on it alone."""
    share = sample.y.count / sample.y.count.sum()
    score, information = np.zeros((2, len(block.used)))
    for rows in batches(len(sample.table), len(block.used) * len(share)):
        y = sample.y.rows(rows)
        evidence = damped(block_evidence(block, block.encode(sample.table.rows(rows)), y))
        evidence -= (evidence @ share)[..., None]
        score += y.weights @ evidence[np.arange(len(evidence)), :, y.codes]
        information += y.weights @ (evidence**2 @ share)
    return score / np.sqrt(information + 1e-12)


def coding_for(own: list[Columns], sample: Sample) -> Coding:
    """Of the columns that are apart."""
    columns: dict[str, list[int]] = {"number": [], "category": []}
    documents = []
    for source in (source for source in own if source.apart.any()):
        block = source.block
        if block.family._counts_words:
            documents.append(Group(block.family, block.columns, block.names))
        elif block.family.reads in columns:
            apart = np.broadcast_to(source.apart, len(block.columns))
            columns[block.family.reads] += np.asarray(block.columns)[apart].tolist()
    numbers, categories = (sorted(found[:MOST_APART]) for found in columns.values())
    return Coding.of(numbers, documents, categories, sample.table, sample.y)


def added_sources(
    own: list[Columns], cells: Cells, view: View, y: Labels, dependence: bool
) -> Iterator[Source]:
    """Other readings of the same columns. Without `dependence`, each term reads only one."""
    for source in own:
        block = source.block
        if block.family._counts_words and block.used.any():
            yield from Documents.around(block, view, y, pairs=dependence)
        elif not dependence and (linear := block.family._linear()):
            shared = exact_block(Group(linear, block.columns, block.names), block.stats)
            yield replace(source, block=shared, pool="linear", suffix=" (shared variance)")
    if y.count.max() < 2:  # no row has a classmate to be predicted from
        return
    if dependence and len(view.coding.numbers):
        yield from (Covariances.of(scale, view, y) for scale in ("values", "ranks"))
    binned = [at for at, factor in enumerate(cells.factors) if factor.style not in (COARSE, LEVELS)]
    if binned:
        yield Histograms.of(cells, [((at,), False) for at in binned])
