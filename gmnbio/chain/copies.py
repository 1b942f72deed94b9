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
    """The rows of each separate group, if all of them hold one and the same sequence; else nothing."""
    # Denoised, so that a few poor samples do not join the groups.
    component = torch.as_tensor(components(denoised(samples)), device=samples.device)
    sizes = component.bincount()
    groups = [(component == label).nonzero()[:, 0] for label in (sizes >= MIN_GROUP).nonzero()]
    if len(groups) < 2:
        return []
    centres = state_means(samples, component, len(sizes))[0]
    centred = samples - centres[component]
    scatters = np.stack([(centred[rows].T @ centred[rows]).cpu().numpy() for rows in groups])
    if min(likeness(scatter, scatters.sum(0) - scatter) for scatter in scatters) < MIN_LIKENESS:
        return []
    overlaid = centred[sizes[component] >= MIN_GROUP]
    # The stretches of one straight line are alike too, but each leads to the next.
    if lies_along(centres[sizes >= MIN_GROUP].diff(dim=0), overlaid):
        return []
    return groups if judge(overlaid, generator).verdict == "ordered" else []
