"""The published procedure: greedy paths through overlapping batches of single samples."""

from typing import NamedTuple

import torch
from torch import Tensor

from gmnbio.chain.decoders import greedy_path
from gmnbio.chain.geometry import distances, uniform
from gmnbio.chain.operator import Operator
from gmnbio.chain.problem import Ordering, Problem
from gmnbio.chain.ranking import ranks
from gmnbio.chain.roots import an_end
from gmnbio.chain.training import optimise, stream

N_BATCHES, BATCH_SIZE, STEPS_PER_BATCH = 24, 100, 20
RATE = 0.01


class Learner(NamedTuple):
    """The published operator, and the samples as it sees them."""

    operator: Operator
    states: Tensor


def single_path(problem: Problem, learner: Learner | None, train: bool) -> Ordering:
    """The greedy path under the learner's operator or, without one, from neighbour to nearest neighbour."""
    generator = stream(problem.seed, "greedy")
    if learner and train:
        _train(learner, generator)
    cost = -learner.operator.scores(learner.states, learner.states) if learner else distances(problem.samples)
    start = (an_end(problem.samples, generator) if problem.root is None else problem.root)[:1]
    return _plain(problem, greedy_path(cost[None], start)[0].argsort())


def given_path(problem: Problem) -> Ordering:
    """The path through samples whose times are all known."""
    assert problem.time is not None
    return _plain(problem, problem.time)


def _plain(problem: Problem, places: Tensor) -> Ordering:
    order, topology = ranks(places), "cyclic" if problem.topology == "cyclic" else "linear"
    metrics = torch.eye(problem.samples.shape[1], device=order.device)[None]
    return Ordering(order, topology, order.new_zeros(len(order), 2), metrics)


def _train(learner: Learner, generator: torch.Generator) -> None:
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
        learn_path(learner.operator, learner.states[route], STEPS_PER_BATCH, generator)


def learn_path(operator: Operator, path: Tensor, steps: int, generator: torch.Generator) -> None:
    """Raise the likelihood of each step from one row of `path` to the next."""

    def loss() -> Tensor:
        chosen = torch.randint(len(path) - 1, (len(path) - 1,), generator=generator).to(path.device)
        return -operator.log_likelihood(path[chosen], path[chosen + 1], generator).mean() / path.shape[1]

    optimise(operator, loss, steps=steps, rate=RATE)
