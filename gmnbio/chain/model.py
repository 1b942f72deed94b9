"""The model on plain arrays."""

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gmnbio.chain import checks, graph, intervals, reference
from gmnbio.chain.atlas import Atlas, Placement
from gmnbio.chain.consensus import Checkpoint, Design
from gmnbio.chain.device import resolve_device
from gmnbio.chain.frame import Frame
from gmnbio.chain.geometry import distances, neighbours
from gmnbio.chain.greedy import greedy_order, train_greedily
from gmnbio.chain.learning import Learner
from gmnbio.chain.operator import LIKELIHOODS, Operator
from gmnbio.chain.ordering import Ordering, Problem, an_end, blend
from gmnbio.chain.orders import TURN, gap, ranks
from gmnbio.chain.training import load_weights, seeded, stream, weights_of
from gmnbio.chain.verdict import Verdict, judge

METHODS = ("consensus", "greedy", "nearest")
TOPOLOGIES = ("auto", "linear", "branching", "cyclic")
N_REPRESENTATIVES = 12
# A sample is unfamiliar when this many times farther from the reference than nearly all of it is from itself.
UNFAMILIAR = 1.5
UNTESTED = Verdict("untested", np.nan, np.nan)
SETTINGS = ("method", "topology", "likelihood", "sampler", "seed")
RESULTS = ("topology_", "verdict_", "p_value_", "loss_", "metrics_")


