"""A table from any format as an AnnData: features in the matrix, all other columns as annotations."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from gmnbio.errors import InputError, listed
from gmnbio.io import names
from gmnbio.io.catalogs.gaia import CMD_FEATURES, add_colour_and_magnitude
from gmnbio.io.catalogs.units import error_in_unit_of
from gmnbio.io.expressions import evaluate
from gmnbio.io.kinds import described, kind_of
from gmnbio.io.options import Options
from gmnbio.io.tables import columns
from gmnbio.io.tables.orientation import samples_are_columns, transpose
from gmnbio.io.tables.table import (
    EXACT,
    Table,
    annotation,
    as_ids,
    is_text,
    made_unique,
    mostly_numbers,
    numbers,
)
from gmnbio.lookup import Finder, are_genes, select_features
from gmnbio.missing import without_placeholders


def from_table(path: Path, table: Table, options: Options, known_ids: Collection[str]) -> AnnData:
    """Sort the columns of `table` into ids, features, errors and annotations."""
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data; export it again.")
    ids, about_features = _put_samples_in_rows(table, options, known_ids)
    for name, expression in options.derived.items():
        table.frame[name] = evaluate(expression, lambda name: _operand(table, name), len(table.frame))
        table.units.pop(name, None)
        table.notes.append(f"Derived {name} = {expression}.")
    incomplete = add_colour_and_magnitude(table) if options.recipe else None
    used, chosen, kind = _choose_features(path, table, options, ids, about_features)

    frame = table.frame
    errors = columns.find_errors(frame, used, options.errors)
    finder = Finder(frame.columns)
    kept = {finder.first(name) for name in options.annotations}
    # A spectrum's errors are as many as its points, and an id under a plain heading says nothing twice.
    moved = set(used)
    if len(errors) > columns.NARROW:
        moved.update(errors.values())
    if ids and ids.casefold() in ("id", names.UNNAMED):
        moved.add(ids)
    obs = pd.DataFrame(
        {name: annotation(table, name) for name in frame.columns if name not in moved or name in kept},
        frame.index,
    )
    obs.index = as_ids(frame[ids] if ids else frame.index.to_series())
    if aside := [name for name in obs.columns if name not in (ids, *errors.values())]:
        table.notes.append(f"Kept as annotations: {listed(aside)}.")
    table.notes.append(
        f"Features ({len(chosen):,}): {listed(chosen, columns.NARROW if kind == 'catalog' else 8)}."
    )
    if ids is None:
        table.notes.append("The ids are row numbers, from 0.")
    elif frame[ids].dtype.kind == "f" and frame[ids].max() > EXACT:
        raise InputError(
            f"The ids in {ids!r} were saved as floats and have lost their last digits; "
            "export them as text or integers, or set `id_column` to another column."
        )
    elif ids not in ("id", names.UNNAMED):
        table.notes.append(f"The ids are the column {ids!r}.")

    matrix = _matrix(frame, used)
    may_be_counts = kind == "cells" or (kind == "table" and matrix.dtype.kind != "f")
    matrix = cleared(matrix, table.notes, counts=may_be_counts)
    adata = AnnData(matrix, obs=obs, var=_var(table, used, about_features))
    if errors:
        sigma = np.full(adata.shape, np.nan)
        for name, error in errors.items():
            position = adata.var_names.get_loc(name)
            sigma[:, position] = error_in_unit_of(table, error, name, matrix[:, position])
        sigma[sigma < 0] = np.nan  # Catalogs mark an unknown error with -1.
        adata.layers["gmn_error"] = sigma
        table.notes.append(f"Measurement errors: {listed(list(errors.values()))}.")
    about = described(adata, kind, table.notes).uns["gmn_input"]
    if incomplete is not None and used == CMD_FEATURES:
        about["recipe"], adata.obs["gmn_excluded"] = options.recipe, incomplete
    if units := {name: unit for name, unit in table.units.items() if name in obs}:
        about["units"] = pd.Series(units, name="unit").to_frame()
    return adata


def cleared(matrix: np.ndarray, notes: list[str], *, counts: bool) -> np.ndarray:
    """`matrix` with its placeholders missing, and a note of them."""
    result = without_placeholders(matrix, counts=counts)
    if result is not matrix:
        marks = matrix[np.isnan(result) & ~np.isnan(matrix)]
        shown = listed([f"{mark:g}" for mark in np.unique(marks)], 4)
        notes.append(f"{len(marks):,} placeholders ({shown}) were taken for missing values.")
    return result


def _put_samples_in_rows(
    table: Table, options: Options, known_ids: Collection[str]
) -> tuple[str | None, pd.DataFrame | None]:
    """Returns the id column and, if the table was turned, what its text columns said of the features."""
    table.frame.columns = made_unique(table.frame.columns, "column names", table.notes)
    ids = columns.find_ids(table, options.id_column)
    wanted = [*options.features, *options.annotations]
    turn = options.samples == "columns" or (
        options.samples == "auto"
        and not options.recipe
        and samples_are_columns(table, ids, wanted, known_ids)
    )
    if not turn:
        return ids, None
    about = transpose(table, ids)
    table.frame.columns = made_unique(table.frame.columns, "feature names", table.notes)
    return "id", about.set_axis(table.frame.columns[1 : len(about) + 1])


def _operand(table: Table, spelling: str) -> pd.Series:
    name = Finder(table.frame.columns).require(spelling, "`derived`")
    column = table.frame[name]
    return numbers(table, name) if is_text(column.dtype) and mostly_numbers(column) else column


def _choose_features(
    path: Path, table: Table, options: Options, ids: str | None, about: pd.DataFrame | None
) -> tuple[list[str], list[str], str]:
    """The matrix's columns, those of them that are features, and the kind of data."""
    asked = options.features or (CMD_FEATURES if options.recipe else [])
    finder = Finder(table.frame.columns)
    var = pd.DataFrame(index=table.frame.columns) if about is None else about.reindex(table.frame.columns)
    chosen = [name for name in dict.fromkeys(map(finder.first, asked)) if name]
    if others := [name for name in asked if not finder.first(name)]:  # Symbols, and sets of genes.
        chosen += (
            var.index[select_features(var, others, "`features`")].difference(chosen, sort=False).tolist()
        )
    for name, dtype in table.frame.dtypes[chosen].items():
        if dtype.kind not in "fiub":
            table.frame[name] = numbers(table, name)

    def kind_with(features: list[str]) -> str:
        return kind_of(features, table.frame.columns, table.frame[ids].array if ids else ())

    if options.recipe:
        return chosen, chosen, "catalog"
    # The genes that were not asked for stay in the matrix, as a cell's depth comes from all of them.
    n_whole = sum(dtype.kind in "iu" for dtype in table.frame.dtypes)
    is_panel = table.frame.shape[1] > columns.NARROW or n_whole >= 8 or are_genes(table.frame.columns)
    if chosen and (not is_panel or kind_with(chosen) == "catalog"):
        return chosen, chosen, kind_with(chosen)
    aside = {ids, *map(finder.first, [*options.annotations, *options.errors.values()])}
    found = columns.measurements(table, {name for name in aside if name})
    kind = kind_with(found)
    if chosen:
        return list(dict.fromkeys([*found, *chosen])), chosen, kind
    if not found:
        raise InputError(
            f"{path} has no column of measurements among {listed(table.frame.columns)}; "
            "check its separator and header, or name columns in `features`."
        )
    columns.check_unambiguous(table, found, kind)
    if kind == "catalog" and len(found) > 2 and any(map(names.LONGITUDE.fullmatch, found)):
        table.notes.append(
            "Sky positions count towards this order. For a colour-magnitude sequence, set `recipe` to 'cmd' "
            "or name a colour and a magnitude in `features`."
        )
    return found, found, kind


def _matrix(frame: pd.DataFrame, used: list[str]) -> np.ndarray:
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(frame.dtypes[used])):
        return frame[used].to_numpy(float, na_value=np.nan)
    if len(used) <= columns.NARROW:  # One copy, where selecting first makes two.
        return np.array([frame[name].to_numpy() for name in used]).T
    return frame[used].to_numpy()


def _var(table: Table, used: list[str], about: pd.DataFrame | None) -> pd.DataFrame:
    var = pd.DataFrame(index=used) if about is None else about.reindex(used)
    if table.units.keys() & used:
        var["unit"] = [table.units.get(name, "") for name in used]
    if table.ucds.keys() & used:
        var["ucd"] = [table.ucds.get(name, "") for name in used]
    return var
