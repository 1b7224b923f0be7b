"""Figures of a fitted model in the user's own columns."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesnb.diagnostics.column_drift import drift_in_words
from bayesnb.inputs.labels import locate
from bayesnb.plots.style import (
    BLUE,
    GREY,
    RED,
    axes,
    label_classes,
    percent,
    printable,
    printable_classes,
)

_MAX_CLASSES = 5
_MAX_LEVELS = 15
_TICKS_PER_INCH = 2


def importance(model: Any, X: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw how far each column moves the predictions.

    Parameters
    ----------
    model : a fitted classifier of this package
    X : table of shape (rows, columns)
    top : int
        The most columns to show. Those that give no evidence are left out.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesnb as bnb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> importance(bnb.NaiveBayes().fit(X, y), X).get_yticklabels()[0].get_text()
    'petal length (cm)'
    """
    sizes = model.importance(X)
    shown = sizes.head(min(top, max((sizes > 0).sum(), 1)))
    ax = axes(ax, (6.4, 1.2 + 0.28 * len(shown)))
    bars = ax.barh(range(len(shown)), shown, color=BLUE)
    ax.bar_label(bars, fmt="{:,.2f}", padding=3, fontsize="small")
    ax.set_yticks(range(len(shown)), [printable(name, 36) for name in shown.index])
    ax.margins(x=0.12, y=0.02)
    ax.invert_yaxis()
    part = "" if len(shown) == len(sizes) else f" ({len(shown)} of {len(sizes):,})"
    ax.set(xlabel="Mean size of the evidence (log odds)", title=f"Importance of columns{part}")
    return ax


