"""Writing a model's results into an AnnData, and finding the model there again."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from gmnbio.chain import Placement
from gmnbio.errors import InputError
from gmnbio.io.models import read_model
from gmnbio.migration import upgraded
from gmnbio.ordered import excluded, forget_analyses
from gmnbio.tl._dynamics import write_dynamics
from gmnbio.tl._lineages import write_fates

logger = logging.getLogger("gmnbio")

Fitted: TypeAlias = AnnData | Mapping[str, Any] | str | Path

FLAGS = {
    "damaged": "Images or spectra that are blank, saturated or corrupt, and so have no time",
    "unusable": "Samples with no usable value, and so no time",
    "excluded": "Samples left out of the fit by the cuts or the recipe, and still placed",
    "unfamiliar": "Samples unlike those that the model was fitted on",
    "disconnected": "Contaminants, in groups that have nothing to do with the rest, and so in no lineage",
}


def stored_fit(fitted: Fitted, key: str) -> dict[str, Any]:
    """What `pseudotime` left in ``uns``, from an AnnData, that dictionary or a file."""
    if isinstance(fitted, str | Path):
        fitted = read_model(fitted, key)
    fit = fitted.uns.get(key, {}) if isinstance(fitted, AnnData) else fitted
    if "model" not in fit:
        raise InputError(f"There is no fitted model under the key {key!r}; run gb.tl.pseudotime first.")
    return upgraded(fit, "The model")


def usable_rows(features: np.ndarray) -> np.ndarray:
    return np.isfinite(features[:, 0])


@contextmanager
def excluding(adata: AnnData, rows: ArrayLike) -> Iterator[None]:
    """For one call, leave the masked `rows` out as well as those that failed the cuts of `gb.read`."""
    before = adata.obs.get("gmn_excluded")
    if not (np.asarray(rows) & ~excluded(adata)).any():
        yield
        return
    adata.obs["gmn_excluded"] = np.asarray(rows) | excluded(adata)
    try:
        yield
    finally:
        if before is None:
            del adata.obs["gmn_excluded"]
        else:
            adata.obs["gmn_excluded"] = before


def store(
    adata: AnnData,
    key: str,
    features: np.ndarray,
    fit: dict[str, Any],
    placement: Placement,
    notes: list[str],
) -> None:
    """Write `placement`, which has a row for each usable sample, and `fit` with its notes."""
    usable = usable_rows(features)

    def for_all(values: np.ndarray, missing: float = np.nan) -> np.ndarray:
        filled = np.full((adata.n_obs, *values.shape[1:]), missing, values.dtype)
        filled[usable] = values
        return filled

    time = for_all(placement.pseudotime)
    holds = {
        "damaged": np.isinf(features[:, 0]),
        "unusable": ~usable,
        "excluded": excluded(adata),
        "unfamiliar": for_all(placement.unfamiliar, False),
        "disconnected": for_all(placement.disconnected, False),
    }
    first_that_holds = np.select([holds[name] for name in FLAGS], range(1, len(FLAGS) + 1))
    flag = pd.Categorical.from_codes(first_that_holds, ["ok", *FLAGS])
    rank = np.empty(adata.n_obs, np.int64)
    rank[np.argsort(time, kind="stable")] = np.arange(adata.n_obs)
    columns = {
        "pseudotime": time,
        "rank": rank,
        "lower": for_all(placement.lower),
        "upper": for_all(placement.upper),
        "flag": flag,
    }
    notes = notes + [
        f"{FLAGS[name]}: {count:,}." for name, count in flag.value_counts().items() if count and name in FLAGS
    ]
    for note in notes:
        logger.info(note)
    # Assigning to uns first makes a view an AnnData of its own.
    adata.uns[key] = fit | {"notes": notes}
    adata.obsm[f"X_{key}"] = features
    forget_analyses(adata, key)
    for name, values in columns.items():
        adata.obs[f"{key}_{name}"] = values
    write_fates(adata, key, placement, usable)
    write_dynamics(adata, key)


def store_views(adata: AnnData, key: str, views: Any) -> None:
    adata.obsm.pop(f"X_{key}_views", None)
    if views is not None:
        adata.obsm[f"X_{key}_views"] = views
