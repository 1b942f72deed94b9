"""Whether an embedding of new samples lies in the same space as the fit's, whatever it is called."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.pp._normalise import fit_normalisation
from gmnbio.pp.recipes import RECIPES
from gmnbio.pp.rows import dense, row_digests, rows_at
from gmnbio.pp.source import Source, source_of
from gmnbio.pp.values import judge_source

# Rows, genes and axes that are compared. The leading axes of any embedding show in its genes.
N_ROWS, N_GENES, N_AXES = 300, 200, 10
# Columns this little correlated were made so from these very rows.
ORTHOGONAL = 2e-3


def describe_space(adata: AnnData, features: np.ndarray, use_rep: str | None) -> dict[str, Any]:
    """The genes that follow an embedding most closely, and how, if `adata` has genes behind it."""
    if not (behind := _genes_behind(adata, features, use_rep)):
        return {"genes": np.zeros(0, object)}
    source, levels, axes = behind
    slopes = np.linalg.lstsq(axes, levels, 1e-6)[0]
    best = np.lexsort([source.names.to_numpy(str), -np.square(axes @ slopes).mean(0).round(4)])[:N_GENES]
    return {"genes": source.names[best].to_numpy(object), "slopes": slopes[:, best].astype(np.float32)}


def check_same_space(
    adata: AnnData, features: np.ndarray, transform: Mapping[str, Any], embedding: Source
) -> None:
    """Refuse an embedding that was computed from the new samples alone."""
    stored, use_rep = transform["embedding"], transform.get("use_rep")
    if _is_own_decomposition(embedding) or (
        len(stored["genes"]) and _genes_disagree(adata, features, use_rep, stored)
    ):
        raise InputError(
            f"{use_rep or 'The embedding'} of the new samples was computed apart from the fit's, so its axes "
            "mean other things; project them onto the fit's (as scanpy's `ingest` does), or fit on the genes."
        )


def _is_own_decomposition(embedding: Source) -> bool:
    """Principal components are exactly orthogonal in the samples that they come from, and in no others."""
    n_rows, leading = embedding.matrix.shape[0], embedding.columns[:N_AXES]
    values = np.nan_to_num(dense(rows_at(embedding.matrix, slice(None))[:, leading])).astype(float)
    if min(n_rows - 2, len(leading)) < 2:
        return False
    values /= np.linalg.norm(values, axis=0) + 1e-300
    cosines = np.abs(values.T @ values)[np.triu_indices(len(leading), 1)]
    # By chance, a cosine is about one over the root of the number of rows.
    return bool(np.median(cosines) < min(ORTHOGONAL, 0.03 / np.sqrt(n_rows)) * min(len(cosines) / 10, 1))


def _genes_disagree(
    adata: AnnData, features: np.ndarray, use_rep: str | None, stored: Mapping[str, Any]
) -> bool:
    """Whether the genes follow the axes clearly, but not in the way that they did in the fit."""
    if not (behind := _genes_behind(adata, features, use_rep, stored["genes"])):
        return False
    _, levels, axes = behind
    varies = levels.any(0)
    levels, expected = levels[:, varies], axes @ stored["slopes"][:, varies]
    chance = axes.shape[1] / (len(axes) - 1)
    own = (np.square(axes @ np.linalg.lstsq(axes, levels, 1e-6)[0]).mean() - chance) / (1 - chance)
    agreement = (levels * expected).mean(0) / (expected.std(0) + 1e-9)
    return bool(varies.any() and own > 0.1 and np.mean(agreement * np.abs(agreement)) < 0.4 * own)


def _genes_behind(
    adata: AnnData, features: np.ndarray, use_rep: str | None, names: np.ndarray | None = None
) -> tuple[Source, np.ndarray, np.ndarray] | None:
    """For some rows, the standardised levels of the columns of X, or of `names`, and the centred axes."""
    usable = np.flatnonzero(np.isfinite(features[:, 0]))
    if use_rep not in adata.obsm or not adata.n_vars or adata.X is None or len(usable) < 3 * N_AXES:
        return None
    source, rows = source_of(adata, None, None), usable[np.argsort(row_digests(features[usable]))[:N_ROWS]]
    if source.kind != "cells":
        return None
    block = rows_at(source.matrix, rows)
    totals, steps = source.depths(block), RECIPES[judge_source(source, block).values].steps
    columns = source.columns if names is None else source.match(names)
    levels = dense(
        fit_normalisation(source.select(block), steps.normalisation, totals)(block, columns, totals)
    )
    levels = np.nan_to_num((levels - np.nanmean(levels, 0)) / np.nanstd(levels, 0), posinf=0, neginf=0) * (
        columns >= 0
    )
    axes = features[rows, :N_AXES].astype(float)
    return source, levels, axes - axes.mean(0)
