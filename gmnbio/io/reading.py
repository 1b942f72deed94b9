"""Any supported input as an AnnData."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from PIL import Image

from gmnbio.io.files import StrPath
from gmnbio.io.text import read_table


def read(
    path: StrPath,
    *,
    features: Sequence[str] | None = None,
    annotations: Sequence[str] = (),
    metadata: StrPath | None = None,
    id_column: str | None = None,
    samples: str = "auto",
    key: str | None = None,
    recipe: str | None = None,
    derived: Mapping[str, str] | None = None,
    cuts: Sequence[str] = (),
    errors: Mapping[str, str] | None = None,
    angles: Mapping[str, float] | None = None,
    image_size: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    backed: bool = False,
) -> AnnData:
    """Read any supported input as an AnnData with one row a sample."""
    path = Path(path)
    if path.suffix == ".h5ad":
        adata = anndata.read_h5ad(path, backed="r" if backed else None)
        if features:
            adata.var["gmn_feature"] = adata.var_names.isin(features)
        return adata
    if path.is_dir() or path.suffix == ".npz":
        if path.is_dir():
            files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
            images = np.stack([np.asarray(Image.open(file)) for file in files])
            obs = pd.DataFrame(index=[file.name for file in files])
        else:
            arrays = dict(np.load(path))
            images = arrays.pop("images")
            obs = pd.DataFrame({k: v for k, v in arrays.items() if v.shape == images.shape[:1]}).rename(str)
            obs = obs.reindex([str(row) for row in range(len(images))])
        about = {"kind": "images", "notes": [], "image_shape": np.atleast_3d(images[0]).shape}
        about["image_shape"] = list(about["image_shape"])
        return AnnData(images.reshape(len(images), -1), obs=obs, uns={"gmn_input": about})
    table = read_table(path)
    table = table.set_index("id").rename(str) if "id" in table else table.rename(str)
    aside = re.compile(r"truth|time|(e|S|err)_.*|.*(Err|_error)")
    used = list(
        features
        or (c for c in table.select_dtypes("number") if not aside.fullmatch(c) and c not in annotations)
    )
    spectra = all(re.fullmatch(r"w\d+\.\d+", name) for name in used)
    var = pd.DataFrame({"wavelength": [float(name[1:]) for name in used]} if spectra else {}, index=used)
    about = {"kind": "spectra" if spectra else "catalog", "notes": []}
    return AnnData(
        table[used].to_numpy(float), obs=table.drop(columns=used), var=var, uns={"gmn_input": about}
    )
