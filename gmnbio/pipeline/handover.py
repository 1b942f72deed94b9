"""`stages.order` in three parts, so that the workflow can fit many times to features prepared once."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import gmnbio as gb
from gmnbio import settings
from gmnbio.errors import InputError
from gmnbio.pipeline import stages
from gmnbio.settings import Chosen

if TYPE_CHECKING:
    from anndata import AnnData


def prepare(source: Path, chosen: Chosen, *, perhaps: Sequence[str], markers: Sequence[str]) -> "AnnData":
    """The features of an input with its annotations and the levels of `markers`, but without its matrix."""
    from anndata import AnnData

    adata = stages.read(source, chosen, perhaps)
    stages.image_step(adata, chosen)
    adata.uns["gmn_input"]["markers"] = list(markers)
    gb.pp.prepare(adata, **stages.preparing(chosen))
    gb.tl.mark_unrelated(adata)
    for name in markers:
        if name not in adata.obs:
            adata.obs[name] = gb.tl.marker_levels(adata, name, adata.uns["gmn"]["transform"])
    uns = {key: adata.uns[key] for key in ("gmn", "gmn_input")}
    # Silhouettes and pretrained features take minutes to make, so they are kept for `finish`.
    obsm = {key: value for key, value in adata.obsm.items() if key.startswith(("X_gmn", "X_pretrained"))}
    silhouettes = adata.layers["silhouette"] if chosen.get("layer") == "silhouette" else None
    return AnnData(silhouettes, adata.obs, obsm=obsm, uns=uns)


def train(prepared: Path, chosen: Chosen) -> "AnnData":
    """Fit an order to the result of `prepare`."""
    settings.check(chosen)
    run = read_run(prepared)
    like = settings.recall(run.uns["gmn_input"]["params"] | run.uns["gmn"]["params"])
    stages.fit(run, {**chosen, "use_rep": "X_gmn"}, like)
    return run


def finish(
    source: Path, run: Path, chosen: Chosen, *, perhaps: Sequence[str], prepared: Path | None
) -> "AnnData":
    """The input with the results of `train` beside its own data, as `stages.order` would have left it."""
    from gmnbio.ordered import forget_analyses

    adata, fitted = stages.read(source, chosen, perhaps), read_run(run)
    if not adata.obs_names.equals(fitted.obs_names):
        raise InputError(f"{source} no longer holds the samples that {run} was fitted on; prepare it again.")
    forget_analyses(adata)
    # An earlier order's results may have parts that this one lacks.
    adata.obs = adata.obs.drop(columns="gmn_time", errors="ignore")
    for key in ("X_gmn_views", "gmn_velocity"):
        adata.obsm.pop(key, None)
    for column in fitted.obs.filter(regex="^gmn_"):
        adata.obs[column] = fitted.obs[column]
    adata.obsm.update(fitted.obsm)
    if prepared and chosen.get("layer") == "silhouette":
        adata.layers["silhouette"] = gb.read(prepared).X
    stages.image_step(adata, chosen)
    fit = adata.uns["gmn"] = fitted.uns["gmn"] | {"prepared": False}
    # This reading may have set aside more columns than that for the features did.
    fit["params"] |= adata.uns["gmn_input"]["params"]
    return adata


def read_run(path: Path) -> "AnnData":
    """The result of `prepare` or `train`, without any silhouettes."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        return anndata.AnnData(**{part: anndata.io.read_elem(file[part]) for part in ("obs", "obsm", "uns")})
