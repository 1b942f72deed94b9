"""The methods that gmnbio is compared with, at common, untuned settings. Nothing here imports gmnbio.

`python -m benchmarks.peers COUNTS.h5ad ROOT OUT.h5ad` is the scanpy script that the speed benchmark times.
"""

import io
import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData


def prepare(adata: AnnData, values: str) -> np.ndarray:
    """The usual preparation, in place. Returns 30 principal components."""
    adata.X = adata.X.astype(np.float32, copy=False)
    if values == "catalog":
        adata.X = np.nan_to_num((adata.X - np.nanmean(adata.X, axis=0)) / np.nanstd(adata.X, axis=0))
    if values == "counts":
        sc.pp.normalize_total(adata)
    if values in ("counts", "tpm"):
        sc.pp.log1p(adata)
    if values in ("counts", "tpm", "log") and adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    if adata.n_vars <= 30:
        dense = adata.to_df().to_numpy()
        centred = dense - dense.mean(axis=0)
        return centred @ np.linalg.svd(centred, full_matrices=False).Vh.T
    sc.pp.pca(adata, n_comps=min(30, adata.n_obs - 1))
    return adata.obsm["X_pca"]


def dpt(components: np.ndarray, root: int) -> np.ndarray:
    adata = AnnData(components, uns={"iroot": root})
    sc.pp.neighbors(adata, use_rep="X")
    sc.tl.diffmap(adata)
    sc.tl.dpt(adata)
    return adata.obs["dpt_pseudotime"].to_numpy()


def palantir(components: np.ndarray, root: int) -> np.ndarray:
    from palantir import core, utils  # an optional extra

    frame = pd.DataFrame(components).rename(str)
    with redirect_stdout(io.StringIO()):
        space = utils.determine_multiscale_space(utils.run_diffusion_maps(frame, n_components=5))
        # One job, as more start worker processes that ignore the thread limit.
        result = core.run_palantir(space, str(root), num_waypoints=500, n_jobs=1)
    return result.pseudotime[frame.index].to_numpy()


def pc1(components: np.ndarray, root: int) -> np.ndarray:
    first = components[:, 0]
    return first if first[root] <= np.median(first) else -first


def nearest(components: np.ndarray, root: int) -> np.ndarray:
    """Step from the root to the nearest sample not yet visited, again and again."""
    times, current = np.zeros(len(components)), root
    penalty = np.einsum("ij,ij->i", components, components) / 2
    for step in range(1, len(components)):
        penalty[current] = np.inf
        current = int(np.argmin(penalty - components @ components[current]))
        times[current] = step / len(components)
    return times


def angle(components: np.ndarray, root: int) -> np.ndarray:
    """The share of a turn from the root, in the plane of the first two components."""
    turns = np.arctan2(components[:, 1], components[:, 0]) / (2 * np.pi)
    return (turns - turns[root]) % 1


FOR_CYCLES = {"nearest": nearest, "angle": angle}
FOR_LINES_AND_TREES = {"dpt": dpt, "palantir": palantir, "pc1": pc1, "nearest": nearest}

if __name__ == "__main__":
    source, root_id, target = sys.argv[1:]
    cells = sc.read_h5ad(source)
    cells.obs["dpt_pseudotime"] = dpt(prepare(cells, "counts"), cells.obs_names.get_loc(root_id))
    cells.write_h5ad(target)
