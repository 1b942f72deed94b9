"""Finding, in an AnnData, the matrix and columns that the user means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.ordered import feature_columns
from gmnbio.pp._rows import Block


@dataclass
class Source:
    matrix: Any
    var: pd.DataFrame
    """Every column of `matrix`."""
    columns: np.ndarray
    """Positions of the columns that are features."""
    kind: str
    """What the file's format told of the samples."""
    values: str
    """The kind of values, where the AnnData records it; else empty."""
    errors: Any
    """Measurement errors in the shape of `matrix`, if known."""
    image_shape: tuple[int, ...]

    @property
    def names(self) -> pd.Index:
        return self.var.index[self.columns]

    @property
    def period(self) -> np.ndarray:
        return np.nan_to_num(self.var.get("period", pd.Series(0, self.var.index)).to_numpy(float))[
            self.columns
        ]

    def select(self, block: Block) -> Block:
        return block if np.array_equal(self.columns, np.arange(len(self.var))) else block[:, self.columns]


def source_of(adata: AnnData, layer: str | None, use_rep: str | None) -> Source:
    kind, values = adata.uns.get("gmn_input", {}).get("kind", "cells"), ""
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and use_rep not in (None, "X"):
        raise InputError("Give either `layer` or `use_rep`, not both.")
    if layer is not None:
        if layer not in adata.layers:
            raise InputError(f"There is no layer {layer!r}; the layers are {layers}.")
        matrix, var = adata.layers[layer], adata.var
    elif use_rep in (None, "X"):
        matrix, var = adata.X, adata.var
    elif use_rep == "raw" and adata.raw is not None:
        matrix, var = adata.raw.X, adata.raw.var
    elif use_rep in adata.obsm:
        matrix, kind, values = adata.obsm[use_rep], "embedding", "embedding"
        matrix = matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix
        var = pd.DataFrame(index=[f"{use_rep}_{column + 1}" for column in range(matrix.shape[1])])
    else:
        raise InputError(f"There is no representation {use_rep!r}; obsm holds {list(adata.obsm)}.")
    columns = feature_columns(var)
    if matrix is None or not len(columns):
        raise InputError(
            f"X holds no values; set `layer` to one of {layers} or `use_rep` to one of {list(adata.obsm)}."
        )
    own = use_rep in (None, "X")
    errors = adata.layers.get("gmn_error") if own and layer is None else None
    shape = tuple(map(int, adata.uns.get("gmn_input", {}).get("image_shape", ())))
    return Source(
        matrix, var, columns, kind, values, errors, shape if own and np.prod(shape) == len(columns) else ()
    )


def column(obs: pd.DataFrame, name: str) -> pd.Series:
    if name not in obs:
        raise InputError(f"There is no column {name!r}; the columns are {listed(obs.columns)}.")
    return obs[name]


def target(adata: AnnData, copy: bool) -> AnnData:
    """The AnnData that results go into."""
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.isbacked and adata.is_view:
        raise InputError("A slice of a backed AnnData cannot take results; pass copy=True.")
    return adata
