"""Draw a panel as SVG that is narrow enough for a phone, and whose text the browser sets.

Matplotlib's own font lacks most of the world's scripts, and a browser has fonts for them. So text
is written as text. Matplotlib must still leave room for it, and is given Latin letters of about the
same width to measure. This module imports matplotlib, so import it only once that is known to
exist.
"""

# Matplotlib's renderers have no type annotations.
# mypy: disable-error-code="no-untyped-call"

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure

from fastmetrics._plots.panels import Axes, legend_inches
from fastmetrics._plots.text import from_text, in_latin

# On a phone, a point of a figure this wide is about a pixel.
_WIDTH = 4.6  # inches
_POINTS_PER_INCH = 72
_DOTS_PER_INCH = 200  # of clouds of dots, which are drawn as images
_STYLE = {
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
    "font.size": 12,
    "xtick.labelsize": 11,
    "ytick.labelsize": 11,
    "xtick.major.pad": 6,  # The two axes' numbers would meet at the corner.
}


class Drawing(NamedTuple):
    """Holds an `<svg>` element, in which matplotlib has escaped all text, and its title."""

    title: str
    markup: str


class _Renderer(RendererSVG):
    """Writes SVG, and measures text in any script without a font for it."""

    def get_text_width_height_descent(
        self, s: str, prop: Any, ismath: Any
    ) -> tuple[float, float, float]:
        return super().get_text_width_height_descent(in_latin(s), prop, ismath)


class _Canvas(FigureCanvasBase):
    """Makes a figure's layout measure text with the renderer that will write it."""

    def __init__(self, figure: Figure, renderer: Any) -> None:
        super().__init__(figure)
        self._renderer = renderer

    def get_renderer(self) -> Any:
        return self._renderer


def draw_svg(draw: Callable[[Axes], None], *, height: float, salt: str) -> Drawing:
    """Return what `draw` puts on axes, in a figure of this `height` in inches besides its legend.

    The ids within the element follow from `salt`, which must differ for each drawing on a page.
    The title is kept apart, so that the browser can wrap it.
    """
    file = io.StringIO()
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": salt}]):
        figure = Figure(dpi=_POINTS_PER_INCH, layout="constrained")
        axes = figure.add_subplot()
        draw(axes)
        title = from_text(axes.get_title())
        axes.set_title("")
        height += legend_inches(axes)
        figure.set_size_inches(_WIDTH, height)

        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        vectors = _Renderer(*figure.bbox.size, file, image_dpi=_DOTS_PER_INCH, metadata=no_metadata)
        renderer: Any = MixedModeRenderer(figure, _WIDTH, height, _DOTS_PER_INCH, vectors)
        _Canvas(figure, renderer)
        figure.draw(renderer)
        renderer.finalize()
    document = file.getvalue()
    return Drawing(title, document[document.index("<svg") :])
