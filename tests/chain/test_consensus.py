import numpy as np
import pytest
import torch
from anndata import AnnData

import gmnbio as gb
from benchmarks import datasets
from benchmarks.simulate import simulate
from gmnbio.chain import Design, Views
from gmnbio.chain.consensus import open_evidence, tally
from gmnbio.chain.copies import shifted_copies
from gmnbio.chain.covariance import start_metric
from gmnbio.chain.doubts import MAX_ALOOFNESS, aloofness, weigh
from gmnbio.chain.geometry import neighbours
from gmnbio.chain.graph import components
from gmnbio.chain.ranking import ranks
from gmnbio.chain.roots import populations
from gmnbio.chain.verdict import Verdict
from gmnbio.metrics import misordered, phase_error
from gmnbio.pp.features import fit_features


def fit(X, root=None, topology="linear", design=None, **known):
    return gb.GMN(topology=topology, design=design, train_steps=0).fit(X, root, **known)


def noisy(columns, noise, seed=0, width=12):
    X = np.random.default_rng(seed).normal(0, noise, (len(columns[0]), width))
    X[:, : len(columns)] += np.transpose(columns)
    return X


@pytest.fixture
def time():
    return np.random.default_rng(1).random(240)


def ring(time, noise, seed=0):
    return noisy([np.cos(2 * np.pi * time), np.sin(2 * np.pi * time)], noise, seed)


def test_votes_that_part_neighbours_or_start_late_lose_even_to_a_minority(time):
    truth, generator = torch.tensor(time).float(), torch.Generator().manual_seed(0)
    shuffled = torch.rand(1, len(time), generator=generator).expand(3, -1)
    orders = ranks(torch.cat([truth[None], -truth.expand(3, -1), shuffled]))
    evidence = open_evidence(orders, truth[:, None], neighbours(truth[:, None], 5), [truth.argmin()[None]])
    weighted, plain = (tally(orders, torch.ones(7), given, closed=False) for given in (evidence, None))
    assert misordered(time, weighted.order) < 1 and misordered(time, plain.order) > 50
    assert weighted.disagreement < plain.disagreement / 10


def test_views_outvote_features_that_hide_the_order_also_when_they_cover_only_some_rows(time):
    X = noisy([time, 3 * np.random.default_rng(2).normal(size=len(time))], 0.4)
    rows = np.union1d(np.arange(220), time.argmin())
    views = Views(rows, {str(seed): noisy([3 * time], 0.15, seed)[rows] for seed in range(3)})
    assert misordered(time, fit(X, time.argmin()).pseudotime_) > 25
    assert misordered(time[rows], fit(X, time.argmin(), views=views).pseudotime_[rows]) < 10


def test_late_samples_that_lag_near_the_start_seldom_put_their_stage_second():
    errors, stage = [], np.repeat(range(4), 100)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        centres = np.array([[0, 0, 0], [7, 0, 0], [8, 6, 0], [2, 8, 4]], float)[stage]
        centres[-6:] *= rng.random((6, 1))
        X = rng.normal(size=(400, 12)) + np.pad(centres, [(0, 0), (0, 9)])
        errors.append(misordered(stage, fit(X, 0).pseudotime_))
    assert np.mean(errors) < 18


def test_a_shapeless_cloud_is_ordered_from_its_root_and_not_along_its_widest_axis():
    errors = []
    for seed in range(6):
        time, other, third = np.random.default_rng(seed).normal(size=(3, 400))
        X = np.column_stack([time, 2.5 * other, 2.5 * third])
        errors.append(misordered(time, fit(X, time.argmin()).pseudotime_))
    assert np.mean(errors) < 21


def test_a_noisy_cycle_with_no_thin_place_is_not_cut_open():
    cells = simulate("cycle", "high")
    gb.tl.pseudotime(cells, root=cells.uns["root"], train_steps=0)
    assert cells.uns["gmn"]["topology"] == "cyclic"
    assert phase_error(cells.obs["truth"], cells.obs["gmn_pseudotime"]) < 20


