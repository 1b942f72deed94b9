"""Delimited text."""

from pathlib import Path

import pandas as pd

from gmnbio.io.files import StrPath


def read_table(path: StrPath, as_text: bool = False) -> pd.DataFrame:
    """Read a CSV or TSV file; with `as_text`, every cell is a string and an empty one is ``""``."""
    separator = "\t" if ".tsv" in Path(path).suffixes else ","
    return pd.read_csv(path, sep=separator, dtype=str if as_text else None, na_filter=not as_text)
