"""From what the user calls the root to row positions."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.pp.source import column
from gmnbio.settings import kinds
from gmnbio.tl._markers import extreme

Root = str | int | Collection[str | int]


def root_rows(
    adata: AnnData, root: Root | None, origin: Mapping[str, Any], role: str = "root"
) -> np.ndarray | None:
    """Rows named by an id, several ids (a list, or joined by commas), ``COLUMN=VALUE`` or a marker.

    `origin` says where the matrix is that holds the markers: see `marker_levels`. `role` is what errors
    call the samples.
    """
    if root is None:
        return None
    names = kinds.listed(root)
    if not names:
        raise InputError(f"The list of {role}s is empty; name at least one sample.")
    ids = adata.obs_names
    known = ids.isin(names)
    present = set(ids[known])
    others = [_matching(adata, name, origin, role) for name in names if name not in present]
    return np.flatnonzero(np.logical_or.reduce([known, *others]))


def columns_of(root: Root | None) -> list[str]:
    """The columns by which `root` may pick samples."""
    texts = kinds.listed(root)
    return [text.removeprefix("max:").removeprefix("min:").partition("=")[0].strip() for text in texts]


def _matching(adata: AnnData, text: str, origin: Mapping[str, Any], role: str) -> np.ndarray:
    if text.startswith(("max:", "min:")):
        end, _, name = text.partition(":")
        return extreme(adata, end, name.strip(), origin, role)
    if "=" in text:
        name, _, value = text.partition("=")
        return _with_value(column(adata.obs, name.strip()), value.strip(), role)
    ids = adata.obs_names
    parts = [part.strip() for part in text.split(",")]
    if unknown := [part for part in parts if part not in ids]:
        is_marker = text in adata.var_names or text in adata.obs
        hint = f"for a marker, write max:{text}" if is_marker else f"ids look like {listed(ids[:3])}"
        raise InputError(f"The {role} {unknown[0]!r} is not a sample's id; {hint}.")
    return ids.isin(parts)


def _with_value(values: pd.Series, value: str, role: str) -> np.ndarray:
    """Which of `values` are spelt as `value` or, failing that, are the same number."""
    spelt = values.astype(str)
    matches = spelt == value
    if not matches.any():
        numbers, number = pd.to_numeric(spelt, errors="coerce"), pd.to_numeric(value, errors="coerce")
        matches = numbers == number
        if not matches.any() and numbers.dtype.kind == "f":  # 3.3 is 3.29999995 once stored as a single.
            matches = numbers == float(np.float32(number))
    if not matches.any():
        known = listed(values.dropna().unique())
        raise InputError(f"No sample has {values.name}={value} for a {role}; the values are {known}.")
    return matches.to_numpy(bool)


def among(roots: np.ndarray | None, rows: np.ndarray, role: str = "root") -> np.ndarray | None:
    """`roots` as positions among the `rows` (a mask) that are fitted on."""
    if roots is None:
        return None
    if not rows[roots].any():
        raise InputError(f"The {role} has no usable values or fails the cuts; choose another.")
    return (np.cumsum(rows) - 1)[roots[rows[roots]]]
