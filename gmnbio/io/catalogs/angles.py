"""Features that are angles, and so wrap."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.io import names
from gmnbio.io.catalogs.units import unit_factor
from gmnbio.lookup import find_feature

_UCD_LONGITUDE = re.compile(r"pos\.(eq\.ra|(galactic|ecliptic|supergalactic)\.lon)(;meta.*)?")


def mark_angles(adata: AnnData, angles: Mapping[str, float], notes: list[str]) -> None:
    """Set ``var["period"]`` for `angles` and, in a catalog, for longitudes. A period of 0 undoes one."""
    periods: dict[str, float] = {}
    if adata.uns["gmn_input"]["kind"] == "catalog" and "period" not in adata.var:
        units, ucds = (adata.var.get(key, pd.Series()) for key in ("unit", "ucd"))
        galactic = {"l", "b"} <= {*adata.var_names, *adata.obs}
        for name in adata.var_names:
            is_named = names.LONGITUDE.fullmatch(name) or (name == "l" and galactic)
            if is_named or _UCD_LONGITUDE.fullmatch(ucds.get(name, "")):
                unit = units.get(name) or ("rad" if name.endswith("rad") else "deg")
                periods[name] = np.nan_to_num(360 * (unit_factor("deg", unit) or 1))
    for name, period in angles.items():
        if not isinstance(period, int | float) or not 0 <= period < np.inf:
            raise InputError(f"`angles` gives {name!r} the period {period!r}; give a number such as 360.")
        periods[adata.var_names[find_feature(adata.var, name, "`angles`, among the features")]] = period
    if wrapping := {name: float(period) for name, period in periods.items() if period}:
        adata.var["period"] = pd.Series(wrapping)
        notes.append(f"Angles that wrap: {listed([f'{n} at {p:g}' for n, p in wrapping.items()])}.")
