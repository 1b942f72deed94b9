import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.stats import kendalltau, rankdata

from benchmarks.simulate import simulate
from gmnbio import GMN, InputError
from gmnbio.chain import Design, problem, reference
from gmnbio.chain.consensus import tally
from gmnbio.chain.training import stream
from gmnbio.chain.verdict import judge
from gmnbio.metrics import misordered, phase_error
from gmnbio.pp import prepare


def curve(shape, n=300, noise=0.15, seed=0):
    """Noisy samples in 12 dimensions, their times, and which arm each is on."""
    rng = np.random.default_rng(seed)
    time, arm = rng.random(n), rng.choice([-1, 1], n)
    clean = {
        "line": [3 * time],
        "horseshoe": [np.cos(4.5 * time), np.sin(4.5 * time)],
        "cycle": [np.cos(2 * np.pi * time), np.sin(2 * np.pi * time)],
        "tree": [3 * time, 3 * arm * np.maximum(time - 0.4, 0)],
        "spiral": [(0.3 + time) * np.cos(14 * time), (0.3 + time) * np.sin(14 * time)],
    }[shape]
    X = rng.normal(0, noise, (n, 12))
    X[:, : len(clean)] += np.transpose(clean)
    return X, time, arm


@pytest.fixture(scope="module")
def horseshoe():
    X, time, _ = curve("horseshoe")
    return X, time, GMN().fit(X, time.argmin())


def test_a_horseshoe_is_ordered_and_not_taken_for_a_cycle(horseshoe):
    _, time, model = horseshoe
    assert (model.topology_, model.verdict_) == ("linear", "ordered")
    assert misordered(time, model.pseudotime_) < 5
    assert (model.pseudotime_.min(), model.pseudotime_.max()) == (0, 1)
    assert model.loss_[-10:].mean() < model.loss_[:10].mean()


def test_intervals_cover_the_true_rank_without_being_wide(horseshoe):
    _, time, model = horseshoe
    rank, found = (rankdata(time) - 1) / (len(time) - 1), model.placement_
    assert np.mean((found.lower <= rank) & (rank <= found.upper)) > 0.85
    assert np.mean(found.upper - found.lower) < 0.25


def test_the_result_depends_on_neither_run_nor_row_order_nor_global_randomness(horseshoe):
    X, time, model = horseshoe
    shuffled, before = np.random.default_rng(1).permutation(len(X)), torch.get_rng_state()
    again = GMN().fit(X[shuffled], time[shuffled].argmin())
    np.testing.assert_array_equal(again.pseudotime_, model.pseudotime_[shuffled])
    assert torch.equal(torch.get_rng_state(), before)


def test_the_votes_run_on_one_thread_and_leave_the_limit_as_it_was(horseshoe, monkeypatch):
    seen, before = [], torch.get_num_threads()
    monkeypatch.setattr(
        problem, "tally", lambda *given: seen.append(torch.get_num_threads()) or tally(*given)
    )
    GMN(design=Design(metric=False), train_steps=0).fit(horseshoe[0], 0)
    assert (seen, torch.get_num_threads()) == ([1], before)


def test_a_stored_model_places_old_samples_exactly_and_new_ones_well(horseshoe):
    X, _, model = horseshoe
    restored, (new, time, _) = GMN.from_state(model.state()), curve("horseshoe", seed=1)
    np.testing.assert_array_equal(restored.predict(X).pseudotime, model.pseudotime_)
    assert misordered(time, restored.predict(new).pseudotime) < 6
    assert restored.predict(new).unfamiliar.mean() < 0.02
    assert restored.predict(new + 3).unfamiliar.all()


def test_ordering_again_leaves_the_operator_as_it_was(horseshoe):
    X, time, model = horseshoe
    turned = model.reorder(X, time.argmax())
    np.testing.assert_array_equal(turned.metrics_, model.metrics_)
    assert misordered(-time, turned.pseudotime_) < 5


def test_a_tree_gets_its_branches():
    X, time, arm = curve("tree", 400)
    model = GMN().fit(X, time.argmin())
    shares = model.placement_.branch_probabilities
    assert (model.topology_, shares.shape[1]) == ("branching", 2)
    assert misordered(time, model.pseudotime_) < 7
    assert abs(np.corrcoef(shares[time > 0.6, 0], arm[time > 0.6])[0, 1]) > 0.98
    np.testing.assert_allclose(shares[time < 0.2], 0.5, atol=0.1)


@pytest.mark.parametrize(("shape", "n_lineages"), [("horseshoe", 1), ("tree", 2)])
def test_shifted_copies_are_counted_and_are_no_branches(shape, n_lineages):
    X, time, arm = curve(shape, 600, noise=0.1)
    X[300:, 5] += 4
    model = GMN().fit(X, time.argmin())
    shares = model.placement_.branch_probabilities
    assert (model.copies_, shares.shape[1]) == (2, n_lineages)
    if n_lineages == 2:
        assert abs(np.corrcoef(shares[time > 0.6, 0], arm[time > 0.6])[0, 1]) > 0.95


def test_a_cycle_is_found_and_starts_at_its_root():
    X, time, _ = curve("cycle")
    model = GMN().fit(X, 7)
    assert model.topology_ == "cyclic"
    assert phase_error(time, model.pseudotime_, 1) < 12
    assert model.pseudotime_[7] == 0 and model.pseudotime_.max() < 1


