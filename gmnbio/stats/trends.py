"""Whether features change along each lineage."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gmnbio.stats.bases import ranks, waves
from gmnbio.stats.held_out import Fold, both_ways
from gmnbio.stats.samples import Samples
from gmnbio.stats.scores import beyond_drift, score_test, smooth_p_values

# A rise needs one wave, a pulse two, and a short pulse or a double one more.
N_WAVES = 8


def trend_p_values(samples: Samples, folds: Sequence[Fold]) -> list[np.ndarray]:
    """For each lineage, the test of each feature along both the fitted and its held-out order."""
    return [
        np.where(curves.change > 0, both_ways(samples, folds, partial(_p_values, samples, lineage)), 1)
        for lineage, curves in enumerate(samples.curves)
    ]


def _p_values(samples: Samples, lineage: int, view: Fold) -> np.ndarray | float:
    if not len(rows := samples.on_the_way(view.weights[:, lineage])):
        return 1.0
    values, weights = view.values[rows], view.weights[rows, lineage] * samples.precision[rows]
    tested = waves(ranks(view.time[rows]), N_WAVES, samples.cyclic)
    scores = score_test(values, tested, view.nuisance[rows], weights)
    return smooth_p_values(beyond_drift(scores, samples.exposure(values, view.columns)), samples.cyclic)
