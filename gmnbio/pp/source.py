"""Finding, in an AnnData, the matrix, rows and columns that the user means."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.lookup import feature_names, gene_expression, select_features
from gmnbio.ordered import feature_columns
from gmnbio.pp.recipes import GENE_VALUES, PANEL_COLUMNS
from gmnbio.pp.rows import Block, blocks, by_rows, dense, weighted_sums


@dataclass
class Source:
    """A matrix to prepare, with what its AnnData says of it."""

    stored: Any
    """The matrix as the AnnData holds it."""
    var: pd.DataFrame
    """Every column of the matrix."""
    kind: str
    """What the file's format told of the samples, or "embedding"."""
    errors: Any = None
    """Measurement errors in the shape of the matrix, if known."""
    image_shape: tuple[int, ...] = ()
    obs: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def matrix(self) -> Any:
        return by_rows(self.stored)

    @cached_property
    def columns(self) -> np.ndarray:
        """Positions of the columns that are features."""
        return (
            feature_columns(self.var)
            if "gmn_feature" in self.var
            else np.flatnonzero(gene_expression(self.var))
        )

    @cached_property
    def counted(self) -> np.ndarray:
        """Positions of the columns that make up a sample's depth: all its genes, features or not.

        A change in antibody tags or in a column of times would pass for a change in every gene.
        """
        counted = ~self.var.index.isin(self.obs.columns)
        is_gene = gene_expression(self.var)
        counted &= np.isin(is_gene, is_gene[self.columns])
        counted[self.columns] = True
        return np.flatnonzero(counted)

    @property
    def names(self) -> pd.Index:
        return self.var.index[self.columns]

    @property
    def periods(self) -> np.ndarray:
        """For every column, the period at which it wraps, or zero."""
        return self.var.get("period", pd.Series(0, self.var.index)).fillna(0).to_numpy(float)

    def select(self, block: Block) -> Block:
        """The features among the columns of `block`."""
        return block if len(self.columns) == len(self.var) else block[:, self.columns]

    def depths(self, block: Block) -> np.ndarray:
        """Each row's sum over the `counted` columns."""
        return weighted_sums(block, np.bincount(self.counted, minlength=len(self.var)).astype(float))

    def restricted(self, features: Collection[str], exclude: Collection[str]) -> "Source":
        """The same matrix with only `features`, if any are given, and without `exclude`."""
        if not len(features) and not len(exclude):
            return self
        chosen = np.isin(np.arange(len(self.var)), self.columns)
        if len(features):
            chosen = select_features(self.var, features, "`features`")
        chosen &= ~select_features(self.var, exclude, "`exclude`")
        if not chosen.any():
            raise InputError("`exclude` leaves no feature to order by; name fewer.")
        return replace(self, var=self.var.assign(gmn_feature=chosen), image_shape=())

    def with_covariates(self, names: Collection[str]) -> "Source":
        """The same matrix, where those of `names` that are its columns are annotations and no features."""
        moved = [name for name in dict.fromkeys(names) if name not in self.obs and name in self.var.index]
        if not moved:
            return self
        positions = self.match(np.array(moved, object))
        values = np.vstack([dense(block[:, positions]) for _, block in blocks(self.matrix, "Reading")])
        source = self.restricted((), moved)
        source.obs = self.obs.assign(**dict(zip(moved, values.T, strict=True)))
        return source

    def match(self, names: np.ndarray) -> np.ndarray:
        """The position in the matrix of each named feature, or -1."""
        if np.array_equal(self.names, names):
            return self.columns

        def numbered(labels: Any) -> pd.MultiIndex:
            # The second column of a name matches the second.
            series = pd.Series(labels, dtype=object)
            return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])

        found = numbered(self.var.index).get_indexer(numbered(names))
        if (found < 0).any():
            # One study's symbols are often another's column of symbols beside its ids.
            others = feature_names(self.var)
            found = np.where(
                found < 0, [-1 if name in self.var.index else others.get(name, -1) for name in names], found
            )
        return found


def source_of(adata: AnnData, layer: str | None, use_rep: str | None) -> Source:
    """The matrix that `layer` or `use_rep` names; by default ``X``."""
    kind = adata.uns.get("gmn_input", {}).get("kind", "cells" if adata.n_vars >= PANEL_COLUMNS else "table")
    layers = [name for name in adata.layers if name is not None]  # From 0.13, anndata lists X under None.
    if layer is not None and use_rep not in (None, "X"):
        raise InputError("Give either `layer` or `use_rep`, not both.")
    if layer is not None:
        if layer not in adata.layers:
            raise InputError(f"There is no layer {layer!r}; the layers are {layers}.")
        source = Source(adata.layers[layer], adata.var, kind, image_shape=image_shape(adata))
    elif use_rep in (None, "X"):
        source = Source(adata.X, adata.var, kind, adata.layers.get("gmn_error"), image_shape(adata))
    elif use_rep == "raw" and adata.raw is not None:
        source = Source(adata.raw.X, adata.raw.var, "cells")
    elif use_rep in adata.obsm:
        source = _embedding(adata.obsm[use_rep], str(use_rep))
    else:
        raise InputError(f"There is no representation {use_rep!r}; obsm holds {list(adata.obsm)}.")
    if source.stored is None or not len(source.columns):
        raise InputError(
            f"X holds no values; set `layer` to one of {layers} or `use_rep` to one of {list(adata.obsm)}."
        )
    source.obs = adata.obs
    return source


def matching_source(adata: AnnData, transform: Mapping[str, Any]) -> Source:
    """The matrix of `adata` that answers to the one which `transform` was fitted on."""
    layer, use_rep = transform.get("layer"), transform.get("use_rep")
    # X may stand in for a layer or for raw, if it is on the same scale.
    if transform["values"] in GENE_VALUES and layer not in adata.layers:
        layer = None
    if use_rep == "raw" and adata.raw is None:
        use_rep = None
    return source_of(adata, layer, use_rep).with_covariates(
        transform.get("covariates", {}).get("columns", ())
    )


def _embedding(matrix: Any, name: str) -> Source:
    if isinstance(matrix, pd.DataFrame):
        if not all(map(pd.api.types.is_numeric_dtype, matrix.dtypes)):
            raise InputError(f"{name} has columns that are not numbers; set `use_rep` to an embedding.")
        matrix = matrix.to_numpy(float, na_value=np.nan)
    var = pd.DataFrame(index=[f"{name}_{column + 1}" for column in range(matrix.shape[1])])
    return Source(matrix, var, "embedding")


def image_shape(adata: AnnData) -> tuple[int, ...]:
    """(height, width, channels) if the features of `adata` are whole images, and else empty."""
    shape = tuple(map(int, adata.uns.get("gmn_input", {}).get("image_shape", ())))
    return shape if np.prod(shape) == adata.n_vars == len(feature_columns(adata.var)) else ()


def column(obs: pd.DataFrame, name: str) -> pd.Series:
    if name not in obs:
        raise InputError(f"There is no column {name!r}; the columns are {listed(obs.columns)}.")
    return obs[name]


def numbers(obs: pd.DataFrame, name: str) -> np.ndarray:
    """A column of annotations, with NaN for what is no finite number."""
    found = pd.to_numeric(column(obs, name), errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(found), found, np.nan)


def target(adata: AnnData, copy: bool) -> AnnData:
    """The AnnData that results go into."""
    if copy:
        return adata.to_memory(copy=True)
    if adata.isbacked and adata.is_view:
        raise InputError("A slice of a backed AnnData cannot take results; pass copy=True.")
    return adata
