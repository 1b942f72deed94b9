"""The part that each column of a table plays: id, feature, error or annotation."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pandas as pd
from pandas.api.types import is_integer_dtype

from gmnbio.errors import InputError
from gmnbio.io import names
from gmnbio.io.kinds import kind_of
from gmnbio.io.tables.table import Table, is_text, is_whole, mostly_numbers, numbers
from gmnbio.lookup import REDSHIFT, Finder, are_genes

# Up to this many columns are chosen by hand; more are a panel of genes, a spectrum or a whole archive.
NARROW = 60
# With sky positions among them, more measurements than this are an archive's and not a selection.
_MAX_BESIDE_POSITIONS = 20
# With more features than this, they are not examined one by one.
_MANY = 200
# A catalog's distinct whole numbers from here up, of one size and without a unit, are its keys.
_SMALLEST_KEY = 10**6
# The UCDs of what only accompanies a measurement, and of what surely is one.
_UCD_LABEL = re.compile(r"meta\.(id|code|record)")
_UCD_ASIDE = re.compile(
    r"meta\.(?!main|modelled)|obs\.|instr\.|time\.epoch|pos\.(angdistance|errorellipse|healpix)|"
    r"stat\.(snr|correlation|covariance|probability|likelihood|weight|fit\.(chi2|dof|goodness|residual))|"
    r"(.*;)?stat\.error",
    re.IGNORECASE,
)
_UCD_MEASURED = re.compile(r"(phot|phys|spect)\.|pos\.(pm|parallax)|time\.(period|duration)", re.IGNORECASE)


def find_ids(table: Table, id_column: str | None) -> str | None:
    """The column that names the rows."""
    frame = table.frame
    finder = Finder(frame.columns)
    if id_column:
        return finder.require(id_column, "`id_column`")
    sure = finder.first(*names.SURE_IDS)
    if sure and sure != names.UNNAMED:
        return sure
    first, last = frame.columns[[0, -1]]
    if names.FEATURE_HEADING.fullmatch(first):
        return first
    edges = [first] if are_genes(frame.columns) else [*frame.columns[:NARROW], last]
    series = _numbered_series(frame.columns)
    edges = [name for name in edges if name not in series]
    likely = [
        name for name in edges if names.ID.fullmatch(name) or _UCD_LABEL.match(table.ucds.get(name, ""))
    ]
    if (
        is_text(frame[first].dtype)
        and not names.ANNOTATION.fullmatch(first)
        and not mostly_numbers(frame[first])
    ):
        likely.append(first)
    if sure and len(likely) > 1 and _counts_rows(pd.to_numeric(frame[sure], errors="coerce")):
        likely.sort(key=lambda name: name == sure)  # Row numbers that pandas or R wrote give way to names.
    return next((name for name in likely if frame[name].dtype.kind != "f" and frame[name].is_unique), sure)


def measurements(table: Table, aside: Collection[str]) -> list[str]:
    """The columns that are features unless the user says otherwise; those held as text become numbers."""
    frame = table.frame
    among_genes = are_genes(frame.columns)
    is_catalog = not among_genes and names.are_astronomical(frame.columns)
    series = _numbered_series(frame.columns)
    found = []
    for name, dtype in frame.dtypes.items():
        if name in aside or (name not in series and _is_aside(table, name, among_genes, is_catalog)):
            continue
        if dtype.kind in "fiu":
            found.append(name)
        elif is_text(dtype) and mostly_numbers(frame[name]):
            frame[name] = numbers(table, name)
            found.append(name)
    # Coordinates for a figure only repeat the other columns, if there are any.
    found = [name for name in found if not names.LAYOUT.fullmatch(name)] or found
    # What a catalog says of each object is no part of its spectrum.
    points = [name for name in found if names.WAVELENGTH.fullmatch(name)]
    others = set(found).difference(points)
    # Whole numbers alone may be the ids of genes.
    is_sure = not all(map(str.isdigit, points)) or any(
        REDSHIFT.fullmatch(name) or names.ASTRONOMICAL.fullmatch(name) for name in others
    )
    if len(points) > len(others) > 0 and is_sure and names.wavelengths(points):
        return points
    if len(found) > _MANY:
        return found[1:] if _counts_rows(frame[found[0]]) else found
    errors = set(find_errors(frame, found, {}).values())
    found = [name for name in found if name not in errors and not _counts_rows(frame[name])]
    if kind_of(found, frame.columns) != "catalog":
        return found
    return [name for name in found if not _is_flag_or_key(frame[name], name in table.units)]


def _numbered_series(columns: Collection[str]) -> set[str]:
    """The columns such as time_0 to time_29 that make up most of a table, and so must be its data."""
    stems = {name: stem for name in columns if (stem := name.rstrip("0123456789")) != name}
    for stem, count in Counter(stems.values()).most_common(1):
        if count >= 4 and count * 2 > len(columns) and not stem.startswith(names.UNNAMED):
            return {name for name in stems if stems[name] == stem}
    return set()


def _is_aside(table: Table, name: str, among_genes: bool, is_catalog: bool) -> bool:
    """Whether a column measures nothing: by what the file declares, or else by its name and values."""
    if among_genes:
        return bool(names.ANNOTATION_AMONG_GENES.fullmatch(name))
    columns, ucd = table.frame.columns, table.ucds.get(name, "")
    if _UCD_ASIDE.match(ucd) or names.TRUTH_OR_TIME.fullmatch(name):
        return True
    if names.REDDENING.fullmatch(name) and not (name[0] == "e" and name[2:] in columns):
        return False
    if (companion := names.COMPANION.fullmatch(name)) and (other := companion[1] or companion[2]) in columns:
        return other not in ("mag", "flux")  # b_mag is a band.
    if _UCD_MEASURED.match(ucd):
        return False
    if names.SEXAGESIMAL.fullmatch(name):
        return sum(bool(names.SEXAGESIMAL.fullmatch(other)) for other in columns) > 2
    if names.ANNOTATION.fullmatch(name):
        return True
    code = names.CATALOG_CODE if is_catalog else names.CODE
    return bool(code.fullmatch(name)) and name not in table.units and is_whole(table.frame[name])


def _counts_rows(column: pd.Series) -> bool:
    """Whether the column numbers the rows, in any order."""
    if not is_integer_dtype(column) or column.hasnans:
        return False
    without_gaps = column.min() in (0, 1) and column.max() - column.min() == len(column) - 1
    return len(column) > 3 and without_gaps and column.is_unique


def _is_flag_or_key(column: pd.Series, has_unit: bool) -> bool:
    """Whether the column holds only 0 and 1, or integers too long to be measurements."""
    # The first rows settle it for most columns, at no cost.
    if not (is_whole(column.iloc[:100]) and is_whole(column)):
        return False
    if (known := column.dropna()).empty:
        return True
    is_long = is_integer_dtype(column) and (known >= 10**15).any()
    may_be_key = not has_unit and (is_integer_dtype(column) or column.hasnans)  # Gaps make floats of them.
    is_key = may_be_key and known.min() >= max(_SMALLEST_KEY, known.max() / 10) and known.is_unique
    return bool(is_long or is_key or known.isin([0, 1]).all())


def check_unambiguous(table: Table, features: Sequence[str], kind: str) -> None:
    """Refuse a catalog that measures too many different things for one order to mean anything."""
    has_positions = any(names.LONGITUDE.fullmatch(name) for name in features[:_MANY])
    if kind == "catalog" and len(features) > (_MAX_BESIDE_POSITIONS if has_positions else NARROW):
        raise InputError(
            f"This catalog has {table.frame.shape[1]} columns, and which of them to order by is not clear; "
            "name them in `features`, or set `recipe` to 'cmd' for Gaia's colour and absolute magnitude."
        )


def find_errors(frame: pd.DataFrame, features: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """For each feature that has one, the column of its measurement errors."""
    finder = Finder(frame.columns)

    def is_error(error: str, name: str) -> bool:
        if (
            error[2:] != name and error[2:].casefold() == name.casefold() and error[2:] in frame
        ):  # e_gmag is not Gmag's.
            return False
        if names.REDDENING.fullmatch(error) and error[0] == "E":
            return False
        if is_text(frame[error].dtype) and not mostly_numbers(frame[error]):
            return False
        # In the CDS standard, u_ flags an uncertain value; some authors mean the uncertainty itself.
        return not (error.startswith("u_") and is_whole(frame[error]) and frame[error].nunique() <= 2)

    def error_of(name: str) -> str | None:
        found = filter(None, map(finder.first, names.error_spellings(name)))
        return next((error for error in found if is_error(error, name)), None)

    searched = features if len(features) <= _MANY or error_of(features[0]) else []
    found = {name: error for name in searched if (error := error_of(name))}
    for spelling, error in given.items():
        feature = Finder(features).require(spelling, "`errors`, among the features")
        found[feature] = finder.require(error, "`errors`")
    return found
