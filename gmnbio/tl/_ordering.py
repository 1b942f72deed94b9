"""From features to a stored order: what fitting, rerooting and ordering another subject share."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from gmnbio import settings
from gmnbio.chain import GMN
from gmnbio.migration import FORMAT_VERSION
from gmnbio.ordered import excluded, is_directed
from gmnbio.pp.doppler import shift_warning
from gmnbio.pp.dropouts import mended
from gmnbio.pp.features import Prepared
from gmnbio.pp.views import views_of
from gmnbio.tl._contaminants import unrelated_cells
from gmnbio.tl._lineages import lineage_table, terminal_rows
from gmnbio.tl._methods import END, Task
from gmnbio.tl._results import store, store_views, usable_rows
from gmnbio.tl._roots import among

logger = logging.getLogger("gmnbio")

UNRELATED = "_gmn_unrelated"


def order_and_store(
    adata: AnnData,
    key: str,
    prepared: Prepared,
    solve: Callable[[Task], GMN],
    *,
    fit: Mapping[str, Any],
    chosen: settings.Chosen,
    roots: np.ndarray | None,
    time: np.ndarray | None = None,
    notes: list[str],
) -> None:
    """Have `solve` order the samples that are fit to, place the others, and store that with `fit`."""
    features, transform = prepared.features, prepared.transform
    usable = usable_rows(features)
    rows = usable & ~excluded(adata)
    roots, said = mended(roots, features, transform, adata.obs_names)
    task = Task(
        features[rows],
        transform,
        chosen,
        root=among(roots, rows),
        time=None if time is None else time[rows],
        views=views_of(prepared.views, transform, rows),
        terminal=terminal_rows(adata, chosen.get("terminal"), transform, rows),
        unrelated=_unrelated(adata, features, transform, rows),
    )
    # The engine gives NumPy only small products, between which further threads of BLAS would spin.
    with threadpool_limits(1, "blas"):
        model = solve(task)
    names = chosen.get("lineage_key")
    fit = {name: value for name, value in fit.items() if name != "caveat"} | {
        "format_version": FORMAT_VERSION,
        "transform": transform,
        "topology": model.topology_,
        "verdict": model.verdict_,
        "p_value": model.p_value_,
        "loss": model.loss_,
        "representatives": adata.obs_names[np.flatnonzero(rows)[model.representatives_]].to_numpy(object),
        "lineages": lineage_table(adata, model, rows, names if names in adata.obs else None),
        "model": model.state(),
    }
    placement = model.placement_ if np.array_equal(rows, usable) else model.predict(features[usable])
    store(
        adata, key, features, fit, placement, notes + said + _notes(model, task, is_directed(fit["params"]))
    )
    store_views(adata, key, prepared.views)
    if caveat := shift_warning(features, transform, adata.obs[f"{key}_pseudotime"].to_numpy()):
        adata.uns[key] |= {"caveat": caveat, "notes": [*adata.uns[key]["notes"], caveat]}
        logger.warning(caveat)


def mark_unrelated(adata: AnnData) -> None:
    """Note beside prepared features which cells are unrelated, for a fit that will not see the matrix."""
    features = adata.obsm["X_gmn"]
    rows = usable_rows(features) & ~excluded(adata)
    if (found := unrelated_cells(adata, features, adata.uns["gmn"]["transform"], rows)) is not None:
        adata.obs[UNRELATED] = np.isin(np.arange(adata.n_obs), np.flatnonzero(rows)[found])


def _unrelated(
    adata: AnnData, features: np.ndarray, transform: Mapping[str, Any], rows: np.ndarray
) -> np.ndarray | None:
    if adata.n_vars:
        return unrelated_cells(adata, features, transform, rows)
    return adata.obs[UNRELATED].to_numpy()[rows] if UNRELATED in adata.obs else None


def _notes(model: GMN, task: Task, directed: bool) -> list[str]:
    """What a reader must know about a fresh order."""
    notes = [model.doubt_] if model.doubt_ else []
    if model.topology_ == "cyclic":
        turning = "which way it turns is arbitrary" if task.time is None else "it rises with the known times"
        notes.append(f"The order is a cycle: pseudotime is the phase, and {turning}.")
    elif not directed and model.topology_ == "branching":
        notes.append(
            "No root was given, so the start is a guess among the ends, and the direction is arbitrary. "
            "`ends` lists them with their markers, and `reroot` starts from another."
        )
    elif not directed:
        notes.append("No root was given: the order starts from one end, and its direction is arbitrary.")
    elif task.root is not None and (start := np.median(model.pseudotime_[task.root])) > END:
        cause = "the other samples" if task.time is None else "the known times"
        notes.append(f"The root lies at {start:.2f} of the order and not at its start: {cause} put it there.")
    if model.copies_:
        notes.append(
            f"{model.copies_} disconnected groups each hold the same sequence, shifted. They were ordered as "
            "time points would be; if they are batches, name their column with batch_key (--batch)."
        )
    return notes
