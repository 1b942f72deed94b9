"""Arrays and tables in the compact form that ``templates/unpack.js`` reads."""

import base64
import json
import zlib
from collections.abc import Callable
from math import ceil, log2
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from gmnbio.pl.style import group_colours

Packed = dict[str, Any]

# A group is stored in one byte, in which 0 means none.
MOST_GROUPS = 255
_MANTISSA_BITS = 52


def deflated(content: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    deflater = zlib.compressobj(strategy=strategy)
    return base64.b64encode(deflater.compress(content) + deflater.flush()).decode()


def array(values: np.ndarray) -> Packed:
    """The first bytes of all values, then their second bytes, and so on: like bytes compress together."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).ravel()
    planes = values.view(np.uint8).reshape(len(values), values.itemsize).T
    kind = values.dtype.kind
    return {"type": kind, "width": values.itemsize, "bytes": deflated(planes.tobytes(), zlib.Z_RLE)}


def numbers(values: Any, digits: int) -> Packed:
    """Numbers with only the bits that ``digits`` significant digits need."""
    values = np.asarray(values, np.float64)
    spare = np.uint64(max(1, _MANTISSA_BITS - ceil(digits * log2(10))))
    bits = np.where(np.isnan(values), np.nan, values).view(np.uint64)
    return array((((bits >> (spare - 1)) + 1) >> 1 << spare).view(np.float64))


def texts(values: Any) -> Packed:
    return array(np.array([str(value).encode(errors="replace") for value in values], "S"))


def column(name: object, values: Any, digits: int | None = None, **about: Any) -> Packed:
    """One column of a table: numbers, a few groups, or text. By default numbers keep all their digits."""
    values = pd.Series(values)
    about["name"] = str(name)
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        floats = values.to_numpy(float, na_value=np.nan)
        whole = values.dtype.kind in "iu"
        # Beyond fifteen digits an integer is an id, which a float would change.
        if not (whole and (np.abs(floats) >= 1e15).any()):
            exact = 15 if whole or values.dtype.itemsize > 4 else 7
            digits = exact if whole else digits or exact
            return {"digits": digits, "values": numbers(floats, digits)} | about
    elif values.nunique() <= MOST_GROUPS:
        order = None if values.dtype == "category" else natsorted(values.dropna().unique(), key=str)
        groups = pd.Categorical(values, order).remove_unused_categories()
        names = list(map(str, groups.categories))
        colours = group_colours(names) | about.pop("colours", {})
        codes = array((groups.codes + 1).astype(np.uint8))
        return {"groups": names, "colours": [colours[name] for name in names], "values": codes} | about
    return {"values": texts(values.astype(object).where(values.notna(), ""))} | about


def share(name: object, values: Any, decimals: int, **about: Any) -> Packed:
    """A column of numbers from 0 to about 1, whose small ones need no more decimals than the rest."""
    # A power of two, so that the bits below it are zero.
    steps = 2.0 ** ceil(decimals * log2(10) + 1)
    rounded = array(np.round(np.asarray(values, np.float64) * steps) / steps)
    return {"name": str(name), "digits": decimals, "decimals": decimals, "values": rounded} | about


def levels(rows: np.ndarray, n_levels: int, smooth: bool = False) -> Packed:
    """Each row in ``n_levels`` steps between its own extremes; step 0 is a missing value.

    ``smooth`` rows are kept as the differences between their steps, which are small.
    """
    rows = np.where(np.isinf(rows), np.nan, rows) if np.isinf(rows).any() else rows
    low = np.fmin.reduce(rows, axis=1, initial=np.nan, keepdims=True)
    span = np.fmax.reduce(rows, axis=1, initial=np.nan, keepdims=True) - low
    steps = rows - low
    steps *= (n_levels - 1) / np.where(span > 0, span, 1)
    steps += 1.5
    codes = np.fmax(steps, 0, out=steps).astype(np.min_scalar_type(n_levels))
    if smooth:
        codes = np.diff(codes, prepend=np.zeros((len(codes), 1), codes.dtype))
    return {
        "length": rows.shape[1],
        "smooth": smooth,
        "low": numbers(low, 7),
        "step": numbers(span / (n_levels - 1), 5 if n_levels > 255 else 3),
        "codes": array(codes),
    }


def size(packed: Any) -> int:
    return len(json.dumps(packed))


def fitted(pack: Callable[[int], Packed], count: int, room: float) -> Packed:
    """``pack(count)``, or else that of about the largest count whose result fits in ``room`` bytes."""
    while (excess := size(packed := pack(count)) / max(room, 1)) > 1 and count:
        count = int(0.97 * count / excess)
    return packed
