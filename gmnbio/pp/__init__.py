"""AnnData to features, as a stored transform that new samples can go through."""

from gmnbio.pp._prepare import prepare
from gmnbio.pp._pretrained import pretrained
from gmnbio.pp._silhouettes import silhouettes

__all__ = ["prepare", "pretrained", "silhouettes"]
