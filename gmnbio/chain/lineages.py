"""From samples, and what the user asks, to a tree of lineages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import expit
from torch import Tensor

from gmnbio.chain import checks
from gmnbio.chain.contaminants import far_groups
from gmnbio.chain.curves import Curves
from gmnbio.chain.ends import MAX_NEIGHBOURS, MIN_NEIGHBOURS, learn_metrics, vote
from gmnbio.chain.geodesics import isomap
from gmnbio.chain.geometry import TINY, closeness, nearest, neighbours, uniform
from gmnbio.chain.reference import BLOCK_ROWS, MAX_ROOTS, MAX_SCANNED, shuffle, stand_ins
from gmnbio.chain.skeleton import skeleton
from gmnbio.chain.states import lloyd
from gmnbio.chain.training import stream
from gmnbio.chain.tree import Tree, fates_along
from gmnbio.errors import InputError

# Samples that the tree is found among. Crowded states give up theirs first.
MAX_SAMPLES, N_CROWDS = 12_000, 400
# Rounds of fitting after each change to the tree's shape.
ROUNDS = 2
# The tree and the consensus have an equal say in time at this many samples to each standard deviation of
# the tree's length. With fewer, the curves follow the noise.
EVEN_SAY = 10
# From no say to all of it, or the reverse. The tree must be many standard deviations deep, or it is drawn
# through a cloud; longer than its deepest way, or the consensus does as well; put the root early; and
# correlate with the consensus.
DEPTH, BUSHINESS, ROOT_TIME, AGREEMENT = (15, 28), (1.25, 1.6), (0.1, 0.25), (0.5, 0.75)
# The edge of a cloud lies about three standard deviations from curves that pass through it.
MIN_CLEARANCE = 4
# An end that is earlier than its fork, by this share of the order, is another start.
MAX_RETREAT = 0.03


@dataclass
class Asked:
    """What the user says of the lineages, in rows of the input."""

    terminal: Sequence[ArrayLike] = ()
    n_fates: int | None = None
    unrelated: ArrayLike | None = None

    def contaminants(
        self, distinct: Tensor, same: np.ndarray, roots: np.ndarray | None, time: Tensor | None
    ) -> Tensor:
        """Which `distinct` samples to leave out. If the user counts on them, they are no contaminants."""
        foreign = far_groups(distinct)
        if self.unrelated is not None:
            foreign[same[np.asarray(self.unrelated, bool)]] = True
        named = [same[checks.rows(rows, len(same))] for rows in self.terminal]
        if roots is not None and any(np.isin(rows, roots).mean() > 0.5 for rows in named):
            raise InputError("A terminal state lies among the roots; the start cannot also be an end.")
        named += [] if roots is None else [roots]
        if any(foreign[rows].mean() > 0.5 for rows in named) or (~foreign).sum() < checks.MIN_SAMPLES:
            foreign[:] = False
        mask = torch.as_tensor(foreign, device=distinct.device)
        return mask if time is None or time[mask].isnan().all() else torch.zeros_like(mask)

    def lineages(
        self,
        distinct: Tensor,
        same: np.ndarray,
        roots: np.ndarray | None,
        foreign: Tensor,
        topology: str,
        timed: bool,
    ) -> "Lineages":
        def related(rows: np.ndarray) -> Tensor:
            return distinct[np.unique(rows[~foreign.cpu().numpy()[rows]])]

        ends = [related(same[checks.rows(rows, len(same))]) for rows in self.terminal]
        samples = distinct[~foreign] if foreign.any() else distinct
        return Lineages(
            samples, topology, None if roots is None else related(roots), ends, self.n_fates, timed
        )


@dataclass
class Lineages:
    """Samples, and what the user asks of their tree."""

    samples: Tensor
    topology: str = "auto"
    roots: Tensor | None = None
    terminal: Sequence[Tensor] = ()
    """The samples of each end state."""
    n_fates: int | None = None
    timed: bool = False
    """Whether the order was learned from known times, which the tree must then leave alone."""

    def __post_init__(self) -> None:
        if self.n_fates is not None and not max(len(self.terminal), 1) <= self.n_fates <= len(self.samples):
            raise InputError(
                f"n_fates is {self.n_fates}; it must be at least 1 and the number of terminal states, "
                "and at most the number of samples."
            )
        wanted = self.n_fates or len(self.terminal)
        if self.topology in ("linear", "cyclic") and wanted > 1:
            raise InputError(f"A {self.topology} order cannot have {wanted} fates; leave out the topology.")
        if self.topology == "branching" and wanted == 1:
            raise InputError("A branching order has at least two fates; leave out the topology.")
        if self.topology == "cyclic" and self.terminal:
            raise InputError("A cycle has no end; leave out the terminal state or the topology.")
        if wanted and self.topology == "auto":
            self.topology = "branching" if wanted > 1 else "linear"

    def start(self, reference: Tensor) -> Tensor | None:
        """The roots among the `reference` or, with only end states, its sample that is farthest from them."""
        if self.roots is not None:
            return stand_ins(self.roots, reference)
        if self.timed or not self.terminal:
            return None
        view = isomap(reference, stream(0, "start"))
        members = [nearest(points[:: 1 + len(points) // MAX_SAMPLES], reference) for points in self.terminal]
        away = [torch.cdist(view, view[rows.unique()]).amin(1) for rows in members]
        remote = (torch.stack(away) + TINY).log().sum(0)
        # With its neighbours, as a few samples that nobody labelled may lie among those of an end state.
        return (remote + remote[neighbours(reference, MAX_NEIGHBOURS)].sum(1)).argmax()[None]

    def grow(
        self, roots: Tensor, copies: Sequence[Tensor] = (), voted: tuple[Tensor, Tensor] | None = None
    ) -> Tree | None:
        """The tree, or None where there is one lineage. It starts at `roots` if the user gave none.

        `copies` hold the samples of groups that repeat one sequence, whose shifts are no part of the tree.
        `voted` are reference samples and their consensus order.
        """
        if self.topology in ("linear", "cyclic"):
            return None
        # The seed has no say, so that a set has one number of lineages; the support tells how firm each is.
        generator = stream(0, "lineages")
        samples, weight = _thinned(self.samples, generator)
        roots = roots if self.roots is None else self.roots
        roots, terminal = roots[shuffle(roots, generator)[:MAX_ROOTS]], self.terminal
        overlay = torch.eye(samples.shape[1], device=samples.device)
        if copies:
            shifts = torch.stack([points.mean(0) for points in copies]).diff(dim=0)
            overlay -= shifts.pinverse() @ shifts
            samples, roots, *terminal = (points @ overlay for points in (samples, roots, *terminal))
        ends = vote(samples, roots, learn_metrics(samples, generator), generator)
        places, support, n_named = ends.with_named([points.cpu().numpy() for points in terminal])
        least = self.n_fates or max(n_named, 1 + (self.topology == "branching"))
        places, support, n_found = ends.at_least(places, support, least)
        if len(places) < 2:
            return None

        curves = skeleton(ends.sweeps, roots.cpu().numpy(), places, samples).fitted(samples, ROUNDS)
        curves = curves.rewired().fitted(samples, ROUNDS)
        faint = _faint(curves, n_named)
        flawed = (
            faint
            if voted is None or copies
            else faint | _early(curves, _say(curves, samples, roots, voted), *voted)
        )
        flawed = flawed | _holds(curves, roots, samples)
        flawed[:n_named] = False
        count = least if self.n_fates or terminal else max(least, int((~flawed[:n_found]).sum()))
        if count < 2:
            return None
        best = np.argsort(flawed, kind="stable")
        # Ends that are clear and no lineages stay on the tree, so that their samples have a place on it.
        kept = best[(np.arange(len(best)) < count) | ~faint[best]]
        curves = curves.leading_to(kept).fitted(samples, ROUNDS)

        blocks = zip(samples.split(BLOCK_ROWS["cpu"]), weight.split(BLOCK_ROWS["cpu"]), strict=True)
        mass = torch.stack([part @ curves.posterior(rows)[0] for rows, part in blocks]).sum(0)
        curves.mass = mass.double().cpu().numpy() + 0.1
        fates, time = fates_along(curves, count), _time(curves)
        turn = np.arange(count) if terminal else np.argsort(-curves.mass @ fates, kind="stable")
        say = 0.0 if self.timed or copies else _say(curves, samples, roots, voted)
        # A fork that was asked for, or that half of the sweeps miss, is nothing to build a time on.
        say *= float(np.interp(np.sort(support[kept])[-2], [0.5, 1], [0, 1]) ** 0.5)
        curves.ends, curves.metric = curves.ends[turn], overlay.double().cpu().numpy() @ curves.metric
        return Tree(**vars(curves), fates=fates[:, turn], support=support[kept][turn], time=time, say=say)


def _time(curves: Curves) -> np.ndarray:
    """At each node, the share of the samples that are nearer to their start."""
    depth = curves.depth
    return expit(2 * (depth[:, None] - depth)) @ curves.mass / curves.mass.sum()


def _say(curves: Curves, samples: Tensor, roots: Tensor, voted: tuple[Tensor, Tensor] | None) -> float:
    """The weight of the tree's time against the consensus. Any one doubt is enough to take it away."""
    time, length, depth = _time(curves), curves.steps.sum() + TINY, curves.depth.max() + TINY

    def timed(points: Tensor) -> np.ndarray:
        return curves.posterior(points)[0].double().cpu().numpy() @ time

    evidence = [
        1 / (1 + (EVEN_SAY * length / len(samples)) ** 4),
        np.interp(depth, DEPTH, [0, 1]),
        np.interp(length / depth, BUSHINESS, [0, 1]),
        np.interp(np.median(timed(roots)), ROOT_TIME, [1, 0]),
    ]
    if voted is not None and (found := timed(voted[0])).std() > 0:
        evidence.append(np.interp(np.corrcoef(found, voted[1].cpu().numpy())[0, 1], AGREEMENT, [0, 1]))
    return float(np.nan_to_num(np.prod(evidence)))


