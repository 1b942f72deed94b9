"""The GMN classifier with no other classes to learn from: chains walk through the unlabelled samples."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from gmnbio.chain.device import one_thread
from gmnbio.chain.operator import Operator
from gmnbio.chain.training import optimise, seeded
from gmnbio.fewshot.calibration import calibrated
from gmnbio.fewshot.episodes import NEIGHBOURS, draw, nearest, neighbourhoods

STEPS, BATCH, RATE = 200, 256, 1e-2
# The chance that a chain goes on after each step, and the steps after which hardly any is left.
PERSISTENCE, HORIZON = 0.9, 60
# Visits fall off only slowly with distance; to this power they serve as odds.
POWER = 3
# Fine-tuning: its rounds, and how far the classes' common covariance is shrunk towards a sphere.
ROUNDS, SHRINKAGE = 3, 0.3
# The doubt that a disputed label adds. With twice as much, classes that do not overlap were understated.
DISPUTED = 0.25


@one_thread()
def walk(samples: Tensor, classes: Tensor, queries: Tensor, *, fine_tune: bool, seed: int) -> Tensor:
    """Class probabilities of `queries`. `samples` begins with the examples, of known `classes`."""
    moves = _moves(samples, seed)

    def decide(examples: Tensor, classes: Tensor, queries: Tensor) -> Tensor:
        known = one_hot(classes).to(samples.dtype)
        chances = _chances(samples, moves, examples, known)
        walked = chances[nearest(queries, samples, 1)[:, 0]]
        return (walked + _refine(samples, examples, known, chances, queries)) / 2 if fine_tune else walked

    # The doubt is judged on `samples`, so that a query's answer does not depend on the other queries.
    chances = calibrated(decide, samples, classes, torch.cat([samples, queries]), seed)
    doubt = _doubt(samples, classes, chances[: len(samples)].argmax(1))
    return (1 - doubt) * chances[len(samples) :] + doubt / chances.shape[1]


def _doubt(samples: Tensor, classes: Tensor, labels: Tensor) -> Tensor:
    """The share of the probability that is spread evenly, for classes that overlap unseen by any trial.

    Where they do, the chains and the nearest example by cosine disagree.
    """
    directions = normalize(samples)
    second_opinion = classes[nearest(directions, directions[: len(classes)], 1)[:, 0]]
    lone = (classes.bincount() == 1).float().mean()
    return DISPUTED * lone * (labels != second_opinion).float().mean()


def _chances(samples: Tensor, moves: Tensor, examples: Tensor, known: Tensor) -> Tensor:
    """Each sample's class probabilities, from how often the chains out of the `examples` visit it."""
    degree = moves.sum(1).to_dense()[:, None]
    start = torch.zeros(len(samples), known.shape[1], device=samples.device)
    start[examples] = known / known.sum(0)
    # A chain is reversible, so its visits to a sample can be counted from the sample's side.
    visits = start / degree
    for _ in range(HORIZON):
        visits = (start + PERSISTENCE * (moves @ visits)) / degree
    # Where no chain arrives, as in a cluster with no example, the nearest example's class is the only hint.
    closest = known[nearest(samples, samples[examples], 1)[:, 0]]
    reached = visits.amax(1, keepdim=True)
    return normalize(torch.where(reached > 0, (visits / reached) ** POWER, 1 + closest), p=1)


def _moves(samples: Tensor, seed: int) -> Tensor:
    """Symmetric weights to each sample's neighbours, and to its likeliest successors under an operator."""
    generator = torch.Generator().manual_seed(seed)
    with seeded(seed):
        operator = Operator(samples.shape[1]).to(samples.device)
    near = neighbourhoods(samples)[:, 1:]

    def loss() -> Tensor:
        rows, following = draw(near, BATCH, 1, generator)
        return -operator.log_likelihood(samples[rows], samples[following[:, 0]], generator).mean()

    optimise(operator, loss, steps=STEPS, rate=RATE)
    with torch.no_grad():
        scores = operator.scores(samples, samples)
    return (_links(scores + scores.T) + _links(-torch.cdist(samples, samples).square())).to_sparse()


def _links(scores: Tensor) -> Tensor:
    best, successors = scores.fill_diagonal_(-torch.inf).topk(min(NEIGHBOURS, len(scores) - 1))
    # One scale for all samples, so that a rare class, short of close successors, is barely tied to others.
    shortfall = best[:, :1] - best
    weights = (-shortfall / shortfall[:, -1].median().clamp(min=1e-6)).exp()
    weights = torch.zeros_like(scores).scatter_(1, successors, weights)
    return weights + weights.T


def _refine(samples: Tensor, examples: Tensor, known: Tensor, chances: Tensor, queries: Tensor) -> Tensor:
    """Fit a Gaussian to the samples that each class's chain has won, reassign them, and repeat."""
    for _ in range(ROUNDS):
        chances = chances.index_copy(0, examples, known)
        means = normalize(chances, p=1, dim=0).T @ samples
        covariance = (samples.T @ samples - means.T * chances.sum(0) @ means) / len(samples)
        # The floor serves classes that are single points, and have no spread at all.
        sphere = covariance.diag().mean().clamp(min=1e-4) * torch.eye(len(covariance), device=samples.device)
        slopes = torch.linalg.solve(covariance.lerp(sphere, SHRINKAGE), means.T)
        offsets = -0.5 * (means.T * slopes).sum(0)
        chances = (samples @ slopes + offsets).softmax(1)
    return (queries @ slopes + offsets).softmax(1)
