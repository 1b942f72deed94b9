"""The formats of single-cell analysis: .h5ad, Zarr, 10x Genomics and Loom."""

from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from gmnbio.errors import InputError
from gmnbio.io import limits, names
from gmnbio.io.options import described

# As large as the matrix itself, so a backed AnnData leaves them in the file.
ON_DISK = ("layers", "obsp", "varp")
IN_MEMORY = ("obs", "var", "obsm", "varm", "uns")
_EXPRESSION = "Gene Expression"


def read_h5ad(path: Path, backed: bool) -> AnnData:
    """Read an .h5ad; with `backed`, its matrix, layers, graphs and ``raw`` stay on disk."""
    # Never closed here: the layers read through this handle, and outlive anndata's closing of its own.
    file = h5py.File(path)
    if "X" in file:
        _check_size(path, file["X"])
    if not (backed and "X" in file and "encoding-type" in file.attrs):
        file.close()
        return _as_cells(anndata.read_h5ad(path))
    parts = {name: read_elem(file[name]) for name in IN_MEMORY if name in file}
    for name in ON_DISK:
        parts[name] = {key: _on_disk(matrix) for key, matrix in file.get(name, {}).items()}
    raw = {name: read_elem(file[f"raw/{name}"]) for name in ("var", "varm") if f"raw/{name}" in file}
    return _as_cells(AnnData(filename=path, filemode="r", raw=raw, **parts))


def _on_disk(matrix: h5py.Group | h5py.Dataset) -> Any:
    return sparse_dataset(matrix) if isinstance(matrix, h5py.Group) else matrix


def _check_size(path: Path, matrix: Any) -> None:
    limits.check_shape(path, *(matrix.shape if hasattr(matrix, "shape") else matrix.attrs.get("shape", [0])))


def read_zarr(path: Path) -> AnnData:
    """Read an AnnData stored as Zarr."""
    import zarr

    store = zarr.open_group(path if path.is_dir() else zarr.storage.ZipStore(path), mode="r")
    if "X" in store:
        _check_size(path, store["X"])
    return _as_cells(anndata.read_zarr(store))


def read_loom(path: Path) -> AnnData:
    """Read a Loom file."""
    with h5py.File(path) as file:
        limits.check_shape(path, *file["matrix"].shape[::-1])
        cells, genes = names.Finder(file["col_attrs"]), names.Finder(file["row_attrs"])
    adata = anndata.io.read_loom(
        path,
        X_name="",  # The main matrix; by default anndata takes the layer of spliced reads for it.
        obs_names=cells.first("CellID", *names.SURE_IDS) or "CellID",
        var_names=genes.first("Gene", "var_names", "gene_name", "Accession") or "Gene",
        validate=False,
    )
    return _as_cells(adata)


def is_10x_h5(file: h5py.File) -> bool:
    """Whether an HDF5 file is Cell Ranger's."""
    return any(
        isinstance(group, h5py.Group) and {"barcodes", "indptr"} <= set(group) for group in file.values()
    )


def read_10x_h5(path: Path, genome: str | None) -> AnnData:
    """Read Cell Ranger's .h5."""
    from scanpy import read_10x_h5

    return _as_10x(read_10x_h5(path, genome=genome, gex_only=False))


def matrices_in(folder: Path) -> list[Path]:
    """The Matrix Market files in a folder."""
    return sorted(
        file for pattern in ("*.mtx", "*.mtx.gz") for file in folder.glob(pattern) if file.name[0] != "."
    )


def read_10x_matrix(path: Path) -> AnnData:
    """Read ``matrix.mtx`` with the barcodes and genes beside it: gzipped or not, and with GEO's prefixes."""
    from scipy.io import mminfo, mmread

    limits.check_shape(path, *mminfo(path)[1::-1])
    barcodes, genes = _list_beside(path, "barcodes"), _list_beside(path, "features", "genes")
    matrix = mmread(path, spmatrix=True)
    if matrix.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"{path} is {matrix.shape[0]:,} x {matrix.shape[1]:,}, but {len(genes):,} genes and "
            f"{len(barcodes):,} barcodes are listed beside it; use the three files of one run."
        )
    var = genes.set_axis(genes.get(1, genes[0]).to_numpy()).rename(
        columns={0: "gene_ids", 2: "feature_types"}
    )
    var = var.filter(["gene_ids", "feature_types"])
    obs = pd.DataFrame(index=barcodes[0].to_numpy())
    return _as_10x(AnnData(matrix.T.tocsr().astype("float32"), obs=obs, var=var))


def join_runs(matrices: dict[str, Path]) -> AnnData:
    """Read several runs as one set. Barcodes recur between runs, so each id starts with its run's name."""
    runs = {name: read_10x_matrix(path) for name, path in matrices.items()}
    (first_name, first), *_ = runs.items()
    for name, run in runs.items():
        if not run.var.equals(first.var):
            raise InputError(
                f"The runs {first_name!r} and {name!r} list different genes; count them against one "
                "reference, or give one run's folder."
            )
        run.obs = pd.DataFrame({"library": name}, f"{name}_" + run.obs_names)
    obs = pd.concat(run.obs for run in runs.values()).astype("category")
    return _as_10x(AnnData(sparse.vstack([run.X for run in runs.values()], "csr"), obs, first.var))


def _list_beside(matrix: Path, *stems: str) -> pd.DataFrame:
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    for name in (f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in (".gz", "")):
        if matrix.with_name(name).is_file():
            return pd.read_csv(matrix.with_name(name), sep="\t", header=None, dtype=str, na_filter=False)
    raise InputError(
        f"{matrix} has no {prefix}{stems[0]}.tsv beside it; keep the three 10x files in one folder."
    )


def _as_10x(adata: AnnData) -> AnnData:
    """Name each cell's library, and keep antibody tags, guides and peaks in the matrix but out of the fit."""
    notes = []
    # `cellranger aggr` numbers its libraries at the end of the barcodes.
    number = adata.obs_names.str.extract(r"-(\d+)$", expand=False)
    if "library" not in adata.obs and number.nunique() > 1:
        adata.obs["library"] = number.astype("category")
    if len(libraries := adata.obs.get("library", pd.Series()).unique()) > 1:
        notes.append(
            f"The column 'library' tells {len(libraries)} libraries apart ({names.listed(libraries)}); "
            "it can serve as the batch."
        )
    is_gene = adata.var.get("feature_types", pd.Series()) == _EXPRESSION
    if is_gene.any() and not is_gene.all():
        adata.var["gmn_feature"] = is_gene
        notes.append(f"{(~is_gene).sum():,} features that are not of the type {_EXPRESSION!r} are not used.")
    return described(adata, "cells", notes)


def _as_cells(adata: AnnData) -> AnnData:
    """Data that gmnbio wrote keep their kind; others are cells unless their names say otherwise."""
    kind = names.kind_of(adata.var_names, adata.var_names)
    return described(
        adata, **{"kind": "cells" if kind == "table" else kind, **adata.uns.get("gmn_input", {})}
    )
