"""What is done to each kind of values: one row a kind."""

from typing import Literal, NamedTuple


class Steps(NamedTuple):
    """One way from values to principal components."""

    normalisation: Literal["none", "depth", "cycles", "arcsinh"] = "none"
    """Of each row on its own: see `gmnbio.pp.transform.Normalisation`."""
    columns: Literal["all", "variable"] = "all"
    scaling: Literal["common", "soft", "standard", "panel"] = "common"
    """Soft is half way to standardised. A panel is soft if it has more columns than components are kept."""
    levelled: bool = False
    """In such a panel, pass over all columns rising and falling together."""
    poisson: bool = False
    """Take out the bias that the logarithm gives shallow counts."""
    bounded: bool = False
    """Pull in wild values, and take placeholders as missing."""


class Recipe(NamedTuple):
    description: str
    label: str
    """What the normalised values are called on an axis."""
    steps: Steps
    views: tuple[str, ...] = ()
    """Other descriptions, which vote on the order: keys of `gmnbio.pp.views.VIEWS`."""


_PANEL = (
    "correlation",
    "standardised correlation",
    "coherent correlation",
    "signal to noise",
    "levelled ranks",
    "ranks within samples",
)
RECIPES = {
    "counts": Recipe(
        "counts: scaled to a common total and logged",
        "log normalised counts",
        Steps("depth", "variable", "soft", levelled=True, poisson=True),
        _PANEL,
    ),
    "tpm": Recipe(
        "linear abundances such as TPM: scaled to a common total and logged",
        "log normalised abundance",
        Steps("depth", "variable", "soft", levelled=True),
        _PANEL,
    ),
    "intensity": Recipe(
        "linear intensities, as of cytometry or proteins: put on an arcsinh scale",
        "arcsinh intensity",
        Steps("arcsinh", "variable", "panel", levelled=True),
        _PANEL,
    ),
    "log": Recipe(
        "already transformed: not logged again",
        "level (as given)",
        Steps("none", "variable", "panel", levelled=True),
        _PANEL,
    ),
    "qpcr": Recipe(
        "qPCR cycle thresholds, where less is more: counted back from the detection limit",
        "expression (cycles before the limit)",
        Steps("cycles", "all", "panel", levelled=True),
        _PANEL,
    ),
    "scaled": Recipe("already scaled: left as they are", "scaled level", Steps(), _PANEL),
    "embedding": Recipe("an embedding: left as it is", "coordinate", Steps()),
    "catalog": Recipe(
        "catalog columns: each standardised", "value", Steps(scaling="standard", bounded=True), ("ranks",)
    ),
    "spectra": Recipe("spectra: kept on their common scale", "flux", Steps(), ("standardised", "ranks")),
    "pixels": Recipe("pixels: kept on their common scale", "brightness", Steps()),
}
# Kinds whose columns are genes or the like, which new data may hold logged or not.
GENE_VALUES = ("counts", "tpm", "log", "intensity")
# With fewer columns a row's total means nothing, and the columns are more likely unlike quantities.
PANEL_COLUMNS = 8
