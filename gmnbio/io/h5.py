"""Writing HDF5 in anndata's encoding."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import write_elem

from gmnbio.io.cells import IN_MEMORY, ON_DISK


@contextmanager
def writable(path: Path) -> Iterator[h5py.File]:
    """Open `path` for writing, keeping what it holds."""
    path.touch()
    # Through a Python file, a full disk raises OSError; HDF5's own driver is left unable to close the file.
    with path.open("r+b") as stream, h5py.File(stream, "r+" if path.stat().st_size else "w") as file:
        with warnings.catch_warnings():
            # Abundances are named like [Fe/H]. Such columns are stored as nested groups, and read back whole.
            warnings.filterwarnings("ignore", "Forward slashes")
            yield file


def write_h5ad(adata: AnnData, path: Path) -> None:
    """Write `adata` without changing it. A backed one's file is copied, and the parts in memory replaced."""
    if adata.isbacked and adata.is_view:
        adata = adata.to_memory()
    if adata.isbacked:
        shutil.copyfile(adata.filename, path)
    with writable(path) as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name in ("X", "raw"):
            if not adata.isbacked and getattr(adata, name) is not None:
                write_elem(file, name, getattr(adata, name))
        for name in IN_MEMORY:
            part = getattr(adata, name)
            write_elem(file, name, _storable(part) if isinstance(part, pd.DataFrame) else dict(part))
        for name in ON_DISK:
            matrices = getattr(adata, name)
            if name not in file:
                write_elem(file, name, {})
            for key in set(file[name]) - set(matrices):
                del file[name][key]
            for key, matrix in matrices.items():
                if key not in file[name] or not isinstance(matrix, h5py.Dataset | CSRDataset | CSCDataset):
                    write_elem(file[name], key, matrix)


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with dates, mixed columns and text with gaps as categories, which HDF5 can hold."""
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind in "OMm" and column.dtype != "category":
            content = pd.api.types.infer_dtype(column, skipna=False)
            if column.dtype != object or content != "string":
                frame[name] = column.astype(str).where(column.notna()).astype(object).astype("category")
    return frame
