"""Which reader a path goes to."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from natsort import natsorted

from gmnbio.errors import InputError
from gmnbio.io import arrays
from gmnbio.io.catalogs import typed
from gmnbio.io.catalogs.fits import read_fits
from gmnbio.io.catalogs.folder import holds_spectra, read_spectra
from gmnbio.io.cells import stores, tenx
from gmnbio.io.files import format_of, reading, visible_files
from gmnbio.io.images import frames
from gmnbio.io.images.folder import read_folder
from gmnbio.io.images.pixels import from_images
from gmnbio.io.options import Options
from gmnbio.io.tables.table import Table, annotation, made_unique
from gmnbio.io.tables.text import EXCEL, read_text

_CONVERT = {
    ".xls": ".xlsx or CSV",
    ".ods": ".xlsx or CSV",
    ".rds": ".h5ad or CSV",
    ".rda": ".h5ad or CSV",
    ".rdata": ".h5ad or CSV",
    ".h5seurat": ".h5ad",
    ".pkl": ".h5ad, Parquet or .npz",
}
_WITH_PARTS = {".h5", ".hdf5", ".hdf", ".npz", ".vot", ".votable", ".xml", *frames.FITS, *EXCEL}
_BINARY = {".npy", ".parquet", ".pq", *_WITH_PARTS} - EXCEL


def load(path: Path, options: Options) -> AnnData | Table:
    """Read `path` by its ending; a file with an unknown one is taken for a text table."""
    if path.is_dir():
        return _load_folder(path, options)
    match ending := format_of(path):
        case ".h5ad":
            return stores.read_h5ad(path, options.backed)
        case ".zarr":
            return stores.read_zarr(path)
        case ".loom":
            return stores.read_loom(path)
        case ".mtx":
            return tenx.read_10x_matrix(path)
        case ".h5" | ".hdf5" | ".hdf":
            return arrays.read_hdf5(path, options)
        case ".npy" | ".npz":
            return arrays.read_numpy(path, options)
        case ".parquet" | ".pq":
            return typed.read_parquet(path)
        case ".vot" | ".votable" | ".xml":
            return typed.read_votable(path, options.key)
    if ending in frames.FITS:
        return read_fits(path, options)
    if ending in frames.PILLOW | frames.TIFF | frames.VIDEO:
        return from_images(frames.read_frames(path, options.image_size), options.image_size)
    if ending in _CONVERT:
        raise InputError(f"gmnbio does not read {ending} files; save {path} as {_CONVERT[ending]}.")
    if ending not in EXCEL and (arguments := typed.text_format(path, options.encoding)):
        return typed.read_astropy(path, **arguments)
    return read_text(
        path, key=options.key, id_column=options.id_column, decimal=options.decimal, encoding=options.encoding
    )


def _load_folder(folder: Path, options: Options) -> AnnData:
    if any((folder / marker).is_file() for marker in (".zgroup", "zarr.json")):
        return stores.read_zarr(folder)
    files = natsorted(visible_files(folder))  # A series in known order runs frame9, frame10.
    if (runs := tenx.read_runs(folder, files, options.key)) is not None:
        return runs
    if holds_spectra(folder, files, options):
        return read_spectra(folder, files, options)
    return read_folder(folder, files, options.image_size)


def check_options(path: Path, given: Mapping[str, Any], loaded: AnnData | Table) -> None:
    """Refuse the settings among `given` that the reader of `path` had no use for."""
    is_table, ending = isinstance(loaded, Table), format_of(path)
    stored = {} if isinstance(loaded, Table) else loaded.uns["gmn_input"]
    kind = stored.get("kind")
    is_store = ending in (".h5ad", ".zarr", ".loom") or kind == "cells"
    is_text = ending not in _BINARY if is_table else kind == "spectra" and path.is_dir()
    can_turn = kind != "images" and not (is_store or path.is_dir())
    needs = {
        **dict.fromkeys(["derived", "errors"], (is_table, "the columns of a table")),
        **dict.fromkeys(["decimal", "encoding"], (is_text or "metadata" in given, "a text table")),
        "recipe": (is_table or "recipe" in stored, "the columns of a table"),
        "samples": (can_turn or given.get("samples") == "rows", "a table or a matrix"),
        "image_size": (kind == "images" and not is_store, "a folder, stack or video of images"),
        "key": (ending in _WITH_PARTS or (path.is_dir() and kind != "images"), "a file of several parts"),
    }
    for name, (is_met, what) in needs.items():
        if name in given and not is_met:
            raise InputError(f"`{name}` works on {what}, and {path} is none; leave it out.")


def load_metadata(path: Path, options: Options) -> pd.DataFrame:
    """Read a table of annotations, in any format that holds a table."""
    with reading(path):
        table = load(path, replace(options, key=None))
    if not isinstance(table, Table) or table.frame.empty:
        raise InputError(f"{path} is not a table with rows; `metadata` takes one with a row a sample.")
    table.frame.columns = made_unique(table.frame.columns, "column names", [])
    return pd.DataFrame({name: annotation(table, name) for name in table.frame})
