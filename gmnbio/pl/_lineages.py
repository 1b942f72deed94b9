"""The tree of lineages, and the chances of their fates."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from gmnbio.errors import InputError, listed
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas, dots, legend_dots, shaded_dots
from gmnbio.pl.planes import plane_of
from gmnbio.pl.style import FAINT, INK, dotted_rows, group_colours, label, lineage_colours, nouns, time_label
from gmnbio.pp.source import column

# A lineage with less support than this is drawn dashed.
FIRM = 0.75
N_BINS = 40
# Groups past this many get no legend.
MOST_NAMED = 24


def tree(
    adata: AnnData,
    *,
    color: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the tree of lineages against pseudotime, with each sample on its stretch.

    Each lineage has its name and size at its end, and is dashed if its support is below 0.75.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    color
        A column of ``obs`` to colour the samples by; by default their lineage.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> ax = gb.pl.tree(cells, show=False)
    """
    result = Ordered(adata, key)
    values = result["branch"] if color is None else column(adata.obs, color)
    table, colours, rows = _in_rows(result), lineage_colours(result), dotted_rows(result)
    members = result.lineages()
    on_way = np.column_stack([members.get(name, np.zeros(adata.n_obs, bool))[rows] for name in table.index])
    rows, on_way = rows[on_way.any(1)], on_way[on_way.any(1)]
    height = on_way @ np.arange(len(table)) / on_way.sum(1)
    height += np.random.default_rng(0).triangular(-0.38, 0, 0.38, len(rows))
    with canvas(ax, show, save, _size(table)) as ax:
        _coloured(ax, result.time[rows], height, values.iloc[rows], colours if color is None else None)
        for row, (name, lineage) in enumerate(table.iterrows()):
            line: dict[str, Any] = {"color": INK, "linewidth": 0.9, "solid_capstyle": "projecting"}
            time, level = _way(table, str(name))
            ax.plot(time[:-1], level[:-1], **line)
            ax.plot(time[-2:], level[-2:], **line, linestyle="--" if lineage["support"] < FIRM else "-")
            ax.plot(lineage["stop"], row, "o", color=colours[str(name)], markersize=4.5, mec=INK, mew=0.6)
            ax.plot([lineage["stop"], 1.02], [row, row], ":", color=FAINT, linewidth=0.6, zorder=0)
        _name_rows(ax, [f"{label(name, 22)} ({size:,})" for name, size in table["size"].items()])
        ax.set(xlabel=time_label(result), xlim=(-0.02, 1.02), ylim=(len(table) - 0.4, -0.6))
        ax.set_ylabel(f"lineage ({nouns(result).samples})")
    return ax