def drift(model: Any, X: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw how far each column of new rows is from training, and what has changed in it.

    Parameters
    ----------
    model : a fitted classifier of this package
    X : table of shape (rows, columns)
    top : int
        The most columns to show.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesnb as bnb
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> drift(bnb.NaiveBayes().fit(X, y), X.assign(ash=X["ash"] + 0.5)).get_title()
    'Drift since training: 1 of 13 columns'
    """
    report = drift_in_words(model, X)
    shown = report.head(top)
    ax = axes(ax, (7.2, 1.4 + 0.3 * len(shown)))
    distance = shown["distance"].fillna(0)
    bars = ax.barh(range(len(shown)), distance, color=np.where(shown["drifted"], RED, GREY))
    changes = [printable(change, 64) for change in shown["change"].where(shown["drifted"], "")]
    ax.bar_label(bars, changes, padding=4, fontsize="small")
    ax.set_yticks(range(len(shown)), [printable(name, 28) for name in shown.index])

    # The longest bar leaves room for its label.
    end = max(distance.max(), 0.05) * (3.2 if shown["drifted"].any() else 1.5)
    ticks = [tick for tick in MaxNLocator(6).tick_values(0, min(end, 1)) if tick <= min(end, 1)]
    ax.set(xticks=ticks, xlim=(0, end), ylim=(len(shown) - 0.4, -0.6))
    percent(ax.xaxis)
    ax.set_xlabel("Share of the rows that has moved")
    ax.set_title(f"Drift since training: {report['drifted'].sum():,} of {len(report):,} columns")
    handles = [
        Patch(color=RED, label="drifted"),
        Patch(color=GREY, label="small, or within chance"),
    ]
    ax.legend(handles=handles, loc="best", fontsize="small", edgecolor="none")
    return ax


def effect(
    model: Any,
    X: Any,
    column: Any,
    *,
    labels: Any = None,
    ci_prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the class probabilities move with one column, with credible bands.

    Parameters
    ----------
    model : a fitted classifier of this package
    X : table of shape (rows, columns)
        The rows to average over.
    column : name or position
    labels : sequence of classes, optional
        By default, the second of two classes, or else the five that move the most.
    ci_prob : float
        The probability of each band.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesnb as bnb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> len(effect(bnb.NaiveBayes().fit(X, y), X, "petal width (cm)").lines)
    3
    """
    curves = model.effect(X, column, ci_prob=ci_prob)
    classes = model.classes_
    if labels is not None:
        shown = locate(np.atleast_1d(labels), classes)
    elif len(classes) == 2:
        shown = np.array([1])
    else:
        shown = np.sort(np.argsort(-np.ptp(curves["mean"].values, axis=0))[:_MAX_CLASSES])
    name = printable_classes(classes, 20)[shown[0]]
    scale = f"Probability of {name}" if len(shown) == 1 else "Probability"
    scale += f", with {ci_prob:.0%} band" if "lower" in curves else ""
    levels = curves.attrs["kind"] == "category"
    height = 1.6 + min(curves.sizes["value"], _MAX_LEVELS) * (0.2 + 0.08 * len(shown))
    ax = axes(ax, (6.4, height if levels else 3.8))
    beside = {"ncols": 1, "loc": "upper left", "bbox_to_anchor": (1, 1)}
    palette = label_classes(ax, classes, shown, **beside) if len(shown) > 1 else {shown[0]: BLUE}
    ax.set_title(f"Effect of {printable(curves.attrs['column'], 36)}")
    if "part" in curves.coords:
        _draw_parts(ax, curves, palette, scale)
    elif levels:
        _draw_levels(ax, curves, palette, scale)
    else:
        _draw_curves(ax, curves, palette, scale)
    return ax


def _draw_parts(ax: Axes, curves: Any, palette: dict[int, Any], scale: str) -> None:
    """Draw the parts of an effect side by side, each in the same width."""
    parts = pd.unique(curves["part"].values)
    most_ticks = _TICKS_PER_INCH * ax.bbox.width / ax.figure.dpi
    ticks = []
    names = []
    for number, part in enumerate(parts):
        of_part = curves.isel(value=curves["part"].values == part)
        size = of_part.sizes["value"]
        x = number + 0.06 + 0.88 * (np.arange(size) + 0.5) / size
        for k, colour in palette.items():
            curve = of_part.isel(label=k)
            ax.plot(x, curve["mean"], color=colour, linewidth=2, marker="o", markersize=3)
            if "lower" in curve:
                band = curve["lower"], curve["upper"]
                ax.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
        if number:
            ax.axvline(number, color=GREY, linewidth=0.6)
        step = math.ceil(size * len(parts) / most_ticks)
        ticks += x[::step].tolist()
        names += of_part["value"].values[::step].tolist()
    ax.set_xticks(ticks, names, fontsize="small")
    ax.set(xlabel=", ".join(parts).capitalize(), ylabel=scale, xlim=(0, len(parts)))
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
    percent(ax.yaxis)


def _draw_curves(ax: Axes, curves: Any, palette: dict[int, Any], scale: str) -> None:
    x = curves["value"].values
    marker = "o" if curves.sizes["value"] <= 12 else ""
    for k, colour in palette.items():
        curve = curves.isel(label=k)
        ax.plot(x, curve["mean"], color=colour, linewidth=2, marker=marker, markersize=4)
        if "lower" in curve:
            alpha = 0.2 if len(palette) < 4 else 0.1
            ax.fill_between(
                x, curve["lower"], curve["upper"], color=colour, alpha=alpha, linewidth=0
            )
    # The values are quantiles, so these marks show where the rows lie.
    ax.vlines(x, 0, 0.025, color=GREY, linewidth=0.8, transform=ax.get_xaxis_transform())
    ax.set(xlabel=printable(curves.attrs["column"], 44), ylabel=scale)
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
    percent(ax.yaxis)


def _draw_levels(ax: Axes, curves: Any, palette: dict[int, Any], scale: str) -> None:
    common = np.sort(np.argsort(-curves["rows"].values, kind="stable")[:_MAX_LEVELS])
    shown = curves.isel(value=common)
    for place, (k, colour) in enumerate(palette.items()):
        curve = shown.isel(label=k)
        y = np.arange(len(common)) + 0.7 * ((place + 0.5) / len(palette) - 0.5)
        ax.plot(curve["mean"], y, "o", color=colour, markersize=5, clip_on=False)
        if "lower" in curve:
            ax.hlines(y, curve["lower"], curve["upper"], color=colour, alpha=0.6, linewidth=2)
    pairs = zip(shown["value"].values, shown["rows"].values, strict=True)
    ax.set_yticks(range(len(common)), [f"{printable(v, 22)} ({rows:,})" for v, rows in pairs])
    ylabel = "Level (rows)" if len(common) == curves.sizes["value"] else "Commonest levels (rows)"
    ax.set(xlabel=scale, ylabel=ylabel, ylim=(len(common) - 0.5, -0.5))
    ax.set_xlim(0, min(ax.get_xlim()[1], 1))
    percent(ax.xaxis)
