"""Ids, metadata, cuts and the user's choice of columns, for an AnnData from any format."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from gmnbio.errors import InputError
from gmnbio.io import names
from gmnbio.io.columns import as_ids
from gmnbio.io.expressions import evaluate


def made_unique(labels: pd.Index, what: str, notes: list[str]) -> pd.Index:
    """Number repeated labels (a, a-1, a-2) and say so."""
    if labels.is_unique:
        return labels
    repeats = labels[labels.duplicated()]
    notes.append(
        f"{len(repeats):,} duplicate {what} got a suffix such as -1: {names.listed(repeats.unique(), 5)}."
    )
    return make_index_unique(labels)


def id_columns(metadata: pd.DataFrame) -> dict[str, pd.Index]:
    """The columns of a metadata table that may hold the samples' ids."""
    candidates = [name for i, name in enumerate(metadata.columns) if not i or names.ID.fullmatch(name)]
    return {name: as_ids(metadata[name]) for name in candidates}


def join_metadata(adata: AnnData, metadata: pd.DataFrame, path: Path, notes: list[str]) -> None:
    """Add the columns of `metadata` to ``obs``, matching rows by whichever id column fits best."""
    is_file = adata.uns["gmn_input"]["kind"] == "images"

    def loosely(id_: str) -> str:
        # R rewrites "A-1" as "A.1", macOS splits off accents, and lists of images leave out folder or ending.
        plain = unicodedata.normalize("NFC", id_)
        return (
            re.sub(r".*[/\\]|\.[a-z]{3,4}$", "", plain, flags=re.I) if is_file else re.sub(r"\W", ".", plain)
        )

    candidates = id_columns(metadata)
    best, ids, keys, n_matched = _best_match(adata.obs_names, candidates)
    if not n_matched or (n_matched < adata.n_obs and not keys.isin(ids).all()):
        loose = _best_match(ids.map(loosely), {name: keys.map(loosely) for name, keys in candidates.items()})
        if loose[-1] > n_matched and loose[1].nunique() == ids.nunique():
            best, ids, keys, n_matched = loose
    if not n_matched:
        raise InputError(
            f"No id in {path} ({names.listed(keys[:2])}, ...) names a sample "
            f"({names.listed(ids[:2])}, ...); put the ids in its first column, or check `id_column`."
        )
    rows = metadata.assign(**{best: keys})
    rows = (rows if keys.is_unique else rows.drop_duplicates()).set_index(best)
    rows = rows[rows.index.isin(ids)]
    if not rows.index.is_unique:
        twice = rows.index[rows.index.duplicated()][0]
        raise InputError(f"{path} has different rows for the id {twice!r}; keep one row a sample.")
    for name, column in rows.reindex(ids).items():
        if name in adata.obs:
            notes.append(f"The input has its own column {name!r}; the metadata's is {name + '_metadata'!r}.")
            name += "_metadata"
        adata.obs[name] = column.array
    notes.append(f"{path.name} has a row for {n_matched:,} of the {adata.n_obs:,} samples.")


def _best_match(ids: pd.Index, candidates: dict[str, pd.Index]) -> tuple[str, pd.Index, pd.Index, int]:
    matched = {name: int(ids.isin(keys).sum()) for name, keys in candidates.items()}
    best = max(matched, key=matched.__getitem__)
    return best, ids, candidates[best], matched[best]


def column(adata: AnnData, spelling: str, setting: str) -> pd.Series:
    """An annotation, or else a column of the matrix, under its own name."""
    name = names.Finder(adata.obs).first(spelling) if spelling not in adata.var_names else None
    name = name or names.Finder([*adata.obs, *adata.var_names]).require(spelling, setting)
    if name in adata.obs:
        return adata.obs[name]
    position = adata.var_names.get_loc(name)
    values = adata.X[:, position : position + 1]
    dense = values.toarray() if sparse.issparse(values) else values
    return pd.Series(dense.ravel(), adata.obs_names, name=name)


def ensure_annotations(adata: AnnData, wanted: Sequence[str], features: Sequence[str]) -> None:
    """See that ``obs`` has each of `wanted` as spelt, and that truth and time stay out of the features."""
    named = () if adata.uns["gmn_input"]["kind"] == "images" else adata.var_names
    for spelling in [*wanted, *filter(names.TRUTH_OR_TIME.fullmatch, named)]:
        values = column(adata, spelling, "the settings")
        if spelling not in adata.obs:
            adata.obs[spelling] = values
        if values.name in adata.var_names and not features:
            adata.var["gmn_feature"] = adata.var.get("gmn_feature", True) & (adata.var_names != values.name)


def mark_features(adata: AnnData, features: Sequence[str]) -> None:
    """Restrict the fit to `features` without dropping the rest of the matrix."""
    finder = names.Finder(adata.var_names)
    chosen = adata.var_names.isin([finder.require(name, "`features`") for name in features])
    if not chosen.all() or "gmn_feature" in adata.var:
        adata.var["gmn_feature"] = chosen


def apply_cuts(adata: AnnData, cuts: Sequence[str], notes: list[str]) -> None:
    """Mark the rows that fail any of `cuts` in ``obs["gmn_excluded"]``."""
    excluded = np.zeros(adata.n_obs, bool) | np.asarray(adata.obs.get("gmn_excluded", False))
    for cut in cuts:
        passed = evaluate(cut, lambda name: column(adata, name, "`cuts`"), adata.n_obs)
        if passed.dtype.kind not in "bf" or not np.isin(passed[passed == passed], [0, 1]).all():
            raise InputError(
                f"The cut {cut!r} is not true or false; write a comparison such as 'ruwe < 1.4'."
            )
        excluded |= passed != 1
        notes.append(f"{(passed != 1).sum():,} rows fail the cut {cut} and are left out of the fit.")
    if excluded.all():
        raise InputError(f"No row passes the cuts ({names.listed(cuts)}); loosen `cuts`.")
    adata.obs["gmn_excluded"] = excluded
