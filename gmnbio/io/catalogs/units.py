"""Converting between the units that files declare."""

import re

import numpy as np

from gmnbio.io.tables.table import Table, floats

_SPELLINGS = {
    "h": "hourangle",
    **dict.fromkeys(["a", "aa", "\xe5", "ang", "angstrom"], "Angstrom"),
    "\xb5m": "um",
}


def unit_factor(declared: str | None, wanted: str | None) -> float | None:
    """What takes values from one unit to another: None if either is unknown, NaN if they are unlike."""
    if not declared or not wanted or declared == wanted:
        return 1.0
    from astropy import units

    def parse(text: str) -> units.UnitBase:
        plain = re.sub(r"^[A-Z]\w+\[(.*)\]$", r"\1", text.strip("'"))  # The Gaia archive wrote Angle[mas].
        plain = re.sub(r"(?i)(?<=angstrom)s$|(?<=micron)s$|(?<=degree)s$|(?<=arcsec)(ond)?s?$", "", plain)
        return units.Unit(_SPELLINGS.get(plain.lower(), plain))

    try:
        return float(parse(declared).to(parse(wanted)))
    except units.UnitsError:
        return np.nan
    except (ValueError, TypeError):
        return None


def error_in_unit_of(table: Table, error: str, name: str, values: np.ndarray) -> np.ndarray:
    """The column `error` in the unit of `name`, whose `values` are given; NaN if it cannot be."""
    unit = table.units.get(error)
    if unit in ("%", "percent") and unit != table.units.get(name):
        return floats(table, error) / 100 * np.abs(values)
    return floats(table, error) * (unit_factor(unit, table.units.get(name)) or 1)
