"""The course of any feature, with its samples and a confidence band."""

from __future__ import annotations

import colorsys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gmnbio.errors import InputError, listed
from gmnbio.lookup import feature_labels, find_feature
from gmnbio.ordered import Ordered, subsample
from gmnbio.pl._canvas import Save, canvas
from gmnbio.pl._trends import name_branch, shown_names, strongest, to_range
from gmnbio.pl.style import FAINT, MOST_DOTS, group_colours, label, lineage_colours, time_label
from gmnbio.stats.bands import Band, band, replicated_band
from gmnbio.stats.curves import GRID
from gmnbio.stats.regression import as_dense
from gmnbio.stats.samples import members, told_apart

if TYPE_CHECKING:
    from gmnbio.courses import Courses

DASHES = ("-", "--", ":", "-.")
# Colours nearer than this in RGB are told apart by their dashes.
ALIKE = 0.22


def curves(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    branch: str | None = None,
    by: str | None = None,
    replicate: str | None = None,
    layer: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the course of any features, less the effects of the fit's batches and covariates.

    One feature is drawn with its samples, and a curve for each lineage or condition. Several are drawn along
    one lineage, each in a colour that depends on its name alone. Bands are 95% intervals at each time, and
    take the order as given.

    Parameters
    ----------
    adata
        An ordered AnnData, in memory or backed.
    features
        Names, symbols or ids; by default the six strongest of the stored trends.
    branch
        The lineage to follow. Where only one can be drawn, the default is that of the greatest change.
    by
        A column that names conditions, to draw one feature in each.
    replicate
        The column of replicates, whose spread then gives the bands; by default that of the stored comparison.
    layer
        The layer to draw, or ``"raw"``; by default that of the stored analysis, or else of the fit.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="min:num_cells")
    >>> ax = gb.pl.curves(cells, "Gata4", show=False)
    """
    # Reading values loads the engine, which most figures do without.
    from gmnbio.courses import Courses

    result = Ordered(adata, key)
    wanted = [] if features is None else [features] if isinstance(features, str) else list(features)
    by = None if by in (f"{key}_branch", "gmn_branch") else by
    if by is not None and len(wanted) != 1:
        raise InputError("Conditions are drawn for one feature at a time; name exactly one.")
    if not wanted:
        table, values = strongest(result, branch, 6)
        with canvas(ax, show, save) as ax:
            bare = [Band(row, row, row) for row in values]
            _several(ax, result, list(shown_names(table)), bare, table["branch"].iloc[0], "normalised value")
        return ax

    analysis = adata.uns.get(f"{key}_{'trends' if by is None else 'compare'}", {})
    courses = Courses(result, layer or analysis.get("layer"))
    if branch is not None and str(branch) not in courses.lineages:
        raise InputError(f"There is no branch {branch!r}; choose among {listed(courses.lineages)}.")
    columns = np.array([find_feature(courses.var, str(name), "`features`") for name in wanted])
    names = list(feature_labels(courses.var)[columns])
    chosen = courses.lineages if branch is None else [str(branch)]
    with canvas(ax, show, save) as ax:
        if by is not None:
            _conditions(ax, courses, columns, chosen, by, replicate)
        elif len(columns) == 1:
            _lineages(ax, courses, columns, chosen)
        else:
            bands = _lineage_bands(courses, courses.draw(), columns, chosen)[0]
            own = _most_changing(bands)
            _several(ax, result, names, bands[own], own, courses.levels.label)
            return ax
        ax.set(xlabel=time_label(result), ylabel=courses.levels.label, xlim=(0, 1))
        ax.set_title(", ".join(filter(None, [label(names[0]), ax.get_title("left")])), loc="left")
    return ax


def _lineage_bands(
    courses: Courses, rows: np.ndarray, columns: np.ndarray, chosen: list[str]
) -> tuple[dict[str, list[Band]], np.ndarray]:
    """Each lineage's band of each column, and the first column's adjusted values; NaN off those lineages."""
    samples = courses.samples(rows, columns)
    values, bands, dots = as_dense(samples.values).astype(float), {}, np.full(len(rows), np.nan)
    for name, weights in zip(courses.lineages, samples.weights().T, strict=True):
        if name in chosen:
            inside = np.flatnonzero(weights)
            adjusted = samples.smoother(inside, weights[inside]).adjusted(values[inside])
            bands[name] = [
                band(own, samples.time[inside], weights[inside], samples.cyclic) for own in adjusted.T
            ]
            dots[inside] = adjusted[:, 0]
    return bands, dots


def _most_changing(bands: dict[str, list[Band]]) -> str:
    return max(
        bands, key=lambda name: np.nan_to_num(np.fmax.reduce(c := bands[name][0].curve) - np.fmin.reduce(c))
    )


def _lineages(ax: Axes, courses: Courses, columns: np.ndarray, chosen: list[str]) -> None:
    rows, colours = courses.draw(), lineage_colours(courses.result)
    bands, values = _lineage_bands(courses, rows, columns, chosen)
    _dots(
        ax,
        courses.time[rows],
        values,
        courses.result["branch"].iloc[rows].astype(str).map(colours).fillna(FAINT),
    )
    lines = [_draw(ax, own[0], colours[name]) for name, own in bands.items()]
    if len(courses.lineages) > 1:
        _legend(ax, lines, list(bands), "lineage")


def _conditions(
    ax: Axes, courses: Courses, columns: np.ndarray, chosen: list[str], by: str, replicate: str | None
) -> None:
    compared = courses.result.adata.uns.get(f"{courses.result.key}_compare", {})
    replicate = replicate or (compared.get("replicate") if compared.get("by") == by else None)
    rows, groups, donors = courses.replicates(by, replicate)
    unit = pd.factorize(groups.codes.astype(int) * len(donors.categories) + donors.codes)[0]
    drawn = np.searchsorted(rows, courses.draw(rows, unit))
    rows, groups, unit = rows[drawn], groups[drawn], unit[drawn]
    name = (
        chosen[0] if len(chosen) == 1 else _most_changing(_lineage_bands(courses, rows, columns, chosen)[0])
    )
    # What sets the replicates apart is what the figure is about.
    effects = [told_apart(terms, members(unit).T.tocsr())[0] for terms in courses.effects(rows).values()]
    samples = courses.samples(rows, columns, effects).at_like_depths(groups.codes)
    weights = samples.weights()[:, courses.lineages.index(name)]
    inside = np.flatnonzero(weights)
    values = samples.smoother(inside, weights[inside]).adjusted(
        as_dense(samples.values[inside]).astype(float)
    )[:, 0]
    time, weights, groups, unit = samples.time[inside], weights[inside], groups[inside], unit[inside]

    colours, lines = group_colours(groups.categories), []
    _dots(ax, time, values, pd.Series(groups).astype(str).map(colours))
    for group, colour in zip(groups.categories, map(colours.get, groups.categories), strict=True):
        own = groups == group
        lines.append(
            _draw(
                ax, replicated_band(values[own], time[own], weights[own], samples.cyclic, unit[own]), colour
            )
        )
    _legend(ax, lines, list(groups.categories), label(by, 18))
    if len(courses.lineages) > 1:
        ax.set_title(f"lineage {label(name)}", loc="left")


def _several(ax: Axes, result: Ordered, names: list[str], bands: list[Band], branch: str, unit: str) -> None:
    # Each column of a catalog has a unit of its own.
    if unlike := result.values == "catalog" and len(names) > 1:
        bands = [Band(*to_range(np.concatenate(own)[None]).reshape(3, -1)) for own in bands]
    colours, lines = np.array([feature_colour(name) for name in names]), []
    for turn, own in enumerate(bands):
        n_alike = (np.linalg.norm(colours[:turn] - colours[turn], axis=1) < ALIKE).sum()
        lines.append(_draw(ax, own, tuple(colours[turn]), DASHES[n_alike % len(DASHES)]))
    _legend(ax, lines, names)
    ax.set_ylabel("share of its range" if unlike else unit)
    name_branch(ax, result, branch)


def feature_colour(name: str) -> tuple[float, float, float]:
    """A colour from the name alone, so that a gene keeps it between figures and between data sets."""
    hue, shade = np.random.default_rng(zlib.crc32(name.casefold().encode())).random(2)
    return colorsys.hls_to_rgb(hue, 0.27 + 0.28 * shade, 0.65)


def _draw(ax: Axes, own: Band, colour: object, dashes: str = "-") -> Line2D:
    ax.fill_between(GRID, own.lower, own.upper, color=colour, alpha=0.2, linewidth=0, zorder=2)
    return ax.plot(GRID, own.curve, color=colour, linestyle=dashes, linewidth=2, zorder=3)[0]


def _dots(ax: Axes, time: np.ndarray, values: np.ndarray, colours: pd.Series) -> None:
    shown = np.random.default_rng(0).permutation(subsample(np.flatnonzero(np.isfinite(values)), MOST_DOTS))
    size = np.clip(4000 / max(len(shown), 1), 1.5, 14)
    ax.scatter(
        time[shown], values[shown], size, list(colours.iloc[shown]), alpha=0.35, linewidths=0, rasterized=True
    )
    # The band of two replicates, or of a few stragglers, would flatten all else.
    ax.set_ylim(ax.get_ylim())


def _legend(ax: Axes, lines: list[Line2D], names: list[str], title: str | None = None) -> None:
    ax.legend(
        lines,
        [label(name, 18) for name in names],
        title=title,
        ncols=1 + (len(names) - 1) // 14,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        handlelength=1.6,
        columnspacing=0.8,
    )
