"""How far to trust an order: truth, intervals, training and baselines."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from pandas.api.types import is_numeric_dtype

from gmnbio.errors import InputError
from gmnbio.metrics import align_phase
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas, dots
from gmnbio.pl.style import (
    ACCENT,
    FAINT,
    INK,
    METHOD_NAMES,
    SCORE_NAMES,
    dotted_rows,
    label,
    time_label,
    unit_of,
)

_MOST_STAGES = 12
_MOST_BARS = 150


def truth(
    adata: AnnData,
    column: str,
    *,
    period: float | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw pseudotime against known times, leaving out samples whose time the fit was told.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.
    column
        The ``obs`` column of known times. A few distinct values are drawn as stages, with their medians.
    period
        The length of one turn, if the column is an angle. The phase is then rotated and reflected to match.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="num_cells=2")
    >>> ax = gb.pl.truth(cells, "num_cells", show=False)
    """
    result = Ordered(adata, key)
    rows = dotted_rows(result)
    known, time = result.truth(column)[rows], result.time[rows]
    with canvas(ax, show, save) as ax:
        ax.set(xlabel=label(unit_of(result, column), 48), ylabel=time_label(result), ylim=(-0.03, 1.03))
        if period is not None:
            known, time = known % period, align_phase(known, time, period)
            ax.set_ylabel("phase (turns), rotated and reflected to match")
        stages, first_row = np.unique(known, return_index=True)
        names = adata.obs[column].iloc[rows[first_row]][np.isfinite(stages)]
        stages = stages[np.isfinite(stages)]
        if len(stages) <= _MOST_STAGES:
            _by_stage(ax, known, time, stages, medians=period is None)
            _label_stages(ax, np.arange(len(stages)), names)
        else:
            dots(ax, known, time, color=ACCENT, alpha=0.7)
            if not is_numeric_dtype(names):
                marked = np.linspace(0, len(stages) - 1, 5).astype(int)
                _label_stages(ax, stages[marked], names.iloc[marked])
    return ax


def _by_stage(ax: Axes, known: np.ndarray, time: np.ndarray, stages: np.ndarray, medians: bool) -> None:
    """A jittered column of dots for each stage."""
    place = np.where(np.isfinite(known), np.searchsorted(stages, known), np.nan)
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(place))
    dots(ax, place + jitter, time, color=ACCENT, alpha=0.6)
    if medians:
        at = np.arange(len(stages))
        ax.hlines([np.median(time[known == stage]) for stage in stages], at - 0.36, at + 0.36, color=INK)


def _label_stages(ax: Axes, places: np.ndarray, names: Iterable[Any]) -> None:
    labels = [f"{name:.6g}" if isinstance(name, float | np.floating) else label(name, 19) for name in names]
    if sum(map(len, labels)) > 40:
        ax.set_xticks(places, labels, rotation=35, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(places, labels)


def intervals(
    adata: AnnData, *, key: str = "gmn", ax: Axes | None = None, show: bool | None = None, save: Save = None
) -> Axes:
    """Draw the pseudotime and its 90% interval for samples evenly spaced along the order.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="num_cells=2")
    >>> ax = gb.pl.intervals(cells, show=False)
    """
    result = Ordered(adata, key)
    rows = result.evenly(_MOST_BARS)
    lower, upper = (result[end].to_numpy(float)[rows] for end in ("lower", "upper"))
    place, wraps = np.linspace(0, len(result.placed) - 1, len(rows)), lower > upper
    with canvas(ax, show, save) as ax:
        bars: dict[str, Any] = {"color": ACCENT, "alpha": 0.45, "linewidth": min(4, 220 / len(rows))}
        ax.vlines(place, lower, np.where(wraps, 1, upper), label="90% interval", **bars)
        ax.vlines(place[wraps], 0, upper[wraps], **bars)
        ax.plot(place, result.time[rows], ".", markersize=2.5, color=INK, label="estimate")
        ax.set(xlabel="position in the order", ylabel=time_label(result))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def loss(
    adata: AnnData, *, key: str = "gmn", ax: Axes | None = None, show: bool | None = None, save: Save = None
) -> Axes:
    """Draw the operator's training curve.

    Parameters
    ----------
    adata
        Ordered by `gmnbio.tl.pseudotime`.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="num_cells=2")
    >>> ax = gb.pl.loss(cells, show=False)
    """
    curve = np.asarray(Ordered(adata, key).info["loss"])
    if not curve.size:
        raise InputError("This order has no training curve, since nothing was trained.")
    with canvas(ax, show, save) as ax:
        marker = "." if curve.size < 40 else ""
        ax.plot(np.arange(1, curve.size + 1), curve, color=ACCENT, linewidth=1, marker=marker)
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="training step", ylabel="loss")
    return ax


def scores(
    metrics: dict[str, Any], *, ax: Axes | None = None, show: bool | None = None, save: Save = None
) -> Axes:
    """Compare the error of an order with its baselines and other runs.

    Parameters
    ----------
    metrics
        From :func:`gmnbio.evaluation.evaluate` with a truth, or the contents of ``metrics.json``.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import gmnbio as gb
    >>> from gmnbio.evaluation import evaluate
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, root="num_cells=2")
    >>> ax = gb.pl.scores(evaluate(cells, truth="num_cells"), show=False)
    """
    if not metrics["scores"]:
        raise InputError("These metrics hold no scores; evaluate with a truth column.")
    score, chance = ("misordered", 50) if metrics["period"] is None else ("phase_error", 90)
    rows = [(METHOD_NAMES["gmn"], metrics["scores"]["gmn"][score])]
    rows += [(f"gmnbio, {name}", run["scores"][score]) for name, run in metrics["runs"].items()]
    n_own = len(rows)
    rows += [(METHOD_NAMES[name], found[score]) for name, found in metrics["scores"].items() if name != "gmn"]
    with canvas(ax, show, save, (5, 1.2 + 0.3 * len(rows))) as ax:
        for place, (_, found) in enumerate(rows):
            value, lower, upper = np.array([found[end] for end in ("value", "lower", "upper")], dtype=float)
            ax.barh(place, value, 0.6, color=ACCENT if place < n_own else FAINT)
            ax.plot([lower, upper], [place, place], color=INK, clip_on=False)
            ax.plot(value, place, "o", markersize=4, color=INK, clip_on=False)
        ax.axvline(chance, color=INK, linestyle=":", linewidth=1)
        ax.set_yticks(range(len(rows)), [label(name) for name, _ in rows])
        ax.set(xlabel=f"{SCORE_NAMES[score]}; dotted: chance", xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))
    return ax
