"""Images for the page: the real ones in order, and those that the network generates."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from gmnbio import tl
from gmnbio.ordered import Ordered
from gmnbio.pl.pictures import pictures, thumbnails
from gmnbio.pl.style import time_label
from gmnbio.report._packing import fitted

MOST_FRAMES = 200
STRIP_FRAMES = 24
GENERATED_FRAMES = 48
# Noisy pictures hardly compress.
MOST_BYTES = 3_000_000


def in_order(result: Ordered) -> dict[str, Any]:
    def pack(count: int) -> dict[str, Any]:
        rows, when = result.evenly(count), time_label(result)
        ids, times = list(result.adata.obs_names[rows]), result.time[rows].round(4).tolist()
        return {
            "frames": addresses(thumbnails(result, rows)),
            "ids": ids,
            "times": times,
            "captions": [f"{name}, at {when} {time:.3f}" for name, time in zip(ids, times, strict=True)],
            "strip": np.linspace(0, len(rows) - 1, min(len(rows), STRIP_FRAMES)).round().astype(int).tolist(),
        }

    return fitted(pack, MOST_FRAMES, MOST_BYTES)


def generated(result: Ordered) -> dict[str, Any] | None:
    """The earliest image carried to the end of the order, if the fit's network knows pixels."""
    adata, key = result.adata, result.key
    usual = result.placed[(result["flag"] == "ok").to_numpy()[result.placed]]
    if f"{key}_velocity" not in adata.obsm or result.values != "pixels" or not len(usual):
        return None
    first, timed = usual[result.time[usual].argmin()], f"{key}_time" in adata.obs
    times = result["time"].to_numpy(float) if timed else result.time
    until = np.linspace(times[first], np.nanmax(times[usual]), GENERATED_FRAMES)
    if not until[-1] > until[0]:
        return None
    made = tl.forecast(adata, [adata.obs_names[first]], until=until, device="cpu", key=key)
    stack = np.asarray(made.X).reshape(len(until), *result.info["transform"]["image_shape"])
    when = result.params.get("time_key", "time") if timed else time_label(result)
    return {
        "start": adata.obs_names[first],
        "frames": addresses(pictures(stack, adata.X.dtype == np.uint8)),
        "captions": [f"Generated for {when} {time:.3g}" for time in until],
    }


def addresses(images: Sequence[Image]) -> list[str]:
    """The data address of each small picture."""
    found = []
    for picture in images:
        webp = io.BytesIO()
        picture.save(webp, "webp", quality=85)
        found.append(f"data:image/webp;base64,{base64.b64encode(webp.getvalue()).decode()}")
    return found
