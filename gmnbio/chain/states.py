"""A few denoised states, drawn at random, that stand for all the samples."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gmnbio.chain import decoders
from gmnbio.chain.edges import place
from gmnbio.chain.geometry import distances, gumbel, nearest, squared_distances, uniform
from gmnbio.chain.ranking import ranks

# Draws see different shares of the samples, so that no single sample decides them all.
SHARE = 0.8
# Samples to a state past which more add little.
SAMPLES_PER_STATE = 20
MIN_DRAWN = 600


def draw_states(samples: Tensor, size: int, draws: int, generator: torch.Generator, steps: int = 2) -> Tensor:
    """(draws, size, features) states: random samples, moved by a few Lloyd steps."""
    count = max(min(int(SHARE * len(samples)), max(MIN_DRAWN, SAMPLES_PER_STATE * size)), size)
    drawn = samples[uniform(generator, samples, draws, len(samples)).argsort(1)[:, :count]]
    return lloyd(drawn, drawn[:, :size], steps)


def spread_states(samples: Tensor, quiet: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """(size, features) states, each begun far from those before, so that thinly sampled stretches get some.

    They begin at the `quiet`, denoised, samples, as the farthest single samples are only the noisiest.
    """
    luck = gumbel(generator, samples, size, len(samples))
    chosen, squared = [luck[0].argmax()], torch.full_like(luck[0], torch.inf)
    for draw in luck[1:]:
        squared = squared.minimum((quiet - quiet[chosen[-1]]).square().sum(1))
        chosen.append((2 * squared.log() + draw).argmax())
    return lloyd(samples, quiet[torch.stack(chosen)], 2)


def lloyd(samples: Tensor, states: Tensor, steps: int) -> Tensor:
    """Move each state to the mean of the samples nearest to it, `steps` times."""
    for _ in range(steps):
        means, count = state_means(samples, nearest(samples, states), states.shape[-2])
        states = torch.where(count > 0, means, states)
    return states


def state_means(samples: Tensor, label: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The mean and the number of the samples in each of `size` states."""
    # A product, as scattered sums are not reproducible on a GPU.
    member = (label[..., None, :] == torch.arange(size, device=label.device)[:, None]).to(samples.dtype)
    count = member.sum(-1, True)
    return member @ samples / count.clamp(min=1), count


def start_state(states: Tensor, roots: Tensor) -> Tensor:
    """The state nearest to the root samples."""
    return squared_distances(states, roots).sqrt().mean(-1).argmin(-1)


def decode(samples: Tensor, states: Tensor, starts: Sequence[Tensor], decoder: str) -> Tensor:
    """The order of the samples along each draw's shortest "path", "tree" or "tour".

    `starts` holds the rows of each start population. A sample is as late as it is far from the nearest.
    """
    cost, places = distances(states), []
    for root in starts:
        start = start_state(states, samples[root])
        if decoder == "tree":
            parent = decoders.tree(cost, start)
        else:
            route = decoders.greedy_path(cost, start)
            route = decoders.tour(cost, route) if decoder == "tour" else decoders.path(cost, route)
            parent = decoders.predecessors(route)
        places.append(place(samples, states, parent, closed=decoder == "tour"))
    return ranks(torch.stack(places).amin(0))
