"""Placing each file of an atlas on the order of its sample, and gathering one table."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

import gmnbio as gb
from gmnbio import settings
from gmnbio.pipeline import stages
from gmnbio.pipeline.parts import parts_of
from gmnbio.report import provenance
from gmnbio.settings import Chosen


def place(model: Mapping[str, Any], file: Path, name: str, chosen: Chosen) -> AnnData:
    """The annotations and results of one file's samples, without a matrix that is the file's over again."""
    adata = stages.read_part(file, name, settings.recall(model["params"]))
    stages.image_step(adata, {**model["transform"], "device": chosen.get("device")})
    gb.tl.apply(adata, fitted=model, **settings.keywords(chosen, ["device"]))
    about = adata.uns["gmn_input"] | {"name": name, "sha256": provenance(file, "")["sha256"]}
    obsm = {key: value for key, value in adata.obsm.items() if key.startswith(("gmn_", "X_gmn"))}
    # A catalog's few columns belong in its table.
    matrix = {"X": adata.X[:], "var": adata.var} if about["kind"] == "catalog" else {}
    return AnnData(obs=adata.obs, obsm=obsm, uns={"gmn_input": about}, **matrix)


def summarise(placed: Sequence[Path], table: Path) -> None:
    """Write a row for each of the results of `place`."""
    rows = []
    for path in placed:
        about, time, flag = _parts_of(path, "uns/gmn_input", "obs/gmn_pseudotime", "obs/gmn_flag")
        counts = pd.Series(flag).value_counts(sort=False).to_dict()
        median = pd.Series(time).median()
        rows.append({"file": about["name"], "samples": len(time), "median_pseudotime": median, **counts})
        rows[-1]["sha256"] = about["sha256"]
    gb.io.write_table(pd.DataFrame(rows), table)


def gather(placed: Sequence[Path], table: Path) -> None:
    """Write the rows of all the results of `place`, ranked together, one file's at a time."""
    times = [_parts_of(path, "obs/gmn_pseudotime")[0] for path in placed]
    ranks = np.concatenate(times).argsort(kind="stable").argsort()
    columns = dict.fromkeys(name for path in placed for name in _parts_of(path, "obs")[0])
    with gb.io.atomic(table) as partial, partial.open("wb") as whole, TemporaryDirectory() as folder:
        piece, features = Path(folder, f"piece{table.suffix}"), None
        for path, rank in zip(placed, np.split(ranks, np.cumsum(list(map(len, times)))[:-1]), strict=True):
            part = anndata.read_h5ad(path)
            part.obs = part.obs.reindex(columns=list(columns)).assign(gmn_rank=rank)
            if part.n_vars:
                features = part.var_names if features is None else features
                part = AnnData(part.to_df().reindex(columns=features), part.obs, obsm=part.obsm, uns=part.uns)
            gb.io.write(part, piece)
            with piece.open("rb") as rows:
                header = rows.readline()
                while header.count(b'"') % 2:  # A heading may hold a line break.
                    header += rows.readline()
                whole.write(b"" if whole.tell() else header)
                shutil.copyfileobj(rows, whole)


def _parts_of(path: Path, *names: str) -> list[Any]:
    with h5py.File(path) as file:
        return [anndata.io.read_elem(file[name]) for name in names]


def place_all(model: Mapping[str, Any], source: Path, chosen: Chosen, folder: Path) -> list[Path]:
    """`place` for one file after another, into `folder`."""
    placed: list[Path] = []
    for name, file in parts_of(source).items():
        placed.append(folder / f"{len(placed)}.h5ad")
        gb.io.write(place(model, file, name, chosen), placed[-1])
    return placed


def note_totals(adata: AnnData, summary: Path) -> None:
    """Say beside the order of the sample what became of all the rows."""
    files = pd.read_table(summary)
    flags = files.drop(columns=["file", "samples", "median_pseudotime", "sha256", "ok"]).sum()
    flagged = "".join(f", {count:,} {flag}" for flag, count in flags.items() if count)
    note = f"All {files['samples'].sum():,} samples were placed{flagged}, as the table shows."
    adata.uns["gmn_input"]["notes"] = [*adata.uns["gmn_input"]["notes"], note]
