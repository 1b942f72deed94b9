"""The engine, on arrays. It needs only torch, NumPy, SciPy and tqdm."""

from gmnbio.chain.device import resolve_device
from gmnbio.chain.model import GMN

__all__ = ["GMN", "resolve_device"]
