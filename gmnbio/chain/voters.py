"""The orders that one set of coordinates suggests. Each is a vote in the consensus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gmnbio.chain.geodesics import isomap, through_states
from gmnbio.chain.geometry import whitening
from gmnbio.chain.graph import denoised
from gmnbio.chain.ranking import TURN, ranks
from gmnbio.chain.states import decode, draw_states

DRAWS = 3
# States in a draw. Few see through noise; many follow a bend.
FEW, MANY = (3, 6), (16,)
# Gives the straight votes about the say of those that follow bends.
STRAIGHT_SAY = 2.5
# Isomap's votes are made from neighbours and then judged by neighbours, which flatters them.
ISOMAP_SAY = 0.25
# An axis with this share of the variance of the widest may be mere error of measurement.
FAINT_AXIS = 0.05
# With more axes than this, the direction in which a root lies is mostly its own noise.
FEW_AXES = 4
# Leading components among which a ring is sought, and the samples that each needs for it to be no accident.
RING_WIDTHS, SAMPLES_AN_AXIS, RING_STEPS = (2, 4, 8), 6, 10


@dataclass(frozen=True)
class Design:
    """The parts of the method, so that a benchmark can leave out each."""

    views: bool = True
    """Whether other preparations of the samples vote."""
    metric: bool = True
    """Whether a metric is learned from the noise."""
    geometries: tuple[str, ...] = ("straight", "states", "isomap")
    decoders: tuple[str, ...] = ("tree", "path", "axis", "tour", "ring")
    weighted: bool = True
    """Whether votes count by their evidence."""
    fine: bool = True
    margin: float = 1.0
    """For known times: one trains a structured SVM, zero a structured perceptron."""


class Vote(NamedTuple):
    places: Tensor
    say: float = 1.0
    """Its weight before the samples have been heard."""


def open_votes(
    samples: Tensor, starts: Sequence[Tensor], design: Design, generator: torch.Generator
) -> Iterator[Vote]:
    """Orders of the samples as a line or a tree."""
    quiet = denoised(samples)
    geometries = {
        "straight": (samples, 1.0),
        "states": (through_states(samples, quiet, generator), 1.0),
        "isomap": (isomap(quiet, generator), ISOMAP_SAY),
    }
    for geometry in design.geometries:
        (points, say), straight = geometries[geometry], geometry == "straight"
        for size in FEW + MANY:
            states = draw_states(points, min(size, len(points)), DRAWS, generator)
            # The others have opened the bends already, and there a path through many states only wanders.
            suited = ("tree", "path") if (size in MANY) == straight else ("tree",)
            for decoder in (name for name in suited if name in design.decoders):
                yield Vote(decode(points, states, starts, decoder).mean(0), say)
        if "axis" in design.decoders:
            yield from (Vote(places, say * STRAIGHT_SAY) for places in _straight(points, starts, straight))


def closed_votes(samples: Tensor, root: Tensor, design: Design, generator: torch.Generator) -> Iterator[Vote]:
    """Orders of the samples round a cycle."""
    if "tour" in design.decoders:
        # A round trip through three states has only one shape.
        for size in FEW[1:] + MANY:
            states = draw_states(samples, min(size, len(samples)), DRAWS, generator)
            yield from map(Vote, decode(samples, states, [root], "tour"))
    if "ring" in design.decoders and samples.shape[1] > 1:
        components = leading_components(samples, RING_WIDTHS[-1])
        yield from (Vote(_ring(components[:, :width]), DRAWS) for width in RING_WIDTHS)


def leading_components(samples: Tensor, most: int) -> Tensor:
    """Orthonormal scores on the first components, no more of them than the samples can bear."""
    count = min(most, max(len(samples) // SAMPLES_AN_AXIS, 2))
    return torch.linalg.svd(samples - samples.mean(0), full_matrices=False)[0][:, :count]


def remoteness(points: Tensor, starts: Sequence[Tensor]) -> Tensor:
    """Each sample's distance from the nearest start."""
    return torch.stack([(points - points[root].mean(0)).norm(dim=1) for root in starts]).amin(0)


def cloud_vote(points: Tensor, starts: Sequence[Tensor]) -> Vote:
    """The order of a shapeless cloud, of which all that is known is that the root is early.

    Its wide axes are then no likelier to be time than its narrow ones, so all but the faintest are whitened.
    """
    scores, spread, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    kept = spread.square() / (spread.square() + FAINT_AXIS * spread[0].square())
    places = ranks(torch.stack([*_straight(scores * kept, starts, with_component=False)])).mean(0)
    n_axes = float(kept.square().sum().square() / kept.pow(4).sum())
    return Vote(places, min(FEW_AXES / n_axes, 1) ** 2)


def _straight(points: Tensor, starts: Sequence[Tensor], with_component: bool) -> Iterator[Tensor]:
    """Orders that noise cannot bend: away from the root, and along the first component."""
    away = points.mean(0) - torch.stack([points[root].mean(0) for root in starts]).mean(0)
    yield points @ away
    yield remoteness(points, starts)
    if with_component:
        first = torch.linalg.eigh(torch.atleast_2d(points.T.cov()))[1][:, -1]
        yield points @ torch.where(first @ away < 0, -first, first)


def _ring(components: Tensor) -> Tensor:
    """The phase in that plane of orthonormal `components` in which the samples best fill a circle evenly.

    It finds a cycle behind larger axes that have nothing to do with it.
    """
    pairs = torch.combinations(torch.arange(min(components.shape[1], 4), device=components.device))
    plane = components.T[pairs].mT
    for _ in range(RING_STEPS):
        phase = ranks(torch.view_as_complex((plane @ whitening(plane.mT @ plane, 1e-4)).contiguous()).angle())
        loadings = components.T @ torch.view_as_real((TURN * phase).exp())
        plane = components @ loadings
    return phase[loadings.square().sum((1, 2)).argmax()]
