"""The frames of one image file, TIFF stack or video."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence
from tqdm import tqdm

from gmnbio.io import limits
from gmnbio.io.catalogs import extensions
from gmnbio.io.files import format_of
from gmnbio.io.images.pixels import fitted, is_ready, resampled, shrink, upright
from gmnbio.io.images.tiff import tiff_stacks

PILLOW = {".png", ".apng", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".pgm", ".ppm", ".pbm"}
TIFF = {".tif", ".tiff"}
FITS = {".fits", ".fit", ".fts"}
VIDEO = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"}


def read_frames(path: Path, size: int, *, in_folder: bool = False) -> Iterable[np.ndarray]:
    """The frames of one file, each scaled to `size` as it is read.

    A file `in_folder` is one sample: the first picture of an animation, or a TIFF's own pages alone.
    """
    ending = format_of(path)
    if ending in PILLOW:
        return _pillow_frames(path, size, in_folder)
    if ending in FITS:
        return [shrink(frame, size) for frame in _fits_frames(path)]
    if ending in VIDEO:
        return [shrink(frame, size) for frame in _video_frames(path)]
    stacks = [
        stack if is_ready(stack, size) else [shrink(frame, size) for frame in stack]
        for stack in tiff_stacks(path, in_folder)
    ]
    return stacks[0] if len(stacks) == 1 else list(chain.from_iterable(stacks))


def _pillow_frames(path: Path, size: int, first_only: bool) -> list[np.ndarray]:
    with Image.open(path) as image:
        limits.check_pixels(path, (image.height, image.width))
        if image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B"):
            stack = _deep_png(path)[None]
            return [shrink(upright(stack, image.getexif().get(ExifTags.Base.Orientation, 1))[0], size)]
        if first_only:
            return [_from_pillow(image, size)]
        return [_from_pillow(frame.copy(), size) for frame in ImageSequence.Iterator(image)]


def _deep_png(path: Path) -> np.ndarray:
    """A PNG of 16 bits in several channels, of which Pillow would keep only 8."""
    from imagecodecs import png_decode

    pixels = png_decode(path.read_bytes())
    if pixels.shape[2] == 3:
        return pixels
    white = np.iinfo(pixels.dtype).max
    return (white - (white - pixels[..., :-1]) * (pixels[..., -1:] / white)).round().astype(pixels.dtype)


def _from_pillow(image: Image.Image, size: int) -> np.ndarray:
    image.draft(None, (2 * size, 2 * size))  # A JPEG can be decoded straight to a smaller size.
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        return shrink(pixels.astype(np.uint16) if image.mode == "I" else pixels, size)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:  # What lies under transparent pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    if max(image.size) > size:
        image = resampled(image, fitted(image.height, image.width, size))
    return np.atleast_3d(np.asarray(image))


def _fits_frames(path: Path) -> Iterator[np.ndarray]:
    from astropy.io import fits

    with fits.open(path) as file:
        hdu = extensions.science(path, file, image=True)
        limits.check_pixels(path, hdu.shape[-2:])
        yield from (np.array(plane) for plane in extensions.pixels(hdu).reshape(-1, *hdu.shape[-2:]))


def _video_frames(path: Path) -> Iterator[np.ndarray]:
    import av

    with av.open(path) as video:
        stream = video.streams.video[0]
        decoded = tqdm(
            video.decode(stream), "Reading frames", stream.frames or None, disable=None, delay=2, leave=False
        )
        orientation = 0
        for frame in decoded:
            orientation = orientation or _orientation(frame.side_data.get("DISPLAYMATRIX"))
            layout = "rgb24"
            if frame.format.name.startswith("gray"):
                layout = "gray" if frame.format.bits_per_pixel == 8 else "gray16le"
            yield upright(frame.to_ndarray(format=layout)[None], orientation)[0]


def _orientation(display_matrix: Any) -> int:
    """EXIF's number for FFmpeg's matrix, which takes (x, y) to (ax + cy, bx + dy) and so can mirror."""
    if display_matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
    if abs(a) >= abs(b):
        return [[1, 2], [4, 3]][d < 0][a < 0]
    return [[5, 6], [8, 7]][b < 0][c < 0]
