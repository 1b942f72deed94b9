"""Tables as delimited text that a spreadsheet opens safely."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gmnbio.io.files import StrPath, output_ending
from gmnbio.io.partial import atomic

# A table that ends in this many single-precision columns holds a matrix; so many values are spelt at once.
_MATRIX_COLUMNS, _SPELT_VALUES = 8, 1_000_000
SEPARATORS = {".tsv": "\t", ".csv": ","}
# What a spreadsheet would run; a signed number is left alone.
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+([eE][-+]?\d+)?\Z)(\s*[-=+@]|[\t\r])")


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
    separator = SEPARATORS[output_ending(path, SEPARATORS)]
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


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # The writer quotes a line feed but not a carriage return, which would start a new row.
    text = value.replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(value) else text
