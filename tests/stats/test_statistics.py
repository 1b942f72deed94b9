from functools import partial

import numpy as np
import pytest
from scipy import sparse, stats

from gmnbio.stats import held_out, modules
from gmnbio.stats.bands import band, replicated_band
from gmnbio.stats.bases import ranks, waves
from gmnbio.stats.conditions import fate_p_value, progression_p_value
from gmnbio.stats.curves import GRID
from gmnbio.stats.depth import base_of, thinned
from gmnbio.stats.replicates import Units, group_p_values
from gmnbio.stats.samples import Samples
from gmnbio.stats.scores import beyond_drift, score_test, simes, smooth_p_values
from gmnbio.stats.trends import trend_p_values

FOUR_AND_FOUR = Units(np.repeat([0, 1], 4), np.zeros((8, 0)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_matrix])
def test_scores_are_those_of_weighted_least_squares(rng, layout):
    values, tested, nuisance, weights = *rng.normal(size=(3, 40, 2)), rng.random(40)
    design = np.c_[np.ones(40), nuisance]
    hat = design @ np.linalg.solve(design.T * weights @ design, design.T * weights)
    terms, left = (tested - hat @ tested) * weights[:, None], values - hat @ values
    found = score_test(layout(values), tested, nuisance, weights)
    np.testing.assert_allclose(found.score, terms.T @ left)
    np.testing.assert_allclose(found.variance[..., 0], terms.T * left[:, 0] ** 2 / (1 - np.diag(hat)) @ terms)


@pytest.mark.parametrize(("n_terms", "cyclic"), [(1, False), (8, False), (2, True), (8, True)])
def test_the_saddlepoint_gives_uniform_p_values(rng, n_terms, cyclic):
    p_values = smooth_p_values(rng.normal(size=(n_terms, 300_000)), cyclic)
    for level in 0.3, 0.05, 0.001:
        assert (p_values < level).mean() == pytest.approx(level, rel=0.15)


def test_simes_is_the_least_q_value_of_the_tests_made(rng):
    p_values = rng.random((5, 20)) ** 3
    with_gap = np.insert(p_values, 2, np.nan, 0)
    np.testing.assert_allclose(simes(with_gap), stats.false_discovery_control(p_values, axis=0).min(0))


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("noise", ["rare", "heavy", "uneven", "gaps in batches"])
def test_awkward_noise_does_not_pass_for_a_trend(rng, noise, cyclic):
    shape, time = (300, 4000), np.linspace(0, 1, 300)
    batch = (rng.random((300, 1)) < 0.2 + 0.6 * time[:, None]).astype(float)
    matrix = {
        "rare": lambda: rng.poisson(0.01, shape).astype(float),
        "heavy": lambda: rng.standard_cauchy(shape),
        "uneven": lambda: rng.normal(size=shape) * np.exp(3 * time)[:, None],
        "gaps in batches": lambda: np.where(
            rng.random(shape) < time[:, None] / 2, np.nan, rng.normal(3 * batch, 1, shape)
        ),
    }[noise]()
    scores = score_test(matrix, waves(time, 8, cyclic), batch, np.ones(300))
    p_values = smooth_p_values(beyond_drift(scores, None), cyclic)
    assert (p_values < 0.05).mean() < 0.06
    assert (p_values < 0.001).mean() < 0.002


@pytest.mark.parametrize("n", [3, 4, 30, 1201])
def test_no_sample_draws_on_itself_or_on_one_that_draws_on_it(rng, n):
    nearest = held_out.neighbours(rng.normal(size=(n, 2)))
    draws = np.zeros((n, n), bool)
    draws[np.arange(n)[:, None], nearest] = True
    assert not (draws & draws.T).any()


@pytest.mark.parametrize(("n_columns", "runs"), [(2, 60), (10, 20), (100, 4)])
def test_noise_does_not_follow_its_own_first_component(rng, n_columns, runs):
    columns, found = np.arange(n_columns), []
    for seed in range(runs):
        noise = stats.zscore(rng.normal(size=(150, n_columns)))
        time = ranks(np.linalg.svd(noise, full_matrices=False)[0][:, 0])
        samples = Samples(noise, time, np.ones((150, 1)), np.ones(1), np.zeros((150, 0)))
        folds = held_out.held_out(samples, columns, columns % held_out.N_FOLDS, seed)
        found.append([trend_p_values(samples, views)[0] for views in (folds, [held_out.as_fitted(samples)])])
    honest, circular = (np.array(found) < 0.05).mean((0, 2))
    assert honest < 0.09 and circular > 0.2


@pytest.mark.parametrize("design", ["two groups", "three groups", "pairs", "unequal"])
def test_one_figure_for_each_replicate_gets_the_textbook_test(rng, design):
    sizes = {"three groups": [4, 4, 4], "unequal": [3, 6]}.get(design, [4, 4])
    group = np.repeat(range(len(sizes)), sizes)
    spread = np.where(group == 0, 3, 1) if design == "unequal" else 1
    noise = (
        np.tile(rng.normal(size=4), len(sizes)) if "groups" in design else rng.normal(0, spread, len(group))
    )
    figures = 1.5 * group + noise
    pairs = np.tile(np.eye(4), (2, 1)) if design == "pairs" else np.zeros((len(group), 0))
    test = {"pairs": stats.ttest_rel, "unequal": partial(stats.ttest_ind, equal_var=False)}.get(
        design, stats.f_oneway
    )
    found = group_p_values(
        Units(group, pairs), figures[:, None], np.full((len(group), 1), 0.01), np.ones(len(group))
    )
    assert found[0] == pytest.approx(test(*np.split(figures, np.cumsum(sizes)[:-1])).pvalue, rel=0.01)