def test_a_start_population_says_what_is_not_time(time):
    X = noisy([3 * time, 3 * np.random.default_rng(2).normal(size=len(time))], 0.1)
    late = time > 0.1
    one, many = (
        misordered(time[late], fit(X, root, design=Design(metric=False)).pseudotime_[late])
        for root in (time.argmin(), ~late)
    )
    assert many < 10 and many < one / 2


def test_two_start_populations_both_come_early_and_a_stray_root_does_not(time):
    arm = np.resize([-1, 1], len(time))
    X = noisy([10 * time, 10 * arm * np.maximum(0.5 - time, 0)], 0.25)
    roots = np.append(np.flatnonzero(time < 0.06), time.argmax())
    groups = populations(torch.tensor(X), torch.tensor(roots))
    assert [len(set(arm[rows])) for rows in groups] == [1, 1] and sum(map(len, groups)) == len(roots) - 1
    found = fit(X, roots).pseudotime_
    assert found[roots[:-1]].max() < 0.2 and found[roots[-1]] > 0.8


def test_a_start_population_or_known_stages_do_not_fold_a_clean_thread():
    angle = np.linspace(0, 3, 90)
    X = noisy([np.cos(angle), np.sin(angle)], 0.002)
    for known in {"root": np.arange(30)}, {"time": np.repeat([0, 24, 72], 30)}:
        assert misordered(angle, fit(X, **known).pseudotime_) < 0.5


def test_a_cycle_is_found_behind_larger_axes(time):
    X = ring(time, 0.15)
    X[:, 2:4] *= 15
    assert phase_error(time, fit(X, topology="cyclic").pseudotime_) < 20


def test_a_clean_loop_needs_no_root():
    turn = np.random.default_rng(0).permutation(60) / 60
    X = noisy([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn), 2 * np.cos(4 * np.pi * turn)], 0.002)
    model = fit(X, topology="auto")
    assert model.topology_ == "cyclic" and phase_error(turn, model.pseudotime_) < 1


@pytest.mark.parametrize(("turns", "topology"), [(1, "cyclic"), (2.5, "cyclic"), (1, "auto")])
def test_known_times_set_a_cycles_direction_and_do_not_spoil_it(time, turns, topology):
    X = ring(-turns * time, 0.15)
    known = np.where(np.arange(len(time)) < 30, 2460000 + 24 * time, np.nan)
    unaided, aided = (fit(X, topology=topology, time=given).pseudotime_ for given in (None, known))
    assert phase_error(turns * time, aided) < phase_error(turns * time, unaided) + 1.5
    assert abs(np.exp(2j * np.pi * (aided - turns * time)).mean()) > 0.9


def test_a_noisy_cycle_stays_closed_under_known_times_and_a_start_population():
    cells = simulate("cycle", "high")
    truth, known = cells.obs["truth"], np.random.default_rng(0).permutation(cells.n_obs) < 60
    cells.obs = truth.where(known).to_frame("time")
    for told in {"time_key": "time"}, {"root": list(truth.nsmallest(6).index)}:
        assert gb.tl.pseudotime(cells, train_steps=0, copy=True, **told).uns["gmn"]["topology"] == "cyclic"


def test_known_times_find_a_cycle_that_is_too_faint_to_find_without(time):
    X = ring(time, 0.3) @ np.diag([1, 1, *[6] * 10])
    known = np.where(np.arange(len(time)) < 80, time, np.nan)
    unaided, aided = (fit(X, topology="cyclic", time=given).pseudotime_[80:] for given in (None, known))
    assert phase_error(time[80:], aided) < 0.6 * phase_error(time[80:], unaided)


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_types_stand_aloof_and_stages_with_gaps_do_not(seed):
    rng = np.random.default_rng(seed)
    programmes, group = rng.normal(size=(6, 30)) * rng.uniform(1, 2, (6, 1)), rng.integers(6, size=300)
    types, stages = (
        aloofness(torch.tensor(centres[group] + rng.normal(0, 0.5, (300, 30))).float())
        for centres in (programmes, programmes.cumsum(0))
    )
    assert stages < MAX_ALOOFNESS < types


