"""Leaving out each row: exactly where a block is conjugate, else by importance sampling."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesnb.inference import bridge
from bayesnb.inference.blocks import Block, ExactBlock, SampledBlock, batches
from bayesnb.inference.model import Model, exact_block
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.notices import notify


def loo_logits(model: Model, table: Table, y: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log joint density with each class, and its Pareto k (zero where exact)."""
    if not np.allclose(y.count, model.count):
        raise ValueError(
            f"these rows have the class counts {y.count.tolist()}, but the model was fitted on "
            f"{model.count.tolist()}; pass the training rows, with their sample_weight"
        )
    blocks = [_closed_form(block) for block in model.blocks if block.used.any()]
    logits, pareto_k = model.class_prior.log_loo(model.count, y), np.zeros(len(table))
    for block in blocks:
        if isinstance(block, ExactBlock):
            for rows in batches(len(table), len(block.used) * len(model.classes)):
                logits[rows] += block.loo_evidence(table.rows(rows), y.rows(rows)).sum(axis=1)
    if sampled := [block for block in blocks if isinstance(block, SampledBlock)]:
        terms = sum(len(block.used) for block in sampled)
        size = terms * model.chains.chains * model.chains.draws * len(model.classes)
        for rows in batches(len(table), size // 4):
            evidence, pareto_k[rows] = _reweighted(sampled, table.rows(rows), y.rows(rows))
            logits[rows] += evidence
        if doubtful := int((pareto_k > 0.7).sum()):
            notify(
                f"leave-one-out is unreliable for {doubtful} of {len(table)} rows, whose Pareto k "
                "is above 0.7; cross-validate with bnb.study to be sure"
            )
    return logits, pareto_k


def _closed_form(block: Block) -> Block:
    """A conjugate block needs no importance sampling, even if NUTS sampled it."""
    if isinstance(block, SampledBlock) and block.family.conjugate and block.prior is not None:
        return exact_block(block, block.stats)
    return block


def _reweighted(blocks: list[SampledBlock], table: Table, y: Labels) -> tuple[Any, np.ndarray]:
    # Vehtari, Gelman and Gabry (2017).
    by_block = [block.evidence_under(block.flat, block.encode(table)) for block in blocks]
    evidence = np.concatenate(by_block, axis=1)
    own = evidence[np.arange(len(table)), :, :, y.codes].sum(axis=1) * y.left_out[:, None]
    log_weights, pareto_k = np.full(own.shape, -np.log(own.shape[1])), np.zeros(len(own))
    if (matters := np.ptp(own, axis=1) > 0).any():
        log_weights[matters], pareto_k[matters] = bridge.smoothed_log_weights(own[matters])
    return logsumexp(evidence + log_weights[:, None, :, None], axis=2).sum(axis=1), pareto_k
