"""The consensus of many votes on the order, each counting as far as the samples bear it out."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gmnbio.chain.geometry import TINY
from gmnbio.chain.graph import thinness
from gmnbio.chain.ranking import TURN, align, circular_mean, gap, medoid, ranks
from gmnbio.chain.voters import RING_WIDTHS, leading_components, remoteness

# Times that the weights are found again, from the consensus that they gave.
REWEIGHTINGS = 2
# A root is only roughly at the start: it takes this many to weigh as much as the other signs of error.
# Roots are not independent, so no more than the square of that number count.
ROOTS = 4
# A weight falls with this power of the error. Votes err together, so the plain inverse of the variance
# would leave the poor ones too much say. Along a clean thread, neighbours are all but proof.
POWER, THREAD_POWER = 2.0, 10.0


class Evidence(NamedTuple):
    """What the samples say of each vote."""

    errors: Tensor
    """Its squared error in rank."""
    odds: Tensor
    """A factor on its say."""
    power: float = POWER


class Tally(NamedTuple):
    order: Tensor
    variance: Tensor
    """For each sample, the mean square of the votes' distance from the consensus."""
    disagreement: float
    """The usual such distance among the votes that count."""


def open_evidence(orders: Tensor, samples: Tensor, neighbours: Tensor, starts: Sequence[Tensor]) -> Evidence:
    """A line or a tree betrays its error by parting `neighbours`, and by a late root.

    A process mostly leads away from its start, so an order is the likelier the more it agrees with how
    far from that the samples are. Between stages with gaps, this is what is left to go by.
    """
    rough, root = _roughness(orders, neighbours, closed=False), torch.cat([*starts])
    # Against the vote that has them earliest, as the roots may be a few of a large population.
    place = orders[:, root].mean(1)
    errors = rough + min(len(root) / ROOTS, ROOTS) * (place - place.min()).square()
    inward = (orders - ranks(remoteness(samples, starts))).square().mean(1)
    return Evidence(errors, (rough + inward).rsqrt(), max(POWER, THREAD_POWER * thinness(samples)))


def closed_evidence(orders: Tensor, neighbours: Tensor, spaces: Sequence[Tensor]) -> Evidence:
    """A cycle betrays its error by how far its circle is from a plane of the leading components.

    Neighbours count for less here, as a faint cycle lies behind larger axes that decide who they are.
    """
    circles = torch.view_as_real((TURN * orders).exp())
    held = [(leading_components(space, RING_WIDTHS[-1]).T @ circles).square().sum((1, 2)) for space in spaces]
    errors = (1 - torch.stack(held).mean(0) / orders.shape[1]).clamp(min=0) / (2 * torch.pi) ** 2
    return Evidence(errors, _roughness(orders, neighbours, closed=True).rsqrt())


def _roughness(orders: Tensor, neighbours: Tensor, closed: bool) -> Tensor:
    """About the mean square of the gaps between neighbours, but not ruled by a few that lie far apart."""
    return 2 * gap(orders[:, neighbours], orders[..., None], closed).abs().mean((1, 2)).square() + TINY


def tally(orders: Tensor, says: Tensor, evidence: Evidence | None, closed: bool) -> Tally:
    """The mean of (votes, samples) `orders`, weighted by the `evidence` and by how far they stray from it.

    Without evidence, each vote keeps the say that it came with.
    """

    def weigh(straying: Tensor | float) -> Tensor:
        if evidence is None:
            return says / says.sum()
        errors, odds, power = evidence
        return ((says * odds).log() - power * (errors + straying + TINY).log()).softmax(0)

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
