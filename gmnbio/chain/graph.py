"""The neighbour graph: its pieces, and coordinates in which distance follows it."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from torch import Tensor

from gmnbio.chain.geometry import TINY, neighbours, squared_distances

N_NEIGHBOURS = 10
N_LANDMARKS = 32
N_COORDINATES = 10


def neighbour_graph(samples: Tensor) -> sparse.csr_matrix:
    """Edges, with their lengths, from each sample to its neighbours."""
    target = neighbours(samples, N_NEIGHBOURS)
    source = torch.arange(len(samples), device=samples.device)[:, None].expand_as(target)
    return _edges(samples, source.flatten(), target.flatten())


def pieces(graph: sparse.csr_matrix) -> np.ndarray:
    return connected_components(graph, directed=False)[1]


def unrolled(samples: Tensor, generator: torch.Generator) -> Tensor:
    """Coordinates whose distances follow the graph where it is connected, and go straight across its gaps.

    This is landmark multidimensional scaling of shortest paths. It opens out a horseshoe.
    """
    landmarks = torch.randperm(len(samples), generator=generator)[:N_LANDMARKS].numpy()
    squared = dijkstra(_bridged(samples), directed=False, indices=landmarks) ** 2
    centred = squared - squared[:, landmarks].mean(1, keepdims=True)
    centred = -0.5 * (centred - centred.mean(0))
    variance, axes = np.linalg.eigh(centred[:, landmarks])
    kept = np.flatnonzero(variance > 1e-6 * variance[-1])[::-1][:N_COORDINATES]
    coordinates = centred.T @ axes[:, kept] / np.sqrt(variance[kept])
    return torch.as_tensor(coordinates, dtype=samples.dtype, device=samples.device)


def _bridged(samples: Tensor) -> sparse.csr_matrix:
    """The graph, with each piece joined to its nearest other piece until only one is left."""
    graph = neighbour_graph(samples)
    while (piece := pieces(graph)).any():
        label = torch.as_tensor(piece, device=samples.device)
        across = squared_distances(samples, samples).masked_fill_(label[:, None] == label, torch.inf)
        length, target = across.min(1)
        by_length = length.argsort(stable=True).cpu().numpy()
        source = torch.as_tensor(by_length[np.unique(piece[by_length], return_index=True)[1]]).to(target)
        graph = graph + _edges(samples, source, target[source])
    return graph


def _edges(samples: Tensor, source: Tensor, target: Tensor) -> sparse.csr_matrix:
    length = (samples[source] - samples[target]).norm(dim=1).double() + TINY
    ends = (source.cpu().numpy(), target.cpu().numpy())
    return sparse.csr_matrix((length.cpu().numpy(), ends), (len(samples), len(samples)))
