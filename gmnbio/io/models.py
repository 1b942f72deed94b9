"""Fitted models on disk: plain HDF5, laid out like the ``uns`` of an .h5ad."""

from pathlib import Path
from typing import Any

import h5py
from anndata.io import read_elem, write_elem

from gmnbio.errors import InputError
from gmnbio.io.files import StrPath, atomic, reading
from gmnbio.io.h5 import writable

FORMAT_VERSION = 1
_GROUP = "uns/gmn"


def write_model(uns_gmn: dict[str, Any], path: StrPath) -> None:
    """Store ``adata.uns["gmn"]``, which is all that placing new samples needs."""
    with atomic(path) as partial, writable(partial) as file:
        write_elem(file, "uns", {"gmn": uns_gmn})


def read_model(path: StrPath) -> dict[str, Any]:
    """Read a fitted model from a ``model.h5`` or an ordered ``.h5ad``."""
    with reading(Path(path)), h5py.File(path) as file:
        if f"{_GROUP}/format_version" not in file:
            raise InputError(
                f"{path} holds no fitted model; give a model.h5 or the output of `gmnbio order`."
            )
        if (version := read_elem(file[f"{_GROUP}/format_version"])) > FORMAT_VERSION:
            raise InputError(
                f"{path} has model format {version} and this gmnbio reads up to {FORMAT_VERSION}; "
                "upgrade gmnbio."
            )
        return read_elem(file[_GROUP])
