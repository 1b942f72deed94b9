"""Tables as FITS or ECSV, with their units."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

logger = logging.getLogger("gmnbio")
_FITS_COLUMNS, _FITS_NAME = 999, 68  # The standard's limits.
ASTROPY_FORMATS = {".fits": "fits", ".ecsv": "ascii.ecsv"}


def write_with_units(frame: pd.DataFrame, units: Mapping[Any, str], path: Path) -> None:
    """Write `frame` in the format that the ending of `path` names."""
    from astropy.table import MaskedColumn, Table
    from astropy.utils.exceptions import AstropyWarning

    table, ending = Table(), path.suffix.lower()
    if ending == ".fits" and frame.shape[1] > _FITS_COLUMNS:
        logger.warning(
            "FITS holds %d columns, so the last annotations are left out; ECSV holds all.", _FITS_COLUMNS
        )
        frame = frame.iloc[:, :_FITS_COLUMNS]
    for position, (name, column) in enumerate(frame.items(), 1):
        missing = column.isna().to_numpy()
        title, values = str(name), _plain_values(column)
        if ending == ".fits":
            title, values = title.encode("ascii", "backslashreplace").decode(), _for_fits(values, missing)
            title = title if len(title) <= _FITS_NAME else f"{title[: _FITS_NAME - 8]}_{position}"
        # FITS marks a missing integer by a value, which must be one that the column does not use.
        null = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else None
        table[title] = MaskedColumn(values, mask=missing, fill_value=null) if missing.any() else values
        if units.get(name):
            table[title].unit = _unit(units[name], ending)
    # Names such as [Fe/H] and units such as dex are outside the FITS standard, and archives use both.
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        table.write(path, format=ASTROPY_FORMATS[ending])


def _plain_values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=0)
    return column.astype(str).where(column.notna(), "").to_numpy(str)


def _for_fits(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "U":  # FITS is ASCII by its standard, and astropy lets only bytes carry more.
        return np.strings.encode(values, "utf-8")
    # astropy writes int8 as true or false, and a missing true or false as true.
    if values.dtype == np.int8 or (values.dtype.itemsize == 1 and missing.any()):
        return values.astype(np.int16)
    return values


def _unit(text: str, ending: str) -> Any:
    from astropy.units import Unit, UnrecognizedUnit

    unit = Unit(text, parse_strict="silent")
    try:
        unit.to_string("fits" if ending == ".fits" else None)
    except ValueError:  # FITS has no spelling for dex or percent, so the text is kept as it is.
        return UnrecognizedUnit(text)
    return unit
