"""Times as people write them, turned into numbers that sort rightly."""

import re

import numpy as np
import pandas as pd

from gmnbio.errors import InputError

_LABEL = re.compile(r"(\D*?)[\s_]*((?:(?<![^\W\d_])-)?\d*[.,]?\d+)[\s_-]*(\D*)")


def as_time(values: pd.Series) -> np.ndarray:
    """Turn numbers, dates or labels such as ``E3.5``, ``day 10`` and ``2h`` into floats, NaN where empty."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    times = {}
    for label in values.dropna().unique():
        if found := _LABEL.fullmatch(str(label).strip()):
            times[label] = float(found[2].replace(",", "."))
        elif str(label).strip():
            raise InputError(
                f"Cannot read {label!r} as a time; use numbers, dates or labels such as 'day 3'."
            )
    return values.astype(object).map(times).to_numpy(float)
