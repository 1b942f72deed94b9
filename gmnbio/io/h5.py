"""Writing HDF5 in anndata's encoding."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData, settings
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import write_elem

from gmnbio.io.cells import IN_MEMORY, ON_DISK


class _QuietFile(FileIO):
    """A file that hides a full disk from HDF5, which crashes the process on a failed write.

    The failure is kept for later, and what could not be written stays in memory for HDF5 to read back.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+")
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        if left:
            self._unwritten.append((self.tell(), bytes(left)))
        return memoryview(data).nbytes

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self.tell()
        n_read = super().readinto(view) or 0
        view[n_read:] = bytes(len(view) - n_read)  # HDF5 expects zeros past the end of the file.
        for offset, data in self._unwritten:
            low, high = max(start, offset), min(start + len(view), offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


@contextmanager
def writable(path: Path) -> Iterator[h5py.File]:
    """Open `path` for writing, keeping what it holds."""
    path.touch()
    stream = _QuietFile(path)
    try:
        with (
            stream,
            h5py.File(stream, "r+" if path.stat().st_size else "w") as file,
            # Abundances are named like [Fe/H]. Such columns are stored as nested groups, and read back whole.
            settings.override(disallow_forward_slash_in_h5ad=False),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Forward slashes")
            yield file
    finally:
        if stream.failure:
            raise stream.failure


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
            # From 0.13, anndata lists X among the layers, under None.
            matrices = {key: value for key, value in getattr(adata, name).items() if key is not None}
            if name not in file:
                write_elem(file, name, {})
            for key in set(file[name]) - set(matrices):
                del file[name][key]
            for key, matrix in matrices.items():
                if key not in file[name] or not isinstance(matrix, h5py.Dataset | CSRDataset | CSCDataset):
                    write_elem(file[name], key, matrix)


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with dates, mixed columns and text with gaps as categories, which HDF5 can hold."""
    # A column C and a column C/N would be one path in the file, as an array and as a group.
    paths = {name: name.split("/") for name in map(str, frame.columns) if "/" in name}
    clashing = [name for name, parts in paths.items() if parts[0] in frame or "" in parts]
    frame = frame.rename(columns={name: name.replace("/", "\N{DIVISION SLASH}") for name in clashing})
    for name, column in frame.items():
        if column.dtype.kind in "OMm" and str(column.dtype) not in ("category", "str"):
            content = pd.api.types.infer_dtype(column, skipna=False)
            if column.dtype != object or content != "string":
                frame[name] = column.astype(str).where(column.notna()).astype(object).astype("category")
    return frame
