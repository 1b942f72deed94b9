"""The figures of ``gb.pl`` and small images, as data that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import STYLE
from gmnbio.pl._samples import thumbnails

# Text is left to the browser, which has fonts for every script; the salt makes the ids repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "gmnbio"}


def figure(
    draw: Callable[..., Any],
    *data: Any,
    size: tuple[float, float] = (5, 3.8),
    hover: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """A figure's address; with ``hover`` also where its dots lie, in thousandths from the top left."""
    with style.context(["default", STYLE, _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        page = Figure(size, layout="constrained")
        ax = draw(*data, ax=page.add_subplot(), **options)
        svg = io.BytesIO()
        page.savefig(svg, format="svg", dpi=170, metadata={"Date": None, "Creator": None, "Type": None})
    places = []
    if hover:
        dots = np.ma.filled(ax.collections[0].get_offsets(), np.nan)
        across, up = (ax.transData - page.transFigure).transform(dots).T
        places = (
            np.nan_to_num(1000 * np.column_stack([across, 1 - up]), nan=-1000).round().astype(int).tolist()
        )
    return {"src": _address("image/svg+xml", svg), "places": places}


def frames(result: Ordered, rows: np.ndarray) -> list[str]:
    """The address of a thumbnail for each of ``rows``."""
    addresses = []
    for picture in thumbnails(result, rows):
        webp = io.BytesIO()
        picture.save(webp, "webp", quality=85)
        addresses.append(_address("image/webp", webp))
    return addresses


def _address(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"
