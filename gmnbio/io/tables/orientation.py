"""Whether a table's samples are its rows or its columns."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from gmnbio.errors import InputError
from gmnbio.io import names
from gmnbio.io.tables.columns import NARROW
from gmnbio.io.tables.table import Table, as_ids, is_text, mostly_numbers, numbers
from gmnbio.lookup import UNASSIGNED_READS, Finder, are_genes, share

# What gene tables carry beside their cells, in featureCounts' output for one.
_ABOUT_GENES = re.compile(
    r"chr|chromosome|(gene_?)?(start|end)|strand|((gene|effective|exon)[\W_]?)?length|gc([\W_]?content)?|"
    r"entrez.*|gene[\W_]?id|total|sum|mean|basemean",
    re.IGNORECASE,
)
# A handful of columns such as c1 and s2 are a catalog's quantities, not samples.
_FEWEST_TO_JUDGE = 16


def samples_are_columns(
    table: Table, ids: str | None, wanted: Sequence[str], known_ids: Collection[str]
) -> bool:
    """Judge by the names along both edges, the columns that the user named and the metadata's ids."""
    frame = table.frame
    heading = ids or frame.columns[0]
    columns = frame.columns.drop(heading)
    if names.WAVELENGTH_HEADING.fullmatch(heading) and len(frame) >= names.MIN_SPECTRUM:
        return len(columns) > 4  # One spectrum's own columns are few: flux, error, sky and mask.
    if not ids and not is_text(frame[heading].dtype):
        return False
    rows = frame[heading].to_numpy()
    across, down = columns.isin(known_ids).mean(), frame[heading].iloc[:1000].isin(known_ids).mean()
    if len(known_ids) and across != down:
        return across > down
    if wanted and Finder(columns).first(*wanted):
        return False
    for_rows = names.are_astronomical(frame.columns) or _lie_across(columns, rows)
    for_columns = bool(names.FEATURE_HEADING.fullmatch(heading)) or _lie_across(rows, columns)
    if for_rows != for_columns:
        return for_columns
    if wanted and Finder(rows).first(*wanted):
        return True
    # The names say nothing or both, so a table is taken as it stands only if it looks like a list of samples.
    numbered = str(rows[0]) in ("0", "1") and str(rows[-1]) == str(int(rows[0]) + len(rows) - 1)
    names_samples = numbered or (heading != names.UNNAMED and names.ID.fullmatch(heading))
    annotated = any(map(names.TRUTH_OR_TIME.fullmatch, columns)) or any(map(is_text, frame.dtypes[columns]))
    if len(columns) <= NARROW or (not for_rows and (names_samples or annotated)):
        return False
    raise InputError(
        f"The names in this table of {len(frame):,} rows and {len(columns):,} columns do not show which "
        "are the samples; set `samples` to 'rows' or 'columns'."
    )


def _lie_across(features: Sequence[str], samples: Sequence[str]) -> bool:
    """Whether the names suggest that the first are features and the second samples."""
    if are_genes(features) or {*features[:4], *features[-5:]} & {*UNASSIGNED_READS}:
        return True
    if len(samples) < _FEWEST_TO_JUDGE:
        return False
    if share(names.SAMPLE, samples) > 0.5 or share(names.NUMBERED_FEATURE, features) > 0.5:
        return True
    # Whole numbers alone are as likely to be the samples' ids.
    whole = all(str(name).isdigit() for name in features[:9])
    return not whole and share(names.WAVELENGTH, features) > 0.9


def transpose(table: Table, ids: str | None) -> pd.DataFrame:
    """Turn the table so that its samples are rows, and return what its other columns said of the features."""
    frame = table.frame
    ids = ids or frame.columns[0]
    labels = as_ids(frame[ids])
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiu" and name != ids]
    about = [name for name in text if not mostly_numbers(frame[name])]
    about += [name for name in frame.columns.drop([ids, *about]) if _ABOUT_GENES.fullmatch(name)]
    samples = frame.columns.drop([ids, *about])
    words = pd.DataFrame()
    if len(samples) and set(samples) <= set(text):
        # Text in every column comes from rows of labels, such as cell types, which lie at the top.
        is_words = [i for i in range(min(NARROW, len(frame))) if not mostly_numbers(frame.iloc[i][samples])]
        words = frame.iloc[is_words][samples].set_axis(labels[is_words]).T.reset_index(drop=True)
        table.frame, labels = frame.drop(index=is_words), labels.delete(is_words)
    for name in samples.intersection(text):
        table.frame[name] = numbers(table, name)
    described = table.frame[about].set_axis(labels)
    matrix = table.frame.drop(columns=[ids, *about]).to_numpy().T
    turned = pd.DataFrame(
        matrix.astype(float) if matrix.dtype == object else matrix, columns=labels, copy=False
    )
    for name in words:
        turned.insert(turned.shape[1], name, words[name], allow_duplicates=True)
    turned.insert(0, "id", samples, allow_duplicates=True)
    table.frame, table.units, table.ucds = turned, {}, {}
    table.notes.append("The samples are the table's columns; `samples` overrules this.")
    return described