def test_features_learn_from_each_other_but_the_erratic_are_not_taken_for_steady(rng):
    spread = np.where(np.arange(4000) < 400, 10, 1)
    figures = rng.normal(0, spread, (8, 4000))
    figures[4:, -100:] += 3
    p_values = group_p_values(FOUR_AND_FOUR, figures, np.full((8, 4000), 0.1), np.ones(8))
    plain = stats.ttest_ind(figures[:4], figures[4:]).pvalue
    assert (p_values[:400] < 0.05).mean() < 0.08 and (p_values[400:-100] < 0.05).mean() < 0.06
    assert (p_values[-100:] < 0.001).mean() > 2 * (plain[-100:] < 0.001).mean()


def test_two_large_replicates_among_small_ones_do_not_decide(rng):
    sizes, spread = np.array([300.0, 20, 10, 30, 400, 15, 40, 10]), rng.gamma(2, 0.05, 50_000)
    variances = np.ones(len(spread)) * 0.3 / sizes[:, None]
    p_values = group_p_values(FOUR_AND_FOUR, rng.normal(0, np.sqrt(variances + spread**2)), variances, sizes)
    assert (p_values < 0.05).mean() < 0.07


@pytest.mark.parametrize(("delay", "bias"), [(0.6, 0), (0, 1.3)])
def test_a_delay_and_a_change_of_fate_are_each_found_and_not_taken_for_the_other(rng, delay, bias):
    unit, called = np.repeat(np.arange(8), 100), []
    for _ in range(100):
        pace, leaning = rng.normal(np.outer([delay, bias], FOUR_AND_FOUR.group - 0.5), [[0.15], [0.3]])[
            :, unit
        ]
        time = rng.random(800) ** np.exp(pace)
        first = np.where(time > 0.4, rng.logistic(leaning) > 0, 0.5)
        fate = fate_p_value(time, np.c_[first, 1 - first], unit, FOUR_AND_FOUR)
        called.append([progression_p_value(time, False, unit, FOUR_AND_FOUR) < 0.05, fate < 0.05])
    real, null = np.mean(called, 0)[:: 1 if delay else -1]
    assert real >= 0.8 and null <= 0.1


@pytest.mark.parametrize("donors", [0, 1])
def test_bands_cover_the_truth(rng, donors):
    time, unit, covered = rng.random(400), np.arange(400) % 5, []
    for _ in range(100):
        values = rng.normal(donors * rng.normal(size=5)[unit], 1 + 2 * time)
        found = (
            replicated_band(values, time, np.ones(400), False, unit)
            if donors
            else band(values, time, np.ones(400), False)
        )
        covered.append(((found.lower < 0) & (found.upper > 0))[5:-5])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_replicates_that_do_not_overlap_still_have_a_curve(rng):
    time = np.linspace(0, 1, 200)
    found = replicated_band(
        time + rng.normal(0, 0.01, 200), time, np.ones(200), False, (time * 4).astype(int)
    )
    np.testing.assert_allclose(found.curve, GRID, atol=0.05)
    assert np.isnan(found.lower).all()


def test_modules_are_the_planted_shapes_in_the_order_of_their_peaks(rng):
    pulses = np.exp(-(((GRID - np.array([0.1, 0.45, 0.8, 0.9])[:, None]) / 0.15) ** 2))
    shapes = pulses[:, None] * np.array([[1, 1], [1, 1], [1, 0], [0, 1]])[..., None]
    shapes[:, 0, -5:] = np.nan
    kind = rng.integers(4, size=200)
    curves = (shapes[kind] + rng.normal(0, 0.08, (200, 2, 50))) * rng.lognormal(0, 1, (200, 1, 1)) + 7
    found = modules.modules(curves, None)
    assert np.array_equal(found.module, kind)
    assert list(found.peak_lineage[2:]) == [0, 1]
    assert modules.modules(curves, 2).module.max() == 1


@pytest.mark.parametrize("base", [1, np.log(2)])
@pytest.mark.parametrize("size", [0.01, 1, 5])
def test_thinning_gives_the_mean_over_binomial_draws(base, size):
    counts, kept, left = np.arange(40), np.array([0.05, 0.3, 0.7, 1]), np.arange(40)[:, None, None]
    expected = (stats.binom.pmf(left, counts, kept[:, None]) * np.log1p(left / size / kept[:, None])).sum(0)
    values = np.tile(np.log1p(counts / size) / base, (4, 1))
    found = thinned(values, np.full(4, size, float), kept, np.ones(40, bool), base)
    np.testing.assert_allclose(found * base, expected, atol=0.02)


def test_normalised_counts_are_told_from_rounded_abundances(rng):
    counts = rng.poisson(rng.lognormal(-1, 1.5, (50, 1000))) / rng.lognormal(0, 0.5, (50, 1))
    assert base_of(np.log10(1 + counts)) == np.log(10)
    assert not base_of(np.log1p(rng.lognormal(0.5, 1, (50, 1000)).round(1)))
