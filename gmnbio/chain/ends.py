"""The ends of the lineages, by a vote of merge trees."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from torch import Tensor

from gmnbio.chain.covariance import metric_of
from gmnbio.chain.geometry import TINY, nearest, uniform
from gmnbio.chain.states import lloyd, state_means
from gmnbio.chain.sweep import Sweep

# An end is a lineage once it has stood apart for this many standard deviations of the noise.
LASTING = 2.5
# Ends that last this share of it are still candidates, for a user who asks for more lineages.
FAINT, SPARE = 0.25, 2
# An end state that lies this many of them from every denoised sample has been averaged away.
HIDDEN = 3
# This share of a line, the latest, forks if it has halves this many of their standard deviations apart. The
# halves of a normal cloud are 2.7 apart, and those of an even one 3.5.
LATE, MIN_SEPARATION = 0.3, 4
# A lineage holds about as many samples as a neighbourhood does.
MIN_NEIGHBOURS, MAX_NEIGHBOURS = 5, 12
# Each sweep sees a share of the samples. Small sets need more sweeps, and can afford them.
SHARE, MIN_SWEEPS, MAX_SWEEPS, SWEPT = 0.75, 3, 15, 24_000
STATE_SIZES, SAMPLES_PER_STATE, REFINEMENTS, MAX_LEARNED = (10, 20, 40), 30, 4, 4000
# The share of a sphere in the noise. Whitening it fully would give empty directions a say in the graph.
SHRINKAGE = 0.25
# From this many samples on, a learned metric and sharper neighbourhoods find rare lineages. With fewer, they
# find lumps.
PLENTY = 2500


@dataclass
class Ends:
    """Candidates, the longest lasting first."""

    places: np.ndarray
    lasting: np.ndarray
    """(sweeps, ends): for how long each stood apart from all later ones, in units of the noise."""
    sweeps: list[Sweep]

    def with_named(self, terminal: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, int]:
        """The ends of the `terminal` points, then the other lineages; their support; how many are named."""
        sweep, found = self.sweeps[1], np.flatnonzero(np.median(self.lasting, 0) > LASTING)
        places, support = [*self.places[found]], [*(self.lasting[:, found] > LASTING).mean(0)]
        tips = [_tip(sweep, points[:: 1 + len(points) // MAX_LEARNED]) for points in terminal]
        spots = np.array([*(place for place, _ in tips), *places])
        rows, count = sweep.nearest(spots), len(tips)
        noise = sweep.noise[rows[:count], None]
        leads_to = sweep.parting(rows)[:count, count:] < noise
        leads_to[[is_hidden for _, is_hidden in tips]] = False
        distance = cdist(spots[:count] @ sweep.metric, spots @ sweep.metric) / noise
        alike, to_end = distance[:, :count] <= HIDDEN, distance[:, count:]
        # A state on the way to several ends is none of them, unless it is nearly there.
        leads_to &= (leads_to.sum(1, keepdims=True) == 1) | (to_end < 2 * HIDDEN)
        pairs = zip(*linear_sum_assignment(np.where(leads_to, to_end, 2 * to_end.sum() + 1)), strict=True)
        matched = {state: end for state, end in pairs if leads_to[state, end]}
        for state in range(count):
            # One that is left over is an end of its own, unless it repeats another.
            if state not in matched and not alike[state, [*matched]].any():
                matched[state] = len(places)
                places, support = [*places, spots[state]], [*support, 0.0]

        def first_mention(state: int) -> int:
            return min(
                int(other) for other in np.flatnonzero(alike[state]) if other == state or other not in matched
            )

        named = [matched[state] for state in sorted(matched, key=first_mention)]
        turn = [*named, *(end for end in range(len(places)) if end not in named)]
        return np.array(places)[turn], np.array(support)[turn], len(named)

    def at_least(
        self, places: np.ndarray, support: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Add the fainter candidates up to `count`, and after them what lies farthest from all ends."""
        n_found, sweep = len(places), self.sweeps[1]
        spare = [*np.flatnonzero(np.median(self.lasting, 0) <= LASTING)]
        # A few to spare, in case some that are asked for prove flawed.
        while len(places) < count + (SPARE if spare and n_found < count else 0):
            if spare:
                end = spare.pop(0)
                place, share = self.places[end], (self.lasting[:, end] > LASTING).mean()
            else:
                way = dijkstra(sweep.graph, indices=sweep.nearest(places), min_only=True)
                place, share = sweep.points[np.minimum(way, sweep.time).argmax()], 0.0
            places, support = np.vstack([places, place]), np.append(support, share)
        return places, support, n_found