def fates(
    adata: AnnData,
    *,
    lineage: str | int | None = None,
    basis: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the chance of each fate.

    By default each lineage is a row, which shows how its chance rises among the samples on the way to it.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    lineage
        Draw the samples in a plane instead, coloured by their chance of this fate.
    basis
        An ``obsm`` key, with or without ``X_``. Without `lineage`, each sample there takes the colour of its
        likeliest fate, fading to grey as that is less sure.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> ax = gb.pl.fates(cells, lineage="1", show=False)
    """
    result = Ordered(adata, key)
    chances = result.fates
    if lineage is not None and str(lineage) not in chances:
        raise InputError(f"There is no lineage {lineage!r}; choose among {listed(chances.columns)}.")
    if lineage is None and basis is None:
        table = _in_rows(result)
        with canvas(ax, show, save, _size(table)) as ax:
            _commitment(ax, result, chances[table.index])
        return ax
    rows = dotted_rows(result)
    rows = rows[chances.iloc[rows, 0].notna()]
    plane = plane_of(result, rows, basis)
    points = plane.points(result, rows)
    with canvas(ax, show, save) as ax:
        if lineage is None:
            _likeliest(ax, points, chances.iloc[rows], result.time[rows], lineage_colours(result))
        else:
            own = chances[str(lineage)].to_numpy()[rows]
            turn = np.argsort(own, kind="stable")
            shaded_dots(
                ax, points[turn], f"chance of {label(lineage)}", c=own[turn], cmap="viridis", vmin=0, vmax=1
            )
        plane.set_axes(ax)
    return ax


def _in_rows(result: Ordered) -> pd.DataFrame:
    """The table of lineages, so arranged that no two lines of the tree cross."""
    table = result.info.get("lineages")
    if table is None:
        raise InputError("The fit is of an earlier format and holds no tree; run gb.tl.pseudotime again.")
    # A reversed order has its start at one.
    age = (table["fork"] - table["fork"].iloc[0]).abs()

    def offspring(parent: str) -> list[str]:
        children = age[table["parent"] == parent].sort_values(ascending=False, kind="stable").index
        return [name for child in children for name in (child, *offspring(child))]

    return table.loc[offspring("")]


def _way(table: pd.DataFrame, name: str) -> tuple[list[float], list[float]]:
    """The corners of a lineage's line. Up to a fork it runs midway among all the lineages ahead of it."""

    def family(of: str) -> list[int]:
        children = table.index[table["parent"] == of]
        return [table.index.get_loc(of), *(row for child in children for row in family(child))]

    ahead, parent = family(name), table.loc[name, "parent"]
    time, level = [table.loc[name, "fork"]] * 2, [float(np.mean(ahead))] * 2
    if parent:
        level[0] = float(np.mean([row for row in family(parent) if row <= max(ahead)]))
    for child in table.index[table["parent"] == name][::-1]:
        ahead = [row for row in ahead if row not in family(child)]
        time += [table.loc[child, "fork"]] * 2
        level += [level[-1], float(np.mean(ahead))]
    return [*time, table.loc[name, "stop"]], [*level, level[-1]]


def _size(table: pd.DataFrame) -> tuple[float, float]:
    return 6, float(np.clip(1.6 + 0.19 * len(table), 2.4, 10))


def _name_rows(ax: Axes, names: list[str]) -> None:
    points = ax.figure.figure.get_figheight() * ax.get_position().height * 72 / len(names)
    ax.set_yticks(range(len(names)), names, fontsize=min(8, 0.85 * points))
    ax.yaxis.set(ticks_position="right", label_position="right")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _coloured(
    ax: Axes, x: np.ndarray, y: np.ndarray, values: pd.Series, colours: dict[str, str] | None
) -> None:
    if colours is None and values.dtype.kind in "iuf":
        drawn = dots(ax, x, y, c=values.to_numpy(float, na_value=np.nan), cmap="viridis", alpha=0.8)
        ax.figure.colorbar(drawn, ax=ax, label=label(values.name), location="top", shrink=0.5, aspect=28)
        return
    groups = pd.Categorical(values).remove_unused_categories()
    known = colours or group_colours(groups.categories)
    palette = np.array([*(known[str(name)] for name in groups.categories), FAINT])
    dots(ax, x, y, c=palette[groups.codes], alpha=0.6)
    if colours is None and len(groups.categories) <= MOST_NAMED:
        names = [label(name, 18) for name in groups.categories]
        ax.legend(
            legend_dots(palette[:-1], 4),
            names,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            columnspacing=0.8,
            fontsize=7,
            handletextpad=0,
        )


def _commitment(ax: Axes, result: Ordered, chances: pd.DataFrame) -> None:
    edges, members = np.linspace(0, 1, N_BINS + 1), result.lineages()
    middles, means = (edges[1:] + edges[:-1]) / 2, np.full((chances.shape[1], N_BINS), np.nan)
    for row, name in enumerate(chances):
        if name in members:
            time = result.time[members[name]]
            bins = np.minimum((time * N_BINS).astype(int), N_BINS - 1)
            mean = chances.loc[members[name], name].groupby(bins).mean()
            means[row] = np.interp(middles, middles[mean.index], mean, np.nan, np.nan)
    rows = np.arange(len(means) + 1) - 0.5
    drawn = ax.pcolormesh(edges, rows, means, cmap="viridis", vmin=0, vmax=1, rasterized=True)
    ax.hlines(rows, 0, 1, color="white", linewidth=1)
    _name_rows(ax, [label(name, 22) for name in chances])
    ax.set(xlabel=time_label(result), ylabel="lineage", ylim=(rows[-1], rows[0]))
    ax.figure.colorbar(drawn, ax=ax, label="chance of the fate, on the way to it", location="top", shrink=0.6)


def _likeliest(
    ax: Axes, points: np.ndarray, chances: pd.DataFrame, time: np.ndarray, colours: dict[str, str]
) -> None:
    palette, values = np.array([to_rgb(colours[name]) for name in chances]), chances.to_numpy()
    best, sure = values.argmax(1), values.max(1, keepdims=True).clip(0, 1) ** 2
    dots(ax, *points.T, c=(sure * palette[best] + (1 - sure) * to_rgb(FAINT)).clip(0, 1))
    halo = [patheffects.withStroke(linewidth=2, foreground="white")]
    for number in np.unique(best):
        own = np.flatnonzero(best == number)
        place = np.nanmedian(points[own[time[own] >= np.quantile(time[own], 0.8)]], 0)
        name = label(chances.columns[number], 18)
        ax.annotate(name, tuple(place), ha="center", va="center", fontsize=8, color=INK, path_effects=halo)
