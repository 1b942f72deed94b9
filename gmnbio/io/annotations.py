"""Which rows and columns the user wants fitted on, for an AnnData from any format."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSRDataset
from scipy import sparse

from gmnbio.errors import InputError, listed
from gmnbio.io import names
from gmnbio.io.expressions import evaluate
from gmnbio.lookup import Finder, feature_names, gene_expression, select_features
from gmnbio.ordered import excluded
from gmnbio.settings import kinds


def column(adata: AnnData, spelling: str, setting: str) -> pd.Series:
    """An annotation, or else a column of the matrix, under its own name."""
    if spelling in adata.obs:
        return adata.obs[spelling]
    positions = feature_names(adata.var) if adata.X is not None else {}
    name = Finder(adata.obs).first(spelling) if spelling not in positions else None
    name = name or Finder([*adata.obs, *positions]).require(spelling, setting)
    if name in adata.obs:
        return adata.obs[name]
    position = positions[name]
    # anndata would load all of a matrix that lies on disk by rows to give one column.
    chunks = (
        (chunk for chunk, _, _ in adata.chunked_X(1000)) if isinstance(adata.X, CSRDataset) else [adata.X]
    )
    parts = [chunk[:, position : position + 1] for chunk in chunks]
    values = sparse.vstack(parts).toarray() if sparse.issparse(parts[0]) else parts[0]
    return pd.Series(values.ravel(), adata.obs_names, name=adata.var_names[position])


def ensure_annotations(adata: AnnData, wanted: Sequence[str], features: Sequence[str]) -> None:
    """See that ``obs`` has each of `wanted` as spelt, and that truth and time stay out of the features."""
    named = () if adata.uns["gmn_input"]["kind"] == "images" or adata.X is None else adata.var_names
    for spelling in [*wanted, *filter(names.TRUTH_OR_TIME.fullmatch, named)]:
        values = column(adata, spelling, "the settings")
        if spelling not in adata.obs:
            adata.obs[spelling] = values
        if values.name in adata.var_names and not features:
            adata.var["gmn_feature"] = adata.var.get("gmn_feature", True) & (adata.var_names != values.name)


def mark_features(adata: AnnData, features: Sequence[str], notes: list[str]) -> None:
    """Restrict the fit to `features`, or else to genes, without dropping the rest of the matrix."""
    if features:
        chosen = select_features(adata.var, features, "`features`")
    elif "gmn_feature" in adata.var or adata.uns["gmn_input"]["kind"] != "cells":
        return
    else:
        is_quality = np.array([bool(names.CELL_QUALITY.fullmatch(name)) for name in adata.var_names], bool)
        if not (chosen := gene_expression(adata.var) & ~is_quality).any():
            return
        if not chosen.all():
            others = adata.var_names[~chosen]
            notes.append(
                f"{len(others):,} features are not gene expression, and are not used: {listed(others, 4)}."
            )
    if not chosen.all() or "gmn_feature" in adata.var:
        adata.var["gmn_feature"] = chosen


def failed_cuts(adata: AnnData, cuts: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Find the rows that fail a cut, or that ``obs["gmn_excluded"]`` already marks.

    Parameters
    ----------
    adata
        One row a sample.
    cuts
        Conditions on annotations or features, such as ``"cell_type not in ['doublet', 'debris']"``.

    Returns
    -------
    Whether each row fails, and a sentence on each cut.

    Examples
    --------
    >>> import gmnbio as gb
    >>> stars = gb.read("data/praesepe_stars.csv")
    >>> failed, notes = gb.io.failed_cuts(stars, ["mass > 0.5"])
    >>> bool(stars.to_df()["mass"][~failed].min() > 0.5)
    True
    """
    cuts, notes = kinds.listed(cuts), []
    failed = excluded(adata)
    for cut in cuts:
        passed = evaluate(cut, lambda name: column(adata, name, "`cuts`"), adata.n_obs)
        if passed.dtype.kind not in "bf" or not pd.Series(passed, dtype=float).dropna().isin([0, 1]).all():
            raise InputError(
                f"The cut {cut!r} is not true or false; write a comparison such as 'ruwe < 1.4'."
            )
        failed = failed | (passed != 1)
        notes.append(f"{(passed != 1).sum():,} rows fail the cut {cut} and are left out of the fit.")
    if failed.all():
        raise InputError(f"No row passes the cuts ({listed(cuts)}); loosen `cuts`.")
    return failed, notes
