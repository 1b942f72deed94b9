"""What the networks that learn from examples see of the samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from anndata import AnnData
from torch.nn.functional import interpolate

from gmnbio.chain.encoders import CHUNK
from gmnbio.errors import InputError
from gmnbio.pp import prepare
from gmnbio.pp._images import image_blocks, image_shape
from gmnbio.pp._project import project
from gmnbio.pp._source import source_of

# The longest side at which the convolutional encoder works; its cost grows with the area.
SIDE = 48


def choose_view(
    adata: AnnData, *, pixels: bool, layer: str | None, use_rep: str | None, values: str
) -> dict[str, Any]:
    """How such samples become rows: a representation as it is, `pixels`, or the usual preparation."""
    if use_rep in adata.obsm and layer is None:
        return {"use_rep": use_rep, "shape": [adata.obsm[use_rep].shape[1]]}
    if pixels and layer is None and use_rep is None and (shape := image_shape(adata)):
        shrink = min(SIDE / max(shape[:2]), 1)
        return {"shape": [max(round(shrink * side), 1) for side in shape[:2]] + [shape[2]]}
    # Prepared under a key of its own, so that an order already in `adata` keeps its features.
    prepare(adata, layer=layer, use_rep=use_rep, values=values, key_added="gmn_scratch")
    width = adata.obsm.pop("X_gmn_scratch").shape[1]
    return {"transform": adata.uns.pop("gmn_scratch")["transform"], "shape": [width]}


def rows_of(adata: AnnData, view: Mapping[str, Any]) -> torch.Tensor:
    """One row a sample; NaN where a sample has no values."""
    if "transform" in view:
        return torch.as_tensor(project(adata, view["transform"])[0])
    if "use_rep" in view:
        rows = torch.tensor(source_of(adata, None, view["use_rep"]).matrix, dtype=torch.float32)
        if rows.shape[1] != view["shape"][0]:
            raise InputError(
                f"{view['use_rep']} has {rows.shape[1]} columns here and had {view['shape'][0]} in training; "
                "compute both the same way."
            )
        return rows
    height, width, channels = map(int, view["shape"])
    parts = []
    for stack in image_blocks(adata, CHUNK, "Labelling by pixels"):
        if stack.shape[3] != channels:
            stack = np.repeat(stack.mean(3, keepdims=True), channels, 3)
        images = torch.as_tensor(stack).permute(0, 3, 1, 2)
        parts.append(interpolate(images, (height, width), mode="area").permute(0, 2, 3, 1).flatten(1))
    rows = torch.cat(parts)
    return rows / rows.abs().max().clamp(min=torch.finfo().tiny)


def spread_of(rows: torch.Tensor) -> float:
    """What to divide rows by, since the networks expect features of about unit spread."""
    return float(rows.double().var(0).mean().sqrt()) or 1.0
