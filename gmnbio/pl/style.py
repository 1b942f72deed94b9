"""The colours and words that figures and the report share."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd

from gmnbio.ordered import Ordered, subsample
from gmnbio.stats import FALSE_DISCOVERY_RATE

# More dots than this only hide each other.
MOST_DOTS = 10_000
INK, ACCENT, FAINT = "#22303c", "#1f6f8b", "#b8c2ca"
STYLE: Any = {
    "text.usetex": False,
    "text.parse_math": True,  # or the backslash that `label` adds would be drawn
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
    "pdf.fonttype": 42,
}
SCORE_NAMES = {
    "misordered": "Misordered pairs (%)",
    "phase_error": "Phase error (°)",
    "kendall": "Kendall tau-b",
    "spearman": "Spearman rho",
    "neighbour_agreement": "Neighbour agreement",
}
METHOD_NAMES = {"gmn": "gmnbio", "nearest": "Nearest-neighbour path", "dpt": "scanpy DPT"}


class Nouns(NamedTuple):
    """What the reader calls rows and columns."""

    sample: str = "sample"
    samples: str = "samples"
    feature: str = "feature"
    features: str = "features"


NOUNS = {
    "cells": Nouns("cell", "cells", "gene", "genes"),
    "catalog": Nouns("sample", "samples", "column", "columns"),
    "spectra": Nouns("spectrum", "spectra", "wavelength", "wavelengths"),
    "images": Nouns("image", "images", "pixel", "pixels"),
}

# An absolute magnitude is M with its band; Mg, Mn and Mo are elements.
MAGNITUDE = re.compile(r"(?i:mag(?:nitude)?(?![a-z]))|^(?!M[gno]$)M_?[A-Za-z]$")
_COLOUR_INDEX = re.compile(r"^(bp[-_]?rp|bp[-_]g|g[-_]rp|b[-_]v|j[-_]ks?)$", re.IGNORECASE)
_STELLAR = re.compile(r"^(log_?)?t_?eff|^log_?g$|^parallax$|^plx$|^pm_?ra|^\[?fe[_/]?h", re.IGNORECASE)
_GALACTIC = re.compile(r"redshift|^z(_?(spec|phot))?$|galax", re.IGNORECASE)


def nouns(result: Ordered) -> Nouns:
    """Any table of a few columns is a catalog, so its rows are stars only if the columns say so."""
    words = NOUNS.get(result.kind, Nouns())
    if result.values == "embedding" and result.info["transform"].get("use_rep") not in result.adata.obsm:
        words = words._replace(feature="column", features="columns")  # Latent factors in X are no genes.
    if result.kind != "catalog":
        return words
    columns = [*map(str, result.adata.var_names), *map(str, result.adata.obs.columns)]
    if any(map(_GALACTIC.search, columns)):
        return words._replace(sample="object", samples="objects")
    if any(sign.search(name) for name in columns for sign in (MAGNITUDE, _COLOUR_INDEX, _STELLAR)):
        return words._replace(sample="star", samples="stars")
    return words


def called(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of tests that count as findings."""
    return table[table["q_value"] <= FALSE_DISCOVERY_RATE]


def dotted_rows(result: Ordered) -> np.ndarray:
    """The rows that scatter plots draw, in random order so that the file's order hides no group."""
    return np.random.default_rng(0).permutation(subsample(result.placed, MOST_DOTS))


def group_colours(names: Iterable[object]) -> dict[str, str]:
    """A colour for each group in turn. The trunk is grey, and takes no turn."""
    paired = [mpl.colormaps[name].colors for name in ("tab20", "tab20b")]  # type: ignore[attr-defined]
    # Strong colours before their pale partners, and none of the greys.
    palette = [colour for colours in paired for colour in colours[::2] + colours[1::2] if np.ptp(colour) > 0]
    groups = [str(name) for name in names if name != "trunk"]
    colours = {name: mpl.colors.to_hex(palette[turn % len(palette)]) for turn, name in enumerate(groups)}
    return colours | {"trunk": FAINT}


def lineage_colours(result: Ordered) -> dict[str, str]:
    """Each lineage's colour, which it keeps in every figure."""
    return group_colours(result.fates.columns)


def time_colours(result: Ordered) -> dict[str, Any]:
    """Keywords that map pseudotime to colour; on a cycle the two ends match."""
    colours = mpl.colormaps["viridis"]
    if result.cyclic:
        # Darkened, or its palest samples would vanish on white.
        twilight = mpl.colormaps["twilight_shifted"](np.linspace(0, 1, 256))
        colours = mpl.colors.ListedColormap(0.82 * twilight[:, :3])
    return {"cmap": colours, "norm": mpl.colors.Normalize(0, 1)}


def time_label(result: Ordered) -> str:
    return "phase (turns)" if result.cyclic else "pseudotime"


def unit_of(result: Ordered, name: str) -> str:
    """A feature's or an annotation's name with its unit, if the file declares one or it is a magnitude."""
    for table in (result.adata.var, result.source.get("units")):
        if table is not None and "unit" in table and name in table.index:
            unit = table.loc[[name], "unit"].iloc[0]
            if isinstance(unit, str) and unit:
                return f"{name} ({unit})"
    is_photometry = result.kind == "catalog" and (MAGNITUDE.search(name) or _COLOUR_INDEX.search(name))
    return f"{name} (mag)" if is_photometry else name


def label(name: object, most: int = 28) -> str:
    """A name from a user's file, fit for a figure: a dollar sign in it starts no formula."""
    return short(name, most).replace("$", r"\$")


def short(name: object, most: int) -> str:
    """A name on one line, of at most ``most`` letters. It keeps its end, where numbered names differ."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    head = most // 2
    return text if len(text) <= most else f"{text[:head]}…{text[len(text) - (most - head - 1) :]}"
