"""Sending an AnnData's values through a stored transform."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from gmnbio.errors import InputError
from gmnbio.ordered import excluded
from gmnbio.pp._batches import shift_onto
from gmnbio.pp._foreign import foreign_rows
from gmnbio.pp._projector import Projected, Projector
from gmnbio.pp._spaces import check_same_space
from gmnbio.pp.covariates import group_codes, group_names
from gmnbio.pp.recipes import GENE_VALUES
from gmnbio.pp.rows import as_block, quiet_numpy, repeatable, row_digests, rows_at, stored_values
from gmnbio.pp.sample import draw
from gmnbio.pp.source import Source, matching_source, source_of
from gmnbio.pp.values import JUDGED_ROWS, looks_unlogged
from gmnbio.pp.views import describe, packed

# Rows needed to tell logged values from others.
MIN_JUDGED = 20
# Rows that show whether features still belong to their matrix.
CHECKED_ROWS = 500


@repeatable()
def project(
    adata: AnnData, transform: Mapping[str, Any], *, screen: bool = False, remove_shift: bool = False
) -> Projected:
    """The features of new samples, whose columns are matched by name.

    `screen` looks for foreign rows. `remove_shift` takes out the shift of each batch that the fit never saw.
    """
    source = matching_source(adata, transform)
    _check_scale(source, transform)
    projector = Projector(source, transform)
    features, notes, strange = projector.all_rows(screen=screen)
    raw = features.copy()
    if "batches" in transform:
        notes += unshift(features, adata.obs, transform["batches"])
    if "expectation" not in transform:
        if remove_shift:
            raise InputError("This model is too old for `remove_shift`; order its samples again.")
        return Projected(features, notes, strange)
    seen = np.isin(row_digests(raw), transform["seen"])
    if screen and "embedding" in transform and not seen[np.isfinite(raw[:, 0])].any():
        with quiet_numpy():
            check_same_space(adata, raw, transform, source)
    groups = np.full(adata.n_obs, -1)
    if remove_shift:
        groups = _new_batches(adata.obs, transform)
        notes = [note for note in notes if "no batch that the model knows" not in note]
        notes += shift_onto(features, groups, transform["examples"])
    if screen and (usable := np.isfinite(raw[:, 0]) & ~seen).any():
        strange = (strange & (groups < 0)) | foreign_rows(projector, raw, usable, groups)
    return Projected(features, notes, strange & ~seen)


@repeatable()
def project_views(adata: AnnData, transform: Mapping[str, Any]) -> sparse.csr_matrix | None:
    """The further views of new samples, as `gmnbio.pp.prepare` stores them."""
    if not len(transform.get("views", ())):
        return None
    projector = Projector(matching_source(adata, transform), transform)
    sample = draw(projector.source, ~excluded(adata), projector.normalise.least_total or None).fewer()
    features = np.full((adata.n_obs, len(projector.projection.variance)), np.nan, np.float32)
    features[sample.rows] = projector.features(projector.inputs(sample.values, sample.rows))[0]
    if "batches" in transform:
        unshift(features, adata.obs, transform["batches"])
    with quiet_numpy():
        return packed(describe(adata, projector, sample, features), transform["views"], adata.n_obs)


def is_current(adata: AnnData, features: np.ndarray, transform: Mapping[str, Any]) -> bool:
    """Whether the values of `adata` still give `features`, in rows spread over it; or it has no values."""
    if not adata.n_vars and transform.get("use_rep") not in adata.obsm:
        return True
    rows = np.unique(np.linspace(0, adata.n_obs - 1, CHECKED_ROWS).astype(int))
    try:
        source = source_of(adata, transform.get("layer"), transform.get("use_rep"))
        source = source.restricted(transform.get("features", ()), transform.get("exclude", ()))
        source = source.with_covariates(transform.get("covariates", {}).get("columns", ()))
        if set(source.names) != set(transform["feature_names"]):
            return False
        projector = Projector(source, transform)
        again = projector.features(projector.inputs(rows_at(source.matrix, rows), rows))[0]
    except InputError:
        return False
    if "batches" in transform:
        unshift(again, adata.obs.iloc[rows], transform["batches"])
    return again.shape == features[rows].shape and np.allclose(
        again, features[rows], 1e-3, 1e-3, equal_nan=True
    )


def unshift(features: np.ndarray, obs: pd.DataFrame, batches: Mapping[str, Any]) -> list[str]:
    """Take the stored shifts out of `features`, and say which samples have none."""
    labels = obs.get(batches["key"], pd.Series("", obs.index))
    batch = group_codes(labels, batches["names"])
    features[batch >= 0] -= batches["shifts"][batch[batch >= 0]]
    if unknown := (batch < 0).sum():
        return [f"{unknown:,} samples are in no batch that the model knows, and were not shifted."]
    return []


def _new_batches(obs: pd.DataFrame, transform: Mapping[str, Any]) -> np.ndarray:
    """A number for each batch that the fit never saw, and -1 for the others. Unlabelled samples are one."""
    batches = transform.get("batches", {})
    if batches.get("key") not in obs:
        return np.zeros(len(obs), int)
    labels = obs[batches["key"]]
    return pd.factorize(group_names(labels).where(group_codes(labels, batches["names"]) < 0), sort=True)[0]


def is_unlogged(source: Source) -> bool:
    """Whether the values are counts or TPM rather than their logarithms."""
    head = as_block(source.matrix[:JUDGED_ROWS])
    return looks_unlogged(stored_values(source.select(head)))


def _check_scale(source: Source, transform: Mapping[str, Any]) -> None:
    """Refuse new values that would be logged twice, or never."""
    if transform["values"] not in GENE_VALUES or source.matrix.shape[0] < MIN_JUDGED:
        return
    if is_unlogged(source) != transform["unlogged"]:
        old, new = ("counts or TPM", "logged") if transform["unlogged"] else ("logged", "counts or TPM")
        raise InputError(f"The model's values were {old}, but the new ones look {new}; give the same kind.")
