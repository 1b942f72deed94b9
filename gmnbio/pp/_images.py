"""The rows of an AnnData as pictures."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData
from tqdm import trange

from gmnbio.errors import InputError
from gmnbio.pp._rows import as_block, dense


def image_shape(adata: AnnData) -> tuple[int, ...] | None:
    """(height, width, channels), if the rows of `adata` are images."""
    shape = adata.uns.get("gmn_input", {}).get("image_shape")
    return None if shape is None or np.prod(shape) != adata.n_vars else tuple(map(int, shape))


def image_blocks(adata: AnnData, size: int, task: str) -> Iterator[np.ndarray]:
    """Successive stacks (images, height, width, channels) in float32."""
    if (shape := image_shape(adata)) is None:
        raise InputError(f"{task} needs images, and these samples are none; read them with gmnbio.read.")
    for start in trange(0, adata.n_obs, size, desc=task, disable=None, delay=2, leave=False):
        yield np.nan_to_num(dense(as_block(adata.X[start : start + size]))).reshape(-1, *shape)


def of_peak(images: np.ndarray) -> np.ndarray:
    """Each image as a share of its largest value."""
    peak = np.abs(images).max(tuple(range(1, images.ndim)), keepdims=True)
    return images / np.where(peak > 0, peak, 1)
