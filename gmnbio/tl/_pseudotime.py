"""Ordering the samples of an AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.chain import GMN
from gmnbio.pp import prepare
from gmnbio.pp._prepare import project
from gmnbio.tl._roots import Root, root_rows


def pseudotime(
    adata: AnnData,
    *,
    root: Root | None = None,
    topology: str = "auto",
    method: str = "consensus",
    use_rep: str | None = None,
    layer: str | None = None,
    values: str = "auto",
    time_key: str | None = None,
    batch_key: str | None = None,
    seed: int = 0,
    device: str = "auto",
    checkpoint: Any = None,
    key_added: str = "gmn",
    copy: bool = False,
) -> AnnData | None:
    params = {k: v for k, v in locals().items() if v is not None and k not in ("adata", "copy", "checkpoint")}
    adata = adata.copy() if copy else adata
    rows = root_rows(adata.obs, root)
    if use_rep != "X_gmn":
        prepare(adata, layer=layer, use_rep=use_rep, values=values, batch_key=batch_key, key_added=key_added)
    features = np.nan_to_num(adata.obsm[f"X_{key_added}"])
    model = GMN(method, topology, seed, device).fit(features, rows)
    adata.uns[key_added] = {
        **adata.uns.get(key_added, {}),
        "format_version": 1,
        "params": params,
        "topology": model.topology_,
        "verdict": "untested",
        "p_value": np.nan,
        "notes": [],
        "loss": np.zeros(0),
        "model": model.state,
        "representatives": adata.obs_names[:12].to_numpy(object),
    }
    _store(adata, model, key_added)
    return adata if copy else None


def apply(
    new: AnnData, *, fitted: Any, refit_order: bool = False, root: Root | None = None, copy: bool = False
) -> AnnData | None:
    new = new.copy() if copy else new
    new.uns["gmn"] = dict(fitted.uns["gmn"] if isinstance(fitted, AnnData) else fitted)
    new.obsm["X_gmn"] = project(new, new.uns["gmn"]["transform"])[0]
    model = GMN()
    model.state = new.uns["gmn"]["model"]
    if refit_order:
        model.fit(new.obsm["X_gmn"], root_rows(new.obs, root))
    _store(new, model, "gmn")
    return new if copy else None


def _store(adata: AnnData, model: GMN, key: str) -> None:
    time, lower, upper = model.predict(np.nan_to_num(adata.obsm[f"X_{key}"]))
    adata.obs[f"{key}_pseudotime"], adata.obs[f"{key}_lower"], adata.obs[f"{key}_upper"] = time, lower, upper
    adata.obs[f"{key}_rank"] = np.argsort(np.argsort(time))
    adata.obs[f"{key}_branch"] = pd.Categorical(["1"] * adata.n_obs)
    adata.obs[f"{key}_flag"] = pd.Categorical(["ok"] * adata.n_obs)
    adata.obsm[f"{key}_branch_probabilities"] = pd.DataFrame({"1": 1.0}, adata.obs_names)
