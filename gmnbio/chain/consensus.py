"""The consensus of many votes on the order, each counting as far as the samples bear it out."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gmnbio.chain.geometry import TINY
from gmnbio.chain.ranking import TURN, align, circular_mean, gap, medoid, ranks
from gmnbio.chain.voters import RING_WIDTHS, leading_components

# Times that the weights are found again, from the consensus that they gave.
REWEIGHTINGS = 2
# A root is only roughly at the start: it takes this many to weigh as much as the other signs of error.
# Roots are not independent, so no more than the square of that number count.
ROOTS = 4


class Tally(NamedTuple):
    order: Tensor
    variance: Tensor
    """For each sample, the mean square of the votes' distance from the consensus."""
    disagreement: float
    """The usual such distance among the votes that count."""


def roughness(orders: Tensor, neighbours: Tensor) -> Tensor:
    """The squared error, in rank, that each order betrays by parting neighbours.

    It comes from the mean distance, as a few samples that lie with another stage would rule a mean square.
    """
    return 2 * (orders[:, neighbours] - orders[..., None]).abs().mean((1, 2)).square()


def lateness(orders: Tensor, root: Tensor) -> Tensor:
    """The squared error that each order betrays by a late root."""
    late = orders[:, root].mean(1) - len(root) / (2 * orders.shape[1])
    return min(len(root) / ROOTS, ROOTS) * late.square()


def outwardness(orders: Tensor, remote: Tensor, rough: Tensor) -> Tensor:
    """How likely each order is beforehand, as a process mostly leads away from its start.

    Between stages with gaps, where neighbours say nothing, this is what is left to go by.
    """
    return 1 / ((orders - ranks(remote)).square().mean(1) + rough + TINY)


def closed_errors(orders: Tensor, spaces: Sequence[Tensor]) -> Tensor:
    """The same round a cycle: how far each order's circle is from a plane of the leading components.

    Neighbours would mislead here, as a faint cycle lies behind larger axes that decide who they are.
    """
    circles = torch.view_as_real((TURN * orders).exp())
    held = [(leading_components(space, RING_WIDTHS[-1]).T @ circles).square().sum((1, 2)) for space in spaces]
    return (1 - torch.stack(held).mean(0) / orders.shape[1]).clamp(min=0) / (2 * torch.pi) ** 2


def tally(orders: Tensor, says: Tensor, errors: Tensor | None, closed: bool) -> Tally:
    """The mean of (votes, samples) `orders`, weighted by their `errors` and by how far they stray from it.

    Without `errors`, each vote keeps the say that it came with.
    """

    def weigh(straying: Tensor | float) -> Tensor:
        # Votes err together, so the plain inverse of the variance would leave the poor ones too much say.
        return (says.log() - (0 if errors is None else 2 * (errors + straying + TINY).log())).softmax(0)

    weights = weigh(0)
    mean = medoid(orders, weights) if closed else weights @ orders
    for _ in range(REWEIGHTINGS):
        orders = align(orders, mean) if closed else orders
        weights = weigh(gap(orders, mean, closed).square().mean(1))
        mean = circular_mean(orders, weights) if closed else weights @ orders
    squared = gap(orders, mean, closed).square()
    # A vote that lost may still be right, so for the doubt it keeps more of its weight.
    variance = weights.sqrt() @ squared / weights.sqrt().sum()
    return Tally(ranks(mean), variance, float((weights @ squared).mean().sqrt()))
