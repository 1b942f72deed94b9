"""What a fit leaves behind: ordered reference samples and a tree, among which any sample can be placed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.device import tabulated
from gmnbio.chain.geometry import neighbours, squared_distances
from gmnbio.chain.problem import Ordering, blend
from gmnbio.chain.ranking import TURN, gap
from gmnbio.chain.reference import BLOCK_ROWS, locate
from gmnbio.chain.tree import Tree

MAX_KNOTS = 4096
# A sample is unfamiliar when this many times farther from the reference than nearly all of it is from itself.
UNFAMILIAR = 1.5
# Contaminants that stand for the others.
MAX_FOREIGN = 300
# Where there is no tree to say when a lineage has claimed a sample, it does at this chance.
COMMITTED = 0.7


class Placement(NamedTuple):
    """Where samples fall, one row each."""

    pseudotime: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    branch_probabilities: np.ndarray
    """The chance of ending in each lineage; NaN for a contaminant."""
    unfamiliar: np.ndarray
    """Far from every sample that the model was fitted on."""
    disconnected: np.ndarray
    """A contaminant: one of a group that has nothing to do with the rest."""
    branch: np.ndarray
    """The lineage that has claimed the sample, or -1."""


class Located(NamedTuple):
    """The same on the reference's own scale."""

    order: np.ndarray
    margins: np.ndarray
    lineage: np.ndarray
    unfamiliar: np.ndarray
    apart: np.ndarray


