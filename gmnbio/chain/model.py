"""The model on plain arrays."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gmnbio.chain import checks, intervals, reference
from gmnbio.chain.device import one_thread, resolve_device
from gmnbio.chain.dynamics import Samples
from gmnbio.chain.forecaster import Forecaster
from gmnbio.chain.frame import Frame
from gmnbio.chain.greedy import Learner, given_path, single_path
from gmnbio.chain.landmarks import Landmarks, Placement
from gmnbio.chain.lineages import Asked
from gmnbio.chain.operator import LIKELIHOODS, Operator
from gmnbio.chain.problem import Ordering, Problem
from gmnbio.chain.training import Checkpoint, load_weights, seeded, stream, weights_of
from gmnbio.chain.views import Views
from gmnbio.chain.voters import Design
from gmnbio.errors import InputError

TOPOLOGIES = ("auto", "linear", "branching", "cyclic")
N_REPRESENTATIVES = 12
SETTINGS = ("method", "topology", "likelihood", "sampler", "seed")
RESULTS = ("topology_", "verdict_", "p_value_", "loss_", "metrics_")

Solver = Callable[["GMN", Problem, np.ndarray, bool], Ordering]
"""From a model, its problem, the reference's rows as given, and whether to learn, to their order."""


class GMN:
    """A Generative Markov Network: a transition operator and an order of the samples, learned together.

    Parameters
    ----------
    method
        ``"consensus"`` of many votes, the published ``"greedy"`` path, or its untrained
        ``"nearest"`` neighbour baseline.
    topology
        ``"linear"``, ``"branching"``, ``"cyclic"``, or ``"auto"`` to find out.
    likelihood
        ``"gaussian"`` for real values, ``"bernoulli"`` for values in [0, 1] such as masks.
    sampler
        How orders are drawn for the intervals: ``"herding"``, or ``"perturb"`` for Perturb-and-MAP.
    train_steps
        Gradient steps for the operator that forecasts. Zero skips it; the default grows with the samples.
    seed
        The same seed gives the same result on one machine, whatever the order of the rows.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    design
        The parts of the consensus, for a benchmark that leaves some out.

    Attributes
    ----------
    pseudotime_, placement_
        Each fitted sample's time in [0, 1]; the same with its interval, branch probabilities and flags.
    topology_, verdict_, p_value_, loss_
        The shape found, whether there is an order at all, and the training curve.
    doubt_
        Why the verdict is only ``"weak"``, if the shape alone would have passed.
    representatives_
        Rows that together stand for all.
    copies_
        How many disconnected groups hold one and the same sequence, as batches would; else zero.

    Examples
    --------
    >>> import numpy as np
    >>> import gmnbio as gb
    >>> angle = np.random.default_rng(0).permutation(np.linspace(0, 3, 50))
    >>> model = gb.GMN().fit(np.c_[np.cos(angle), np.sin(angle)], root=angle.argmin())
    >>> model.topology_, gb.metrics.misordered(angle, model.pseudotime_)
    ('linear', 0.0)
    """

    metrics_: np.ndarray
    loss_: np.ndarray
    operator_: Operator | None = None
    """The published operator, which only the greedy method has."""

    def __init__(
        self,
        method: str = "consensus",
        topology: str = "auto",
        *,
        likelihood: str = "gaussian",
        sampler: str = "herding",
        train_steps: int | None = None,
        seed: int = 0,
        device: str = "auto",
        design: Design | None = None,
    ) -> None:
        self.method = checks.one_of("method", method, METHODS)
        self.topology = checks.one_of("topology", topology, TOPOLOGIES)
        self.likelihood = checks.one_of("likelihood", likelihood, LIKELIHOODS)
        self.sampler = checks.one_of("sampler", sampler, intervals.SAMPLERS)
        self.seed, self.device, self.design = int(seed), resolve_device(device), design or Design()
        self.train_steps = train_steps

    @torch.no_grad()
    def fit(
        self,
        X: ArrayLike,
        root: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        terminal: Sequence[ArrayLike] = (),
        n_fates: int | None = None,
        unrelated: ArrayLike | None = None,
        views: Views | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> "GMN":
        """Learn the operator and the order of the rows of `X`.

        `root` gives rows known to be at the start. `time` gives known times, NaN elsewhere, to learn from.
        `terminal` gives the rows of each end state, and `n_fates` how many lineages to keep. `unrelated`
        masks contaminants that are known, which are placed but not fitted on. `views` are
        other preparations of the samples, which vote on the order.
        """
        X = checks.matrix(X, binary=self.likelihood == "bernoulli")
        if time is not None and self.method != "consensus":
            raise InputError(f"The {self.method} method cannot use known times; choose the consensus method.")
        asked = Asked(terminal, n_fates, unrelated)
        known = checks.times(time, len(X))
        self._order(X, root, known, METHODS[self.method], train=True, views=views, asked=asked)
        return self.learn_operator(X, self.placement_, time, checkpoint)

    @torch.no_grad()
    def adopt(self, X: ArrayLike, order: ArrayLike) -> "GMN":
        """Keep an order of the rows that was found elsewhere, so that new samples can be placed in it."""
        X = checks.matrix(X)
        self._order(
            X, None, checks.times(order, len(X)), lambda _, problem, *__: given_path(problem), train=True
        )
        return self.learn_operator(X, self.placement_)

    @torch.no_grad()
    def reorder(
        self,
        X: ArrayLike,
        root: ArrayLike | None = None,
        *,
        terminal: Sequence[ArrayLike] = (),
        n_fates: int | None = None,
        unrelated: ArrayLike | None = None,
        views: Views | None = None,
    ) -> "GMN":
        """A model that orders `X` on a scale of its own, in this one's metrics and from its operator."""
        X = checks.matrix(X, len(self.frame_.centre))
        asked = Asked(terminal, n_fates, unrelated)

        def ordered(start: ArrayLike | None) -> GMN:
            return copy(self)._order(X, start, None, METHODS[self.method], False, views, asked)

        model = ordered(root)
        if root is None and self.forecaster_.opposes(X, model.pseudotime_):
            # With no root, another subject runs the way that the operator does.
            model = ordered([model.pseudotime_.argmax()])
        return model.learn_operator(X, model.placement_, earlier=self.forecaster_)

    def learn_operator(
        self,
        X: np.ndarray,
        placement: Placement,
        time: ArrayLike | None = None,
        checkpoint: Checkpoint | None = None,
        earlier: Forecaster | None = None,
    ) -> "GMN":
        """Train the operator that forecasts on the rows of `X`, which lie at `placement`."""
        self.forecaster_ = Forecaster.learn(
            Samples(X, placement.pseudotime, placement.branch_probabilities),
            time,
            self.frame_,
            self.topology_ == "cyclic",
            steps=self.train_steps,
            seed=self.seed,
            device=self.device,
            checkpoint=checkpoint,
            earlier=earlier,
        )
        self.loss_ = self.forecaster_.loss
        return self

    @torch.no_grad()
    def predict(self, X: ArrayLike) -> Placement:
        """Place samples on the fitted scale."""
        X = checks.matrix(X, len(self.frame_.centre))
        first, same = reference.distinct_rows(X)
        placement = self.landmarks_.read(self.landmarks_.locate(self.frame_(self._tensor(X[first]))))
        return Placement(*(values[same] for values in placement))

    def state(self) -> dict[str, Any]:
        """The fitted model as nested dictionaries of arrays and plain values."""
        parts = {"frame": asdict(self.frame_), "atlas": self.landmarks_.state()}
        if self.operator_ is not None:
            parts["weights"] = weights_of(self.operator_)
        return {name: getattr(self, name) for name in SETTINGS + RESULTS} | parts | self.forecaster_.state()

    @classmethod
    def from_state(cls, state: Mapping[str, Any], device: str = "auto") -> "GMN":
        model = cls(**{name: state[name] for name in SETTINGS}, device=device)
        vars(model).update({name: state[name] for name in RESULTS})
        model.frame_, model.landmarks_ = Frame(**state["frame"]), Landmarks.from_state(state["atlas"])
        model.forecaster_ = Forecaster.from_state(state, model.frame_, model.device)
        if model.method == "greedy":
            model.operator_ = _new_operator(model)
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
        solve: Solver,
        train: bool,
        views: Views | None = None,
        asked: Asked | None = None,
    ) -> "GMN":
        """Choose the reference, have `solve` order it, and place every row."""
        first, same = reference.distinct_rows(X)
        checks.enough(len(first))
        distinct = self._tensor(X[first])
        known = (
            None
            if time is None
            else torch.as_tensor(reference.by_distinct_row(time, same), device=self.device)
        )
        asked, starts = asked or Asked(), None if root is None else same[checks.rows(root, len(X))]
        foreign = asked.contaminants(distinct, same, starts, known)
        viewed = torch.as_tensor(np.isin(first, views.rows), device=self.device) if views else None
        chosen = reference.choose(distinct, known, stream(self.seed, "reference"), viewed, foreign)
        if train:
            self.frame_ = Frame.of(distinct[chosen])
        distinct, rows = self.frame_(distinct), first[chosen.cpu().numpy()]
        samples = distinct[chosen]
        lineages = asked.lineages(distinct, same, starts, foreign, self.topology, timed=time is not None)
        roots = lineages.start(samples)
        with one_thread():
            problem = Problem(
                samples,
                roots,
                None if known is None else known[chosen],
                lineages.topology,
                self.design,
                self.sampler,
                self.seed,
                lineages,
                views=views.of(rows, X, self.device) if views else {},
            )
            ordering = solve(self, problem, X[rows], train)

        self.topology_, self.metrics_ = ordering.topology, ordering.metrics.cpu().numpy()
        self.copies_ = ordering.copies
        self.verdict_, self.p_value_, _, self.doubt_ = ordering.verdict
        self.landmarks_ = Landmarks.of(samples, roots, ordering, distinct[foreign])
        located = self.landmarks_.locate(distinct)
        self.landmarks_.calibrate(located.order[same][~located.apart[same]])
        self.placement_ = Placement(*(values[same] for values in self.landmarks_.read(located)))
        self.pseudotime_ = self.placement_.pseudotime
        self.representatives_ = rows[intervals.representatives(samples, N_REPRESENTATIVES).cpu().numpy()]
        return self

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


def _consensus(model: GMN, problem: Problem, rows: np.ndarray, train: bool) -> Ordering:
    return problem.solve(None if train else model._tensor(model.metrics_))


def _greedy(model: GMN, problem: Problem, rows: np.ndarray, train: bool) -> Ordering:
    if train or model.operator_ is None:
        model.operator_ = _new_operator(model)
    return single_path(problem, Learner(model.operator_, model.states(rows)), train)


def _nearest(model: GMN, problem: Problem, rows: np.ndarray, train: bool) -> Ordering:
    return single_path(problem, None, train)


def _new_operator(model: GMN) -> Operator:
    with seeded(model.seed):
        width = model.frame_.axes.shape[0 if model.likelihood == "bernoulli" else 1]
        return Operator(width, model.likelihood).to(model.device)


METHODS: dict[str, Solver] = {"consensus": _consensus, "greedy": _greedy, "nearest": _nearest}
