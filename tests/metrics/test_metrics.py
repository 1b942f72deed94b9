from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from gmnbio import metrics

SEEDS = range(8)


def tied_orders(seed, n=24):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 4 + 3 * seed, n).astype(float)
    truth /= truth.max() + 1
    return truth, np.round((rng.choice([-1, 1]) * truth + rng.normal(0, 0.15, n)) % 1, 1) % 1


def cosine(a, b):
    return np.dot(a, b) / np.sqrt(np.dot(a, a) * np.dot(b, b))


@pytest.mark.parametrize("seed", SEEDS)
def test_misordered_counts_pairs(seed):
    truth, time = tied_orders(seed)
    wrong = [
        (time[i] > time[j]) + 0.5 * (time[i] == time[j]) for i, j in np.argwhere(truth[:, None] < truth[None])
    ]
    assert metrics.misordered(truth, time) == pytest.approx(100 * np.mean(wrong))


@pytest.mark.parametrize("seed", SEEDS)
def test_rank_correlations_match_scipy(seed):
    truth, time = tied_orders(seed)
    assert metrics.kendall(truth, time) == pytest.approx(stats.kendalltau(truth, time).statistic)
    assert metrics.spearman(truth, time) == pytest.approx(stats.spearmanr(truth, time).statistic)


@pytest.mark.parametrize("seed", SEEDS)
def test_circular_kendall_counts_triples(seed):
    truth, time = tied_orders(seed)
    senses = [
        [np.sign((a - b) * (b - c) * (c - a)) for a, b, c in combinations(order, 3)]
        for order in (truth, time)
    ]
    assert metrics.kendall(360 * truth, time, 360) == pytest.approx(abs(cosine(*senses)))


@pytest.mark.parametrize("seed", SEEDS)
def test_circular_spearman_sums_over_pairs(seed):
    truth, time = tied_orders(seed)
    angles = [2 * np.pi * stats.rankdata(order) / len(order) for order in (truth, time)]
    sines = [[np.sin(a - b) for a, b in combinations(angle, 2)] for angle in angles]
    assert metrics.spearman(truth, time, 1) == pytest.approx(abs(cosine(*sines)))


@pytest.mark.parametrize("seed", SEEDS)
def test_phase_error_is_the_least_over_a_fine_grid(seed):
    truth, time = tied_orders(seed)
    shifts = np.linspace(0, 1, 20_001)[:, None]
    least = min(np.abs((sign * time + shifts - truth + 0.5) % 1 - 0.5).mean(1).min() for sign in (1, -1))
    assert metrics.phase_error(7 * truth - 14, time, 7) == pytest.approx(360 * least, abs=0.01)
    aligned = metrics.align_phase(truth, time)
    assert np.abs((aligned - truth + 0.5) % 1 - 0.5).mean() == pytest.approx(least, abs=1e-4)


def test_neighbour_agreement_counts_steps():
    truth = [0, 1, 4, 3, 2, 5]
    time = np.arange(6) / 6
    assert metrics.neighbour_agreement(truth, time) == pytest.approx(3 / 5)
    assert metrics.neighbour_agreement(truth, time, 6) == pytest.approx(4 / 6)
    assert metrics.neighbour_agreement(truth, time, window=0.5) == 1


def test_a_constant_time_earns_nothing_from_a_sorted_file():
    truth, time = np.arange(500), np.zeros(500)
    assert metrics.misordered(truth, time) == 50
    assert metrics.neighbour_agreement(truth, time) < 0.2


def test_missing_values_are_left_out():
    assert metrics.misordered([0, 1, np.nan, 2, 3], [0.9, 0.5, 0.1, np.nan, 0.2]) == 100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("truth", [[], [1.0], [2.0, 2.0, 2.0]])
def test_undefined_scores_are_nan(truth):
    time = np.arange(len(truth)) / 3
    for score in (metrics.misordered, metrics.kendall, metrics.spearman):
        assert np.isnan(score(truth, time))
    for score in (metrics.kendall, metrics.spearman):
        assert np.isnan(score(truth, time, 5))


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        metrics.kendall([1, 2, 3], [1])
