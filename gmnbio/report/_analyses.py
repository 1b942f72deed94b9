"""The counts and figures of trends, modules and comparisons, for ``templates/analyses.html``."""

from typing import Any

import numpy as np
from natsort import natsorted

from gmnbio import pl, settings
from gmnbio.ordered import Ordered
from gmnbio.pl.style import called
from gmnbio.report._figures import figure

MOST_HEATMAPS = 4
HEATMAP_ROWS = 25


def stored_analyses(result: Ordered) -> dict[str, dict[str, Any]]:
    shown = [name for name, analysis in settings.ANALYSES.items() if analysis.shown]
    found = {name: result.adata.uns.get(f"{result.key}_{name}") for name in shown}
    return {name: stored for name, stored in found.items() if stored and len(stored["table"])}


def section(result: Ordered, name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """How many features an analysis tested and called, and its figures by name."""
    table, adata, key = stored["table"], result.adata, result.key
    found = called(table)
    about = {"tested": table["feature"].nunique(), "called": found["feature"].nunique()}
    figures = {}
    if name == "trends":
        drawable = found[found.index < len(stored["curves"])]
        strongest_first = list(drawable["branch"].unique())
        about["undrawn"] = natsorted(strongest_first[MOST_HEATMAPS:])
        for branch in natsorted(strongest_first[:MOST_HEATMAPS]):
            rows = min(HEATMAP_ROWS, (drawable["branch"] == branch).sum())
            figures[branch] = figure(pl.trends, adata, n=rows, branch=branch, key=key, size=_heatmap(rows))
    elif name == "modules":
        figures["modules"] = figure(pl.modules, adata, key=key, size=_heatmap(len(stored["curves"]) + 4))
    elif name == "compare_lineages" and table["parting_time"].notna().any():
        figures["partings"] = figure(pl.compare, adata, "gmn_branch", key=key)
    elif name == "compare":
        about |= {part: stored[part] for part in ("by", "progression_p", "fate_p")}
        about |= {"groups": list(stored["groups"]), "notes": list(stored["notes"])}
        for kind in ("progression", "fates", "features"):
            if kind != "fates" or not np.isnan(stored["fate_p"]):
                figures[kind] = figure(pl.compare, adata, kind=kind, key=key)
    return about | {"figures": figures}


def _heatmap(rows: int) -> tuple[float, float]:
    return 5, max(2.2, 1 + 0.145 * rows)
