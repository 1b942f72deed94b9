"""The operator that a fit keeps: T(state' | state), for a step to any later time.

Its latent z is a lineage, drawn from the sample's fate probabilities, and a fork within that lineage. The
lineage's track carries the state along. The network gates how much of the sample's offset from the track
lasts, and adds a candidate offset and a spread for each fork.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmnbio.chain.device import one_thread, side_by_side
from gmnbio.chain.frame import Frame
from gmnbio.chain.operator import FLOOR, ForkingOperator, Forks
from gmnbio.chain.pairs import Pairs, draw_from, draw_pairs
from gmnbio.chain.tracks import Members, Tracks, members_of, open_fates, spaced
from gmnbio.chain.training import Checkpoint, load_weights, optimise, seeded, stream, weights_of

logger = logging.getLogger("gmnbio")

# By default a step of training for every few samples, within these bounds.
SAMPLES_PER_STEP, FEWEST_STEPS, MOST_STEPS = 4, 30, 600
# Pairs are drawn afresh, and a checkpoint is kept, after this many steps.
ROUND = 200
RATE = 0.02
HIDDEN, FORKS = 64, 3
# Pairs in a step of training, and rows stepped at once: sized for a processor's cache or for a GPU.
BATCH, BLOCK_ROWS = {"cpu": 256, "cuda": 8192}, {"cpu": 4096, "cuda": 262_144}
# One step of the chain leads to the next sample of a short series, and else covers this share of its time.
STRIDE = 0.01


class Samples(NamedTuple):
    """Rows of features, with the time and the fate probabilities of each."""

    features: np.ndarray
    time: np.ndarray
    fates: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Samples":
        return Samples(*(part[rows] for part in self))


@dataclass
class Dynamics:
    frame: Frame
    tracks: Tracks
    operator: ForkingOperator
    shares: np.ndarray
    """Each lineage's share of the samples."""
    step: float
    """The time that one step of the chain takes."""
    loss: np.ndarray

    @classmethod
    @torch.no_grad()
    def learn(
        cls,
        samples: Samples,
        frame: Frame,
        closed: bool,
        *,
        steps: int | None = None,
        seed: int = 0,
        device: torch.device,
        checkpoint: Checkpoint | None = None,
        start: ForkingOperator | None = None,
    ) -> "Dynamics":
        """Lay the tracks, then by turns pair the samples under the operator and train it on those pairs."""
        n = len(samples.time)
        if steps is None:
            steps = int(np.clip(n // SAMPLES_PER_STEP, FEWEST_STEPS, MOST_STEPS))
        batch = min(BATCH[device.type], max(n, BATCH["cpu"] // 4))
        # Sorted by their values alone, so that the order of the rows does not matter.
        sequence = np.lexsort((samples.features[:, 0], samples.time))
        time, shares = samples.time[sequence].astype(np.float64), samples.fates.mean(0, np.float64)
        count = min(n, max(steps, MOST_STEPS) * batch // len(shares))
        lineages = members_of(time, open_fates(samples.fates[sequence], shares), count, closed)
        drawn = np.unique([members.rows for members in lineages])
        lineages = [members._replace(rows=np.searchsorted(drawn, members.rows)) for members in lineages]
        states = frame(torch.as_tensor(samples.features[sequence[drawn]], dtype=torch.float32, device=device))
        with one_thread():
            lineages = lineages if closed else [spaced(members, states) for members in lineages]
            tracks = Tracks.of(states, lineages, closed)
            with seeded(seed):
                operator = _network(_unit(states, tracks, lineages)).to(device)
            if start is not None:
                operator.load_state_dict(start.state_dict() | {"unit": operator.unit})
            step = (1 if closed else time[-1] - time[0]) * max(STRIDE, 1 / max(n - 1 + closed, 1))
            dynamics = cls(frame, tracks, operator, shares, step, np.zeros(0, np.float32))
            dynamics._train(states, lineages, steps, batch, seed, checkpoint)
        return dynamics

    @torch.no_grad()
    def forecast(
        self, samples: Samples, until: np.ndarray, seed: int = 0, noise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's features at its time in `until`, and the lineage that it took.

        A sample's choices depend on the seed and its row alone, so forecasts to several times form one path.
        """
        generator, n = stream(seed, "forecast"), len(samples.time)
        # Evenly spread luck gives every lineage its share of the rows, and a rare one is not left to chance.
        luck = (torch.rand(2, n, generator=generator).argsort() + torch.rand(2, n, generator=generator)) / n
        features, taken = [], []
        for rows in self._slices(samples):
            states, time, fates = self._block(samples, rows)
            chance = luck[:, rows].to(states.device)
            lineage = draw_from(fates, chance[0])
            forks = self._forks(states, time, lineage, torch.tensor(until[rows]).to(time))
            reached = forks.draw(chance[1], generator if noise else None)
            features.append(self._unscaled(reached) + self.frame.centre.astype(np.float32))
            taken.append(lineage.cpu().numpy())
        return np.concatenate(features), np.concatenate(taken)

    @torch.no_grad()
    def velocity(self, samples: Samples) -> np.ndarray:
        """The expected features one step later, less those expected now: a sample's own noise is no move."""

        def move_of(rows: slice) -> np.ndarray:
            states, time, fates = self._block(samples, rows)
            move = torch.zeros_like(states)
            for lineage, own in _by_lineage(fates):
                now, later = self.tracks.stretch(time[own], self.step, lineage)
                along = self.tracks.at(later, lineage) - self.tracks.at(now, lineage)
                move[own] += fates[own, lineage, None] * along
            # Lineages that are all still open share their track, so the network is asked for one alone.
            lineage = fates.argmax(1)
            now, later = self.tracks.stretch(time, self.step, lineage)
            offset = states - self.tracks.at(now, lineage)
            move += self._expect(lineage, now, later, offset) - self._expect(lineage, now, now, offset)
            return self._unscaled(move)

        return np.concatenate(side_by_side(move_of, self._slices(samples), self.tracks.times.device))

    @torch.no_grad()
    def log_likelihood(
        self, samples: Samples, until: np.ndarray, among: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """log T that each sample is, at its time in `until`, each of its `candidates`: rows of `among`.

        The density is in the coordinates of the frame.
        """
        others, scores = self._states(among), []
        for block in self._slices(samples):
            states, time, fates = self._block(samples, block)
            end, index = (torch.tensor(part[block], device=time.device) for part in (until, candidates))
            score = states.new_full(index.shape, -torch.inf)
            for lineage, rows in _by_lineage(fates):
                forks = self._forks(states[rows], time[rows], lineage, end[rows].to(time))
                joint = fates[rows, lineage, None].log() + forks.log_likelihood(others[index[rows]])
                score[rows] = score[rows].logaddexp(joint)
            scores.append(score.cpu().numpy())
        return np.concatenate(scores)

    def state(self) -> dict[str, Any]:
        arrays = {name: getattr(self.tracks, name).cpu().numpy() for name in ("times", "courses")}
        plain = {"closed": self.tracks.closed, "shares": self.shares, "step": self.step, "loss": self.loss}
        return arrays | plain | {"weights": weights_of(self.operator)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], frame: Frame, device: torch.device) -> "Dynamics":
        times, courses = (torch.tensor(state[name], device=device) for name in ("times", "courses"))
        with seeded(0):
            operator = _network(torch.ones(courses.shape[-1])).to(device)
        load_weights(operator, state["weights"])
        tracks = Tracks(times, courses, bool(state["closed"]))
        return cls(frame, tracks, operator, state["shares"], float(state["step"]), state["loss"])

    def _train(
        self,
        states: Tensor,
        lineages: list[Members],
        steps: int,
        batch: int,
        seed: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        if checkpoint and (progress := checkpoint.load()):
            self.loss = progress["loss"]
            load_weights(self.operator, progress["weights"])
            logger.info("Resumed from the checkpoint after step %d.", len(self.loss))
        # A rare lineage needs more than its share of the pairs to be learned at all.
        attention = np.sqrt(self.shares) / np.sqrt(self.shares).sum()
        length = min(ROUND, -(-steps // 2)) or 1
        for done in range(len(self.loss), steps, length):
            generator, count = stream(seed, "pairs", done), min(length, steps - done)
            expect = self._expect if done else None
            drawn = [
                draw_pairs(
                    states, self.tracks, members, lineage, int(share * count * batch) + 1, generator, expect
                )
                for lineage, (members, share) in enumerate(zip(lineages, attention, strict=True))
            ]
            shuffled = torch.randperm(count * batch, generator=generator).to(states.device)
            pairs = Pairs(*(torch.cat(parts)[shuffled] for parts in zip(*drawn, strict=True)))
            self.loss = np.append(self.loss, self._descend(pairs, batch, RATE * (1 - done / steps)))
            if checkpoint:
                checkpoint.save(
                    {"step": len(self.loss), "loss": self.loss, "weights": weights_of(self.operator)}
                )

    def _descend(self, pairs: Pairs, batch: int, rate: float) -> np.ndarray:
        """One pass over `pairs`. All is on the device beforehand, so no step waits for the host."""
        context = self._context(pairs.lineage, pairs.start, pairs.end)
        batches = zip(
            *(part.split(batch) for part in (pairs.before, context, pairs.after[:, None])), strict=True
        )

        def loss() -> Tensor:
            before, context, after = next(batches)
            return -self.operator(before, context).log_likelihood(after).mean() / before.shape[1]

        return optimise(self.operator, loss, steps=len(context) // batch, rate=rate)

    def _context(self, lineage: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Where a step starts and ends, and its length on a coarse and on a fine scale."""
        length = (end - start).clamp(0, 1)[..., None]
        ends = [self.tracks.at(place, lineage) for place in (start, end)]
        return torch.cat([*ends, 4 * length - 1, 2 * (-8 * length).exp() - 1], -1)

    def _expect(self, lineage: Tensor, start: Tensor, end: Tensor, offset: Tensor) -> Tensor:
        return self.operator.expected(offset, self._context(lineage, start, end))

    def _forks(self, states: Tensor, time: Tensor, lineage: Tensor, until: Tensor) -> Forks:
        start, end = self.tracks.place(time, lineage), self.tracks.place(until, lineage)
        forks = self.operator(states - self.tracks.at(start, lineage), self._context(lineage, start, end))
        return forks._replace(mean=forks.mean + self.tracks.at(end, lineage)[:, None])

    def _slices(self, samples: Samples) -> list[slice]:
        step = BLOCK_ROWS[self.tracks.times.device.type]
        return [slice(first, first + step) for first in range(0, len(samples.time), step)]

    def _block(self, samples: Samples, rows: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The states, times and open fates of `rows`, on the device."""
        device, (features, time, fates) = self.tracks.times.device, samples.take(rows)
        return (
            self._states(features),
            torch.tensor(time, dtype=torch.float64, device=device),
            torch.tensor(open_fates(fates, self.shares), dtype=torch.float32, device=device),
        )

    def _states(self, features: np.ndarray) -> Tensor:
        return self.frame(torch.tensor(features, dtype=torch.float32, device=self.tracks.times.device))

    def _unscaled(self, states: Tensor) -> np.ndarray:
        return (states @ torch.linalg.pinv(torch.tensor(self.frame.axes)).to(states)).cpu().numpy()


def _network(unit: Tensor) -> ForkingOperator:
    return ForkingOperator(unit, 2 * len(unit) + 2, HIDDEN, FORKS)


def _unit(states: Tensor, tracks: Tracks, lineages: list[Members]) -> Tensor:
    """How far samples usually lie from their tracks, in each feature."""
    offsets = []
    for lineage, members in enumerate(lineages):
        some = slice(None, None, len(members.rows) // 1024 + 1)
        rows, place = (
            torch.tensor(part[some], device=states.device) for part in (members.rows, members.place)
        )
        offsets.append(states[rows] - tracks.at(place.float(), torch.full_like(rows, lineage)))
    return torch.cat(offsets).square().mean(0).sqrt() + 10 * FLOOR


def _by_lineage(fates: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each lineage, its number and the rows to which it is open."""
    for lineage, chances in enumerate(fates.T):
        if len(rows := chances.nonzero()[:, 0]):
            yield torch.full_like(rows, lineage), rows
