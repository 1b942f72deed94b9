"""Fitting the transform to an AnnData, which gives its features."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from gmnbio.errors import InputError, listed
from gmnbio.ordered import excluded
from gmnbio.pp._batches import batch_shifts
from gmnbio.pp._fitting import MIN_SAMPLES, Fit
from gmnbio.pp._projector import Projector
from gmnbio.pp._spaces import describe_space
from gmnbio.pp.covariates import group_names
from gmnbio.pp.dropouts import find_stand_ins
from gmnbio.pp.project import unshift
from gmnbio.pp.recipes import GENE_VALUES, PANEL_COLUMNS, RECIPES
from gmnbio.pp.rows import quiet_numpy, repeatable, row_digests
from gmnbio.pp.source import column, source_of
from gmnbio.pp.views import describe, packed

logger = logging.getLogger("gmnbio")


class Prepared(NamedTuple):
    features: np.ndarray
    transform: dict[str, Any]
    views: sparse.csr_matrix | None
    """Other descriptions of some rows: see `gmnbio.pp.views`."""


def fit_features(
    adata: AnnData,
    layer: str | None = None,
    use_rep: str | None = None,
    values: str = "auto",
    batch_key: str | None = None,
    **more: Any,
) -> tuple[np.ndarray, dict[str, Any]]:
    """The features and their transform, without what only an order and `apply` need."""
    return prepare_features(
        adata, layer=layer, use_rep=use_rep, values=values, batch_key=batch_key, whole=False, **more
    )[:2]


def prepare_features(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    values: str = "auto",
    batch_key: str | None = None,
    features: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    exclude: Sequence[str] = (),
    correct: str | Sequence[str] = "auto",
    redshift: str | None = None,
    studied: Sequence[str] = (),
    whole: bool = True,
) -> Prepared:
    """What `gmnbio.pp.prepare` writes; `adata` is not touched. The columns `studied` guide the order."""
    if values != "auto" and values not in RECIPES:
        raise InputError(f"Unknown kind of values {values!r}; choose auto, {', '.join(RECIPES)}.")
    if adata.n_obs < MIN_SAMPLES:
        raise InputError(f"There are only {adata.n_obs} samples; an order needs at least {MIN_SAMPLES}.")
    chosen = {"features": _as_list(features), "exclude": _as_list(exclude)}
    source = source_of(adata, layer, use_rep).restricted(**chosen).with_covariates(_as_list(covariates))
    batch = None if batch_key is None else column(adata.obs, batch_key)
    with repeatable(), quiet_numpy():
        fit = Fit(source, ~excluded(adata), values)
        transform, named = fit.transform, {"layer": layer, "use_rep": use_rep}
        transform |= {name: value for name, value in named.items() if value}
        transform |= {name: np.array(names, object) for name, names in chosen.items() if names}
        fit.correct(correct, redshift, {name.casefold() for name in (*studied, *_named_in_reading(adata))})
        fit.project(_as_list(covariates))
        projector = Projector(source, transform)
        found, notes, _ = projector.all_rows()
        if whole:
            projector.expectation = fit.expect(found)
            transform["seen"] = np.unique(row_digests(found))
            if transform["values"] == "embedding":
                transform["embedding"] = describe_space(adata, found, use_rep)
        fewer, views = fit.fewer, None
        notes = fit.notes(found) + notes
        del fit
        if batch is not None:
            transform["batches"], said = _fit_batches(found, batch, fewer.rows)
            notes += said + unshift(found, adata.obs, transform["batches"])
        if whole:
            rows, others, levels, columns = described = describe(adata, projector, fewer, found)
            transform |= {"examples": found[rows], "views": np.array(sorted(others), object)}
            views = packed(described, transform["views"], adata.n_obs) if others else None
            if transform["values"] in (*GENE_VALUES, "qpcr") and len(columns) >= PANEL_COLUMNS:
                transform["stand_ins"] = find_stand_ins(projector, found, rows, levels, columns)
    transform["notes"] = notes
    for note in notes:
        logger.info(note)
    return Prepared(found, transform, views)


def _named_in_reading(adata: AnnData) -> list[str]:
    """The columns that were read for some purpose, such as a truth or a root."""
    about = adata.uns.get("gmn_input", {})
    return [*about.get("params", {}).get("annotations", ()), *about.get("markers", ())]


def _fit_batches(
    features: np.ndarray, batch: pd.Series, sampled: np.ndarray
) -> tuple[dict[str, Any], list[str]]:
    codes, names = pd.factorize(group_names(batch), sort=True)
    sampled = sampled[np.isfinite(features[sampled, 0])]
    shifts, told = batch_shifts(features[sampled], codes[sampled], len(names))
    notes = []
    if told.any():
        notes.append(f"A shift was removed from {told.sum()} batches of {batch.name!r}.")
    if len(names) > 1 and not told.all():
        notes.append(
            f"Batch and time cannot be told apart (they may be confounded) for {listed(names[~told])}, which "
            "share too little of a sequence with the others; they were left as they are."
        )
        logger.warning(notes[-1])
    return {"key": batch.name, "names": names.to_numpy(object), "shifts": shifts}, notes


def _as_list(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)
