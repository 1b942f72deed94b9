"""Fitted models on disk: plain HDF5, laid out like the ``uns`` of an .h5ad."""

from pathlib import Path
from typing import Any

import h5py
from anndata.io import read_elem, write_elem

from gmnbio.errors import InputError
from gmnbio.io.files import StrPath, reading
from gmnbio.io.h5 import writable
from gmnbio.io.partial import atomic
from gmnbio.migration import check_version, upgraded


def write_model(uns_gmn: dict[str, Any], path: StrPath) -> None:
    """Store ``adata.uns["gmn"]``, which is all that placing new samples needs.

    Parameters
    ----------
    uns_gmn
        The fit.
    path
        The HDF5 file to write.

    Returns
    -------
    Nothing. Writes `path`, whole or not at all.

    Examples
    --------
    >>> import tempfile
    >>> import gmnbio as gb
    >>> stars = gb.read("data/praesepe_stars.csv")
    >>> gb.tl.pseudotime(stars, method="nearest")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gb.io.write_model(stars.uns["gmn"], f"{folder}/model.h5")
    """
    with atomic(path) as partial, writable(partial) as file:
        write_elem(file, "uns", {"gmn": uns_gmn})


def read_model(path: StrPath, key: str = "gmn") -> dict[str, Any]:
    """Read a fitted model from a ``model.h5`` or an ordered ``.h5ad``.

    Parameters
    ----------
    path
        The file.
    key
        The fit to read; if there is none of this name, ``gmn``.

    Returns
    -------
    The fit as ``uns["gmn"]`` holds it, in today's format.

    Examples
    --------
    >>> import tempfile
    >>> import gmnbio as gb
    >>> stars = gb.read("data/praesepe_stars.csv")
    >>> gb.tl.pseudotime(stars, method="nearest")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gb.io.write(stars, f"{folder}/ordered.h5ad")
    ...     gb.tl.apply(stars, fitted=gb.io.read_model(f"{folder}/ordered.h5ad"))
    """
    path = Path(path).expanduser()
    with reading(path), h5py.File(path) as file:
        for group in f"uns/{key}", "uns/gmn":
            if f"{group}/format_version" in file:
                check_version(read_elem(file[f"{group}/format_version"]), str(path))
                fit = read_elem(file[group])
                return upgraded(fit, str(path)) if {"model", "params", "transform"} <= set(fit) else fit
    raise InputError(f"{path} holds no fitted model; give a model.h5 or the output of `gmnbio order`.")
