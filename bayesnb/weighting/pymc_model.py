"""The posterior of the weights in PyMC's and ArviZ's terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import xarray as xr

from bayesnb.families import Scope
from bayesnb.inference import compat
from bayesnb.inference.coords import NamedBlock, coordinates, named_blocks
from bayesnb.inference.draws import labelled, posterior_groups
from bayesnb.inference.nuts import draws_of, run_nuts, with_block_draws
from bayesnb.inference.predictive_checks import REPLICATES, draw_labels
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.limits import require_room
from bayesnb.model.blocks import batches
from bayesnb.model.fitted import softmax
from bayesnb.model.streams import Stream, stream_rng, stream_seed
from bayesnb.weighting.model import Coefficients, WeightedModel
from bayesnb.weighting.regression import Regression
from bayesnb.weighting.settings import SETTINGS
from bayesnb.weighting.sites import SiteOffsets
from bayesnb.weighting.terms.prior import weight_prior
from bayesnb.weighting.truncated_normal import truncated_normal

_MAX_DRAWN = 2**25  # numbers of one block in `idata_`


def pymc_model(model: WeightedModel, regression: Regression, table: Table, traced: bool) -> Any:
    """The labels given the evidence, with the prior that `Regression.loss` has.

    Unless they are `traced`, the logits have no name, which keeps them out of the sampler's memory.
    """
    import pymc as pm

    compat.allow_label_dimension()
    rate, precision = weight_prior(regression.priors)
    codes, counts, sites = regression.codes, regression.counts, _named_sites(model)
    coords = coordinates(model, sites) | _coordinates(model) | {"obs": np.arange(len(codes))}
    with pm.Model(coords=coords) as assembled:
        dims = ("obs", "term", "label")
        evidence = pm.Data("evidence", regression.evidence.transpose(2, 0, 1), dims=dims)
        weight = pm.Exponential("weight", rate, dims="term")
        pm.Potential("weight_pooling", -weight @ precision @ weight / 2)
        bias = pm.Normal("bias", 0, SETTINGS.bias_sd, dims="label")
        logit = (evidence * weight[:, None]).sum(axis=1) + bias + regression.log_prior
        for each in sites:
            params, at = (
                each.block.family.pymc_parameters(each.scope, each.prior),
                model.predictor(table).site.positions,
            )
            logit += params["site_intercept"] + params["site_effect"][at] * (at >= 0)[:, None]
            # Effects of a column that vary between sites are held at their means.
            logit += model.predictor(table).site.mean - cast(SiteOffsets, model.sites).mean[at]
        if traced:
            logit += pm.Data("offset", np.zeros((len(codes), len(model.classes))), dims=dims[::2])
            logit = pm.Deterministic("logit", logit, dims=dims[::2])
        labels = pm.Categorical("y", logit_p=logit, observed=codes, dims="obs")
        if not np.allclose(counts, 1):
            pm.Potential("row_weights", (counts - 1) @ pm.logp(labels, codes))
    return assembled


def _named_sites(model: WeightedModel) -> list[NamedBlock]:
    return [each for each in named_blocks(model) if each.block.holds_sites and model.sites]


def sampled(
    model: WeightedModel,
    regression: Regression,
    table: Table,
    sample_kwargs: Mapping[str, Any] | None,
) -> WeightedModel:
    """With the weights' posterior from NUTS."""
    trace = run_nuts(pymc_model(model, regression, table, False), model.chains, sample_kwargs)
    model = with_draws(model, trace.pop("posterior"))
    held = (model.chains.trace or {}) | trace
    return replace(model, chains=replace(model.chains, trace=held))


def with_draws(model: WeightedModel, posterior: xr.Dataset) -> WeightedModel:
    """With the weights and biases of `posterior`, whose means then predict."""
    coords, sites = _coordinates(model), _named_sites(model)
    if sites:
        posterior = _with_level_in_bias(posterior, sites[0].scope)
    weight = draws_of(posterior, "weight", {"term": coords["term"]})
    draws = np.dstack([weight, draws_of(posterior, "bias", {"label": coords["label"]})])
    chains = replace(model.chains, chains=draws.shape[0], draws=draws.shape[1], trace=None)
    coefficients = Coefficients(draws.mean(axis=(0, 1)), draws=draws)
    if model.sites and sites:
        own = posterior.drop_vars("class_prob", errors="ignore")
        blocks = with_block_draws(model, sites, own, [sites[0].prior]).blocks
        drawn = replace(model, blocks=blocks, chains=chains).block_draws(
            sites[0].number, chains.draws
        )
        offsets = model.sites.with_draws(drawn)
        model = replace(model, blocks=blocks, sites=offsets)
    return replace(model, coefficients=coefficients, chains=chains)


