"""Normalised values of any column, and the way back to them from features."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from anndata import AnnData

from gmnbio.missing import without_placeholders
from gmnbio.ordered import Ordered, excluded
from gmnbio.pp._droplets import empty_below
from gmnbio.pp._expectation import Expectation
from gmnbio.pp._normalise import fit_normalisation
from gmnbio.pp.recipes import RECIPES
from gmnbio.pp.rows import Block, blocks, dense, quiet_numpy, rows_at, stored_values
from gmnbio.pp.sample import draw
from gmnbio.pp.source import matching_source, source_of
from gmnbio.pp.transform import Normalisation, Projection
from gmnbio.pp.values import judge_source


class Levels:
    """The values of a matrix as the fit sees them, in all columns and not only the features.

    Counts are scaled by their cell's depth and logged, cycle thresholds become expression, and a catalog's
    placeholders are missing.

    Parameters
    ----------
    adata
        In memory or backed.
    transform
        A stored transform; or just its ``layer``, ``use_rep`` and ``values``, ahead of a fit.
    layer
        The layer to describe, or ``"raw"``; by default the matrix that was ordered, or ``X`` if that was an
        embedding.
    """

    def __init__(self, adata: AnnData, transform: Mapping[str, Any], layer: str | None = None) -> None:
        self._adata, self._transform = adata, transform
        own_layer, use_rep = transform.get("layer"), transform.get("use_rep")
        behind_embedding = use_rep in adata.obsm and bool(adata.n_vars) and adata.X is not None
        is_raw = layer == "raw" and layer not in adata.layers
        own = use_rep if is_raw else own_layer
        self.same_as_fit = not behind_embedding if layer is None else layer == own
        if not self.same_as_fit:
            self.source = source_of(adata, None, "raw") if is_raw else source_of(adata, layer, None)
        elif "projection" in transform:
            self.source = matching_source(adata, transform)
        else:
            self.source = source_of(adata, own_layer, use_rep)

    @cached_property
    def _judged(self) -> tuple[str, Normalisation]:
        told = self._transform if self.same_as_fit else {}
        if "normalisation" in told:
            return told["values"], Normalisation(**told["normalisation"])
        sample, values = draw(self.source, ~excluded(self._adata)), told.get("values", "auto")
        with quiet_numpy():
            values = judge_source(self.source, sample.values).values if values in (None, "auto") else values
            name = RECIPES[values].steps.normalisation if values in RECIPES else "none"
            depths = self.source.depths(sample.values)
            normalise = fit_normalisation(self.source.select(sample.values), name, depths)
        normalise.least_total = empty_below(depths) if values == "counts" else 0.0
        return values, normalise

    @property
    def values(self) -> str:
        """The kind of values."""
        return self._judged[0]

    @property
    def label(self) -> str:
        """What the levels are called on an axis."""
        return RECIPES[self.values].label

    def depths(self, block: Block) -> np.ndarray | None:
        """The depth of each row of `block`, which has all columns; None if rows are not scaled by it."""
        return self.source.depths(block) if self._judged[1].total else None

    def __call__(self, block: Block, columns: np.ndarray | slice = slice(None)) -> Block:
        """The levels of `columns` in `block`, which has all columns. Sparse counts stay sparse."""
        levels = self._judged[1](block, columns, self.depths(block))
        return without_placeholders(dense(levels)) if self.values == "catalog" else levels

    def read(
        self,
        rows: Sequence[int] | np.ndarray | None = None,
        columns: Sequence[int] | np.ndarray | None = None,
        *,
        blank_empty: bool = False,
    ) -> np.ndarray:
        """The levels at these positions, as a dense array. With `blank_empty`, NaN in rows without counts."""
        chosen = slice(None) if columns is None else np.asarray(columns, int)

        def levels(block: Block) -> np.ndarray:
            found = dense(self(block, chosen))
            if blank_empty and (depths := self.depths(block)) is not None:
                found[depths <= self._judged[1].least_total] = np.nan
            return found

        if rows is not None:
            return levels(rows_at(self.source.matrix, np.asarray(rows, int)))
        return np.vstack([levels(block) for _, block in blocks(self.source.matrix, "Reading")])


def reconstruct(features: np.ndarray, transform: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The normalised values, or flat pixels, that rows of `features` stand for, and the columns' names."""
    if "expectation" in transform:
        return Expectation(**transform["expectation"])(features), transform["feature_names"]
    # A transform of format 1 knows only the columns that it chose.
    projection = Projection(**transform["projection"])
    values = (features / projection.gain) @ projection.axes.T * projection.scale + projection.mean
    return values.astype(np.float32), transform["feature_names"][projection.columns]


def levels_of(result: Ordered, layer: str | None) -> Levels:
    """As the fit saw them, unless scanpy's usual steps have since logged or scaled ``X`` in place."""
    adata, transform = result.adata, result.info["transform"]
    levels = Levels(adata, transform, layer)
    of_x = not (layer or transform.get("use_rep") or transform.get("layer") in adata.layers)
    if not of_x or result.values not in ("counts", "tpm") or result.params.get("values", "auto") != "auto":
        return levels
    whole = not (stored_values(rows_at(levels.source.matrix, slice(10))) % 1).any()
    return levels if whole or (anew := Levels(adata, {})).values not in ("log", "scaled") else anew
