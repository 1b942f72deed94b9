"""Files of named arrays: NumPy's, HDF5 and FITS. They may hold images, a matrix or a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.io import cells, limits, names
from gmnbio.io.catalogs import read_astropy
from gmnbio.io.options import Options, described
from gmnbio.io.pixels import MAP_ABOVE_BYTES, MAX_CHANNELS, from_images, is_ready, shrink
from gmnbio.io.text import Table


def read_numpy(path: Path, options: Options) -> AnnData | Table:
    """Read an .npy or an .npz. Pickled objects in them are never loaded."""
    loaded = np.load(
        path, mmap_mode="r" if path.stat().st_size > MAP_ABOVE_BYTES else None, allow_pickle=False
    )
    if isinstance(loaded, np.ndarray):
        return _from_arrays(path, {path.stem: loaded}, options)
    with loaded:
        return _from_arrays(path, dict(loaded), options)


def read_hdf5(path: Path, options: Options) -> AnnData | Table:
    """Read an .h5ad or Cell Ranger's file under a plain HDF5 ending, or else the file's arrays."""
    with h5py.File(path) as file:
        if {"obs", "var"} <= set(file):
            return cells.read_h5ad(path, options.backed)
        if cells.is_10x_h5(file):
            return cells.read_10x_h5(path, options.key)
        if any("pandas_type" in part.attrs for part in file.values()):
            raise InputError(
                f"{path} is a pandas store, which may hold pickles; save the table as Parquet or CSV."
            )
        parts: list[str] = []
        file.visit(parts.append)
        return _from_arrays(
            path, {name: file[name] for name in parts if isinstance(file[name], h5py.Dataset)}, options
        )


def read_fits(path: Path, options: Options) -> AnnData | Table:
    """Read the extension `key` of a FITS file, by default its largest: a table, a cube or rows of spectra."""
    from astropy.io import fits

    with fits.open(path, character_as_bytes=True) as file:
        parts = {hdu.name or str(number): hdu for number, hdu in reversed(list(enumerate(file)))}
        if options.key is None:
            hdu = max(file, key=lambda hdu: hdu.size)
        else:
            parts |= {str(number): hdu for number, hdu in enumerate(file)}
            hdu = parts[names.choose(path, parts, options.key)]
        if not hdu.size:
            raise EOFError("it holds no data")
        if not hdu.is_image:
            limits.check_shape(path, hdu.header["NAXIS2"])
            table = read_astropy(hdu, path, format="fits", unit_parse_strict="silent")
            if sum(not other.is_image for other in file) > 1:
                table.notes.append(
                    f"The table in extension {file.index(hdu)} was read; `key` chooses another."
                )
            return table
        if len(hdu.shape) == 2 and options.key is None:
            # A frame an extension; those of other names hold the errors and masks.
            alike = [
                h for h in file if h.is_image and len(h.shape) == 2 and h.name in (hdu.name, "PRIMARY", "")
            ]
            if len(alike) > 1:
                size = options.image_size
                return from_images((shrink(np.array(frame.data), size) for frame in alike), size)
        if len(hdu.shape) == 2 and hdu.header.get("CTYPE1", "").startswith(("RA", "GLON")):
            raise InputError(f"{path} is a single image; give the folder that holds the images.")
        if len(hdu.shape) == 2 and "CRVAL1" in hdu.header:
            return _spectra(hdu)
        return _from_arrays(path, {hdu.name: np.squeeze(hdu.data)}, options)


def _spectra(hdu: Any) -> AnnData:
    header = hdu.header
    offset = np.arange(hdu.shape[1]) + 1 - header.get("CRPIX1", 1)
    grid = header["CRVAL1"] + offset * header.get("CDELT1", header.get("CD1_1", 1))
    grid = 10**grid if header.get("DC-FLAG") == 1 else grid
    var = pd.DataFrame({"wavelength": grid}, index=names.of_wavelengths(grid))
    return described(
        AnnData(np.array(hdu.data, float), var=var), "spectra", ["Each row of the image is a spectrum."]
    )


def _from_arrays(path: Path, arrays: Mapping[str, Any], options: Options) -> AnnData | Table:
    name = (
        names.choose(path, arrays, options.key)
        if options.key and len(arrays) > 1
        else _main_array(path, arrays)
    )
    array = arrays[name]
    if array.dtype.names:
        limits.check_shape(path, len(array))
        return read_astropy(np.array(array), path)
    if array.dtype.kind not in "fiub" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(
            f"{name!r} in {path} has the shape {array.shape} and the type {array.dtype}; give numbers shaped "
            "samples x features, or samples x height x width with or without channels."
        )
    turn = array.ndim == 2 and options.samples == "columns"
    n_samples = array.shape[turn]
    limits.check_shape(path, n_samples, array.shape[not turn])
    beside = {
        key.rpartition("/")[2]: _annotation(other)
        for key, other in arrays.items()
        if other.shape == (n_samples,)
    }
    obs = pd.DataFrame(beside, index=pd.RangeIndex(n_samples).astype(str))
    if array.ndim > 2:
        return _from_stack(path, array, obs, options.image_size)
    matrix = np.array(array, array.dtype.newbyteorder("="))
    note = f"The samples are the {'columns' if turn else 'rows'} of the array {name!r}."
    return described(AnnData(matrix.T if turn else matrix, obs=obs), "table", [note])


def _main_array(path: Path, arrays: Mapping[str, Any]) -> str:
    def rank(name: str) -> int:
        return 2 if arrays[name].dtype.names else min(arrays[name].ndim, 3)

    highest = max(map(rank, arrays), default=0)
    best = [name for name in arrays if rank(name) == highest]
    if name := best[0] if len(best) == 1 else names.Finder(best).first("images", "frames", "X", "data"):
        return name
    raise InputError(
        f"Which array of {path} holds the samples is not clear; set `key` to one of {names.listed(best)}."
    )


def _annotation(array: Any) -> np.ndarray:
    values = np.asarray(array)
    return np.strings.decode(values.astype(bytes), "utf-8") if values.dtype.kind in "SO" else values


def _from_stack(path: Path, stack: Any, obs: pd.DataFrame, size: int) -> AnnData:
    channels_first = stack.ndim == 4 and stack.shape[3] > MAX_CHANNELS and stack.shape[1] < stack.shape[3]
    shape = stack.shape[2:] if channels_first else stack.shape[1:3]
    limits.check_pixels(path, shape)
    if stack.ndim == 3 and stack.shape[2] <= MAX_CHANNELS < stack.shape[1]:
        raise InputError(
            f"{path} is a single colour image; give a stack of images, or the folder that holds them."
        )
    if is_ready(stack, size):
        return from_images(np.asanyarray(stack).reshape(len(stack), *shape, -1), size, obs)
    images = (np.moveaxis(image, 0, 2) if channels_first else image for image in stack)
    return from_images((shrink(image, size) for image in images), size, obs)
