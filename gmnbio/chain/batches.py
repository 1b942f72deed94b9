"""A batch: a few denoised states, drawn at random, that stand for all the samples."""

import torch
from torch import Tensor

from gmnbio.chain import decoders
from gmnbio.chain.geometry import distances, nearest, squared_distances, uniform
from gmnbio.chain.orders import ranks
from gmnbio.chain.placement import place

# Batches see different shares of the samples, so that no single sample decides them all.
SHARE = 0.8
# Samples to a state past which more add little.
SAMPLES_PER_STATE = 20
MIN_DRAWN = 600


def draw_states(samples: Tensor, size: int, draws: int, generator: torch.Generator, steps: int = 2) -> Tensor:
    """(draws, size, features) states: random samples, moved by a few Lloyd steps."""
    count = max(min(int(SHARE * len(samples)), max(MIN_DRAWN, SAMPLES_PER_STATE * size)), size)
    drawn = samples[uniform(generator, samples, draws, len(samples)).argsort(1)[:, :count]]
    return settle(drawn, drawn[:, :size], steps)


def settle(samples: Tensor, states: Tensor, steps: int) -> Tensor:
    """Move each state to the mean of the samples nearest to it, `steps` times."""
    label = torch.arange(states.shape[-2], device=states.device)[:, None]
    for _ in range(steps):
        # A product, as scattered sums are not reproducible on a GPU.
        member = (nearest(samples, states)[..., None, :] == label).to(samples.dtype)
        count = member.sum(-1, True)
        states = torch.where(count > 0, member @ samples / count.clamp(min=1), states)
    return states


def start_state(states: Tensor, roots: Tensor) -> Tensor:
    """The state nearest to the root samples."""
    return squared_distances(states, roots).sqrt().mean(-1).argmin(-1)


def decode(samples: Tensor, states: Tensor, root: Tensor, decoder: str) -> Tensor:
    """The order of the samples along each batch's likeliest "path", "tree" or "tour"."""
    cost, start = distances(states), start_state(states, samples[root])
    if decoder == "tree":
        parent = decoders.tree(cost, start)
    else:
        shorten = decoders.tour if decoder == "tour" else decoders.path
        parent = decoders.predecessors(shorten(cost, decoders.greedy_path(cost, start)))
    return ranks(place(samples, states, parent, closed=decoder == "tour"))
