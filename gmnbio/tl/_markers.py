"""The samples with the most or the least of a marker."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.lookup import Finder, feature_names
from gmnbio.ordered import excluded
from gmnbio.pp.levels import Levels
from gmnbio.times import as_time

# Enough samples that one outlier cannot misplace the start, and few enough to lie at one end.
SHARE = 0.01


def extreme(adata: AnnData, end: str, name: str, origin: Mapping[str, Any], role: str) -> np.ndarray:
    """Whether each sample is among those at the `end` (max or min) of a marker."""
    level = marker_levels(adata, name, origin, role)
    if end == "min":
        level = -level
    level[excluded(adata)] = np.nan
    known = np.sort(level[np.isfinite(level)])
    if not len(known):
        raise InputError(f"No sample to fit on has a value of {name!r}; choose another {role}.")
    bar = known[-int(np.ceil(SHARE * len(known)))]
    # Samples that tie with the bar, such as all that lack a rare gene, count only if none is beyond it.
    tied = (known == bar).sum() > 1 and known[-1] > bar
    chosen = np.isfinite(level) & (level > bar if tied else level >= bar)
    if chosen.sum() > len(known) / 2:
        raise InputError(
            f"{chosen.sum():,} of {len(known):,} samples tie for {end}:{name}, so it marks no end; "
            f"choose another {role}."
        )
    return chosen


def marker_levels(adata: AnnData, name: str, origin: Mapping[str, Any], role: str = "root") -> np.ndarray:
    """How much each sample has of an annotation, or of a feature in the matrix that `origin` names.

    `origin` holds ``layer``, ``use_rep`` and ``values``, as a stored transform does.
    """
    has_matrix = bool(origin.get("layer") or origin.get("use_rep") == "raw" or adata.X is not None)
    levels = Levels(adata, origin) if has_matrix and name not in adata.obs else None
    positions = {} if levels is None else feature_names(levels.source.var)
    name = Finder([*adata.obs, *positions]).require(name, f"the {role}")
    if levels is None or name in adata.obs:
        return np.array(as_time(adata.obs[name]))
    return levels.read(columns=[positions[name]], blank_empty=True)[:, 0].astype(float)
