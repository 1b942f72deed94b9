"""AnnData to features, as a stored transform that new samples can go through."""

from gmnbio.pp._prepare import normalised, prepare

__all__ = ["normalised", "prepare"]