@pytest.mark.parametrize("rooted", [True, False])
def test_a_clean_spiral_is_followed_at_full_resolution(rooted):
    X, time, _ = curve("spiral", 150, noise=0.002)
    found = GMN().fit(X, time.argmin() if rooted else None).pseudotime_
    error = misordered(time, found)
    assert (error if rooted else min(error, 100 - error)) < 0.5


def test_a_clean_tree_is_not_taken_for_a_thread():
    X, time, _ = curve("tree", 80, noise=0.003)
    assert misordered(time, GMN().fit(X, time.argmin()).pseudotime_) < 4


def test_training_sees_past_a_nuisance_axis():
    adata = simulate("nuisance", "low")
    prepare(adata)
    time = adata.obs["truth"].to_numpy()
    trained, untrained = (
        misordered(time, GMN(design=design).fit(adata.obsm["X_gmn"], time.argmin()).pseudotime_)
        for design in (Design(), Design(metric=False))
    )
    assert trained < 0.7 * untrained


@pytest.mark.parametrize("margin", [1, 0])
def test_known_times_set_the_direction_and_are_never_contradicted(margin):
    X, time, _ = curve("horseshoe")
    known = np.where(np.arange(len(X)) < 30, np.round(-4 * time), np.nan)
    found = GMN(design=Design(metric=False, margin=margin)).fit(X, time=known).pseudotime_
    assert misordered(-time[30:], found[30:]) < 6
    assert misordered(known[:30], found[:30]) == 0


def test_samples_before_the_earliest_known_time_still_come_first():
    X, time, _ = curve("horseshoe")
    known = np.where((np.arange(len(X)) < 25) & (time > 0.5), time, np.nan)
    assert misordered(time, GMN(design=Design(metric=False)).fit(X, time=known).pseudotime_) < 10


def test_many_samples_with_repeats_and_a_gap():
    X, time, _ = curve("line", 5000, noise=0.05)
    X[time > 0.5, 0] += 4
    X, time = np.vstack([X, X[:50]]), np.r_[time, time[:50]]
    model = GMN(design=Design(metric=False)).fit(X, time.argmin())
    assert misordered(time, model.pseudotime_) < 3
    np.testing.assert_array_equal(model.pseudotime_[:50], model.pseudotime_[-50:])
    assert not model.placement_.disconnected.any()


def test_the_reference_keeps_a_rare_state_but_not_strays():
    samples = torch.randn(30_000, 10, generator=stream(0, "cloud"))
    samples[:8] += 20
    samples[8:60] *= 8
    chosen = reference.choose(samples, None, stream(0, "choice"))
    assert (chosen < 8).sum() >= 5
    assert ((chosen >= 8) & (chosen < 60)).sum() < 12


@pytest.mark.parametrize("null", ["blob", "correlated", "clusters"])
def test_data_with_no_sequence_are_not_called_ordered(null):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 10)) * (6 / np.arange(1, 11) if null == "correlated" else 1)
        X += 9 * np.eye(10)[rng.integers(4, size=300)] * (null == "clusters")
        assert judge(torch.tensor(X).float(), stream(seed, null)).verdict != "ordered"


def test_nearest_walks_a_clean_line_and_greedy_trains():
    X = np.linspace(0, 1, 40)[:, None] * [1, 2]
    np.testing.assert_allclose(GMN("nearest").fit(X, 0).pseudotime_, np.linspace(0, 1, 40))
    masks = np.abs(np.arange(20)[:, None] - np.arange(20)) < 3
    greedy = GMN("greedy", likelihood="bernoulli").fit(masks, 0)
    assert sorted(greedy.pseudotime_) == pytest.approx(np.linspace(0, 1, 20))
    assert greedy.loss_[-10:].mean() < 0.8 * greedy.loss_[:10].mean()


@pytest.mark.parametrize("topology", ["auto", "branching", "cyclic"])
@pytest.mark.parametrize("shape", [(3, 1), (6, 100), (14, 2)])
def test_tiny_inputs_get_finite_times(shape, topology):
    model = GMN(topology=topology).fit(np.random.default_rng(0).normal(size=shape))
    assert all(np.isfinite(values).all() for values in model.placement_)


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda: GMN("best"), "Unknown method"),
        (lambda: GMN().fit(np.ones((9, 2))), "Only 1"),
        (lambda: GMN().fit(np.full((9, 2), np.nan)), "missing"),
        (lambda: GMN().fit(np.eye(9), root=9), "root"),
        (lambda: GMN().fit(np.eye(9), time=np.ones(9)), "two different"),
        (lambda: GMN(likelihood="bernoulli").fit(2 * np.eye(9)), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(fit, cause):
    with pytest.raises(InputError, match=cause):
        fit()


def test_the_engine_runs_on_torch_numpy_and_scipy_alone():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['anndata', 'scanpy', 'pandas', 'h5py', 'sklearn']));"
        "import gmnbio, numpy; gmnbio.GMN().fit(numpy.eye(9))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("shape", "noise"), [("horseshoe", 0.1), ("tree", 0.1), ("spiral", 0.002)])
def test_cuda_agrees_with_the_cpu_and_with_itself(shape, noise):
    X, time, _ = curve(shape, 3000, noise)
    cpu, cuda, again = (
        GMN(device=name).fit(X, time.argmin()).pseudotime_ for name in ("cpu", "cuda", "cuda")
    )
    assert kendalltau(cpu, cuda).statistic > 0.98
    np.testing.assert_array_equal(cuda, again)
