"""Coordinate ascent on the operator and the order, with many small batches voting on the order."""

import logging
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from gmnbio.chain.batches import decode, draw_states
from gmnbio.chain.graph import unrolled
from gmnbio.chain.learning import STEPS, Learner
from gmnbio.chain.orders import mean_order
from gmnbio.chain.training import load_weights, stream, weights_of

logger = logging.getLogger("gmnbio")

# Few states see through noise; many follow a bend. A round trip needs more than a handful.
SIZES = [3, 5, 8, 12, 20]
DRAWS = 4
# Transitions along the consensus span up to this share of the samples.
REACH = 0.05
# Times in a round that transitions are found again in the metric that they gave.
REFINEMENTS = 3


@dataclass(frozen=True)
class Design:
    """The parts of the method, so that a benchmark can leave each out."""

    rounds: tuple[str, ...] = ("neighbourhoods", "states", "states", "order")
    """Where each round of training takes its transitions from."""
    steps: int = STEPS
    """Gradient steps on each set of transitions; with none, only the covariance is learned."""
    views: tuple[str, ...] = ("straight", "unrolled")
    decoders: tuple[str, ...] = ("path", "tree")
    fine: bool = True
    root_axis: bool = True
    margin: float = 1.0
    """For known times: one trains a structured SVM, zero a structured perceptron."""


class Checkpoint(Protocol):
    """Somewhere to keep a dictionary of arrays between rounds."""

    def load(self) -> dict[str, Any] | None: ...

    def save(self, progress: dict[str, Any]) -> None: ...


@dataclass
class Ballot:
    """The orders of all batches so far, by decoder, and the metric of each round."""

    samples: Tensor
    root: Tensor
    closed: bool
    design: Design
    seed: int
    metrics: list[Tensor] = field(default_factory=list)
    orders: dict[str, Tensor] = field(default_factory=dict)

    def vote(self, metric: Tensor) -> None:
        """Draw and decode a round of batches in `metric`."""
        generator = stream(self.seed, "vote", len(self.metrics))
        self.metrics.append(metric)
        decoders, sizes, views = self.design.decoders, SIZES, self.design.views
        if self.closed:
            # A loop cannot be unrolled, so it is viewed straight twice over.
            decoders, sizes, views = ("tour",), SIZES[1:], ("straight",) * len(views)
        for view in views:
            samples = self.samples @ metric
            if view == "unrolled":
                samples = unrolled(samples, generator)
            for size in (size for size in sizes if size <= max(len(samples), sizes[0])):
                states = draw_states(samples, min(size, len(samples)), DRAWS, generator)
                for decoder in decoders:
                    earlier = self.orders.get(decoder, samples.new_empty(0, len(samples)))
                    self.orders[decoder] = torch.cat([earlier, decode(samples, states, self.root, decoder)])

    def draws(self, branching: bool = False) -> Tensor:
        """Every order so far; a path cannot follow branches, so there only the trees count."""
        if branching and "tree" in self.orders:
            return self.orders["tree"]
        return torch.cat([self.orders[decoder] for decoder in sorted(self.orders)])


def ascend(ballot: Ballot, learner: Learner, checkpoint: Checkpoint | None) -> None:
    """Vote in the samples' own metric, then by turns train the operator and vote in its metric."""
    samples = ballot.samples
    if checkpoint and (progress := checkpoint.load()):
        ballot.metrics = list(torch.as_tensor(progress["metrics"]).to(samples.device))
        ballot.orders = {
            name: torch.as_tensor(rows).to(samples.device) for name, rows in progress["orders"].items()
        }
        learner.loss = progress["loss"]
        load_weights(learner.operator, progress["weights"])
        logger.info("Resumed from the checkpoint at step %d.", len(learner.loss))
    else:
        ballot.vote(torch.eye(samples.shape[1], device=samples.device))
    for source in ballot.design.rounds[len(ballot.metrics) - 1 :]:
        generator = stream(ballot.seed, "train", len(ballot.metrics))
        order = mean_order(ballot.draws(), ballot.closed)[0]
        ballot.vote(_learn(ballot, learner, source, order, generator))
        if checkpoint:
            checkpoint.save(
                {
                    "metrics": torch.stack(ballot.metrics).cpu().numpy(),
                    "orders": {name: rows.cpu().numpy() for name, rows in ballot.orders.items()},
                    "loss": learner.loss,
                    "weights": weights_of(learner.operator),
                }
            )


def _learn(
    ballot: Ballot, learner: Learner, source: str, order: Tensor, generator: torch.Generator
) -> Tensor:
    """Train the operator on one kind of transition, and return its metric.

    Each round starts from the samples' own metric, so that rounds err in different ways.
    """
    metric = ballot.metrics[0]
    for _ in range(1 if source == "order" else REFINEMENTS):
        if source == "states":
            transitions = learner.within_states(ballot.samples @ metric, order, generator)
        elif source == "neighbourhoods":
            transitions = learner.from_neighbourhoods(ballot.samples @ metric, generator)
        else:
            transitions = learner.along(order, max(int(REACH * len(order)), 1), ballot.closed, generator)
        learner.train(transitions, generator, ballot.design.steps)
        metric = learner.metric(transitions)
    return metric
