"""The figures of ``gb.pl``, as data that a page can hold."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from matplotlib import style
from matplotlib.figure import Figure

from gmnbio import pl
from gmnbio.ordered import Ordered
from gmnbio.pl.style import STYLE

# Text is left to the browser, which has fonts for every script; the salt makes the ids repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "gmnbio"}
# Lines and text are vectors. Clouds of dots are a picture within them, fine enough to print.
_DPI = 300


def panels(result: Ordered, metrics: Mapping[str, Any]) -> dict[str, str]:
    """The address of each figure that suits this order, by name."""
    adata, key = result.adata, result.key
    drawn = {
        "branches": figure(pl.branches, adata, key=key),
        "intervals": figure(pl.intervals, adata, key=key, size=(5, 3.2)),
    }
    if len(result.info.get("lineages", ())) > 1:
        size = (5, max(3.8, 1 + 0.16 * len(result.info["lineages"])))
        drawn |= {name: figure(getattr(pl, name), adata, key=key, size=size) for name in ("tree", "fates")}
    # The network is what gives the velocity. The training of any other tells the reader nothing.
    has_network = f"{key}_velocity" in adata.obsm
    if has_network and len(result.placed) > 2:
        drawn["flow"] = figure(pl.flow, adata, key=key)
    if len(result.info["loss"]) and (has_network or result.params["method"] != "consensus"):
        drawn["loss"] = figure(pl.loss, adata, key=key, size=(5, 3.2))
    if metrics["scores"]:
        period, bars = metrics["period"], len(metrics["scores"]) + len(metrics["runs"])
        drawn["truth"] = figure(pl.truth, adata, metrics["truth"], period=period, key=key)
        drawn["scores"] = figure(pl.scores, metrics, size=(5, 1.2 + 0.4 * bars))
    if result.kind == "spectra" and adata.X is not None:
        drawn["spectra"] = figure(pl.spectra, adata, n=16, key=key)
    return drawn


def figure(draw: Callable[..., Any], *data: Any, size: tuple[float, float] = (5, 3.8), **options: Any) -> str:
    """The data address of a figure, as an SVG."""
    with style.context(["default", STYLE, _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        page = Figure(size, layout="constrained")
        draw(*data, ax=page.add_subplot(), **options)
        svg = io.StringIO()
        page.savefig(svg, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": None, "Type": None})
    return "data:image/svg+xml;charset=utf-8," + quote(svg.getvalue(), " /+=:;,()", errors="replace")
