"""The AnnData face of the engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gmnbio.tl._compare import compare as compare
    from gmnbio.tl._drivers import drivers as drivers
    from gmnbio.tl._ends import ends as ends
    from gmnbio.tl._forecast import forecast as forecast
    from gmnbio.tl._label import label as label
    from gmnbio.tl._modules import gene_sets as gene_sets
    from gmnbio.tl._modules import modules as modules
    from gmnbio.tl._propagate import propagate as propagate
    from gmnbio.tl._pseudotime import pseudotime as pseudotime
    from gmnbio.tl._refit import Refit as Refit
    from gmnbio.tl._reuse import apply as apply
    from gmnbio.tl._reuse import reroot as reroot
    from gmnbio.tl._reuse import reverse as reverse
    from gmnbio.tl._transitions import transitions as transitions
    from gmnbio.tl._trends import trends as trends

# Each name's module, which is imported on first use: a job that needs no torch need not wait for it.
_PUBLIC = {
    "apply": "_reuse",
    "compare": "_compare",
    "drivers": "_drivers",
    "ends": "_ends",
    "gene_sets": "_modules",
    "forecast": "_forecast",
    "label": "_label",
    "modules": "_modules",
    "propagate": "_propagate",
    "pseudotime": "_pseudotime",
    "reroot": "_reuse",
    "reverse": "_reuse",
    "transitions": "_transitions",
    "trends": "_trends",
}
_FOR_OTHER_PARTS = {
    "Refit": "_refit",
    "columns_of": "_roots",
    "marker_levels": "_markers",
    "mark_unrelated": "_ordering",
    "root_rows": "_roots",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if module := (_PUBLIC | _FOR_OTHER_PARTS).get(name):
        return getattr(import_module(f"gmnbio.tl.{module}"), name)
    raise AttributeError(f"module 'gmnbio.tl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
