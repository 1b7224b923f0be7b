"""A model whose evidence is weighted, and the posterior of its weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesnb.inference.blocks import batches, thinned
from bayesnb.inference.model import PRIOR_TERM, Model
from bayesnb.inference.weights.coding import Coding, View
from bayesnb.inference.weights.held_out import HeldOut
from bayesnb.inference.weights.sources import Sampler, Source
from bayesnb.inputs.table import Table
from bayesnb.records import Record

_PARAMETER_DRAWS = 48


@dataclass(frozen=True, eq=False)
class Coefficients(Record):
    """The weights and then the biases: the `centre` that predicts, and the posterior around it.

    That is normal with covariance `root @ root.T`, or `draws` of shape (chains, draws, size).
    """

    centre: np.ndarray
    root: np.ndarray | None = None
    draws: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class WeightedModel(Model):
    """`blocks` are the user's own. The first of `sources` read them, one each."""

    coding: Coding
    sources: tuple[Source, ...]
    coefficients: Coefficients
    held_out: HeldOut | None = None

    def __post_init__(self) -> None:
        # Fill every cache now, so that prediction changes nothing.
        for record in (self, self.coding, *self.sources):
            for name, member in vars(type(record)).items():
                if isinstance(member, cached_property):
                    getattr(record, name)

    @property
    def terms(self) -> list[Any]:
        return [PRIOR_TERM, *(part for source in self.sources for part in source.parts)]

    @property
    def weighted_terms(self) -> list[str]:
        return [term for source in self.sources for term in source.terms]

    @cached_property
    def _weights(self) -> list[np.ndarray]:
        """Source by source, and then the biases."""
        ends = np.cumsum([len(source.terms) for source in self.sources], dtype=int)
        return np.split(self.coefficients.centre, ends)

    @cached_property
    def _width(self) -> int:
        return len(self.terms) * len(self.classes)

    def _views(self, table: Table, depth: int = 1) -> Iterator[View]:
        pieces = batches(max(len(table), 1), self._width * depth)
        return (View(self.coding, table.rows(rows)) for rows in pieces)

    def logits(self, table: Table) -> np.ndarray:
        return np.concatenate([self._explain(view).sum(axis=1) for view in self._views(table)])

    def explain(self, table: Table) -> np.ndarray:
        return self._explain(View(self.coding, table))

    def _explain(self, view: View) -> np.ndarray:
        *weights, bias = self._weights
        parts = [np.tile(bias, (len(view.table), 1, 1))]
        parts += [source.explain(view, w) for source, w in zip(self.sources, weights, strict=True)]
        explained = np.hstack(parts) * view.usable(self.blocks)[:, None, None]
        explained[:, 0] += self.class_prior.log
        return explained

    def coefficient_draws(self, draws: int) -> np.ndarray:
        """Of shape (chains * draws, terms + classes)."""
        posterior, chains = self.coefficients, self.chains.chains
        if posterior.root is None:
            return thinned(np.asarray(posterior.draws), chains, draws)
        rng = np.random.default_rng(self.seed(len(self.blocks), 2))
        noise = rng.standard_normal((chains * draws, posterior.root.shape[1]))
        return posterior.centre + noise @ posterior.root.T

    def logits_by_draw(self, draws: int) -> Callable[[Table], np.ndarray]:
        """The doubt in the weights, plus that in the parameters at the central weights.

        A term's variance counts `weight` times, not its square: copies of a column err together,
        though they are drawn apart. Parameter draws are costly, so a few serve in turn, each with
        both signs of its departure from their mean.
        """
        few = min(_PARAMETER_DRAWS, self.chains.draws)
        samplers = [source.sampler(few, self.seed(at, 3)) for at, source in enumerate(self.sources)]
        with np.errstate(divide="ignore"):
            without_evidence = np.log(self.class_prob_draws(draws))
        return partial(
            self._by_draw, self.coefficient_draws(draws), samplers, few, without_evidence
        )

    def _by_draw(
        self,
        coefficients: np.ndarray,
        samplers: Sequence[Sampler],
        few: int,
        without_evidence: np.ndarray,
        table: Table,
    ) -> np.ndarray:
        classes, pieces = len(self.classes), []
        weight, bias = coefficients[:, :-classes], coefficients[:, -classes:]
        for view in self._views(table, few):
            rows = len(view.table)
            evidence = [np.empty((rows, 0, classes)), *(s.evidence(view) for s in self.sources)]
            varied = np.zeros((rows, few, classes))
            for sampler, central in zip(samplers, self._weights, strict=False):
                if central.any():
                    varied += np.einsum("ntdk,t->ndk", sampler(view), np.sqrt(central.clip(0)))
            varied -= varied.mean(axis=1, keepdims=True)
            logits = weight @ np.hstack(evidence) + (bias + self.class_prior.log)
            logits += np.hstack([varied, -varied])[:, np.arange(len(bias)) % (2 * few)]
            logits[~view.usable(self.blocks)] = without_evidence
            pieces.append(logits)
        return np.concatenate(pieces)
