"""From what the user calls the root to row positions."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.pp._source import column
from gmnbio.tl._markers import extreme

Root = str | int | Collection[str | int]


def root_rows(adata: AnnData, root: Root | None, origin: Mapping[str, Any]) -> np.ndarray | None:
    """Rows named by an id, several ids (a list, or joined by commas), ``COLUMN=VALUE`` or a marker.

    `origin` says where the matrix is that holds the markers: see `marker_levels`.
    """
    if root is None:
        return None
    names = [root] if isinstance(root, str) or not isinstance(root, Iterable) else list(root)
    if not names:
        raise InputError("The list of roots is empty; name at least one sample, or give no root.")
    ids = adata.obs_names
    known = ids.isin([str(name) for name in names])
    present = set(ids[known])
    others = [_matching(adata, str(name), origin) for name in names if str(name) not in present]
    return np.flatnonzero(np.logical_or.reduce([known, *others]))


def _matching(adata: AnnData, text: str, origin: Mapping[str, Any]) -> np.ndarray:
    obs = adata.obs
    if text.startswith(("max:", "min:")):
        return extreme(adata, text[:3], text[4:].strip(), origin)
    if "=" not in text:
        parts = [part.strip() for part in text.split(",")]
        if unknown := [part for part in parts if part not in obs.index]:
            is_marker = text in adata.var_names or text in obs
            hint = (
                f"for a marker, write max:{text}" if is_marker else f"ids look like {listed(obs.index[:3])}"
            )
            raise InputError(f"The root {unknown[0]!r} is not a sample's id; {hint}.")
        return obs.index.isin(parts)
    name, value = (part.strip() for part in text.split("=", 1))
    values = column(obs, name)
    matches = (values.astype(str) == value).to_numpy()
    if not matches.any():
        number = pd.to_numeric(pd.Series([value]), errors="coerce")[0]
        matches = np.isclose(pd.to_numeric(values.astype(str), errors="coerce"), number, rtol=1e-6, atol=0)
    if not matches.any():
        raise InputError(
            f"No sample has {name}={value} for a root; the values are {listed(values.dropna().unique())}."
        )
    return matches


def among(roots: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """`roots` as positions among the `rows` (a mask) that are fitted on."""
    if roots is None:
        return None
    if not rows[roots].any():
        raise InputError("The root has no usable values or fails the cuts; choose another.")
    return (np.cumsum(rows) - 1)[roots[rows[roots]]]


def as_param(root: Root | None) -> str | list[str] | None:
    """`root` as plain values that a file can hold."""
    if root is None:
        return None
    return (
        str(root) if isinstance(root, str) or not isinstance(root, Iterable) else [str(name) for name in root]
    )
