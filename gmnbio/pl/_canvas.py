"""What all figures share: axes, saving and showing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gmnbio.errors import InputError
from gmnbio.io import atomic
from gmnbio.pl.style import STYLE

Save = str | PathLike[str] | None


@contextmanager
def canvas(
    ax: Axes | None, show: bool | None, save: Save, size: tuple[float, float] = (5, 3.8)
) -> Iterator[Axes]:
    """Yield axes to draw on in the house style, then save and show their figure."""
    if show is None:
        show = ax is None and save is None
    if save is not None and Path(save).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot write {save}; end its name with a format such as .pdf, .svg or .png.")
    with mpl.rc_context(STYLE):
        if ax is None:
            # pyplot keeps each of its figures until it is closed, so one that is only saved stays out of it.
            new_figure = Figure if save is not None and not show else pyplot.figure
            ax = new_figure(figsize=size, layout="constrained").add_subplot()
        yield ax
        if save is not None:
            with atomic(save) as partial:
                # Tight, since a legend beside the axes lies outside a figure that has no layout engine.
                ax.figure.figure.savefig(partial, dpi=300, bbox_inches="tight")
    if show:
        pyplot.show()


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **colour: Any) -> Any:
    """Scatter with a dot size that suits the number of samples."""
    return ax.scatter(x, y, s=np.clip(9000 / len(x), 2.5, 30), linewidths=0, rasterized=True, **colour)


def shaded_dots(ax: Axes, points: np.ndarray, name: str, **colour: Any) -> None:
    """Dots on a scale of colours, with its bar beside them."""
    ax.figure.colorbar(dots(ax, *points.T, **colour), ax=ax, label=name, shrink=0.8, aspect=28)


def legend_dots(colours: Iterable[str], size: float | None = None) -> list[Line2D]:
    return [Line2D([], [], marker="o", markersize=size, linestyle="", color=colour) for colour in colours]
