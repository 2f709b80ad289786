"""The look that the report's pictures share, and their form in the page."""

import base64
import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Blue and orange stay apart under the common kinds of colour blindness.
CLEAN = "#2a78c5"
ATTACK = "#e0622b"
INK = "#1c2430"
MUTED = "#7b8694"


@dataclass
class Picture:
    title: str
    description: str
    """What it shows, for those who cannot see it."""
    address: str = ""
    """A data: address. As an image, an SVG runs no script and can be saved for a slide."""


@contextlib.contextmanager
def drawing(picture: Picture, width: float, height: float) -> Iterator[Axes]:
    """Yield axes, and put what was drawn on them into `picture`."""
    with matplotlib.rc_context(matplotlib.rcParamsDefault):  # The caller's style is ignored.
        matplotlib.rcParams.update(
            {
                "axes.edgecolor": "#c5ccd6",
                "axes.labelcolor": "#4a5564",
                "axes.spines.right": False,
                "axes.spines.top": False,
                "font.size": 9.5,
                "legend.frameon": False,
                "svg.hashsalt": "textattack-detect",
                "xtick.color": "#4a5564",
                "ytick.color": "#4a5564",
            }
        )
        figure, svg = Figure((width, height), layout="constrained"), io.BytesIO()
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    picture.address = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
