"""The AnnData face of the engine."""

from gmnbio.tl._pseudotime import apply, pseudotime

__all__ = ["apply", "pseudotime"]