@dataclass
class Landmarks:
    reference: np.ndarray
    metric: np.ndarray
    order: np.ndarray
    margins: np.ndarray
    radius: float
    closed: bool
    scale: np.ndarray
    """Two rows: places in the reference's order, and the pseudotime at each."""
    tree: Tree | None = None
    foreign: np.ndarray | None = None
    """Contaminants, which are no part of the reference."""
    lineage: np.ndarray | None = None
    apart: np.ndarray | None = None
    """Format 1 has no tree and no contaminants, but these two for each reference sample."""

    @classmethod
    def of(cls, samples: Tensor, roots: Tensor | None, ordering: Ordering, foreign: Tensor) -> "Landmarks":
        order, closed = ordering.order.double(), ordering.topology == "cyclic"
        if closed and roots is not None:
            centre = (TURN * order[roots]).exp().sum().angle() / (2 * torch.pi)
            # The seam lies just before the root, so that rounding cannot send the root to the far end.
            order = (order - order[gap(order, centre, closed).abs().argmin()] + 0.1 / len(order)) % 1
        metric = blend(ordering.metrics)
        mapped = samples @ metric
        spacing = (mapped - mapped[neighbours(mapped, 2)[:, -1]]).norm(dim=1)
        return cls(
            reference=samples.cpu().numpy(),
            metric=metric.cpu().numpy(),
            order=order.cpu().numpy(),
            margins=ordering.margins.cpu().numpy(),
            radius=UNFAMILIAR * float(spacing.quantile(0.99)),
            closed=closed,
            scale=np.zeros((2, 0)),
            tree=ordering.tree,
            foreign=_some(foreign) if len(foreign) else None,
        )

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Landmarks":
        return cls(**{**state, "tree": Tree(**state["tree"]) if "tree" in state else None})

    def locate(self, samples: Tensor) -> Located:
        metric, order = (torch.as_tensor(a).to(samples.device).double() for a in (self.metric, self.order))

        def mapped(points: Tensor | np.ndarray) -> Tensor:
            # In double precision a sample has the same coordinates whichever rows it comes with.
            return (torch.as_tensor(points).to(metric) @ metric).float()

        reference, count = mapped(self.reference), len(self.reference)
        foreign = None if self.foreign is None else mapped(self.foreign)
        lineage = np.ones(count) if self.lineage is None else self.lineage
        apart = np.zeros(count) if self.apart is None else self.apart
        extras = torch.as_tensor(np.column_stack([self.margins, apart, lineage])).to(reference)

        def row_of(block: Tensor) -> Tensor:
            block = mapped(block)
            index, weight, distance = locate(block, reference)
            closest = order[index.gather(1, weight.argmax(1, True))]
            place = closest[:, 0] + (weight * gap(order[index], closest, self.closed)).sum(1)
            shared = (weight.float()[..., None] * extras[index]).sum(1)
            if foreign is not None:
                # Of the same few neighbours, as the very nearest may be the sample itself or a stray.
                nearer = squared_distances(block, foreign).sqrt().topk(min(3, len(foreign)), largest=False)
                own = (reference[index[:, : nearer.values.shape[1]]] - block[:, None]).norm(dim=2)
                shared[:, 2] = nearer.values.mean(1) < own.mean(1)
            return torch.column_stack([place, distance, shared])

        table = tabulated(row_of, samples, BLOCK_ROWS[samples.device.type])
        places = table[:, 0] % 1 if self.closed else table[:, 0]
        found = Located(places, table[:, 2:4], table[:, 5:], table[:, 1] > self.radius, table[:, 4] > 0.5)
        return found if self.tree is None else _with_tree(found, self.tree, samples)

    def calibrate(self, places: np.ndarray) -> None:
        """Make pseudotime the share of the fitted samples, found at `places`, that come earlier."""
        knots, counts = np.unique(places, return_counts=True)
        rank = np.cumsum(counts) - (counts + 1) / 2
        share = (rank - rank[0]) / (len(places) if self.closed else max(rank[-1] - rank[0], 1))
        kept = np.unique(np.linspace(0, len(knots) - 1, MAX_KNOTS).round().astype(int))
        self.scale = np.stack([knots[kept], share[kept]])
        if self.closed:
            self.scale = np.column_stack([self.scale, self.scale[:, 0] + 1])

    def read(self, at: Located) -> Placement:
        margins = at.margins.clip(max=0.499) if self.closed else at.margins
        places = np.stack([at.order, at.order - margins[:, 0], at.order + margins[:, 1]])
        if self.closed:
            places = np.where(
                (places < self.scale[0, 0]) | (places >= self.scale[0, -1]),
                (places - self.scale[0, 0]) % 1 + self.scale[0, 0],
                places,
            )
        time, lower, upper = np.interp(places, *self.scale)
        fates = at.lineage / at.lineage.sum(1, keepdims=True)
        contaminant = at.apart & (self.foreign is not None)
        fates[contaminant] = np.nan
        likeliest = fates.argmax(1)
        bar = COMMITTED if self.tree is None else self.tree.commitment()[likeliest]
        branch = np.where(fates.max(1) >= bar, likeliest, -1)
        return Placement(time, lower, upper, fates, at.unfamiliar & ~contaminant, at.apart, branch)

    def node_times(self) -> np.ndarray:
        """The pseudotime at each node of the tree, made never to turn back on the way from its start."""
        assert self.tree is not None
        time = self.read(self.locate(torch.as_tensor(self.tree.nodes))).pseudotime
        sign = 1 if self.tree.time[self.tree.ends].mean() > self.tree.time[0] else -1
        return sign * np.where(self.tree.ancestry, sign * time, -np.inf).max(1)

    def reversed(self) -> "Landmarks":
        return replace(
            self,
            order=1 - self.order.astype(np.float64),
            margins=self.margins[:, ::-1].copy(),
            scale=1 - self.scale[:, ::-1],
            tree=self.tree and replace(self.tree, time=1 - self.tree.time),
        )


def _some(samples: Tensor) -> np.ndarray:
    return samples[samples.norm(dim=1).argsort()[:: -(-len(samples) // MAX_FOREIGN)]].cpu().numpy()


def _with_tree(voted: Located, tree: Tree, samples: Tensor) -> Located:
    """Give the samples their fates, and give the tree its say in their time."""
    time, margin, strange, fates = tree.locate(samples)
    return Located(
        voted.order + tree.say * (time - voted.order),
        voted.margins + tree.say * (margin[:, None] - voted.margins),
        fates,
        voted.unfamiliar & strange,
        voted.apart,
    )
