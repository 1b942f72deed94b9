"""Rebuild the examples from the unpacked packages that README.md names: `python data/rebuild.py SOURCES`."""

import sys
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
import rdata
from anndata import AnnData
from PIL import Image

HERE = Path(__file__).parent


def shuffled(n: int) -> np.ndarray:
    """Examples are stored in random order, so that neither rows nor file names give the answer away."""
    return np.random.default_rng(0).permutation(n)


def embryo_cells(source: Path) -> None:
    guo = rdata.read_rda(source)["guo_norm"]
    values = guo.assayData["exprs"].to_pandas().T.astype("float32").rename_axis(columns=None)
    values.index = [f"cell{row:03d}" for row in shuffled(len(values))]
    obs = pd.DataFrame({"num_cells": guo.phenoData.data["num_cells"].to_numpy(int)}, index=values.index)
    AnnData(values.sort_index(), obs=obs.sort_index()).write_h5ad(
        HERE / "embryo_cells.h5ad", compression="gzip"
    )


def praesepe_stars(source: Path) -> None:
    stars = pd.read_csv(source, dtype={"dr3_source_id": str})
    stars = stars.rename(columns={"dr3_source_id": "source_id", "Mass": "mass"})
    stars = stars[["source_id", "bp_rp", "phot_g_mean_mag", "mass"]].dropna().drop_duplicates("source_id")
    stars.iloc[shuffled(len(stars))].round(4).to_csv(HERE / "praesepe_stars.csv", index=False)


def cockatoo_frames(source: Path, n_frames: int = 100) -> None:
    folder = HERE / "cockatoo_frames"
    folder.mkdir(exist_ok=True)
    names = [f"img{index:02d}.png" for index in shuffled(n_frames)]
    with av.open(source) as movie:
        for name, frame in zip(names, islice(movie.decode(video=0), n_frames), strict=True):
            frame.to_image().resize((96, 54), Image.Resampling.LANCZOS).save(folder / name, optimize=True)
    table = pd.DataFrame({"id": names, "frame": range(n_frames)})
    table.sort_values("id").to_csv(folder.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    sources = Path(sys.argv[1])
    embryo_cells(next(sources.rglob("guo_norm.rda")))
    praesepe_stars(next(sources.rglob("Rampalli_2021_X_DR3_supplemented.csv")))
    cockatoo_frames(next(sources.rglob("cockatoo.mp4")))