def _tip(sweep: Sweep, points: np.ndarray) -> tuple[np.ndarray, bool]:
    """The place of an end state, and whether it is so rare that averaging has hidden it from the sweep."""
    rows = sweep.nearest(points)
    late = np.argsort(-sweep.time[rows], kind="stable")[: max(len(rows) // 2, MIN_NEIGHBOURS)]
    if len(late) > 1:
        mean = points[late].mean(0)
        row = sweep.nearest(mean[None])[0]
        chance = (points[late] @ sweep.metric).var(0, ddof=1).sum() / len(late)
        if (
            np.square((mean - sweep.points[row]) @ sweep.metric).sum() - chance
            > (HIDDEN * sweep.noise[row]) ** 2
        ):
            return mean, True
    # The very latest of a type may be mislabelled, so the middle one of the later half stands for it.
    denoised = sweep.points[rows[late]]
    return denoised[cdist(*[denoised @ sweep.metric] * 2).sum(1).argmin()], False


def neighbourhood_size(count: int) -> int:
    return min(int(np.clip(round(count**0.5 / 2), MIN_NEIGHBOURS, MAX_NEIGHBOURS)), count // 2 + 1)


def vote(samples: Tensor, roots: Tensor, metrics: list[Tensor], generator: torch.Generator) -> Ends:
    """Sweep random shares of the samples from the points `roots`, in each of the `metrics` by turns."""
    size, sweeps, tips, splits = neighbourhood_size(len(samples)), [], [], []
    for turn in range(int(np.clip(SWEPT // len(samples), MIN_SWEEPS, MAX_SWEEPS))):
        drawn = samples[uniform(generator, samples, len(samples)).argsort()[: round(SHARE * len(samples))]]
        metric = metrics[turn % len(metrics)]
        starts = nearest(roots @ metric, drawn @ metric).unique().cpu().numpy()
        sweep = Sweep.of(drawn, metric.cpu().numpy(), starts, size, len(samples) >= PLENTY)
        tips += [sweep.points[tip].mean(0) for tip in sweep.tips(size, FAINT * LASTING * sweep.noise.min())]
        sweeps.append(sweep)
        splits.append(_split(sweep, drawn.cpu().numpy(), size))
    places, partings, times = np.array(tips), [], []
    for sweep in sweeps:
        rows = sweep.nearest(places)
        partings.append(sweep.parting(rows) / sweep.noise[rows, None])
        times.append(sweep.time[rows] / (sweep.time.max() + TINY))
    # Sweeps find the same end many times over, and all but the latest then last for no time.
    parting, lasting = np.array(partings), []
    kept: list[int] = []
    for end in np.argsort(-np.mean(times, 0), kind="stable"):
        apart = parting[:, end][:, kept].min(1, initial=np.inf)
        if np.median(apart) > FAINT * LASTING:
            kept.append(end)
            lasting.append(apart)
    longest = np.argsort(-np.median(lasting, 1), kind="stable")
    ends = Ends(places[kept][longest], np.array(lasting)[longest].T, sweeps)
    clear = np.array([separation for separation, _ in splits]) * LASTING / MIN_SEPARATION
    if (np.median(ends.lasting, 0) > LASTING).sum() == 1 and np.median(clear) > LASTING:
        ends.places = np.vstack([splits[np.argsort(clear)[len(clear) // 2]][1], ends.places[1:]])
        ends.lasting = np.insert(ends.lasting, 1, clear, axis=1)
    return ends


def _split(sweep: Sweep, samples: np.ndarray, size: int) -> tuple[float, np.ndarray]:
    """How clearly the latest samples fall into two groups of one age, and the places of both.

    In a sweep, the few samples between two lineages that run close together chain them to the last.
    """
    rows = np.argsort(-sweep.time)[: int(LATE * len(samples))]
    best, least = (0.0, samples[:2]), max(2 * size, len(rows) // 5)
    if len(rows) <= 2 * least:
        return best
    centred = (samples[rows] - samples[rows].mean(0)) @ sweep.metric
    for along in (centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]).T:
        turn, below = np.argsort(along), np.arange(1, len(rows))
        between = np.cumsum(along[turn])[:-1] ** 2 / (below * below[::-1])
        groups = np.split(turn, [between.argmax() + 1])
        gap, ages = along[groups[1]].mean() - along[groups[0]].mean(), sweep.time[rows]
        separation = gap / (max(along[group].std() for group in groups) + TINY)
        is_coeval = abs(np.median(ages[groups[0]]) - np.median(ages[groups[1]])) < gap / 4
        # Two clouds are two kinds of cell at one stage; lineages each go on for a while.
        goes_on = all(np.ptp(np.quantile(ages[group], [0.1, 0.9])) > gap / 3 for group in groups)
        if is_coeval and goes_on and min(map(len, groups)) >= least and separation > best[0]:
            latest = [rows[np.sort(group)[: len(group) // 2]] for group in groups]
            best = separation, np.array([sweep.points[tip].mean(0) for tip in latest])
    return best


def learn_metrics(samples: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Three stages on the way from the samples' own metric to one that whitens the steps within states."""
    drawn = samples[uniform(generator, samples, len(samples)).argsort()[:MAX_LEARNED]]
    metrics = [torch.eye(samples.shape[1], device=samples.device)]
    for _ in range(REFINEMENTS):
        mapped, steps = drawn @ metrics[-1], []
        for size in STATE_SIZES:
            size = max(min(size, len(drawn) // SAMPLES_PER_STATE), 2)
            first = uniform(generator, drawn, len(drawn)).argsort()[:size]
            label = nearest(mapped, lloyd(mapped, mapped[first], 3))
            steps.append(torch.nn.functional.normalize(drawn - state_means(drawn, label, size)[0][label]))
        metrics.append(metric_of(torch.cat(steps), SHRINKAGE))
    return [metrics[-2 if len(samples) >= PLENTY else 0], metrics[-1], metrics[1]]
