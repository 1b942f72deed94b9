"""A merge tree: sweep the neighbour graph from late to early, and see how long each end stands apart."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from torch import Tensor

from gmnbio.chain.device import tabulated
from gmnbio.chain.geometry import TINY, closeness_to, highest, nearest, squared_distances
from gmnbio.chain.reference import BLOCK_ROWS

# Across a gap the nearest group is so partly by chance, so groups this much farther off are joined too.
SLACK = 1.2
# Samples that stand for a group when gaps are measured.
N_SHORE = 100
# Damaged samples lie apart too, but widely scattered, so local noise counts for more than its size.
SCATTER_POWER = 1.5


@dataclass
class Sweep:
    """Denoised samples, their graph, and the levels at which they merge."""

    points: np.ndarray
    """Each sample averaged with its neighbours, twice; not yet in the metric."""
    metric: np.ndarray
    noise: np.ndarray
    """The standard deviation of what that took away, in its widest direction, about each sample."""
    graph: sparse.csr_matrix
    time: np.ndarray
    """The length of the shortest way from a root."""
    sequence: np.ndarray
    """The samples, so arranged that every group of the merge tree is one run."""
    level: np.ndarray
    """The time at which each in that sequence merges with the next."""

    @classmethod
    def of(cls, samples: Tensor, metric: np.ndarray, roots: np.ndarray, count: int, sharp: bool) -> "Sweep":
        """Sweep the graph that joins each sample to `count` others, from the rows `roots`."""
        to_metric, values = torch.as_tensor(metric).to(samples), samples.cpu().numpy()
        noisy = mapped = samples @ to_metric
        # In many dimensions the quietest samples are near to everything, and drown a rare state. Denoised
        # samples are all equally quiet, so among them a second search finds truer neighbours.
        for _ in range(1 + sharp):
            mean = _adjacency(_neighbourhoods(noisy, mapped, count))
            points = mean @ (mean @ values)
            mapped = torch.as_tensor(points).to(samples) @ to_metric
        # Neighbours are sought again, as noise links lineages that the denoised samples keep apart.
        near = _adjacency(_neighbourhoods(mapped, mapped, count))
        bridges = _bridges(mapped, connected_components(near, directed=False)[1])
        links = sparse.triu(near + near.T - bridges - bridges.T, 1, "coo")
        one, other = links.row, links.col
        length = (mapped[one] - mapped[other]).norm(dim=1).double().cpu().numpy() + TINY
        graph = sparse.csr_matrix((length, (one, other)), near.shape)
        graph += graph.T
        time = dijkstra(graph, indices=roots, min_only=True)
        # A link across two lineages counts from where they would have parted, were the graph a tree.
        level = np.where(
            links.data > 0, (time[one] + time[other] - length) / 2, np.minimum(time[one], time[other])
        )
        steps = (values - points) @ metric
        moved = np.linalg.norm(steps, axis=1) + TINY
        heading = steps / moved[:, None]
        widest = np.linalg.eigvalsh(heading.T @ heading / len(heading))[-1] ** 0.5 + TINY
        usual = np.median(moved)
        noise = widest * usual * np.maximum(mean @ moved / usual, 1) ** SCATTER_POWER
        return cls(points, metric, noise, graph, time, *_single_linkage(one, other, level, len(time)))

    def nearest(self, places: np.ndarray) -> np.ndarray:
        """The denoised sample nearest to each of `places`."""
        return nearest(
            *(torch.as_tensor(part @ self.metric).float() for part in (places, self.points))
        ).numpy()

    def tips(self, size: int, least: float) -> list[np.ndarray]:
        """The `size` latest samples of each end that stands apart for longer than `least`."""
        time, found = self.time[self.sequence], []
        runs = [(0, len(time), -np.inf)]
        while runs:
            first, stop, since = runs.pop()
            if stop - first < size:
                continue
            latest = first + np.argsort(-time[first:stop])[:size]
            if np.median(time[latest]) - since <= least:
                continue
            found.append(self.sequence[latest])
            # Whatever merges with this end on its way down is a run of its own, to one side or the other.
            peak = latest[0]
            for side, levels in ((1, self.level[peak : stop - 1]), (-1, self.level[first:peak][::-1])):
                lowest = np.minimum.accumulate(levels)
                cuts = np.flatnonzero(np.diff(lowest, prepend=np.inf, append=-np.inf))
                for index in np.flatnonzero(np.diff(cuts) >= size):
                    near, far = peak + side * (cuts[index] + 1), peak + side * cuts[index + 1]
                    runs.append((min(near, far), max(near, far) + 1, lowest[cuts[index]]))
        return found

    def parting(self, rows: np.ndarray) -> np.ndarray:
        """(rows, rows): for how long the earlier of each two has been apart from the other."""
        place, time = np.argsort(self.sequence)[rows], self.time[rows]
        by_place = np.argsort(place)
        between = np.minimum.reduceat(np.append(self.level, np.inf), place[by_place])[:-1]
        between[np.diff(place[by_place]) == 0] = np.inf
        level = np.full((len(rows), len(rows)), np.inf)
        for index, row in enumerate(by_place[:-1]):
            level[row, by_place[index + 1 :]] = np.minimum.accumulate(between[index:])
        return (np.minimum.outer(time, time) - np.minimum(level, level.T)).clip(min=0)


def _neighbourhoods(points: Tensor, among: Tensor, count: int) -> np.ndarray:
    """Each point's `count` nearest of `among`."""
    closeness, step = closeness_to(among), BLOCK_ROWS[points.device.type] // 4
    return tabulated(lambda block: highest(closeness(block), count), points, step)


