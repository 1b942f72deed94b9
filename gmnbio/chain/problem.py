"""From reference samples to their order, its shape and its margins."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gmnbio.chain import fine, intervals, known_phases, known_times
from gmnbio.chain.consensus import closed_evidence, open_evidence, tally
from gmnbio.chain.copies import shifted_copies
from gmnbio.chain.covariance import learn_metric, start_metric
from gmnbio.chain.cycles import goes_round, is_cycle, is_unbroken
from gmnbio.chain.doubts import weigh
from gmnbio.chain.geometry import TINY
from gmnbio.chain.graph import N_CLOSEST, neighbours_despite_noise
from gmnbio.chain.lineages import Lineages
from gmnbio.chain.ranking import mean_order, ranks
from gmnbio.chain.roots import an_end, populations, start_for
from gmnbio.chain.training import stream
from gmnbio.chain.tree import Tree
from gmnbio.chain.verdict import UNTESTED, Verdict, judge
from gmnbio.chain.voters import Design, closed_votes, cloud_vote, open_votes

# Neighbours whose places a sample's noise could have given it.
N_NEIGHBOURS = 15
# Roots enough to show their own noise.
MIN_POPULATION = 5
# The structure (see `Verdict`) at which the consensus and the root's direction have an equal say.
EVEN_STRUCTURE = 0.65


@dataclass
class Ordering:
    order: Tensor
    topology: str
    margins: Tensor
    metrics: Tensor
    """The metrics in which the features voted."""
    copies: int = 0
    """How many disconnected groups hold the same sequence."""
    tree: Tree | None = None
    verdict: Verdict = UNTESTED


@dataclass
class Problem:
    """What is to be ordered, and how."""

    samples: Tensor
    root: Tensor | None
    time: Tensor | None
    """Known times, NaN where unknown."""
    topology: str
    design: Design
    sampler: str
    seed: int
    lineages: Lineages
    views: dict[str, Tensor] = field(default_factory=dict)

    def solve(self, metrics: Tensor | None = None) -> Ordering:
        """Order the samples and learn their metrics, or use the `metrics` of an earlier fit."""
        if self.time is None:
            shape = judge(self.samples, stream(self.seed, "verdict"), self.topology == "cyclic")
            thread = self._along_thread(metrics, shape)
            if thread is None and metrics is not None:
                # Another subject's metric can hide a thread that this one's own steps show.
                thread = self._along_thread(None, shape)
            return thread or self._by_consensus(metrics, shape)
        root = (
            start_for(self.samples, self.time, stream(self.seed, "start")) if self.root is None else self.root
        )
        unaided = replace(self, root=root, time=None).solve(metrics)
        views = self.views.values()
        plain, learned = (
            joined([own, *views]) for own in (self.samples, self.samples @ blend(unaided.metrics))
        )
        if unaided.topology == "cyclic":
            order = known_phases.learn(learned, unaided.order, self.time)
        else:
            order = known_times.learn(plain, learned, unaided.order, self.time, self.design.margin)
        return replace(unaided, order=order)

    def _along_thread(self, metrics: Tensor | None, shape: Verdict) -> Ordering | None:
        if not self.design.fine or self.topology == "branching":
            return None
        generator, closed = stream(self.seed, "thread"), self.topology == "cyclic"
        samples = self.samples if metrics is None else self.samples @ metrics[-1]
        may_close = self.topology == "auto"
        learns = metrics is None and self.design.metric
        draws = fine.fine_orders(samples, self.root, closed, generator, learns)
        # Without a root, each draw cuts a loop open somewhere else, and so they cannot agree on a line.
        if as_loop := draws is None and may_close and self.root is None:
            draws = fine.fine_orders(samples, None, True, generator, learns)
        if draws is None:
            return None
        order, deviations = mean_order(draws, closed or as_loop)
        if as_loop and not is_unbroken(samples, order):
            return None
        closed = closed or as_loop or (may_close and is_cycle(samples, order))
        metrics = fine.step_metric(samples, order)[None] if metrics is None else metrics
        # So few draws miss the tails, and even they cannot tell a sample from the one beside it.
        margin = (2 * deviations.square().mean(0).sqrt()).clamp(min=1 / min(len(order), fine.MAX_STATES))
        topology = "cyclic" if closed else "linear"
        return Ordering(order, topology, margin[:, None].expand(-1, 2), metrics, verdict=shape)

    def _by_consensus(self, metrics: Tensor | None, shape: Verdict) -> Ordering:
        samples, design, generator = self.samples, self.design, stream(self.seed, "consensus")
        if metrics is None:
            learned = [learn_metric(samples, generator)] if design.metric else []
            metrics = torch.stack([torch.eye(samples.shape[1], device=samples.device), *learned])
        views = [samples, *(self.views.values() if design.views else ())]
        spaces = unrooted = [*(samples @ metrics), *views[1:]]
        if self.root is not None and len(self.root) >= MIN_POPULATION:
            spaces = views + [view @ start_metric(view, self.root) for view in views]
        overall = joined(spaces)
        starts = [an_end(samples, generator)] if self.root is None else populations(overall, self.root)
        root = torch.cat(starts)
        # A start population's scatter lies partly along a cycle, and whitening it would flatten the ring.
        closed = self.topology == "cyclic" or (
            self.topology == "auto" and goes_round(unrooted, root, generator)
        )
        if closed:
            votes = [vote for space in spaces for vote in closed_votes(space, root, design, generator)]
        else:
            votes = [vote for space in spaces for vote in open_votes(space, starts, design, generator)]
        near = neighbours_despite_noise(overall, min(N_NEIGHBOURS, max(len(samples) // 6, 2)))
        orders = ranks(torch.stack([vote.places for vote in votes]))
        evidence = (
            closed_evidence(orders, near[:, :N_CLOSEST], spaces)
            if closed
            else open_evidence(orders, overall, near[:, :N_CLOSEST], starts)
        )
        says = orders.new_tensor([vote.say for vote in votes])
        voted = tally(orders, says, evidence if design.weighted else None, closed)
        margins = intervals.margins(voted, overall, near, closed, self.sampler, generator)[:, None].expand(
            -1, 2
        )
        if closed:
            return Ordering(voted.order, "cyclic", margins, metrics, verdict=shape)

        # In a shapeless cloud no vote has evidence.
        odds = min((EVEN_STRUCTURE / max(shape.structure, TINY)) ** 8, 4) * ("axis" in design.decoders)
        cloud = cloud_vote(overall, starts)
        order = ranks(voted.order + odds * cloud.say * cloud.places)
        copies = shifted_copies(samples, stream(self.seed, "copies"))
        tree = self.lineages.grow(samples[root], [samples[rows] for rows in copies], (samples, order))
        verdict = weigh(shape, samples, voted.disagreement, len(copies))
        topology = "linear" if tree is None else "branching"
        return Ordering(order, topology, margins, metrics, len(copies), tree=tree, verdict=verdict)


def joined(spaces: list[Tensor]) -> Tensor:
    """Coordinates in which each of `spaces` has an equal share of the squared distances."""
    return torch.cat([space / space.var(0).sum().sqrt() for space in spaces], 1)


def blend(metrics: Tensor) -> Tensor:
    """One metric in which squared distances are the mean of those in `metrics`."""
    return torch.linalg.cholesky((metrics.double() @ metrics.double().mT).mean(0)).float()
