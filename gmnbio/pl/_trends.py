"""What changes along the order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.pl._canvas import Save, canvas, label, time_label

FALSE_DISCOVERY_RATE = 0.05


def significant(result: Ordered) -> pd.DataFrame:
    """The rows of the trends table that have a stored curve and pass the test, indexed by their position."""
    table = _with_curves(result)
    return table[table["q_value"] <= FALSE_DISCOVERY_RATE]


def trends(
    adata: AnnData,
    *,
    n: int = 30,
    branch: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw a heatmap of the significant features that change most, sorted by the time of their peak.

    Parameters
    ----------
    n
        The most features to draw. Each is scaled from its lowest to its highest value.
    branch
        The branch to follow; by default that of the strongest trend.
    """
    result = Ordered(adata, key)
    table = _on_branch(significant(result), branch).head(n).sort_values("peak_time", kind="stable")
    with canvas(ax, show, save, (5, 1.3 + 0.15 * len(table))) as ax:
        values = _to_range(_curves(result, table)[1])
        image = ax.imshow(
            values, cmap="magma", aspect="auto", interpolation="nearest", extent=(0, 1, len(table), 0)
        )
        ax.set_yticks(np.arange(len(table)) + 0.5, [label(name) for name in table["feature"]], fontsize=8)
        ax.tick_params(axis="y", length=0)
        bar = ax.figure.colorbar(image, ax=ax, shrink=0.8, aspect=6 + len(table))
        bar.set_ticks([0, 1], labels=["low", "high"])
        _name_axes(ax, result, table)
    return ax


def curves(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    branch: str | None = None,
    key: str = "gmn",
    ax: Axes | None = None,
    show: bool | None = None,
    save: Save = None,
) -> Axes:
    """Draw the smooth curves of ``features`` along one ``branch``; by default the six strongest trends."""
    result = Ordered(adata, key)
    if features is None:
        table = _on_branch(significant(result), branch).head(6)
    else:
        wanted = [features] if isinstance(features, str) else list(features)
        table = _with_curves(result)
        table = _on_branch(table[table["feature"].isin(wanted)], branch)
        if missing := sorted(set(wanted) - set(table["feature"])):
            raise InputError(
                f"No curve is stored for {missing[0]!r}; choose among the trends table's first rows."
            )
    with canvas(ax, show, save) as ax:
        grid, values = _curves(result, table)
        unlike = result.values == "catalog" and len(table) > 1  # each column has a unit of its own
        lines = ax.plot(grid, (_to_range(values) if unlike else values).T, linewidth=2)
        names = [label(name, 18) for name in table["feature"]]
        ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)
        ax.set_ylabel("share of its range" if unlike else "normalised value")
        _name_axes(ax, result, table)
    return ax


def _with_curves(result: Ordered) -> pd.DataFrame:
    stored = result.adata.uns.get(f"{result.key}_trends")
    if stored is None:
        raise InputError("There are no trends to draw; run gb.tl.trends first.")
    return stored["table"].head(len(stored["curves"])).reset_index(drop=True)


def _on_branch(table: pd.DataFrame, branch: str | None) -> pd.DataFrame:
    if len(table):
        table = table[table["branch"] == (table["branch"].iloc[0] if branch is None else str(branch))]
    if table.empty:
        raise InputError(
            "No trend matches; see the table from gb.tl.trends for features, branches and q-values."
        )
    return table


def _curves(result: Ordered, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    stored = result.adata.uns[f"{result.key}_trends"]
    return stored["grid"], stored["curves"][table.index]


def _to_range(values: np.ndarray) -> np.ndarray:
    above = values - np.nanmin(values, axis=1, keepdims=True)
    return above / np.maximum(np.nanmax(above, axis=1, keepdims=True), np.finfo(above.dtype).tiny)


def _name_axes(ax: Axes, result: Ordered, table: pd.DataFrame) -> None:
    ax.set(xlabel=time_label(result), xlim=(0, 1))
    if result["branch"].nunique() > 1:
        ax.set_title(f"branch {label(table['branch'].iloc[0])}", loc="left")
