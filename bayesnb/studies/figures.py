"""Turn plots into pictures that a page can embed."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

# Text stays text, so that the browser's fonts can show column names in any script.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesnb",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.edgecolor": "#9ca3af",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
}


class Picture(NamedTuple):
    source: str
    description: str


def picture(
    draw: Callable[..., Any], size: tuple[float, float], title: str | None = None
) -> Picture:
    """What `draw(ax=...)` draws, as an SVG data address; pyplot's figures are left alone."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figure = Figure(size, layout="constrained")
        ax = figure.subplots()
        draw(ax=ax)
        if title is not None:
            ax.set_title(title)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(source, f"{ax.get_title()}: {ax.get_xlabel()}")
