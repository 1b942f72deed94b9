"""The neighbour graph: who is near to whom despite the noise, and what that connects."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gmnbio.chain.geometry import TINY, highest, squared_distances

N_NEIGHBOURS, N_CLOSEST = 10, 5
# Samples enough to tell how thin the whole is.
N_PROBES = 300


def neighbours_despite_noise(samples: Tensor, count: int = N_NEIGHBOURS) -> Tensor:
    """Each sample's nearest others, once every sample's own noise is taken off its squared distances.

    In many dimensions a quiet sample is near to everything, and would join states that are far apart.
    """
    count = min(count, len(samples) - 1)
    nearness = squared_distances(samples, samples).neg_().fill_diagonal_(-torch.inf)
    index = highest(nearness, count)
    # A squared distance to a neighbour is mostly the noise of both ends.
    both_ends = -nearness.gather(1, index).mean(1)
    noise = both_ends - both_ends[index].mean(1) / 2
    return highest(nearness.add_(noise), count)


def thinness(samples: Tensor) -> float:
    """One over the dimension in which neighbours scatter: near one along a thread, and near zero in noise.

    Twice as many neighbours reach twice as far in one dimension, and hardly farther in many.
    """
    others = squared_distances(samples[:N_PROBES].double(), samples.double())
    squared = others.topk(min(N_NEIGHBOURS + 1, len(samples)), largest=False).values + TINY
    return min(float((squared[:, -1] / squared[:, squared.shape[1] // 2]).log2().median()) / 2, 1)


def components(samples: Tensor) -> np.ndarray:
    """For each sample, the group that chains of neighbours join it to."""
    return connected_components(_graph(samples, neighbours_despite_noise(samples)), directed=False)[1]


def denoised(samples: Tensor) -> Tensor:
    """Each sample averaged with its closest neighbours."""
    index = neighbours_despite_noise(samples, min(N_CLOSEST, max(len(samples) // 10, 2)))
    return (samples + samples[index].sum(1)) / (1 + index.shape[1])


def bridged(samples: Tensor) -> sparse.csr_matrix:
    """The graph, with each component joined to its nearest other component until only one is left."""
    index = neighbours_despite_noise(samples)
    graph = _graph(samples, index)
    # A bridge joins the nearest neighbourhoods, since the nearest single samples are so by chance.
    # Counting the sample twice picks the outermost of those that share a neighbourhood.
    means = (2 * samples + samples[index].sum(1)) / (2 + index.shape[1])
    while (component := connected_components(graph, directed=False)[1]).any():
        label = torch.as_tensor(component, device=samples.device)
        across = squared_distances(means, means).masked_fill_(label[:, None] == label, torch.inf)
        length, target = across.min(1)
        by_length = length.argsort(stable=True).cpu().numpy()
        source = torch.as_tensor(by_length[np.unique(component[by_length], return_index=True)[1]]).to(target)
        graph = graph + _edges(samples, source, target[source])
    return graph


def _graph(samples: Tensor, index: Tensor) -> sparse.csr_matrix:
    """Edges, with their lengths, from each sample to the samples in its row of `index`."""
    source = torch.arange(len(samples), device=samples.device)[:, None].expand_as(index)
    return _edges(samples, source.flatten(), index.flatten())


def _edges(samples: Tensor, source: Tensor, target: Tensor) -> sparse.csr_matrix:
    length = (samples[source] - samples[target]).norm(dim=1).double() + TINY
    ends = (source.cpu().numpy(), target.cpu().numpy())
    return sparse.csr_matrix((length.cpu().numpy(), ends), (len(samples), len(samples)))