def _with_level_in_bias(posterior: xr.Dataset, scope: Scope) -> xr.Dataset:
    """The same logits in every draw, with all uncertainty about the average site in the bias.

    The labels fix only the sum of the bias and the sites' common level, and predictions take the
    two to be independent.
    """
    intercept, effect = scope["site_intercept"], scope["site_effect"]
    if not {"bias", intercept, effect} <= set(posterior):
        return posterior  # what is missing is reported when the draws are read
    by_site = set(posterior[effect].dims) - set(posterior[intercept].dims)
    level = posterior[intercept] + posterior[effect].mean(list(by_site))
    level -= level.mean(["chain", "draw"])
    moved = {"bias": posterior["bias"] + level, intercept: posterior[intercept] - level}
    return posterior.assign(moved)


def weighted_groups(model: WeightedModel) -> dict[str, xr.Dataset]:
    """As `posterior_groups`, with the weights first, and no block as large as a vocabulary."""
    draws = model.coefficient_draws(model.chains.draws).copy()
    small = tuple(
        block
        for block in model.blocks
        if block.holds_sites or block.size * len(draws) <= _MAX_DRAWN
    )
    groups = posterior_groups(replace(model, blocks=small))
    posterior = _labelled_coefficients(model, draws, model.chains.chains)
    return groups | {"posterior": posterior.assign(groups["posterior"].data_vars)}


def _labelled_coefficients(model: WeightedModel, draws: np.ndarray, chains: int) -> xr.Dataset:
    weight, bias = np.hsplit(draws, [-len(model.classes)])
    variables = {"weight": (("term",), weight), "bias": (("label",), bias)}
    return labelled({k: v for k, v in variables.items() if v[1].size}, _coordinates(model), chains)


def weighted_check_groups(
    model: WeightedModel, table: Table, y: Labels, regression: Regression, training: bool
) -> dict[str, xr.Dataset]:
    """The groups for checks of the labels. `training` rows have their leave-one-out evidence."""
    chains, draws, terms = model.chains.chains, model.chains.draws, len(regression.priors)
    require_room(len(table) * chains * draws, f"checking {len(table):,} rows", "pass fewer rows")
    rng, (rate, precision) = (
        stream_rng(model, Stream.PREDICTIVE_CHECKS),
        regression.prior,
    )
    seed = tuple(stream_seed(model, Stream.WEIGHT_PRIOR_DRAWS))
    prior = truncated_normal(0 * rate, precision, rate, terms, REPLICATES, seed)
    posterior, of_new_rows = model.coefficient_draws(draws), model.logits_by_draw(draws)
    deviations = posterior - posterior.mean(axis=0)

    def under(coefficients: np.ndarray, rows: slice) -> np.ndarray:
        logits = np.einsum("tkn,dt->ndk", regression.evidence[..., rows], coefficients[:, :terms])
        offset = 0 if regression.offset is None else regression.offset.T[rows, None]
        return logits + coefficients[:, terms:] + model.class_prior.log + offset

    found, spaced = (
        [],
        np.linspace(0, len(posterior) - 1, min(5 * REPLICATES, len(posterior))).astype(int),
    )
    for rows in batches(len(table), len(posterior) * len(model.classes)):
        logits = (
            under(model.coefficients.centre + deviations, rows)
            if training
            else of_new_rows(table.rows(rows))
        )
        own = softmax(logits, log=True)[np.arange(len(logits)), :, y.codes[rows]].T
        found.append(
            (
                own * regression.counts[rows],
                draw_labels(logits[:, spaced], rng),
                draw_labels(under(prior, rows), rng),
            )
        )
    log_likelihood, replicates, from_prior = map(np.hstack, zip(*found, strict=True))
    log_prior = -((rate + posterior @ precision / 2) * posterior).sum(axis=1)
    return weighted_groups(model) | {
        "prior": _labelled_coefficients(model, prior, 1),
        "prior_predictive": labelled({"y": (("obs",), from_prior)}, {}, 1),
        "posterior_predictive": labelled({"y": (("obs",), replicates)}, {}, 1),
        "observed_data": xr.Dataset({"y": ("obs", y.codes)}, {"obs": range(len(table))}),
        "log_likelihood": labelled({"y": (("obs",), log_likelihood)}, {}, chains),
        "log_prior": labelled({"weight_bias": ((), log_prior)}, {}, chains),
    }


def _coordinates(model: WeightedModel) -> dict[str, np.ndarray]:
    return {"term": np.array(model.weighted_terms, object), "label": model.classes}
