"""The tree of lineages, which gives any sample its fates, and a time."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from torch import Tensor

from gmnbio.chain.curves import Curves
from gmnbio.chain.device import tabulated
from gmnbio.chain.intervals import COVERAGE
from gmnbio.chain.reference import BLOCK_ROWS

# Whatever its share at the last fork, a lineage claims a sample at this chance.
CERTAIN = 0.9
# The relative doubt about how long it takes to reach the deepest end.
SPEED_DOUBT = 0.05
# A sample with this many times the usual variance about the tree does not belong to it.
STRANGE = 3


@dataclass
class Tree(Curves):
    """Curves, and the lineages that end on them."""

    fates: np.ndarray
    """(nodes, lineages): the chance of ending in each."""
    support: np.ndarray
    time: np.ndarray
    """At each node, the share of the samples that are nearer to their start."""
    say: float
    """The weight of that time against the consensus."""

    def locate(self, samples: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each sample's time, the margin of its interval, whether it is far from the tree, and its fates."""
        depth = self.depth
        # Lineages need not all move at one speed, so the depths that could be as old reach this far.
        doubt = np.interp(
            depth + np.outer([-1, 1], SPEED_DOUBT * np.sqrt(depth * depth.max())), *self._clock()
        )
        values = np.column_stack([self.time, self.time**2 + np.diff(doubt, axis=0)[0] ** 2 / 4, self.fates])
        at_nodes = torch.as_tensor(values, device=samples.device)

        def row_of(block: Tensor) -> Tensor:
            # Double precision, then rounded, so that a result does not depend on the rows it comes with.
            chance, variance = self.posterior(block.double())
            mean = chance @ at_nodes
            mean[:, 1] = (mean[:, 1] - mean[:, 0].square()).clamp(min=0).sqrt()
            return torch.cat([variance, mean], 1).float()

        table = tabulated(row_of, samples, BLOCK_ROWS[samples.device.type] // 4)
        return table[:, 1], ndtri(0.5 + COVERAGE / 2) * table[:, 2], table[:, 0] > STRANGE, table[:, 3:]

    def shares(self, samples: Tensor) -> Tensor:
        """The fates of a few samples."""
        return self.posterior(samples)[0] @ torch.as_tensor(self.fates).to(samples)

    def _clock(self) -> tuple[np.ndarray, np.ndarray]:
        by_depth = np.argsort(self.depth, kind="stable")
        return self.depth[by_depth], self.time[by_depth]

    def forks(self) -> tuple[np.ndarray, np.ndarray]:
        """For each lineage, the earlier column that it parts from last, or -1, and the node where it does."""
        ways = self.ancestry[self.ends]
        shared = np.tril(ways @ ways.T.astype(int), -1)
        other = np.where(shared.any(1), shared.argmax(1), -1)
        common = [np.flatnonzero(way & ways[index]) for way, index in zip(ways, other, strict=True)]
        starts = ways.argmax(1)
        return other, np.where(other >= 0, [nodes[-1] if len(nodes) else 0 for nodes in common], starts)

    def commitment(self) -> np.ndarray:
        """The chance at which a sample is more likely past each lineage's last fork than before it."""
        before = np.where(self.ancestry[self.ends].T & (self.fates < 1 - 1e-6), self.fates, 0).max(0)
        return np.minimum((1 + before) / 2, CERTAIN)


def fates_along(curves: Curves, count: int) -> np.ndarray:
    """(nodes, `count`): at each fork, the chances divide as the samples beyond it do."""
    ancestry, parent = curves.ancestry, curves.parent
    leads = ancestry[curves.ends[:count]].any(0)
    beyond, fates = (curves.mass * leads) @ ancestry, np.zeros((len(parent), count))
    fates[curves.ends[:count], range(count)] = 1
    for node in np.flatnonzero(leads & (parent >= 0))[::-1]:
        fates[parent[node]] += fates[node] * beyond[node] / (beyond[parent[node]] - curves.mass[parent[node]])
    # A node on the way to no lineage has the fates of its fork or, from a start, of the node that it joins.
    mapped = curves.nodes @ curves.metric
    for node in np.flatnonzero(~leads):
        if parent[node] >= 0:
            fates[node] = fates[parent[node]]
        else:
            fates[node] = fates[leads][cdist(mapped[ancestry[:, node]], mapped[leads]).min(0).argmin()]
    return fates
