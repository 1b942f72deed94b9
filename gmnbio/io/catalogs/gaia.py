"""The recipe ``cmd``: colour and absolute magnitude from Gaia's columns."""

import numpy as np

from gmnbio.errors import InputError
from gmnbio.io import names
from gmnbio.io.catalogs.units import error_in_unit_of, unit_factor
from gmnbio.io.tables.columns import find_errors
from gmnbio.io.tables.table import Table, floats
from gmnbio.lookup import Finder

CMD_FEATURES = ["bp_rp", "M_G"]
# Past an error of 20%, the inverse of a parallax is a badly biased distance.
MIN_PARALLAX_OVER_ERROR = 5
_MAG_PER_FRACTION = 2.5 / np.log(10)


def add_colour_and_magnitude(table: Table) -> np.ndarray:
    """Add `CMD_FEATURES` and their errors from Gaia's columns. Returns which rows lack one of the two."""
    finder, absent = Finder(table.frame.columns), np.full(len(table.frame), np.nan)
    headings = "".join(name for name in table.frame.columns if name != names.UNNAMED)

    def measured(name: str | None, unit: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        if name is None:
            return absent, absent
        factor = unit_factor(table.units.get(name), unit)
        if unit == "mas" and (factor is None or np.isnan(factor)):
            raise InputError(
                f"The parallax {name!r} is in {table.units[name]!r}, which is no known angle; "
                "give `parallax` in mas under `derived`."
            )
        factor = 1 if factor is None or np.isnan(factor) else factor  # Magnitudes are spelt in many ways.
        values, error = floats(table, name), find_errors(table.frame, [name], {}).get(name)
        return values * factor, error_in_unit_of(table, error, name, values) * factor if error else absent

    def column(*spellings: str) -> np.ndarray:
        return measured(finder.first(*spellings))[0]

    def magnitude(band: str) -> tuple[np.ndarray, np.ndarray]:
        # In VizieR gmag is another survey's band and GMAG is absolute, unless all labels are in one case.
        label = f"{band}mag"
        loosely = finder.first(label) if headings.islower() or headings.isupper() else None
        name = finder.first(f"phot_{band}_mean_mag") or (label if label in table.frame else loosely)
        values, stated = measured(name, "mag")
        from_flux = _MAG_PER_FRACTION / column(f"phot_{band}_mean_flux_over_error")
        return values, np.where(np.isnan(stated), from_flux, stated)

    with np.errstate(all="ignore"):
        (g, g_error), (bp, bp_error), (rp, rp_error) = map(magnitude, ("G", "BP", "RP"))
        colour = measured(finder.first("bp_rp", "bp-rp", "bprp"), "mag")[0]
        colour = np.where(np.isnan(colour), bp - rp, colour)
        parallax, parallax_error = measured(finder.first("parallax", "Plx"), "mas")
        for name, values in ("bp_rp", colour), ("phot_g_mean_mag", g), ("parallax", parallax):
            if np.isnan(values).all():
                raise InputError(
                    f"The `recipe` 'cmd' needs Gaia's column {name!r}; add it under `derived`, "
                    "or name a colour and a magnitude in `features`."
                )
        fraction = parallax_error / parallax
        fraction = np.where(np.isnan(fraction), 1 / column("parallax_over_error", "rplx"), fraction)
        bad = ~(parallax > 0) | (fraction > 1 / MIN_PARALLAX_OVER_ERROR)
        absolute = np.where(bad, np.nan, g + 5 * np.log10(parallax) - 10)  # The parallax is in mas.
        added = {
            "bp_rp": colour,
            "M_G": absolute,
            "bp_rp_error": np.hypot(bp_error, rp_error),
            "M_G_error": np.where(
                bad, np.nan, np.hypot(np.nan_to_num(g_error), 2 * _MAG_PER_FRACTION * fraction)
            ),
        }
    for name, values in added.items():
        if not np.isnan(values).all() or name in CMD_FEATURES:
            table.frame[name], table.units[name] = values, "mag"
    if bad.any():
        table.notes.append(
            f"{bad.sum():,} parallaxes are missing, not positive or under {MIN_PARALLAX_OVER_ERROR} times "
            "their error; those stars have no absolute magnitude, are left out of the fit and are placed "
            "by colour."
        )
    return np.isnan(colour + absolute)
