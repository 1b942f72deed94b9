"""Telling a cycle from a line."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.geometry import neighbours
from gmnbio.chain.ranking import TURN, mean_order
from gmnbio.chain.voters import Design, closed_votes

TOURS = Design(decoders=("tour",))
# A cycle is nowhere much thinner than it usually is, and is hollow. The thinner its waist, the more it is
# like a horseshoe, and the hollower it must be; a full disc has a radial spread of 0.35.
WAISTS, RADIAL_SPREADS = (0.22, 0.5), (0.28, 0.315)
# The share of its links that may go across.
MAX_CHORDS = 0.02


def goes_round(spaces: Sequence[Tensor], root: Tensor, generator: torch.Generator) -> bool:
    """Whether the samples form a cycle in most of `spaces`, which are asked until that is settled."""
    lead = 0
    for asked, space in enumerate(spaces, 1):
        tours = torch.stack([vote.places for vote in closed_votes(space, root, TOURS, generator)])
        lead += 1 if is_cycle(space, mean_order(tours, closed=True)[0]) else -1
        if abs(lead) > len(spaces) - asked:
            break
    return lead > 0


def is_cycle(samples: Tensor, phase: Tensor) -> bool:
    """Whether the samples really go round as `phase`, the best round trip through them, says."""
    centred = samples - samples.mean(0)
    radius = (centred @ torch.linalg.qr(centred.T @ torch.view_as_real((TURN * phase).exp())).Q).norm(dim=1)
    place, step = _steps(samples, phase)
    waist = _waist(place, step)
    return bool(
        waist > WAISTS[0]
        and (step.abs() > len(samples) / 4).float().mean() < MAX_CHORDS
        and radius.std() < np.interp(waist, WAISTS, RADIAL_SPREADS) * radius.mean()
    )


def is_unbroken(samples: Tensor, phase: Tensor) -> bool:
    """Whether links between neighbours span every point of the round trip."""
    return _waist(*_steps(samples, phase)) > WAISTS[0]


def _waist(place: Tensor, step: Tensor) -> float:
    """The links that span the thinnest point of the round trip, as a share of the usual number."""
    count = len(place)
    first = (place + step.clamp(max=0)).flatten() % count
    opened, shut = (end.bincount(minlength=2 * count) for end in (first, first + step.abs().flatten()))
    crossings = (opened - shut).cumsum(0).view(2, count).sum(0)
    return float(crossings.min() / crossings.median())


def _steps(samples: Tensor, phase: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's place in the round trip, and how many places on its neighbours lie."""
    count, place = len(samples), phase.argsort().argsort()
    ahead = place[neighbours(samples, min(max(count // 15, 2), 10))] - place[:, None]
    return place[:, None], (ahead + count // 2) % count - count // 2
