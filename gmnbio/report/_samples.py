"""What the explorer knows of the samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmnbio.ordered import Ordered
from gmnbio.pl.planes import Plane, plane_of
from gmnbio.pl.style import lineage_colours, nouns, time_label, unit_of
from gmnbio.report._packing import Packed, column, fitted, share, size

# The browser draws each dot as a vector, and redraws this many without a wait.
MOST_DOTS = 5_000
# Above this many samples, the table's times have three decimals rather than four.
MANY_SAMPLES = 200_000
# An array of `obsm` whose name does not say that it is an embedding is one if it is this narrow.
_EMBEDDING_COLUMNS = (2, 3)


@dataclass
class Samples:
    """Tables of the samples: the dots with every column, and all samples with the columns that fit."""

    result: Ordered
    truth: str | None

    def __post_init__(self) -> None:
        # Any first part of these is a random sample too.
        self.shuffled = np.random.default_rng(0).permutation(len(self.result.time))
        self.drawn = self.shuffled[np.isfinite(self.result.time[self.shuffled])][:MOST_DOTS]
        self.planes = dict(self._planes())
        self.decimals = 3 if len(self.shuffled) > MANY_SAMPLES else 4

    def dots(self, room: float) -> Packed:
        return self._table(self.drawn, [*self._essential(self.drawn), *self._places(self.drawn)], room)

    def least(self, room: float) -> tuple[np.ndarray, list[Packed]]:
        """The rows that can be listed in ``room`` bytes, and the columns that no table goes without."""
        names = self.result.adata.obs_names.to_numpy(str)

        def listed(count: int) -> np.ndarray:
            rows = self.shuffled[:count]
            # Sorted ids share their first letters, which then take no room.
            return rows[np.argsort(names[rows], kind="stable")]

        def pack(count: int) -> Packed:
            return {"count": count, "columns": list(self._essential(listed(count)))}

        packed = fitted(pack, len(names), room)
        return listed(packed["count"]), packed["columns"]

    def whole(self, rows: np.ndarray, columns: list[Packed], room: float) -> Packed:
        """The table that `least` began, with further columns as far as ``room`` goes."""
        return self._table(rows, columns, room, places=True)

    def axes(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "axes": plane.names, "inverted": plane.inverted, "scaled": not plane.embedding}
            for name, plane in self.planes.items()
        ]

    def _table(self, rows: np.ndarray, columns: list[Packed], room: float, places: bool = False) -> Packed:
        columns, room, complete = list(columns), room - size(columns), True
        for packed in self._further(rows, places):
            if (room := room - size(packed)) < 0:
                complete = False
                break
            columns.append(packed)
        return {"length": len(rows), "columns": columns, "complete": complete}

    def _essential(self, rows: np.ndarray) -> Iterator[Packed]:
        result = self.result
        yield column(nouns(result).sample, pd.Series(result.adata.obs_names[rows]), role="id", shown=True)
        yield share(time_label(result), result.time[rows], self.decimals, role="time", shown=True)
        branches, colours = result["branch"].iloc[rows], lineage_colours(result)
        yield column("lineage", branches, role="lineage", shown=len(colours) > 2, colours=colours)
        yield column("flag", result["flag"].iloc[rows], role="result", shown=True)

    def _further(self, rows: np.ndarray, places: bool) -> Iterator[Packed]:
        """The other columns, the most wanted first."""
        result, obs = self.result, self.result.adata.obs
        fates = result.fates
        own = {"lower": "90% interval from", "upper": "90% interval to"}
        if fates.shape[1] > 1:
            own["entropy"] = "openness of fate (entropy)"
        for key, name in own.items():
            if f"{result.key}_{key}" in obs:
                yield share(
                    name, result[key].iloc[rows], self.decimals, role="result", shown=key != "entropy"
                )
        if f"{result.key}_time" in obs:
            name = f"estimate of {unit_of(result, result.params.get('time_key', 'time'))}"
            yield column(name, result["time"].iloc[rows], 7, role="result", shown=True)
        if self.truth:
            yield column(
                unit_of(result, self.truth), obs[self.truth].iloc[rows], role="annotation", shown=True
            )
        if places:
            yield from self._places(rows)
        for name, values in obs.items():
            repeats_ids = (values.iloc[self.drawn].astype(str) == obs.index[self.drawn]).all()
            if name != self.truth and not repeats_ids and not str(name).startswith(f"{result.key}_"):
                yield column(unit_of(result, str(name)), values.iloc[rows], role="annotation")
        if fates.shape[1] > 1:
            for name, chances in fates.items():
                yield share(f"chance of ending in lineage {name}", chances.iloc[rows], 3, role="fate")

    def _places(self, rows: np.ndarray) -> Iterator[Packed]:
        for number, plane in enumerate(self.planes.values()):
            points = plane.points(self.result, rows)
            if plane.embedding:
                # Its axes show no scale, and a thousandth of their length is less than a pixel.
                drawn = plane.points(self.result, self.drawn)
                low, span = np.fmin.reduce(drawn), np.fmax.reduce(drawn) - np.fmin.reduce(drawn)
                points = (points - low) / np.where(span > 0, span, 1)
            for axis, values in zip("xy", points.T, strict=True):
                pack, digits = (share, 3) if plane.embedding else (column, 7)
                yield pack(f"{axis}{number}", values, digits, role="place")

    def _planes(self) -> Iterator[tuple[str, Plane]]:
        result = self.result
        best = plane_of(result, self.drawn)
        yield "Components that change most" if best.embedding else " and ".join(best.names), best
        for key, points in result.adata.obsm.items():
            named = key.startswith("X_") and key != f"X_{result.key}_views"
            if key.startswith(f"{result.key}_") or points.ndim != 2 or sparse.issparse(points):
                continue
            if (named or points.shape[1] in _EMBEDDING_COLUMNS) and np.asarray(
                points[:1]
            ).dtype.kind in "iuf":
                plane = plane_of(result, self.drawn, key)
                if key != f"X_{result.key}":
                    yield key.removeprefix("X_"), plane
                elif best.embedding and list(plane.columns) != list(best.columns):
                    plane.names = ("component 1", "component 2")
                    yield "First two components", plane
