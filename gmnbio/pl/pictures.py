"""Images as small pictures, for figures and the report."""

import numpy as np
from PIL import Image

from gmnbio.errors import InputError
from gmnbio.ordered import Ordered

_THUMBNAIL = 160


def as_fitted(result: Ordered, rows: np.ndarray) -> np.ndarray:
    """The pixels or fluxes of ``rows``, with the corrections that the fit made."""
    from gmnbio.pp.corrections import corrected  # Figures of cells and stars need no torch.

    return corrected(result.adata, rows, result.read(rows), result.info["transform"])


def thumbnails(result: Ordered, rows: np.ndarray) -> list[Image.Image]:
    """Small pictures of ``rows``, corrected as the fit saw them."""
    if "image_shape" not in result.source:
        raise InputError("These samples are not images; read an image folder or stack with gb.read.")
    stack = as_fitted(result, rows).reshape(len(rows), *result.source["image_shape"])
    return pictures(stack, result.adata.X.dtype == np.uint8)


def pictures(stack: np.ndarray, of_bytes: bool) -> list[Image.Image]:
    """Small 8-bit pictures, all on one scale of brightness. Those ``of_bytes`` keep their own."""
    if not of_bytes or stack.max() < 2:
        # Percentiles, so that one hot pixel or bright star does not leave the rest black.
        low, high = np.nanpercentile(stack, [0.1, 99.9])
        stack = 255 * np.nan_to_num((stack - low) / ((high - low) or (np.nanmax(stack) - low) or 1))
    stack = stack if stack.shape[-1] == 3 else stack.mean(axis=-1)
    found = [Image.fromarray(pixels).convert("RGB") for pixels in stack.clip(0, 255).astype(np.uint8)]
    for picture in found:
        picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return found