def _adjacency(index: np.ndarray) -> sparse.csr_matrix:
    """The matrix that averages over each row of `index`."""
    starts = np.arange(0, index.size + 1, index.shape[1])
    return sparse.csr_matrix(
        (np.full(index.size, 1 / index.shape[1], np.float32), index.ravel(), starts), (len(index),) * 2
    )


def _bridges(points: Tensor, group: np.ndarray) -> sparse.csr_matrix:
    """Links between groups, wherever they are about as short as the widest gap that cannot be avoided."""
    shores = [np.flatnonzero(group == label)[:N_SHORE] for label in range(group.max() + 1)]
    closest = [squared_distances(points, points[shore]).min(1) for shore in shores]
    length = torch.stack([found.values for found in closest], 1).sqrt().cpu().numpy()
    widest = np.full((len(shores), len(shores)), np.inf)
    np.minimum.at(widest, group, length)
    widest = np.minimum(widest, widest.T)
    for via in range(len(shores)):
        widest = np.minimum(widest, np.maximum.outer(widest[via], widest[via]))
    source, label = np.nonzero((length <= SLACK * widest[group]) & (group[:, None] != np.arange(len(shores))))
    target = np.stack([shore[at.indices.cpu().numpy()] for shore, at in zip(shores, closest, strict=True)], 1)
    return sparse.csr_matrix((np.ones(len(source)), (source, target[source, label])), (len(points),) * 2)


def _single_linkage(
    one: np.ndarray, other: np.ndarray, level: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Join samples along links, highest level first. Gives their sequence and the levels between them."""
    ceiling = level.max() + 1
    tree = minimum_spanning_tree(sparse.csr_matrix((ceiling - level, (one, other)), (count, count))).tocoo()
    turn = np.argsort(tree.data, kind="stable")
    # Each group is a linked list, known by its first sample.
    head, tail, following = list(range(count)), list(range(count)), [-1] * count
    depth = [0.0] * count
    for left, right, below in zip(
        *(part[turn].tolist() for part in (tree.row, tree.col, tree.data)), strict=True
    ):
        while head[left] != left:
            head[left] = left = head[head[left]]
        while head[right] != right:
            head[right] = right = head[head[right]]
        following[tail[left]], depth[tail[left]] = right, below
        head[right], tail[left] = left, tail[right]
    sequence = [left]
    while following[sequence[-1]] >= 0:
        sequence.append(following[sequence[-1]])
    return np.array(sequence), ceiling - np.array(depth)[sequence[:-1]]
