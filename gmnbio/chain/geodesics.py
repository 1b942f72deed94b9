"""Coordinates in which distance follows the samples round a bend, and so opens out a horseshoe."""

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from gmnbio.chain.decoders import depths
from gmnbio.chain.geometry import TINY, distances, squared_distances
from gmnbio.chain.graph import bridged
from gmnbio.chain.states import spread_states

N_LANDMARKS, N_COORDINATES = 32, 10
# A state needs this many samples for its mean to be quieter than they are.
SAMPLES_A_STATE = 4
# A step between states costs its length to this power, so that a way leaps only where it must.
POWER = 4
# A sample joins the ways at its nearest states: that behind it, that ahead, and one more at a fork.
N_ENTRIES = 3


def isomap(samples: Tensor, generator: torch.Generator) -> Tensor:
    """Along the shortest ways through the neighbour graph, which follow thin threads and wide sheets."""
    landmarks = torch.randperm(len(samples), generator=generator)[:N_LANDMARKS].numpy()
    lengths = dijkstra(bridged(samples), directed=False, indices=landmarks)
    return _scaled(lengths[:, landmarks], lengths).to(samples)


def through_states(samples: Tensor, quiet: Tensor, generator: torch.Generator) -> Tensor:
    """Along the ways from state to state, which a stray sample cannot cut short.

    `quiet` are the same samples, denoised.
    """
    size = min(N_LANDMARKS, max(len(samples) // SAMPLES_A_STATE, N_ENTRIES))
    states = spread_states(samples, quiet, size, generator)
    steps = distances(states).double() + TINY
    before = dijkstra(steps.pow(POWER).cpu().numpy(), return_predecessors=True)[1]
    parent = torch.as_tensor(np.where(before < 0, np.arange(size), before), device=samples.device)
    between = depths(parent, steps.gather(0, parent))
    between = (between + between.T) / 2
    near, entry = squared_distances(samples, states).sqrt().topk(N_ENTRIES, largest=False)
    lengths = (near[..., None] + between[entry]).amin(1).T
    return _scaled(between.cpu().numpy(), lengths.cpu().numpy()).to(samples)


def _scaled(between: np.ndarray, lengths: np.ndarray) -> Tensor:
    """Landmark multidimensional scaling, from the lengths `between` landmarks and to the samples."""
    mean = np.square(between).mean(1, keepdims=True)
    inner, products = ((centred.mean(0) - centred) / 2 for centred in (between**2 - mean, lengths**2 - mean))
    variance, axes = np.linalg.eigh(inner)
    kept = np.flatnonzero(variance > 1e-6 * variance[-1])[::-1][:N_COORDINATES]
    return torch.from_numpy(products.T @ axes[:, kept] / np.sqrt(variance[kept]))