class GMN:
    """A Generative Markov Network: a transition operator and an order of the samples, learned together.

    Parameters
    ----------
    method
        ``"consensus"`` of many denoised batches, the published ``"greedy"`` path, or its untrained
        ``"nearest"`` neighbour baseline.
    topology
        ``"linear"``, ``"branching"``, ``"cyclic"``, or ``"auto"`` to find out.
    likelihood
        ``"gaussian"`` for real values, ``"bernoulli"`` for values in [0, 1] such as masks.
    sampler
        How orders are drawn for the intervals: ``"herding"``, or ``"perturb"`` for Perturb-and-MAP.

    Attributes
    ----------
    pseudotime_, placement_
        Each fitted sample's time in [0, 1]; the same with its interval, branch probabilities and flags.
    topology_, verdict_, p_value_, loss_
        The shape found, whether there is an order at all, and the training curve.
    representatives_
        Rows that together stand for all.
    """

    def __init__(
        self,
        method: str = "consensus",
        topology: str = "auto",
        *,
        likelihood: str = "gaussian",
        sampler: str = "herding",
        seed: int = 0,
        device: str = "auto",
        design: Design | None = None,
    ) -> None:
        self.method = checks.one_of("method", method, METHODS)
        self.topology = checks.one_of("topology", topology, TOPOLOGIES)
        self.likelihood = checks.one_of("likelihood", likelihood, LIKELIHOODS)
        self.sampler = checks.one_of("sampler", sampler, intervals.SAMPLERS)
        self.seed, self.device, self.design = int(seed), resolve_device(device), design or Design()

    @torch.no_grad()
    def fit(
        self,
        X: ArrayLike,
        root: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        order: ArrayLike | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> "GMN":
        """Learn the operator and the order of the rows of `X`.

        `root` gives rows known to be at the start. `time` gives known times, NaN elsewhere, to learn
        from. `order` gives every row's place outright, to be kept as it is.
        """
        X = checks.matrix(X, binary=self.likelihood == "bernoulli")
        return self._order(
            X, root, checks.times(time, len(X)), checks.times(order, len(X)), checkpoint, train=True
        )

    @torch.no_grad()
    def reorder(self, X: ArrayLike, root: ArrayLike | None = None) -> "GMN":
        """A model that orders `X` on a scale of its own, with this one's operator and no training."""
        return copy(self)._order(
            checks.matrix(X, len(self.frame_.centre)), root, None, None, None, train=False
        )

    @torch.no_grad()
    def predict(self, X: ArrayLike) -> Placement:
        """Place samples on the fitted scale."""
        X = checks.matrix(X, len(self.frame_.centre))
        first, same = reference.distinct_rows(X)
        placement = self.atlas_.read(self.atlas_.locate(self.frame_(self._tensor(X[first]))))
        return Placement(*(values[same] for values in placement))

    def state(self) -> dict[str, Any]:
        """The fitted model as nested dictionaries of arrays and plain values."""
        parts = {
            "frame": asdict(self.frame_),
            "atlas": asdict(self.atlas_),
            "weights": weights_of(self.operator_),
        }
        return {name: getattr(self, name) for name in SETTINGS + RESULTS} | parts

    @classmethod
    def from_state(cls, state: Mapping[str, Any], device: str = "auto") -> "GMN":
        model = cls(**{name: state[name] for name in SETTINGS}, device=device)
        vars(model).update({name: state[name] for name in RESULTS})
        model.frame_, model.atlas_ = Frame(**state["frame"]), Atlas(**state["atlas"])
        model.operator_ = model._new_operator()
        load_weights(model.operator_, state["weights"])
        return model

    def states(self, X: np.ndarray) -> Tensor:
        """Rows of `X` as the operator sees them."""
        return self._tensor(X) if self.likelihood == "bernoulli" else self.frame_(self._tensor(X))

    def _order(
        self,
        X: np.ndarray,
        root: ArrayLike | None,
        time: np.ndarray | None,
        given: np.ndarray | None,
        checkpoint: Checkpoint | None,
        train: bool,
    ) -> "GMN":
        generator = stream(self.seed, "reference")
        first, same = reference.distinct_rows(X)
        checks.enough(len(first))
        distinct = self._tensor(X[first])
        known = None if time is None else self._tensor(reference.by_distinct_row(time, same))
        chosen = reference.choose(distinct, known, generator)
        rows = first[chosen.cpu().numpy()]
        if train:
            self.frame_ = Frame.of(distinct[chosen])
            self.operator_ = self._new_operator()
        distinct = self.frame_(distinct)
        samples = distinct[chosen]
        roots = (
            None if root is None else reference.stand_ins(distinct[same[checks.rows(root, len(X))]], samples)
        )
        axes = self._tensor(self.frame_.axes) if self.likelihood == "bernoulli" else None
        learner = Learner(self.operator_, self.states(X[rows]), axes)

        verdict = judge(samples, generator) if self.method == "consensus" else UNTESTED
        if given is not None:
            ordering = self._single_path(ranks(self._tensor(given[rows])), samples)
        elif self.method == "consensus":
            problem = Problem(
                samples, roots, self.topology, verdict.structure, self.design, self.sampler, self.seed
            )
            teacher = learner if train else self._tensor(self.metrics_)
            ordering = (
                problem.solve(teacher, checkpoint)
                if known is None
                else problem.solve_with_times(known[chosen], learner, checkpoint)
            )
        else:
            if train and self.method == "greedy":
                train_greedily(learner, generator)
            cost = (
                distances(samples)
                if self.method == "nearest"
                else -self.operator_.scores(learner.states, learner.states)
            )
            ordering = self._single_path(
                greedy_order(cost, (an_end(samples, generator) if roots is None else roots)[0]), samples
            )

        self.topology_, self.metrics_ = ordering.topology, ordering.metrics.cpu().numpy()
        self.verdict_, self.p_value_ = verdict.verdict, verdict.p_value
        self.loss_: np.ndarray = learner.loss if train else self.loss_
        self.atlas_ = _atlas(samples, roots, ordering)
        located = self.atlas_.locate(distinct)
        self.atlas_.calibrate(located.order[same])
        self.placement_ = Placement(*(values[same] for values in self.atlas_.read(located)))
        self.pseudotime_ = self.placement_.pseudotime
        self.representatives_ = rows[intervals.representatives(samples, N_REPRESENTATIVES).cpu().numpy()]
        return self

    def _single_path(self, order: Tensor, samples: Tensor) -> Ordering:
        topology = "cyclic" if self.topology == "cyclic" else "linear"
        plain = self._tensor(np.eye(samples.shape[1]))[None]
        return Ordering(order, topology, order.new_ones(len(order), 1), order.new_zeros(len(order), 2), plain)

    def _new_operator(self) -> Operator:
        with seeded(self.seed):
            width = self.frame_.axes.shape[0 if self.likelihood == "bernoulli" else 1]
            operator = Operator(width, self.likelihood).to(self.device)
        return operator.close_gate() if self.method == "consensus" else operator

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


def _atlas(samples: Tensor, roots: Tensor | None, ordering: Ordering) -> Atlas:
    order, closed = ordering.order.double(), ordering.topology == "cyclic"
    if closed and roots is not None:
        centre = (TURN * order[roots]).exp().sum().angle() / (2 * torch.pi)
        # The seam lies just before the root, so that rounding cannot send the root to the far end.
        order = (order - order[gap(order, centre, closed).abs().argmin()] + 0.1 / len(order)) % 1
    metric = blend(ordering.metrics)
    mapped = samples @ metric
    spacing = (mapped - mapped[neighbours(mapped, 2)[:, -1]]).norm(dim=1)
    piece = graph.pieces(graph.neighbour_graph(samples))
    arrays = (part.cpu().numpy() for part in (samples, metric, order, ordering.margins, ordering.lineage))
    apart = piece != piece[int(order.argmin())]
    return Atlas(*arrays, apart, UNFAMILIAR * float(spacing.quantile(0.99)), closed, np.zeros((2, 0)))  # type: ignore[call-arg]
