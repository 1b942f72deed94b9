"""Where the order starts."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gmnbio.chain.geodesics import isomap
from gmnbio.chain.geometry import distances, neighbours

# With no root given, this share of the samples at one end stands in for it.
END_SHARE = 0.01
# A smaller group of the roots, by count or by share, is taken for strays and not for a start of its own.
MIN_POPULATION, MIN_SHARE = 3, 0.15


def populations(samples: Tensor, root: Tensor) -> list[Tensor]:
    """The roots in groups that lie apart, the largest first, without strays.

    Two roots are together while the neighbourhoods round them reach each other.
    """
    if len(root) == 1:
        return [root]
    around = samples[neighbours(samples, max(len(samples) // 20, 2))[root]]
    centre = around.mean(1)
    reach = (around - centre[:, None]).norm(dim=2).mean(1)
    linked = distances(centre) <= reach[:, None] + reach
    label = connected_components(linked.cpu().numpy())[1]
    sizes = np.bincount(label)
    least = max(min(MIN_POPULATION, sizes.max()), min(MIN_SHARE * len(root), sizes.max()))
    kept = [group for group in np.argsort(-sizes, kind="stable") if sizes[group] >= least]
    return [root[torch.as_tensor(label == group, device=root.device)] for group in kept]


def an_end(samples: Tensor, generator: torch.Generator) -> Tensor:
    """The samples at one end of the longest way through the neighbour graph."""
    along = isomap(samples, generator)[:, 0]
    return _ends(along * (along * samples[:, 0]).sum().sign())[0]


def start_for(samples: Tensor, time: Tensor, generator: torch.Generator) -> Tensor:
    """The earliest known samples, or an end of the structure if the known times rise as well from there.

    With few known times, the earliest of them may lie well past the start.
    """
    view, known = isomap(samples, generator), ~time.isnan()
    earliest = (time == time[known].min()).nonzero()[:, 0]
    later = (time[known][:, None] - time[known]).sign()

    def agreement(root: Tensor) -> float:
        away = (view[known] - view[root].mean(0)).norm(dim=1)
        return float((later * (away[:, None] - away).sign()).sum() / later.abs().sum())

    end = max(_ends(view[:, 0]), key=agreement)
    # The earliest sample is bound to agree with itself, which is worth about this much.
    return earliest if agreement(earliest) > agreement(end) + 2 / len(later) else end


def _ends(along: Tensor) -> tuple[Tensor, Tensor]:
    """The samples with the lowest and with the highest values of `along`."""
    sequence, count = along.argsort(), max(int(END_SHARE * len(along)), 1)
    return sequence[:count], sequence[-count:]