def _faint(curves: Curves, n_named: int) -> np.ndarray:
    """Which ends keep so near to the rest of the tree that they are its noise. The nearest goes first."""
    ways, faint = curves.ancestry[curves.ends], np.zeros(len(curves.ends), bool)
    distance = cdist(*[curves.nodes @ curves.metric] * 2)
    while (~faint).sum() > max(n_named, 1):
        clearance, shared = np.full(len(faint), np.inf), ways[~faint].sum(0)
        for end in np.flatnonzero(~faint[n_named:]) + n_named:
            own, rest = ways[end] & (shared == 1), shared > ways[end]
            apart = distance[own][:, rest].min(1)
            # A curve can run on past its samples.
            peopled = np.cumsum(curves.mass[own][::-1])[::-1] >= min(
                MIN_NEIGHBOURS, curves.mass[own].sum() / 2
            )
            clearance[end] = apart[peopled].max(initial=0)
        if clearance.min() >= MIN_CLEARANCE:
            break
        faint[clearance.argmin()] = True
    return faint


def _holds(curves: Curves, roots: Tensor, samples: Tensor) -> np.ndarray:
    """Which ends hold the roots' own neighbours, past their last fork, as a small first stage can."""
    ways, depth = curves.ancestry[curves.ends], curves.depth
    forks = np.where(ways & (ways.sum(0) > 1), depth, 0).max(1, keepdims=True)
    near = closeness(roots, samples).topk(min(2 * MIN_NEIGHBOURS, len(samples))).indices.unique()
    chance = curves.posterior(samples[near])[0].mean(0).cpu().numpy()
    return (ways & (depth > forks + MIN_CLEARANCE / 2)) @ chance > 0.5


