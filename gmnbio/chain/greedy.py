"""The published procedure: greedy paths through overlapping batches of single samples."""

import torch
from torch import Tensor

from gmnbio.chain.decoders import greedy_path
from gmnbio.chain.geometry import uniform
from gmnbio.chain.learning import Learner

N_BATCHES, BATCH_SIZE, STEPS_PER_BATCH = 60, 100, 5


def greedy_order(cost: Tensor, start: Tensor) -> Tensor:
    """Each sample's place on the greedy path from `start`."""
    return (greedy_path(cost[None], start[None])[0].argsort() + 0.5) / len(cost)


def train_greedily(learner: Learner, generator: torch.Generator) -> None:
    """By turns, order a batch under the operator and train the operator on that order's steps."""
    count = len(learner.states)
    size = min(BATCH_SIZE, count)
    route = uniform(generator, learner.states, count).argsort()[:size]
    for _ in range(N_BATCHES):
        # The later half of each path opens the next batch, which keeps the chain connected.
        kept = route[size // 2 :]
        fresh = uniform(generator, kept, count).index_fill_(0, kept, 2).argsort()[: size - len(kept)]
        batch = torch.cat([kept, fresh])
        cost = -learner.operator.scores(learner.states[batch], learner.states[batch])
        route = batch[greedy_path(cost[None], batch.new_zeros(1))[0]]
        learner.train((learner.states[route[:-1]], learner.states[route[1:]]), generator, STEPS_PER_BATCH)
