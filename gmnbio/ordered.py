"""What gmnbio keeps in an AnnData, as a read-only view for the parts that score, explain and draw it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmnbio import settings
from gmnbio.errors import InputError, listed
from gmnbio.lookup import gene_expression
from gmnbio.migration import upgraded
from gmnbio.times import as_time

if TYPE_CHECKING:
    from anndata import AnnData

_KIND_OF_VALUES = {
    **dict.fromkeys(["counts", "tpm", "log", "qpcr", "scaled", "intensity"], "cells"),
    "catalog": "catalog",
    "spectra": "spectra",
    "pixels": "images",
}


def subsample(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most ``most`` of ``rows``, drawn at random and sorted."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])


def learned_from_series(params: Mapping[str, Any]) -> bool:
    """Whether an order was learned from other sets, which are not kept with it."""
    return "series" in settings.METHODS[params["method"]].takes


def is_directed(params: Mapping[str, Any]) -> bool:
    """Whether anything told an order which way to run."""
    return "root" in params or "time_key" in params or learned_from_series(params)


def feature_columns(var: pd.DataFrame) -> np.ndarray:
    """Positions of the columns that are open to a fit."""
    return np.flatnonzero(var["gmn_feature"] if "gmn_feature" in var else gene_expression(var))


def excluded(adata: AnnData) -> np.ndarray:
    """Which rows failed the user's cuts. Those joined from a set without cuts have no entry, and pass."""
    return adata.obs.get("gmn_excluded", pd.Series(False, adata.obs_names)).isin([True]).to_numpy()


def forget_analyses(adata: AnnData, key: str = "gmn") -> None:
    """Remove what describes an earlier order."""
    for name in settings.ANALYSES:
        adata.uns.pop(f"{key}_{name}", None)
    adata.obsp.pop(f"{key}_transitions", None)


class Ordered:
    """The result stored under ``key`` in ``adata``."""

    def __init__(self, adata: AnnData, key: str = "gmn") -> None:
        if "format_version" not in adata.uns.get(key, {}) or f"{key}_pseudotime" not in adata.obs:
            raise InputError(f"There is no order under the key {key!r}; run gb.tl.pseudotime first.")
        self.adata, self.key = adata, key
        self.info: dict[str, Any] = upgraded(adata.uns[key], "The order")
        self.params: dict[str, Any] = self.info["params"]
        self.source: dict[str, Any] = adata.uns.get("gmn_input", {})
        self.time: np.ndarray = self["pseudotime"].to_numpy(float)
        self.placed = np.flatnonzero(np.isfinite(self.time))
        self.cyclic: bool = self.info["topology"] == "cyclic"
        self.values: str = self.info["transform"]["values"]

    def __getitem__(self, name: str) -> pd.Series:
        return self.adata.obs[f"{self.key}_{name}"]

    @property
    def kind(self) -> str:
        """One of cells, catalog, spectra, images and table."""
        told = self.source.get("kind", "table")
        return _KIND_OF_VALUES.get(self.values, told) if told == "table" else told

    @property
    def features(self) -> np.ndarray:
        """Positions of the columns that were open to the fit."""
        return feature_columns(self.adata.var)

    @property
    def kept(self) -> np.ndarray:
        """The rows that have a time and passed the user's cuts."""
        return self.placed[(self["flag"] != "excluded").to_numpy()[self.placed]]

    @property
    def fates(self) -> pd.DataFrame:
        """Each sample's chance of ending in each lineage."""
        return self.adata.obsm[f"{self.key}_branch_probabilities"]

    @property
    def ends_first(self) -> bool:
        """Whether the lineages run from their ends to the trunk, as after `reverse`."""
        return "lineages" in self.info and bool(self.info["lineages"]["fork"].iloc[0] > 0.5)

    @property
    def time_key(self) -> str | None:
        """The column of times that the fit was told."""
        column = self.params.get("time_key")
        return column if column in self.adata.obs else None

    @property
    def given(self) -> np.ndarray:
        """Whether the fit was told each sample's time."""
        column = self.time_key
        if column is None:
            return np.zeros(self.adata.n_obs, dtype=bool)
        return np.isfinite(as_time(self.adata.obs[column]))

    def truth(self, column: str) -> np.ndarray:
        """A column of known times as floats, NaN where it is empty or the fit was told the time."""
        if column not in self.adata.obs:
            known = listed(self.adata.obs.columns)
            raise InputError(f"There is no column {column!r} to take the truth from; choose among {known}.")
        return np.where(self.given, np.nan, as_time(self.adata.obs[column]))

    def evenly(self, most: int) -> np.ndarray:
        """At most ``most`` rows, evenly spaced in rank from the first to the last."""
        ranked = self.placed[np.argsort(self.time[self.placed], kind="stable")]
        return ranked[np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int)]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A few rows of ``X`` as a dense array, also when it is on disk."""
        increasing, back = np.unique(rows, return_inverse=True)
        block = self.adata.X[increasing]
        return (block.toarray() if sparse.issparse(block) else np.asarray(block))[back]

    def lineages(self) -> dict[str, np.ndarray]:
        """For each branch, whether each sample lies on the way to its end; the trunk belongs to several."""
        table = self.fates
        fates = table.to_numpy()
        # A rare lineage has a small chance even at the start, so each is set against its own.
        odds = (
            fates / self.info["lineages"]["share"].to_numpy(np.float32) if "lineages" in self.info else fates
        )
        on_way = (odds >= odds.max(1, keepdims=True) / 2) | (fates >= fates.max(1, keepdims=True) / 2)
        members = dict(zip(map(str, table.columns), on_way.T & np.isfinite(self.time), strict=True))
        return {name: inside for name, inside in members.items() if inside.any()}