@pytest.mark.parametrize("name", ["unrelated_types", "batches"])
def test_types_and_unnamed_batches_are_not_called_ordered(name):
    cells = simulate(name, "low", n=300, n_genes=200)
    fitted = gb.tl.pseudotime(AnnData(cells.X), root="0", train_steps=0, copy=True).uns["gmn"]
    assert fitted["verdict"] != "ordered"


@pytest.mark.parametrize(("leads_across", "verdict"), [(True, "ordered"), (False, "weak")])
def test_a_gap_that_holds_most_of_the_variance_is_an_order_only_if_its_sides_lead_across(
    time, leads_across, verdict
):
    late = time > 0.5
    columns = [3 * time + 3 * late] if leads_across else [4 * late, 4 * time * late - 3 * late]
    found = weigh(Verdict("ordered", 0, 1), torch.tensor(noisy(columns, 0.1)).float(), 0, 0)
    assert (found.verdict, "one gap" in found.doubt) == (verdict, not leads_across)


def test_batches_that_a_few_poor_samples_join_are_still_copies(time):
    batch = np.arange(len(time)) % 2.0
    batch[:3] = 0.5
    X = noisy([6 * time, np.sin(6 * time), 2 * batch], 0.15)
    assert not components(torch.tensor(X).float()).any()
    model = fit(X, time.argmin())
    assert (model.copies_, model.verdict_) == (2, "weak")


def test_the_stretches_of_one_line_with_a_gap_are_no_copies(time):
    X = noisy([6 * time + 3 * (time > 0.5), np.cos(4 * np.pi * time) / 5], 0.05, width=4)
    assert shifted_copies(torch.tensor(X).float(), torch.Generator()) == []


def test_a_few_roots_of_a_large_population_make_no_vote_late(time):
    truth = torch.tensor(time).float()[:, None]
    near, some = neighbours(truth, 5), (truth < 0.4).nonzero()[::4, 0]
    orders = ranks(truth.T)
    one, many = (open_evidence(orders, truth, near, [root]).errors for root in (truth.argmin()[None], some))
    assert many == one


def test_three_equidistant_groups_may_be_the_phases_of_a_known_cycle(time):
    X = ring(np.floor(3 * time) / 3, 0.2)
    assert [fit(X, 0, topology).verdict_ for topology in ("linear", "cyclic")] == ["none", "weak"]


def test_disagreement_weakens_a_verdict_and_never_strengthens_one(time):
    line = torch.tensor(noisy([3 * time], 0.1)).float()
    found = [
        weigh(Verdict(given, 0, 1), line, spread, 0) for given in ("ordered", "none") for spread in (0, 0.2)
    ]
    assert [each.verdict for each in found] == ["ordered", "weak", "none", "none"]
    assert "disagree" in found[1].doubt


def test_the_votes_follow_a_film_that_comes_back_towards_its_start(reference_data):
    (film,) = datasets.real(reference_data, names="gastrulation_live1")
    features, root = fit_features(film.adata)[0], film.adata.obs_names.get_loc(film.roots[0])
    assert film.error(fit(features, root, design=Design(fine=False)).pseudotime_) < 8


def test_a_tight_start_population_stretches_no_direction_more_than_tenfold():
    generator = torch.Generator().manual_seed(0)
    samples = torch.randn(200, 6, generator=generator)
    samples[:20] *= torch.tensor([1, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3])
    stretch = torch.linalg.svdvals(start_metric(samples, torch.arange(20)))
    assert 5 < stretch[0] < 10 and stretch[-1] < 1.5
