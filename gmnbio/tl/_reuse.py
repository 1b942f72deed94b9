"""Using a finished fit again: on new samples, backwards, or from another root."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio import settings
from gmnbio.chain import GMN
from gmnbio.errors import InputError
from gmnbio.io import read
from gmnbio.pp.annotation import carried
from gmnbio.pp.features import Prepared
from gmnbio.pp.project import project, project_views
from gmnbio.pp.source import column, target
from gmnbio.tl._lineages import reversed_table
from gmnbio.tl._methods import METHODS
from gmnbio.tl._ordering import order_and_store
from gmnbio.tl._results import (
    Fitted,
    excluding,
    store,
    store_views,
    stored_fit,
    usable_rows,
)
from gmnbio.tl._roots import Root, root_rows

OWN_COLUMNS = ("pseudotime", "rank", "branch", "lower", "upper", "flag", "entropy", "time", "excluded")


def apply(
    new: AnnData,
    *,
    fitted: Fitted,
    refit_order: bool = False,
    root: Root | None = None,
    remove_shift: bool = False,
    annotation: Sequence[str] = (),
    device: str = "auto",
    key: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    """Place new samples on a fitted scale, without training.

    Parameters
    ----------
    new
        Samples with the fit's features, which are matched by name. Missing ones are reported.
    fitted
        An ordered AnnData, its ``uns["gmn"]``, or the path of a ``model.h5`` or an ordered ``.h5ad``.
    refit_order
        Order the new samples on a scale of their own, from `root`, in the fit's features and metrics. This
        suits another subject going through the same process.
    root
        Where that order starts, as in `pseudotime`.
    remove_shift
        Move the new samples, or each batch of them that the fit never saw, onto the fitted ones by one shift.
    annotation
        Columns of the fitted samples to carry over, as ``gmn_NAME``; `fitted` must then hold its samples.
    device, key, copy
        As in `pseudotime`, where `key` is ``key_added``.

    Returns
    -------
    Writes the keys that `pseudotime` does. Samples unlike those fitted on are flagged ``unfamiliar``.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> fitted = gb.tl.pseudotime(cells[::2], root="min:num_cells", train_steps=0, copy=True)
    >>> placed = gb.tl.apply(cells[1::2], fitted=fitted, copy=True)
    >>> gb.metrics.misordered(placed.obs["num_cells"], placed.obs["gmn_pseudotime"]) < 15
    True
    """
    if root is not None and not refit_order:
        raise InputError("A fitted scale has its root already; `root` goes with `refit_order`.")
    fit = stored_fit(fitted, key)
    fit["prepared"] = False  # The features of `new` are not prepared for an order of its own.
    reference = _annotated(fitted, annotation, key)
    roots = root_rows(new, root, fit["transform"])
    model = GMN.from_state(fit["model"], device)
    features, notes, strange = project(
        new, fit["transform"], screen=not refit_order, remove_shift=remove_shift
    )
    usable = usable_rows(features)
    if not usable.any():
        raise InputError("No new sample has a usable value.")
    views = project_views(new, fit["transform"]) if refit_order else None
    new = target(new, copy)
    if refit_order:
        _reorder(new, key, Prepared(features, fit["transform"], views), fit, model, root, roots, notes)
    else:
        placement = model.predict(features[usable])
        notes.append("The verdict and the topology are those of the fit, not of these samples.")
        placement = placement._replace(unfamiliar=placement.unfamiliar | strange[usable])
        store(new, key, features, fit, placement, notes)
        store_views(new, key, None)
    familiar = usable & (new.obs[f"{key}_flag"] != "unfamiliar").to_numpy()
    for name, values in reference.obs.items():
        table = carried(values, reference.obsm["features"], features, familiar)
        for part, end in ("value", ""), ("confidence", "_confidence"):
            if part in table:
                new.obs[f"{key}_{name}{end}"] = table[part].array
    return new if copy else None


def _annotated(fitted: Fitted, annotation: Sequence[str], key: str) -> AnnData:
    """The columns that are to be carried over, with the features of their samples."""
    if not (names := settings.kinds.listed(annotation)):
        return AnnData()
    if isinstance(fitted, str | Path) and Path(fitted).suffix.lower() == ".h5ad":
        fitted = read(fitted, backed=True)
    if not isinstance(fitted, AnnData):
        raise InputError("A model holds no `annotation` to carry over; give the ordered AnnData or .h5ad.")
    for name in names:
        if name in OWN_COLUMNS:
            raise InputError(f"Carrying {name!r} over would replace {key}_{name}; rename that column.")
    obs = pd.DataFrame({name: column(fitted.obs, name) for name in names})
    return AnnData(obs=obs, obsm={"features": fitted.obsm[f"X_{key}"]})


def reroot(
    adata: AnnData, root: Root, *, device: str = "auto", key: str = "gmn", copy: bool = False
) -> AnnData | None:
    """Order the samples from another root, with the fit's other settings and what it learned.

    Parameters
    ----------
    adata
        An ordered AnnData.
    root, device, key, copy
        As in `pseudotime`, where `key` is ``key_added``.

    Returns
    -------
    Rewrites the keys of `pseudotime`, and removes the analyses of the earlier order.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, train_steps=0)
    >>> gb.tl.reroot(cells, "min:num_cells")
    >>> cells.uns["gmn"]["params"]["root"]
    'min:num_cells'
    """
    fit = stored_fit(adata, key)
    roots = root_rows(adata, root, fit["transform"])
    adata = target(adata, copy)
    model = GMN.from_state(fit["model"], device)
    prepared = Prepared(adata.obsm[f"X_{key}"], fit["transform"], adata.obsm.get(f"X_{key}_views"))
    with excluding(adata, adata.obs[f"{key}_flag"] == "excluded"):
        _reorder(adata, key, prepared, fit, model, root, roots, [])
    return adata if copy else None


def reverse(adata: AnnData, *, key: str = "gmn", copy: bool = False) -> AnnData | None:
    """Run the order backwards.

    Parameters
    ----------
    adata
        An ordered AnnData.
    key, copy
        As in `pseudotime`, where `key` is ``key_added``.

    Returns
    -------
    Rewrites the keys of `pseudotime` and the stored model, and removes the analyses of the earlier order.

    Examples
    --------
    >>> import gmnbio as gb
    >>> cells = gb.read("data/embryo_cells.h5ad")
    >>> gb.tl.pseudotime(cells, topology="linear", train_steps=0)
    >>> backwards = gb.tl.reverse(cells, copy=True)
    >>> round(gb.metrics.kendall(cells.obs["gmn_pseudotime"], backwards.obs["gmn_pseudotime"]), 2)
    -1.0
    """
    fit = stored_fit(adata, key)
    adata = target(adata, copy)
    model, features = GMN.from_state(fit["model"]), adata.obsm[f"X_{key}"]
    model.landmarks_ = model.landmarks_.reversed()
    if "lineages" in fit:
        fit["lineages"] = reversed_table(fit["lineages"])
    fit["params"] = {name: value for name, value in fit["params"].items() if name not in ("root", "time_key")}
    usable = usable_rows(features)
    # The flag may rest on values that the features do not show, so it is kept and not judged again.
    unfamiliar = (adata.obs[f"{key}_flag"] == "unfamiliar").to_numpy()[usable]
    placement = model.predict(features[usable])._replace(unfamiliar=unfamiliar)
    # The operator has to point the new way too.
    fit["model"] = model.learn_operator(features[usable], placement, earlier=model.forecaster_).state()
    fit["loss"] = model.loss_
    with excluding(adata, adata.obs[f"{key}_flag"] == "excluded"):
        store(adata, key, features, fit, placement, ["The order was reversed."])
    return adata if copy else None


def _reorder(
    adata: AnnData,
    key: str,
    prepared: Prepared,
    fit: dict[str, Any],
    model: GMN,
    root: Root | None,
    roots: np.ndarray | None,
    notes: list[str],
) -> None:
    # From another root, or among other samples, the end states and the known times no longer hold.
    chosen = settings.recall(fit["params"]) | {"root": root, "terminal": None, "time": None}
    order_and_store(
        adata,
        key,
        prepared,
        partial(METHODS[fit["params"]["method"]].reorder, model),
        fit=fit | {"params": settings.record(chosen)},
        chosen=chosen | {"device": model.device.type},
        roots=roots,
        notes=notes,
    )
