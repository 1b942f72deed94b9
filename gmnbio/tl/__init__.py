"""The AnnData face of the engine."""

from gmnbio.tl._label import label
from gmnbio.tl._propagate import propagate
from gmnbio.tl._pseudotime import pseudotime
from gmnbio.tl._reuse import apply, reroot, reverse
from gmnbio.tl._transitions import transitions
from gmnbio.tl._trends import trends

__all__ = ["apply", "label", "propagate", "pseudotime", "reroot", "reverse", "transitions", "trends"]
