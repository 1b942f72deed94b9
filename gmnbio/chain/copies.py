"""Groups of samples that each hold the same sequence, shifted, as batches do."""

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.geometry import TINY, lies_along
from gmnbio.chain.graph import components, denoised
from gmnbio.chain.states import state_means
from gmnbio.chain.verdict import judge

# A group smaller than this has no structure of its own to match by.
MIN_GROUP = 20
# Time points that share a nuisance axis are alike too, so unnamed groups must be all but the same.
MIN_LIKENESS = 0.75


def likeness(scatter: np.ndarray, other: np.ndarray) -> float:
    """The cosine between two scatter matrices, in what each holds beyond even noise."""

    def excess(matrix: np.ndarray) -> np.ndarray:
        noise = np.median(np.linalg.eigvalsh(matrix)) if len(matrix) > 2 else 0
        beyond = (matrix - noise * np.eye(len(matrix))).ravel()
        return beyond / (np.linalg.norm(beyond) + TINY)

    return float(excess(scatter) @ excess(other))


def shifted_copies(samples: Tensor, generator: torch.Generator) -> list[Tensor]:
    """The rows of separate groups that hold one and the same sequence and most samples; else nothing."""
    # A few poor samples join groups that denoising keeps apart, but denoising may also break one.
    partitions = (components(points) for points in (samples, denoised(samples)))
    found = (
        _copies(samples, torch.as_tensor(group, device=samples.device), generator) for group in partitions
    )
    return next(filter(None, found), [])


def _copies(samples: Tensor, group: Tensor, generator: torch.Generator) -> list[Tensor]:
    sizes = group.bincount()
    centres = state_means(samples, group, len(sizes))[0]
    centred, large = samples - centres[group], (sizes >= MIN_GROUP).nonzero()[:, 0]
    scatters = [(centred[group == label].T @ centred[group == label]).cpu().numpy() for label in large]
    alike = large[[likeness(scatter, sum(scatters) - scatter) >= MIN_LIKENESS for scatter in scatters]]
    overlaid = centred[torch.isin(group, alike)]
    if len(alike) < 2 or 2 * len(overlaid) <= len(samples):
        return []
    # The stretches of one straight line are alike too, but each leads to the next.
    if lies_along(centres[alike].diff(dim=0), overlaid) or judge(overlaid, generator).verdict != "ordered":
        return []
    return [(group == label).nonzero()[:, 0] for label in alike]
