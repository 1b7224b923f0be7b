"""Columns whose rise must never lower the probability of one of two classes.

Such a column gets a block to itself, which no other term reads. Its evidence comes from the rising
curves of `terms.monotone` alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.families import Family, Gaussian, Ordinal
from bayesnb.inputs.labels import Labels, plain_label
from bayesnb.inputs.levels import Level, plain
from bayesnb.inputs.table import Table
from bayesnb.model.fitted import Model
from bayesnb.model.specification import BlockSpec, Specification
from bayesnb.notices import notify
from bayesnb.weighting.regression.state import FitState
from bayesnb.weighting.terms.derived_features import DerivedFeatures
from bayesnb.weighting.terms.monotone import Constraint, MonotoneTerms

# A z that the worst of some dozens of curves passes by chance once in several hundred fits.
_MONOTONE_CONTRADICTION = 3.7


def with_monotone_blocks(
    specification: Specification, monotone: Any, table: Table
) -> Specification:
    """Return the specification with a block for each column that the user's `monotone` names."""
    if monotone is None:
        return specification
    if not isinstance(monotone, Mapping):
        raise ValueError(
            f"monotone is {monotone!r}; give a dict from each column to the class that it makes "
            "more probable, such as {'debt': 'default'}"
        )
    groups = list(specification.groups)
    for name, position in zip(monotone, specification.schema.positions(monotone), strict=True):
        aligned = specification.align(table)
        holder = _holder(groups, position, name, aligned)
        levels = _ordered_levels(holder.family, aligned, position)
        family = Gaussian() if levels is None else Ordinal(levels=levels)
        stays = np.asarray(holder.columns) != position
        names = [each for each, kept in zip(holder.names, stays, strict=True) if kept]
        rest = [BlockSpec(holder.family, np.asarray(holder.columns)[stays], names)] if names else []
        place = groups.index(holder)
        groups[place : place + 1] = [*rest, BlockSpec(family, np.array([position]), [name])]
    return replace(specification, groups=tuple(groups))


def _holder(groups: list[BlockSpec], position: int, name: Any, table: Table) -> BlockSpec:
    """Return the block that reads a column, if the column can be made monotone."""
    holders = [group for group in groups if group.reads_values and position in group.columns]
    if not holders:
        raise ValueError(
            f"column {name!r} is monotone, but is left out of the model; give it the family "
            "Gaussian() in features=, or take it out of monotone="
        )
    family = holders[0].family
    is_number = family.input_kind == "number"
    is_coded = family.input_kind == "category" and table.column(position).dtype.kind in "biuf"
    if not (is_number or is_coded or _ordered_levels(family, table, position)):
        raise ValueError(
            f"column {name!r} is monotone, but {family!r} knows no order of its values; give it "
            "Ordinal(levels=...) in features=, or take it out of monotone="
        )
    if not family.separable and len(holders[0].columns) > 1:
        raise ValueError(
            f"column {name!r} is monotone, but {family!r} reads it jointly with others, which "
            "cannot promise that; take it out of that block in features="
        )
    return holders[0]


def _ordered_levels(family: Family, table: Table, position: int) -> tuple[Level, ...] | None:
    """Return a column's levels from the lowest up, if its family or its type declares that."""
    if family.input_kind != "category":
        return None
    dtype = table.column(position).dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return _declared_order(family) or tuple(map(plain, dtype.categories))
    return _declared_order(family)


def _declared_order(family: Family) -> tuple[Level, ...] | None:
    return getattr(family, "levels", None)


def constraints_of(
    monotone: Mapping[Any, Any] | None, specification: Specification, classes: np.ndarray
) -> tuple[Constraint, ...]:
    """Return the user's `monotone` by positions and codes."""
    if not monotone:
        return ()
    labels = classes.tolist()
    if len(labels) != 2:
        raise ValueError(
            f"monotone needs exactly two classes, but y has {len(labels)}: {labels[:20]}; merge "
            "them into two, or leave monotone= out"
        )
    spelled = {str(label): label for label in labels}  # as a file or a command line gives them
    constraints = []
    for name, column in zip(monotone, specification.schema.positions(monotone), strict=True):
        given = plain_label(monotone[name])
        label = spelled.get(given, given) if isinstance(given, str) else given
        if label not in labels:
            raise ValueError(
                f"monotone gives column {name!r} the label {given!r}, which is no class; name the "
                f"one of {labels} that a larger value makes more probable"
            )
        own = next(spec for spec in specification.value_groups if column in spec.columns)
        constraints.append(
            Constraint(int(column), labels.index(label), _declared_order(own.family))
        )
    return tuple(constraints)


def constraints_in(term_sets: Any) -> tuple[Constraint, ...]:
    """Return the constraints that some fitted groups of terms keep."""
    kept = (group for group in term_sets if isinstance(group, MonotoneTerms))
    return tuple(Constraint(group.column, group.favoured, group.levels) for group in kept)


def without_monotone_blocks(model: Model, constraints: tuple[Constraint, ...]) -> Model:
    """Return the model of the columns that any term may read."""
    columns = {constraint.column for constraint in constraints}
    free = (
        block for block in model.blocks if not (block.reads_values and block.columns[0] in columns)
    )
    return replace(model, blocks=tuple(free))


def notify_if_contradicted(
    state: FitState, derived: DerivedFeatures, y: Labels, classes: np.ndarray
) -> None:
    """Give a notice for each column with a curve that the labels would give a negative weight.

    The test is the score test of that weight. It ignores what the other terms could absorb, so it
    errs towards silence.
    """
    proba = np.exp(state.log_proba)
    residuals = state.regression.residuals(proba)
    variances = state.regression.counts * proba[0] * (1 - proba[0])
    for constraint in constraints_in(state.term_sets):
        favoured = constraint.favoured
        terms = MonotoneTerms.of(constraint, derived, y, dependence=False)
        curves = terms.evidence(derived)[..., favoured]
        curves -= variances @ curves / (variances.sum() + 1e-300)
        z = residuals[favoured] @ curves / np.sqrt(variances @ curves**2 + 1e-9)
        if z.min() < -_MONOTONE_CONTRADICTION:
            notify(
                "monotone-contradicted",
                f"monotone says that a larger {terms.name!r} never makes "
                f"{classes.tolist()[favoured]!r} less probable, but over some of its range these "
                "rows plainly show that it does; the model keeps to monotone, so check the "
                "direction, or take the column out of it",
                [terms.name],
            )