def _early(curves: Curves, say: float, reference: Tensor, order: Tensor) -> np.ndarray:
    """Which ends come before their last fork, in the time that the tree and the consensus give together."""
    chance = curves.posterior(reference)[0].double().cpu().numpy()
    time = order.cpu().numpy() + say * (chance @ _time(curves) - order.cpu().numpy())
    ways, depth, early = curves.ancestry[curves.ends], curves.depth, np.zeros(len(curves.ends), bool)
    for end, way in enumerate(ways):
        before = way & (ways.sum(0) > 1)
        fork = depth[before].max(initial=0)
        outer = chance @ (way & (depth > (fork + depth[way].max()) / 2))
        inner = chance @ (before & (depth > fork - MIN_CLEARANCE))
        if min(outer.sum(), inner.sum()) > MIN_NEIGHBOURS:
            early[end] = np.average(time, weights=outer) < np.average(time, weights=inner) - MAX_RETREAT
    return early


def _thinned(samples: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """At most about `MAX_SAMPLES`, with rare states kept whole, and how many samples each stands for."""
    samples = samples[shuffle(samples, generator)[:MAX_SCANNED]]
    if len(samples) <= MAX_SAMPLES:
        return samples, samples.new_ones(len(samples))
    centres = lloyd(samples[:MAX_SAMPLES], samples[:N_CROWDS], 3)
    label = torch.cat([nearest(block, centres) for block in samples.split(BLOCK_ROWS["cpu"])])
    reach = (samples[:MAX_SAMPLES] - centres[label[:MAX_SAMPLES]]).square().sum(1).median()
    crowd = (-torch.cdist(centres, centres).square() / (reach + TINY)).exp() @ label.bincount(
        minlength=N_CROWDS
    ).float()
    # The samples with the lowest keys are kept, each with a chance that falls as its state is crowded.
    key = uniform(generator, samples, len(samples)) * crowd[label]
    bar = key.kthvalue(MAX_SAMPLES).values
    return samples[key <= bar], (crowd[label][key <= bar] / bar).clamp(min=1)
