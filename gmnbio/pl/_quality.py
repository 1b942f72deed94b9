"""How far to trust an order: truth, intervals, training and baselines."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from pandas.api.types import is_numeric_dtype

from gmnbio.errors import InputError
from gmnbio.metrics import align_phase
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import ACCENT, FAINT, INK, Save, canvas, dots, dotted_rows, label, time_label

SCORE_NAMES = {
    "misordered": "Misordered pairs (%)",
    "phase_error": "Phase error (°)",
    "kendall": "Kendall tau-b",
    "spearman": "Spearman rho",
    "neighbour_agreement": "Neighbour agreement",
}
METHOD_NAMES = {"gmn": "gmnbio", "nearest": "Nearest neighbour", "dpt": "scanpy DPT"}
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
    column
        The ``obs`` column of known times. A few distinct values are drawn as stages, with their medians.
    period
        The length of one turn, if the column is an angle. The phase is then rotated and reflected to match.
    """
    result = Ordered(adata, key)
    rows = dotted_rows(result)
    known, time = result.truth(column)[rows], result.time[rows]
    with canvas(ax, show, save) as ax:
        ax.set(xlabel=label(column), ylabel=time_label(result), ylim=(-0.03, 1.03))
        if period is not None:
            known, time = known % period, align_phase(known, time, period)
            ax.set_ylabel("phase (turns), rotated and reflected to match")
        stages = np.unique(known[np.isfinite(known)])
        if len(stages) > _MOST_STAGES:
            dots(ax, known, time, color=ACCENT, alpha=0.7)
            if not is_numeric_dtype(adata.obs[column]):
                marked = stages[np.linspace(0, len(stages) - 1, 5).astype(int)]
                _label_stages(ax, marked, [adata.obs[column].iloc[rows[known == s][0]] for s in marked])
            return ax
        place = np.where(np.isfinite(known), np.searchsorted(stages, known), np.nan)
        dots(
            ax,
            place + np.random.default_rng(0).uniform(-0.28, 0.28, len(rows)),
            time,
            color=ACCENT,
            alpha=0.6,
        )
        at = np.arange(len(stages))
        if period is None:
            ax.hlines([np.median(time[known == stage]) for stage in stages], at - 0.36, at + 0.36, color=INK)
        _label_stages(ax, at, [adata.obs[column].iloc[rows[known == stage][0]] for stage in stages])
    return ax


def _label_stages(ax: Axes, places: np.ndarray, stages: list[Any]) -> None:
    labels = [
        f"{stage:.6g}" if isinstance(stage, float | np.floating) else label(stage, 19) for stage in stages
    ]
    ax.set_xticks(places, labels)
    if sum(map(len, labels)) > 40:
        ax.set_xticks(places, labels, rotation=35, ha="right", rotation_mode="anchor")


def intervals(
    adata: AnnData, *, key: str = "gmn", ax: Axes | None = None, show: bool | None = None, save: Save = None
) -> Axes:
    """Draw the pseudotime and its 90% interval for samples evenly spaced along the order."""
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
    """Draw the operator's training curve."""
    curve = np.asarray(Ordered(adata, key).info["loss"])
    if not curve.size:
        raise InputError("This order has no training curve, since its method trains nothing.")
    with canvas(ax, show, save) as ax:
        ax.plot(
            np.arange(1, curve.size + 1), curve, color=ACCENT, linewidth=1, marker="." * (curve.size < 40)
        )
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
    """
    if not metrics["scores"]:
        raise InputError("These metrics hold no scores; evaluate with a truth column.")
    score, chance = ("misordered", 50) if metrics["period"] is None else ("phase_error", 90)
    rows = [(METHOD_NAMES[name], found[score]) for name, found in metrics["scores"].items()]
    rows += [(name, run["scores"][score]) for name, run in metrics["runs"].items()]
    with canvas(ax, show, save, (5, 1.2 + 0.3 * len(rows))) as ax:
        for place, (name, found) in enumerate(rows):
            value, lower, upper = np.array([found[end] for end in ("value", "lower", "upper")], dtype=float)
            ax.barh(place, value, 0.6, color=ACCENT if place == 0 or name in metrics["runs"] else FAINT)
            ax.plot(
                [lower, value, upper],
                [place] * 3,
                "o-",
                markevery=[1],
                markersize=4,
                color=INK,
                clip_on=False,
            )
        ax.axvline(chance, color=INK, linestyle=":", linewidth=1)
        ax.set_yticks(range(len(rows)), [label(name) for name, _ in rows])
        ax.set(xlabel=f"{SCORE_NAMES[score]}; dotted: chance", xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))
    return ax
