"""What the page for one dataset says and shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from gmnbio import settings, tl
from gmnbio.ordered import Ordered
from gmnbio.pl.pictures import thumbnails
from gmnbio.pl.style import METHOD_NAMES, SCORE_NAMES, nouns, short
from gmnbio.report._analyses import section, stored_analyses
from gmnbio.report._explorer import explorer, has_features
from gmnbio.report._figures import panels
from gmnbio.report._packing import deflated, size
from gmnbio.report._players import addresses, generated, in_order

# Under what mail servers take, with a margin for the page's own text and scripts.
MOST_BYTES = 9_700_000
FLAGS = {
    "ok": "placed as usual",
    "unfamiliar": "unlike those that were fitted",
    "disconnected": "in a group unrelated to the rest",
    "excluded": "failed the cuts: placed, but not fitted or scored",
    "damaged": "blank, saturated or corrupt, so no time",
    "unusable": "no usable value, so no time",
}


def content(result: Ordered, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The values that ``templates/report.html`` takes."""
    analyses = stored_analyses(result) if has_features(result) else {}
    has_images = "image_shape" in result.source and result.adata.X is not None
    width = (result["upper"] - result["lower"]).to_numpy(float)[result.placed]
    counts = result["flag"].value_counts()
    page = {
        "nouns": nouns(result),
        "width": np.median(np.where(width < 0, width + 1, width)),
        "lineages": _lineages(result),
        "corrections": _corrections(result),
        "truth_uses": _uses(result, metrics["truth"]),
        "figures": panels(result, metrics),
        "analyses": {name: section(result, name, stored) for name, stored in analyses.items()},
        "typical": _typical(result, has_images),
        "flags": [(flag, FLAGS.get(flag, ""), count) for flag, count in counts.items() if count],
        "notes": [
            note for part in (result.source, result.info["transform"]) for note in part.get("notes", [])
        ],
        "settings": {
            name: short(", ".join(settings.kinds.listed(value)), 300)
            for name, value in sorted(result.params.items())
        },
        "score_names": SCORE_NAMES,
        "method_names": METHOD_NAMES,
    }
    data = {
        "plotly": deflated(get_plotlyjs().encode()),
        "player": in_order(result) if has_images else None,
        "generated": generated(result) if has_images else None,
    }
    room = MOST_BYTES - size([data, page])
    data |= explorer(
        result, metrics["truth"], {name: found["table"] for name, found in analyses.items()}, room
    )
    return page | {"result": result, "metrics": metrics, "data": data}


def _uses(result: Ordered, column: str | None) -> list[str]:
    """The settings through which a column reached the fit, other than as known times."""
    chosen = settings.given(settings.recall(result.params), ["root", "terminal", "batch", "covariates"])
    return [name for name, value in chosen.items() if column in tl.columns_of(value)]


def _lineages(result: Ordered) -> list[dict[str, Any]]:
    """A result of format 1 has only their names."""
    table = result.info.get("lineages")
    names = result.fates.columns
    return [{"name": name} | ({} if table is None else table.loc[name].to_dict()) for name in names]


def _corrections(result: Ordered) -> str:
    """What the pictures or spectra on the page were corrected for."""
    correction = result.info["transform"].get("correction", {})
    steps = correction.get("steps", "").split(",")
    if len(correction.get("rest_wavelength", ())):
        steps.append("redshift")
    return " and ".join(filter(None, steps))


def _typical(result: Ordered, has_images: bool) -> list[dict[str, Any]]:
    rows = np.flatnonzero(result.adata.obs_names.isin(result.info["representatives"]))
    rows = rows[np.argsort(result.time[rows], kind="stable")]
    frames = addresses(thumbnails(result, rows)) if has_images and len(rows) else [None] * len(rows)
    return [
        {"id": result.adata.obs_names[row], "time": result.time[row], "frame": frame}
        for row, frame in zip(rows, frames, strict=True)
    ]
