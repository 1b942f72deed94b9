"""The stored operator, and the samples as it sees them."""

import logging
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from gmnbio.chain import GMN
from gmnbio.chain.checks import MIN_SAMPLES
from gmnbio.chain.dynamics import Dynamics, Samples
from gmnbio.chain.forecaster import Forecaster
from gmnbio.errors import InputError
from gmnbio.ordered import Ordered
from gmnbio.times import as_time
from gmnbio.tl._roots import Root, root_rows

logger = logging.getLogger("gmnbio")


def write_dynamics(adata: AnnData, key: str) -> None:
    """Write the stored model's velocity and real time, and remove those of an earlier model."""
    result = Ordered(adata, key)
    forecaster = GMN.from_state(result.info["model"], "cpu").forecaster_
    ordered = _ordered(result, result.placed)
    if forecaster.clock:
        time = np.full(adata.n_obs, np.nan)
        time[result.placed] = forecaster.clock(ordered.features, ordered.time)
        adata.obs[f"{key}_time"] = time
    elif f"{key}_time" in adata.obs:
        del adata.obs[f"{key}_time"]
    adata.obsm.pop(f"{key}_velocity", None)
    if forecaster.dynamics:
        estimated = forecaster.clock.staged(time[result.placed]) if forecaster.clock else None
        velocity = np.full(adata.obsm[f"X_{key}"].shape, np.nan, np.float32)
        velocity[result.placed] = forecaster.dynamics.velocity(forecaster.timed(ordered, estimated))
        velocity[result.placed[np.isnan(ordered.fates[:, 0])]] = 0
        adata.obsm[f"{key}_velocity"] = velocity


@dataclass
class Chain:
    """An ordered AnnData with its operator."""

    result: Ordered
    model: GMN
    forecaster: Forecaster
    dynamics: Dynamics

    @classmethod
    def of(cls, adata: AnnData, key: str, device: str) -> "Chain":
        """A fit that holds no operator gets one for this call, trained on the order as it stands."""
        result = Ordered(adata, key)
        model = GMN.from_state(result.info["model"], device)
        forecaster = model.forecaster_
        if forecaster.dynamics is None:
            logger.info("The fit holds no operator, so one is trained now.")
            ordered, known = _ordered(result, result.kept), _known(result, result.kept)
            if np.isfinite(ordered.fates[:, 0]).sum() < MIN_SAMPLES:
                raise InputError(
                    "The fit holds no operator, and too few samples to train one on; run it again."
                )
            if forecaster.clock:
                known = forecaster.timed(ordered, known).time
            if known is not None and not result.cyclic and not _rises(known, ordered.time):
                known = None
            options = {"steps": None, "seed": model.seed, "device": model.device}
            learned = Forecaster.learn(ordered, known, model.frame_, result.cyclic, **options)  # type: ignore[arg-type]
            forecaster = Forecaster(forecaster.clock or learned.clock, learned.dynamics)
        assert forecaster.dynamics
        return cls(result, model, forecaster, forecaster.dynamics)

    @property
    def related(self) -> np.ndarray:
        """The placed rows that belong to some lineage."""
        fates = np.asarray(self.result.fates)
        return self.result.placed[np.isfinite(fates[self.result.placed, 0])]

    def samples(self, rows: np.ndarray) -> Samples:
        """Placed `rows`, at their known times where they have them."""
        return self.forecaster.timed(_ordered(self.result, rows), _known(self.result, rows))


def named(result: Ordered, start: Root) -> np.ndarray:
    """The placed rows that `start` names."""
    rows = root_rows(result.adata, start, result.info["transform"], "start")
    if rows is None or not len(rows := np.intersect1d(rows, result.placed)):
        raise InputError(f"The start {start!r} names no sample that has a time; choose another.")
    return rows


def _ordered(result: Ordered, rows: np.ndarray) -> Samples:
    features, fates = (
        result.adata.obsm[name] for name in (f"X_{result.key}", f"{result.key}_branch_probabilities")
    )
    return Samples(np.asarray(features)[rows], result.time[rows], np.asarray(fates)[rows])


def _known(result: Ordered, rows: np.ndarray) -> np.ndarray | None:
    return as_time(result.adata.obs[result.time_key])[rows] if result.time_key else None


def _rises(known: np.ndarray, pseudotime: np.ndarray) -> bool:
    """Whether known times run with the order, as they do unless it was reversed."""
    given = np.isfinite(known)
    return given.any() and np.ptp(known[given]) > 0 and np.cov(known[given], pseudotime[given])[0, 1] > 0
