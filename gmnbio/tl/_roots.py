"""From what the user calls the root to row positions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gmnbio.errors import InputError

Root = str | int | Iterable[str | int]
SHOWN = 8


def column(obs: pd.DataFrame, name: str) -> pd.Series:
    if name not in obs:
        raise InputError(f"There is no column {name!r}; the columns are {_some(obs.columns)}.")
    return obs[name]


def root_rows(obs: pd.DataFrame, root: Root | None) -> np.ndarray | None:
    """Rows named by an id, several ids (a list, or joined by commas) or ``COLUMN=VALUE``."""
    if root is None:
        return None
    names = [root] if isinstance(root, str) or not isinstance(root, Iterable) else list(root)
    if not names:
        raise InputError("The list of roots is empty; name at least one sample, or give no root.")
    ids = obs.index
    known = ids.isin([str(name) for name in names])
    present = set(ids[known])
    others = [_matching(obs, str(name)) for name in names if str(name) not in present]
    return np.flatnonzero(np.logical_or.reduce([known, *others]))


def _matching(obs: pd.DataFrame, text: str) -> np.ndarray:
    if "=" not in text:
        parts = [part.strip() for part in text.split(",")]
        if unknown := [part for part in parts if part not in obs.index]:
            raise InputError(
                f"The root {unknown[0]!r} is not a sample's id; ids look like {_some(obs.index[:3])}."
            )
        return obs.index.isin(parts)
    name, value = (part.strip() for part in text.split("=", 1))
    values = column(obs, name)
    matches = (values.astype(str) == value).to_numpy()
    if not matches.any():
        number = pd.to_numeric(pd.Series([value]), errors="coerce")[0]
        matches = np.isclose(pd.to_numeric(values.astype(str), errors="coerce"), number, rtol=1e-6, atol=0)
    if not matches.any():
        raise InputError(
            f"No sample has {name}={value} for a root; the values are {_some(values.dropna().unique())}."
        )
    return matches


def _some(values: Iterable) -> str:
    texts = [repr(str(value)) for value in values]
    return ", ".join(texts[:SHOWN]) + ", ..." * (len(texts) > SHOWN) or "none"
