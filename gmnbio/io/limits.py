"""Sizes past which an input is refused, where possible from its header alone."""

from collections.abc import Sequence
from pathlib import Path

from gmnbio.errors import InputError

MAX_SAMPLES = 50_000_000
MAX_FEATURES = 5_000_000  # Above the peak counts of chromatin assays.
MAX_TEXT_BYTES = 32 * 2**30
MAX_LINE_BYTES = 2**28  # A gene's row across several million cells.
MAX_PIXELS = 178_956_970  # Pillow's own limit, applied to every format.


def check_shape(path: Path, n_samples: int, n_features: int = 1) -> None:
    """Refuse a matrix with too many rows or columns."""
    for count, limit, what in (n_samples, MAX_SAMPLES, "samples"), (n_features, MAX_FEATURES, "features"):
        if count > limit:
            raise InputError(f"{path} has {count:,} {what} and the limit is {limit:,}; give a part of it.")


def check_pixels(path: Path, shape: Sequence[int]) -> None:
    """Refuse an image whose height and width, the first two of `shape`, make too many pixels."""
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(
            f"{path} has {shape[1]:,} x {shape[0]:,} pixels and the limit is {MAX_PIXELS:,}; scale it down."
        )


def check_text(path: Path, total: int, line: int = 0) -> None:
    """Refuse text that is too long, in all or in one line."""
    for size, limit, what in (total, MAX_TEXT_BYTES, "text"), (line, MAX_LINE_BYTES, "one line"):
        if size > limit:
            raise InputError(
                f"{path} is past the limit of {limit >> 20:,} MB for {what}; use .h5ad or Parquet."
            )
