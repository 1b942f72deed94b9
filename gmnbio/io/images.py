"""Image files: folders of them, multi-page TIFF, GIF and video."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from PIL import Image, ImageOps, ImageSequence
from tqdm import tqdm

from gmnbio.errors import InputError
from gmnbio.io import limits, names
from gmnbio.io.files import format_of, reading
from gmnbio.io.pixels import MAP_ABOVE_BYTES, fitted, from_images, is_ready, resampled, shrink

PILLOW = {".png", ".apng", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".pgm", ".ppm", ".pbm"}
TIFF = {".tif", ".tiff"}
FITS = {".fits", ".fit", ".fts"}
VIDEO = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"}
_PICTURES = PILLOW | TIFF | FITS
_THUMBNAIL_FOLDERS = ("__MACOSX", "@eaDir")
_IMAGES_A_TASK = 16


def read_folder(folder: Path, size: int) -> AnnData:
    """Read each image in `folder` and its sub-folders as one sample."""
    files, others = _list_files(folder)
    if not files:
        raise InputError(
            f"{folder} holds no images, 10x matrix or Zarr store "
            f"({names.listed(others, 5) or 'it is empty'}); give the path of the data themselves."
        )
    limits.check_shape(folder, len(files))
    tasks = [files[start : start + _IMAGES_A_TASK] for start in range(0, len(files), _IMAGES_A_TASK)]
    images, n_projected = [], 0
    pool = ThreadPoolExecutor(int(os.environ.get("OMP_NUM_THREADS") or min(8, os.cpu_count() or 1)))
    try:
        with tqdm(desc="Reading images", total=len(files), disable=None, delay=2, leave=False) as progress:
            for done in pool.map(lambda task: [_planes(folder / name, size) for name in task], tasks):
                images += [planes[0] if len(planes) == 1 else np.max(planes, axis=0) for planes in done]
                n_projected += sum(len(planes) > 1 for planes in done)
                progress.update(len(done))
    finally:
        pool.shutdown(cancel_futures=True)
    parents, _, base_names = zip(*(name.rpartition("/") for name in files), strict=True)
    obs = pd.DataFrame(index=list(base_names if len(set(base_names)) == len(files) else files))
    if any(parents):
        obs["folder"] = pd.Categorical(parents)
    adata = from_images(images, size, obs)
    notes = adata.uns["gmn_input"]["notes"]
    if n_projected:
        notes.append(f"{n_projected:,} files hold several planes, and their maximum was taken.")
    if others:
        notes.append(f"Passed over, as they are not images: {names.listed(others, 5)}.")
    return adata


def _list_files(folder: Path) -> tuple[list[str], list[str]]:
    """The images and the other visible files, as sorted paths within `folder`."""
    found: dict[bool, list[str]] = {True: [], False: []}
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        # A link back to a folder above would list its images without end.
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", *_THUMBNAIL_FOLDERS)) and (here / name).resolve() not in above
        ]
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        for name in files:
            if not name.startswith("."):
                found[format_of(Path(name)) in _PICTURES].append(prefix + name)
    return sorted(found[True]), sorted(found[False])


def _planes(path: Path, size: int) -> list[np.ndarray]:
    with reading(path):
        if format_of(path) in PILLOW:
            with _open(path) as image:
                return [_from_pillow(image, size)]
        planes = list(frames(path, size))
        if len({plane.shape for plane in planes}) != 1:
            raise InputError(
                f"{path} holds no image, or several of different sizes; take it out of the folder."
            )
        return planes


def frames(path: Path, size: int) -> Iterable[np.ndarray]:
    """The frames of one file, each scaled to `size` as it is read."""
    ending = format_of(path)
    if ending in PILLOW:
        with _open(path) as image:
            return [_from_pillow(frame.copy(), size) for frame in ImageSequence.Iterator(image)]
    if ending not in TIFF:
        return [shrink(frame, size) for frame in (_fits_frames if ending in FITS else _video_frames)(path)]
    stacks = [
        stack if is_ready(stack, size) else [shrink(frame, size) for frame in stack]
        for stack in _tiff_stacks(path)
    ]
    return stacks[0] if len(stacks) == 1 else list(chain.from_iterable(stacks))


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as image:
        limits.check_pixels(path, (image.height, image.width))
        yield image


def _from_pillow(image: Image.Image, size: int) -> np.ndarray:
    image.draft(None, (2 * size, 2 * size))  # A JPEG can be decoded straight to a smaller size.
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        return shrink(pixels.astype(np.uint16) if image.mode == "I" else pixels, size)
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:  # What lies under transparent pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != (mode := "L" if grey else "RGB"):
        image = image.convert(mode)
    if max(image.size) > size:
        image = resampled(image, fitted(image.height, image.width, size))
    return np.atleast_3d(np.asarray(image))


def _tiff_stacks(path: Path) -> Iterator[np.ndarray]:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(path) as tiff:
        # The last page points to no other; tifffile only logs a pointer that leads past the end.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise EOFError("pages are missing")
        for series in tiff.series:
            page, axes = series.keyframe, series.axes
            if page.is_reduced:
                continue
            limits.check_pixels(path, (page.imagelength, page.imagewidth))
            stack = series.asarray(out="memmap" if series.nbytes > MAP_ABOVE_BYTES else None)
            if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and not tiff.is_imagej:
                stack, axes = (page.colormap.T >> 8).astype(np.uint8)[stack], axes + "S"
            elif page.photometric == PHOTOMETRIC.MINISWHITE and stack.dtype.kind in "bu":
                stack = ~stack
            if "T" in axes and "Z" in axes:
                stack, axes = stack.max(axes.index("Z")), axes.replace("Z", "")
            image_axes = [axes.index(axis) for axis in "YXCS" if axis in axes]
            stack = np.moveaxis(stack, image_axes, range(-len(image_axes), 0))
            orientation = page.tags.valueof("Orientation", 1)
            n_images = np.prod(stack.shape[: -len(image_axes)], dtype=int)
            yield _upright(stack.reshape(n_images, page.imagelength, page.imagewidth, -1), orientation)


def _upright(stack: np.ndarray, orientation: int) -> np.ndarray:
    """Undo one of the eight orientations that TIFF and EXIF number."""
    stack = stack.swapaxes(1, 2) if orientation > 4 else stack
    return stack[:, :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _fits_frames(path: Path) -> Iterator[np.ndarray]:
    from astropy.io import fits

    with fits.open(path) as file:
        for hdu in [hdu for hdu in file if hdu.is_image and len(hdu.shape) >= 2][:1]:
            limits.check_pixels(path, hdu.shape[-2:])
            yield from (np.array(plane) for plane in hdu.data.reshape(-1, *hdu.shape[-2:]))


def _video_frames(path: Path) -> Iterator[np.ndarray]:
    import av

    with av.open(path) as video:
        stream = video.streams.video[0]
        decoded = tqdm(
            video.decode(stream), "Reading frames", stream.frames or None, disable=None, delay=2, leave=False
        )
        for frame in decoded:
            layout = {"gray": "gray", "gray16le": "gray16le"}.get(frame.format.name, "rgb24")
            yield np.rot90(frame.to_ndarray(format=layout), round(frame.rotation / 90))
