"""The ArviZ groups behind predictive checks and prior sensitivity, with rows as observations."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayesnb.families import Parameters
from bayesnb.inference import compat
from bayesnb.inference.coords import NamedBlock, as_declared, coordinates, named_blocks
from bayesnb.inference.draws import labelled, posterior_groups
from bayesnb.inference.simulation import prior_draws
from bayesnb.inputs.labels import Labels
from bayesnb.inputs.table import Table
from bayesnb.limits import require_room
from bayesnb.model.blocks import batches, draws_as_classes
from bayesnb.model.fitted import Model
from bayesnb.model.streams import Stream, stream_rng

REPLICATES = 200


def check_groups(model: Model, table: Table, y: Labels) -> dict[str, xr.Dataset]:
    chains, draws = model.chains.chains, model.chains.draws
    named = named_blocks(model)
    data = {each.number: each.block.encode(table) for each in named}
    shown = [each for each in named if not sparse.issparse(data[each.number])]
    width = max([chains * draws, *(REPLICATES * len(each.block.names) for each in shown)])
    require_room(len(table) * width, f"checking {len(table):,} rows", "pass a sample of the rows")

    groups, coords = posterior_groups(model), coordinates(model, named)
    rng = stream_rng(model, Stream.PREDICTIVE_CHECKS)
    class_prob = model.class_prob_draws(draws)
    params = {each.number: model.block_draws(each.number, draws) for each in named}
    prior_class_prob, prior_params = prior_draws(model, REPLICATES, rng)

    joint = np.log(class_prob[:, y.codes])
    for each in named:
        joint += _own_log_likelihood(each, params[each.number], data[each.number], y)
    prior = {"class_prob": (("label",), prior_class_prob)} | {
        each.scope[name]: (each.scope.dims(name), as_declared(values, each.scope.dims(name)))
        for each in named
        for name, values in prior_params[each.number].items()
    }
    observed = {"y": (("obs",), y.codes[None])} | {
        each.scope["x"]: (each.scope.dims("x"), _plottable(each, data[each.number])[None])
        for each in shown
    }
    spaced = np.linspace(0, len(class_prob) - 1, min(REPLICATES, len(class_prob))).astype(int)
    kept = {number: {k: v[spaced] for k, v in drawn.items()} for number, drawn in params.items()}
    replicates = {
        "prior_predictive": _replicate(shown, prior_class_prob, prior_params, len(table), rng),
        "posterior_predictive": _replicate(shown, class_prob[spaced], kept, len(table), rng),
    }
    # Labels are replicated given the real rows, as a check of calibration needs them.
    logits = model.logits_by_draw(per_chain := -(-len(spaced) // chains))
    pieces = batches(len(table), chains * per_chain * len(model.classes))
    labels = np.hstack([draw_labels(logits(table.rows(rows)), rng) for rows in pieces])
    replicates["posterior_predictive"]["y"] = ("obs",), labels[: len(spaced)]
    return groups | {
        **{group: labelled(variables, coords, 1) for group, variables in replicates.items()},
        "prior": labelled(prior, coords, 1),
        "observed_data": labelled(observed, coords, 1).isel(chain=0, draw=0, drop=True),
        "log_likelihood": labelled({"joint": (("obs",), joint * y.weights)}, coords, chains),
        "log_prior": _log_prior(model, named, class_prob, params),
    }


def draw_labels(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From logits of shape (rows, draws, classes) to codes of shape (draws, rows)."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=2).T


def _own_log_likelihood(each: NamedBlock, draws: Parameters, data: Any, y: Labels) -> np.ndarray:
    """Each row's log likelihood under its own class, of shape (draws, rows)."""
    out = np.empty((len(next(iter(draws.values()))), len(y.codes)))
    for k in np.unique(y.codes):
        rows = np.flatnonzero(y.codes == k)
        for batch in batches(len(out), len(rows) * len(each.block.used)):
            own = {name: values[batch, k : k + 1] for name, values in draws.items()}
            out[batch, rows] = each.block.evidence_under(own, data[rows]).sum(axis=(1, 3)).T
    return out


def _replicate(
    shown: list[NamedBlock],
    class_prob: np.ndarray,
    params: Any,
    rows: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """A data set, labels included, from each draw."""
    size, classes = class_prob.shape
    codes = np.array([rng.choice(classes, rows, p=p) for p in class_prob])
    variables: dict[str, Any] = {"y": (("obs",), codes)}
    among_draws = (codes + classes * np.arange(size)[:, None]).ravel()
    for each in shown:
        block = each.block
        data = block.family.simulate(
            block.stats, draws_as_classes(params[each.number]), among_draws, rng
        )
        variables[each.scope["x"]] = (
            each.scope.dims("x"),
            _plottable(each, data).reshape(size, rows, -1),
        )
    return variables


def _plottable(each: NamedBlock, data: np.ndarray) -> np.ndarray:
    """Numbers as they are; levels and bins numbered from 0 within each column, -1 if missing."""
    starts = getattr(each.block.stats, "starts", None)
    return data if starts is None else np.maximum(data - starts, -1)


def _log_prior(
    model: Model, named: list[NamedBlock], class_prob: np.ndarray, params: dict[int, Parameters]
) -> xr.Dataset:
    variables: dict[str, Any] = {}
    if model.class_prior.alpha is not None:
        variables["class_prob"] = (), np.log(class_prob) @ (model.class_prior.alpha - 1)
    sampled = []
    for each in named:
        family: Any = each.block.family
        if getattr(each.block, "prior", None) is None:
            continue  # the user's own draws, from a prior that is not known here
        if family.conjugate:
            name = "_".join(each.scope[name] for name in family.dims)
            variables[name] = (), family.log_prior(each.prior, params[each.number])
        else:
            sampled.append(each)
    dataset = labelled(variables, {}, model.chains.chains)
    if sampled and model.chains.trace:
        from bayesnb.inference.pymc_model import prior_model

        free = model.chains.trace["posterior"]
        dataset = dataset.merge(compat.log_prior(prior_model(model, sampled), free))
    return dataset
