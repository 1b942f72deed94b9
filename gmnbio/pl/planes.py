"""The planes in which samples are drawn: the same for figures and for the report."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.pl.style import MAGNITUDE, label, time_label, unit_of

# Astronomers draw bright stars at the top and hot ones on the left.
_DOWNWARDS = re.compile(f"{MAGNITUDE.pattern}|(?i:^log_?g$)")
_TEMPERATURE = re.compile(r"t_?eff", re.IGNORECASE)
_STRETCHES = 10


@dataclass
class Plane:
    """Two columns of an embedding or of a catalog."""

    embedding: str | None
    """The ``obsm`` key, or None for columns of ``X``."""
    columns: np.ndarray
    """If there is only one, pseudotime is the other axis."""
    names: tuple[str, str]
    inverted: tuple[bool, bool] = (False, False)

    def points(self, result: Ordered, rows: np.ndarray) -> np.ndarray:
        if self.embedding is None:
            return result.read(rows)[:, self.columns].astype(float)
        points = np.asarray(result.adata.obsm[self.embedding])[np.ix_(rows, self.columns)].astype(float)
        return points if len(self.columns) == 2 else np.column_stack([points, result.time[rows]])

    def set_axes(self, ax: Axes) -> None:
        """Name and turn the axes. Those of an embedding have no scale to show."""
        for axis, name, inverted in zip((ax.xaxis, ax.yaxis), self.names, self.inverted, strict=True):
            axis.set_label_text(label(name, 48))
            axis.set_inverted(inverted)
            if self.embedding is not None:
                axis.set_ticks([])


def plane_of(result: Ordered, rows: np.ndarray, basis: str | None = None) -> Plane:
    """The plane that ``basis`` names, or else the one that shows the order of ``rows`` best."""
    adata = result.adata
    if basis is None and result.kind == "catalog" and len(result.features) == 2 and adata.X is not None:
        return _catalog_plane(result)
    name = basis if basis and basis in adata.obsm else f"X_{basis or result.key}"
    if name not in adata.obsm:
        raise InputError(f"There is no embedding {basis or name!r}; choose among {', '.join(adata.obsm)}.")
    if sparse.issparse(adata.obsm[name]):
        raise InputError(f"{name!r} is a sparse matrix and no embedding; choose another basis.")
    points = np.asarray(adata.obsm[name])
    shown = _changing_most(points[rows], result, rows) if basis is None else np.arange(2)[: points.shape[1]]
    stem = "component" if basis is None else name.removeprefix("X_")
    upright = f"{stem} {shown[1] + 1}" if len(shown) == 2 else time_label(result)
    return Plane(name, shown, (f"{stem} {shown[0] + 1}", upright))


def _changing_most(points: np.ndarray, result: Ordered, rows: np.ndarray) -> np.ndarray:
    """The two columns whose means differ most between stretches of the order. The first two may be noise."""
    stretches = [result["branch"].iloc[rows].to_numpy(), (result.time[rows] * _STRETCHES).round()]
    means = pd.DataFrame(points).groupby(stretches).transform("mean")
    return np.sort(np.argsort(-means.var().to_numpy(), kind="stable")[:2])


def _catalog_plane(result: Ordered) -> Plane:
    var, columns = result.adata.var, result.features
    magnitude = [bool(_DOWNWARDS.search(name)) for name in var.index[columns]]
    if result.source.get("recipe") == "cmd":
        magnitude = [False, True]
    if magnitude == [True, False] or _TEMPERATURE.search(var.index[columns[1]]):
        columns, magnitude = columns[::-1], magnitude[::-1]
    across, up = (unit_of(result, name) for name in var.index[columns])
    hot_first = bool(_TEMPERATURE.search(var.index[columns[0]]))
    return Plane(None, columns, (across, up), (hot_first, magnitude[1]))
