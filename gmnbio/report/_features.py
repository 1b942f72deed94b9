"""What the explorer knows of genes, columns or wavelengths: their values, curves and tables."""

from functools import cached_property
from itertools import zip_longest

import numpy as np
import pandas as pd

from gmnbio.lookup import feature_labels, feature_names
from gmnbio.ordered import Ordered
from gmnbio.pl.style import MAGNITUDE, nouns, unit_of
from gmnbio.pp.levels import levels_of
from gmnbio.pp.rows import dense, rows_at
from gmnbio.report._packing import Packed, column, fitted, levels, share, size, texts

# The strongest features have values for every dot; the rest for as many dots as fit.
LEADING = 200
# What a browser can be asked to inflate at once.
MOST_VALUES = 16_000_000
# So few values can keep five digits.
FEW_VALUES = 200_000
# The points of a curve, which the page joins by a spline.
CURVE_POINTS = 25
MOST_SHOWN_COLUMNS = 8
HEADINGS = {
    "branch": "lineage",
    "change": "share of variance",
    "amplitude": "range of the curve",
    "group": "highest in",
    "end_difference": "difference at the end",
    "p_value": "p-value",
    "q_value": "q-value",
    "end_p_value": "p-value at the end",
    "end_q_value": "q-value at the end",
}


class Features:
    """The features of an order, numbered from the strongest trend down."""

    def __init__(self, result: Ordered) -> None:
        self.result = result
        self.trends = result.adata.uns.get(f"{result.key}_trends")
        self.levels = levels_of(result, (self.trends or {}).get("layer"))
        ids = self.levels.source.var.index.astype(str)
        first = pd.Series(np.arange(len(ids)), ids)[~ids.duplicated()]
        ranked = first.reindex(self.trends["table"]["feature"].unique()).dropna() if self.trends else []
        self.columns = pd.unique(np.concatenate([ranked, np.arange(len(ids))]).astype(int))
        self._numbers = pd.Series(np.argsort(self.columns), ids)[~ids.duplicated()]

    @cached_property
    def about(self) -> Packed:
        """Names to search by, and what the values are."""
        var = self.levels.source.var.iloc[self.columns]
        names = [[name] for name in feature_labels(var)]
        for name, number in feature_names(var).items():
            # The search finds any part of a name, so parts need no room of their own.
            if not any(str(name) in known for known in names[number]):
                names[number].append(str(name))
        columns = var.index.astype(str) if self.levels.values == "catalog" else []
        return {
            "names": [texts(nth) for nth in zip_longest(*names, fillvalue="")],
            "unit": self.levels.label,
            "units": [unit_of(self.result, name) for name in columns],
            "magnitudes": [number for number, name in enumerate(columns) if MAGNITUDE.search(name)],
        }

    def values(self, rows: np.ndarray, room: float) -> list[Packed]:
        """Blocks of features, each with its values at the first so many of ``rows``."""
        block = self.levels(rows_at(self.levels.source.matrix, rows))

        def packed(first: int, last: int, n_levels: int, room: float) -> Packed:
            columns = self.columns[first:last]

            def pack(count: int) -> Packed:
                part = np.ascontiguousarray(dense(block[:count][:, columns]).T)
                return levels(part, n_levels) | {"first": first, "digits": 5 if n_levels > 255 else 3}

            return fitted(pack, min(len(rows), MOST_VALUES // len(columns)), room)

        n_features = len(self.columns)
        if len(rows) * n_features <= FEW_VALUES:
            return [packed(0, n_features, 2**16 - 1, room)]
        if n_features <= LEADING:
            return [packed(0, n_features, 255, room)]
        leading = packed(0, LEADING, 255, room / 3)
        return [leading, packed(LEADING, n_features, 63, room - size(leading))]

    def curves(self, room: float) -> Packed | None:
        """The curves of as many features as fit, in every lineage."""
        if not self.trends:
            return None
        curves, grid = self.trends["curves"], self.trends["grid"]
        table = self.trends["table"].head(len(curves))
        numbers = self._numbers.reindex(table["feature"]).to_numpy()
        lineages = self.result.fates.columns
        lineage = lineages.get_indexer(table["branch"])
        points = np.linspace(0, len(grid) - 1, min(CURVE_POINTS, len(grid))).round().astype(int)

        def pack(count: int) -> Packed:
            rows = np.flatnonzero(numbers < count)
            joined = np.full((count, len(lineages), len(points)), np.nan, np.float32)
            joined[numbers[rows].astype(int), lineage[rows]] = curves[np.ix_(rows, points)]
            n_levels = 255 if joined.size <= FEW_VALUES else 63
            packed = levels(joined.reshape(count, len(lineages) * len(points)), n_levels, smooth=True)
            return packed | {"count": count, "grid": grid[points].tolist(), "lineages": list(lineages)}

        return fitted(pack, len(np.unique(numbers[np.isfinite(numbers)])), room)

    def table(self, frame: pd.DataFrame, room: float, by_feature: bool) -> Packed:
        """As many of the first rows of a table of features as fit.

        ``by_feature`` keeps each feature's rows together, where they are easy to compare and cheap to store.
        """
        frame = frame[frame["feature"].isin(self._numbers.index)]
        others = [name for name in frame if name not in ("feature", "symbol")]
        telling = [name for name in others if name != "branch" or frame[name].nunique() > 1]
        wanted = sorted((name for name in telling if not name.endswith("p_value")), key="q_value".__ne__)
        shown = wanted[: MOST_SHOWN_COLUMNS - 1]

        def pack(count: int) -> Packed:
            part = frame.head(count)
            numbers = self._numbers[part["feature"]].to_numpy()
            together = np.argsort(pd.factorize(numbers)[0], kind="stable") if by_feature else slice(None)
            noun, part = nouns(self.result).feature, part.iloc[together]
            columns = [column(noun, pd.Series(numbers[together] + 1), role="feature", shown=True)]
            for name in others:
                digits = 2 if name.endswith(("p_value", "q_value", "_time")) else 3
                pack_column = share if name.endswith("_time") else column
                heading = HEADINGS.get(name, name.replace("_", " "))
                columns.append(pack_column(heading, part[name], digits, shown=name in shown))
            return {"length": count, "of": len(frame), "columns": columns}

        return fitted(pack, len(frame), room)
