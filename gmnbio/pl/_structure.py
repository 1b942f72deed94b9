"""The samples in a plane, with the path that the order takes through them."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import patheffects
from matplotlib.axes import Axes

from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas, dots, legend_dots, shaded_dots
from gmnbio.pl.planes import plane_of
from gmnbio.pl.style import FAINT, INK, dotted_rows, label, lineage_colours, time_colours, time_label

N_WAYPOINTS, N_KNOTS = 160, 200
# The widths of smoothing that are tried, as shares of a line. The widest is taken that lies no farther from
# the samples than this many times what the closest does.
WIDTHS, TOLERANCE = np.geomspace(0.3, 0.01, 9), 1.12
LEGEND_ROWS = 14


def order(
    adata: AnnData,
    *,
    basis: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the samples coloured by pseudotime; a ring marks the start.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    basis
        An ``obsm`` key, with or without ``X_``. By default the two columns of a two-column catalog, such as
        a colour-magnitude diagram, and otherwise the two prepared components that change most along
        the order.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> ax = gb.pl.order(cells, show=False)
    """
    result = Ordered(adata, key)
    rows = dotted_rows(result)
    plane = plane_of(result, rows, basis)
    points = plane.points(result, rows)
    with canvas(ax, show, save) as ax:
        shaded_dots(ax, points, time_label(result), c=result.time[rows], **time_colours(result))
        start = points[np.argmin(result.time[rows])]
        ax.plot(*start, "o", markersize=11, markerfacecolor="none", markeredgecolor="#d1495b", mew=1.6)
        plane.set_axes(ax)
    return ax


def branches(
    adata: AnnData,
    *,
    basis: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the samples by branch, with an arrow along each lineage from where it parts.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    basis
        As in :func:`order`.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> ax = gb.pl.branches(cells, show=False)
    """
    result = Ordered(adata, key)
    rows = dotted_rows(result)
    branch, colours = pd.Categorical(result["branch"].iloc[rows]), lineage_colours(result)
    branch = branch.remove_unused_categories()
    # The last is for samples in no lineage.
    palette = np.array([*(colours.get(str(name), FAINT) for name in branch.categories), INK])
    plane = plane_of(result, rows, basis)
    points = plane.points(result, rows)
    with canvas(ax, show, save) as ax:
        dots(ax, *points.T, c=palette[branch.codes], alpha=0.6)
        for path in _paths(result, rows, points):
            _arrow(ax, path)
        if len(branch.categories) > 1:
            names = [label(name) for name in branch.categories]
            ax.legend(
                legend_dots(palette[:-1]),
                names,
                title="lineage",
                ncols=-(-len(names) // LEGEND_ROWS),
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                columnspacing=0.6,
                handletextpad=0,
            )
        plane.set_axes(ax)
    return ax


def _paths(result: Ordered, rows: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """A smooth line for each lineage, which leaves that of its parent at their fork."""
    table, time = result.info.get("lineages"), result.time[rows]
    backwards = result.ends_first
    whole: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    paths = []
    for name, inside in result.lineages().items():
        own = np.flatnonzero(inside[rows] & np.isfinite(points).all(axis=1))
        if len(own) < 2:
            continue
        own = own[np.argsort(time[own], kind="stable")]
        parent = "" if table is None else table.loc[name, "parent"]
        if table is not None and parent in whole:
            later = (time[own] >= table.loc[name, "fork"]) != backwards
            own = own[later] if later.sum() > 1 else own
        when = np.quantile(time[own], np.linspace(0, 1, N_WAYPOINTS))
        path = _smooth(points[own], result.cyclic)
        if parent in whole:
            joint = -1 if backwards else 0
            fork = [np.interp(when[joint], whole[parent][0], along) for along in whole[parent][1].T]
            pull = np.linspace(*((0, 1) if backwards else (1, 0)), N_WAYPOINTS)[:, None] ** 3
            path = path + pull * (fork - path[joint])
        whole[name] = when, path
        paths.append(path)
    return paths


def _smooth(points: np.ndarray, closed: bool) -> np.ndarray:
    """Local straight lines through successive `points`, as wide as their scatter allows."""
    groups = np.array_split(points, min(len(points), N_KNOTS))
    means, place = np.array([group.mean(0) for group in groups]), np.linspace(0, 1, len(groups), not closed)

    def line(at: np.ndarray, width: float, counted: Any = True) -> np.ndarray:
        lag = place - at[:, None]
        lag = (lag + 0.5) % 1 - 0.5 if closed else lag
        near = counted * np.exp(-0.5 * (lag / width) ** 2)
        weight = near * ((near * lag**2).sum(1, keepdims=True) - lag * (near * lag).sum(1, keepdims=True))
        return weight / weight.sum(1, keepdims=True) @ means

    def misfit(width: float) -> float:
        """Each group is judged by the line through the others, so following noise does not pay."""
        fitted = line(place, width, ~np.eye(len(groups), dtype=bool)).repeat(list(map(len, groups)), 0)
        return np.linalg.norm((points - fitted) / (points.std(0) + 1e-12), axis=1).mean()

    widths = WIDTHS.clip(min=1 / len(groups))
    misfits = np.array([misfit(width) for width in widths]) if len(groups) > 2 else np.zeros(1)
    return line(np.linspace(0, 1, N_WAYPOINTS), widths[np.argmax(misfits <= TOLERANCE * misfits.min())])


def _arrow(ax: Axes, path: np.ndarray) -> None:
    halo = [patheffects.withStroke(linewidth=2.6, foreground="white")]
    ax.plot(*path.T, color=INK, linewidth=1.2, path_effects=halo)
    # The head points along the last stretch that is long enough to have a direction.
    away = np.linalg.norm(path - path[-1], axis=1)
    tail = path[np.flatnonzero(away >= 0.03 * away.max())[-1]]
    head = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 12}
    ax.annotate("", tuple(path[-1]), tuple(tail), arrowprops=head)
