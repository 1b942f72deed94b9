"""Results on disk: the whole AnnData, or a table with a row a sample."""

import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.io.files import StrPath, atomic
from gmnbio.io.h5 import write_h5ad

logger = logging.getLogger("gmnbio")

_FITS_COLUMNS, _FITS_NAME = 999, 68  # The standard's limits.
# A table that ends in this many single-precision columns holds a matrix; so many values are spelt at once.
_MATRIX_COLUMNS, _SPELT_VALUES = 8, 1_000_000
_SEPARATORS = {".tsv": "\t", ".csv": ","}
_ASTROPY_FORMATS = {".fits": "fits", ".ecsv": "ascii.ecsv"}
ENDINGS = (".h5ad", *_SEPARATORS, *_ASTROPY_FORMATS)
# What a spreadsheet would run; a signed number is left alone.
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+([eE][-+]?\d+)?\Z)(\s*[-=+@]|[\t\r])")


def write(adata: AnnData, path: StrPath, *, copied: bool = False) -> None:
    """Write `adata` to `path`, whole or not at all.

    Parameters
    ----------
    adata
        The data, with or without results. A backed one is copied without being loaded.
    path
        An ``.h5ad`` holds everything. A ``.tsv``, ``.csv``, ``.fits`` or ``.ecsv`` has a row a sample: its
        id, the results, a column ``gmn_fate_NAME`` a lineage, a catalog's features and the annotations.
        FITS and ECSV keep the units.
    copied
        `path` comes from `atomic` and already holds a copy of a backed `adata`'s file.

    Returns
    -------
    Nothing. Writes `path`, and leaves `adata` as it is.

    Examples
    --------
    >>> import tempfile
    >>> import gmnbio as gb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gb.io.write(gb.read("data/praesepe_stars.csv"), f"{folder}/stars.tsv")
    """
    ending = _ending(path, ENDINGS)
    if ending in _SEPARATORS:
        return write_table(_results(adata), path)
    with atomic(path) as partial:
        if ending == ".h5ad":
            write_h5ad(adata, partial, copied and partial == Path(path))
        else:
            _write_with_units(adata, partial, ending)


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write the columns of `frame` as ``.tsv`` or ``.csv``.

    Parameters
    ----------
    frame
        The table. Text that a spreadsheet would take for a formula gets an apostrophe before it.
    path
        The file, whose ending gives the separator.

    Returns
    -------
    Nothing. Writes `path`, whole or not at all.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> from gmnbio.io import write_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table(pd.DataFrame({"gene": ["Sox2"]}), f"{folder}/genes.csv")
    """
    separator = _SEPARATORS[_ending(path, tuple(_SEPARATORS))]
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, frame.iloc[:, position].map(_as_text, na_action="ignore"))
    safe.columns = safe.columns.map(_as_text)
    n_before = max((i + 1 for i, dtype in enumerate(frame.dtypes) if dtype != np.float32), default=1)
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        ends_in_matrix = frame.shape[1] - n_before >= _MATRIX_COLUMNS
        (safe[:0] if ends_in_matrix else safe).to_csv(file, sep=separator, index=False, lineterminator="\n")
        if ends_in_matrix:
            file.writelines(_rows_with_matrix(safe, n_before, separator))


def _rows_with_matrix(frame: pd.DataFrame, n_before: int, separator: str) -> Iterator[str]:
    """Arrow spells numbers several times as fast as pandas, but would put quotes round every text."""
    import pyarrow as pa
    from pyarrow import compute

    step = _SPELT_VALUES // frame.shape[1] + 1
    for start in range(0, len(frame), step):
        rows = frame.iloc[start : start + step]
        # No cell holds a carriage return by now.
        before = rows.iloc[:, :n_before].to_csv(
            sep=separator, index=False, header=False, lineterminator="\r\n"
        )
        matrix = rows.iloc[:, n_before:].to_numpy()
        cells = pa.array(matrix.ravel(), from_pandas=True).cast(pa.string()).fill_null("")
        lists = pa.ListArray.from_arrays(range(0, matrix.size + 1, matrix.shape[1]), cells)
        for text, numbers in zip(before.split("\r\n"), compute.binary_join(lists, separator), strict=False):
            yield f"{text}{separator}{numbers}\n"


def _ending(path: StrPath, allowed: tuple[str, ...]) -> str:
    if (ending := Path(path).suffix.lower()) not in allowed:
        raise InputError(f"Cannot write {path}; end its name with one of {', '.join(allowed)}.")
    return ending


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # The writer quotes a line feed but not a carriage return, which would start a new row.
    text = value.replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(value) else text


def _results(adata: AnnData) -> pd.DataFrame:
    is_result = np.array([str(name).startswith("gmn_") for name in adata.obs], bool)
    fates = [
        pd.DataFrame(adata.obsm[key], adata.obs_names).add_prefix(
            key.replace("branch_probabilities", "fate_")
        )
        for key in adata.obsm
        if key.endswith("_branch_probabilities")
    ]
    parts = [adata.obs.loc[:, is_result], *fates, adata.obs.loc[:, ~is_result]]
    if adata.uns.get("gmn_input", {}).get("kind") == "catalog" and adata.X is not None:
        features = adata.to_df()
        parts.insert(-1, features.loc[:, ~features.columns.isin(adata.obs.columns)])
    table = pd.concat(parts, axis=1).rename(columns={"id": "id_annotation"})
    table = table.loc[:, ~table.columns.duplicated()]
    return table.rename_axis("id").reset_index()


def _write_with_units(adata: AnnData, path: Path, ending: str) -> None:
    from astropy.table import MaskedColumn, Table
    from astropy.utils.exceptions import AstropyWarning

    annotations = adata.uns.get("gmn_input", {}).get("units", {})
    units = {**dict(annotations.get("unit", {})), **dict(adata.var.get("unit", {}))}
    table = Table()
    results = _results(adata)
    if ending == ".fits" and results.shape[1] > _FITS_COLUMNS:
        logger.warning(
            "FITS holds %d columns, so the last annotations are left out; ECSV holds all.", _FITS_COLUMNS
        )
        results = results.iloc[:, :_FITS_COLUMNS]
    for position, (name, column) in enumerate(results.items(), 1):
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
        table.write(path, format=_ASTROPY_FORMATS[ending])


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
