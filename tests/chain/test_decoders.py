import threading
from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from gmnbio.chain import decoders, graph
from gmnbio.chain.device import one_thread, side_by_side
from gmnbio.chain.edges import place
from gmnbio.chain.geodesics import isomap, through_states
from gmnbio.chain.geometry import distances, highest, whitening
from gmnbio.chain.ranking import gap, mean_order, ranks
from gmnbio.chain.training import stream


def random_costs(size, count=40):
    generator = torch.Generator().manual_seed(size)
    start = torch.randint(size, (count,), generator=generator)
    return distances(torch.randn(count, size, 3, generator=generator)), start


def length(cost, route, closed):
    route = [*route, route[0]] if closed else list(route)
    return cost[route[:-1], route[1:]].sum()


def shortened(cost, start, closed):
    return (decoders.tour if closed else decoders.path)(cost, decoders.greedy_path(cost, start))


def test_greedy_path_always_takes_the_cheapest_unused_state():
    cost = torch.rand(10, 9, 9, generator=torch.Generator().manual_seed(0))
    for matrix, route in zip(cost, decoders.greedy_path(cost, torch.arange(10) % 9).tolist(), strict=True):
        for step in range(8):
            assert route[step + 1] == min(
                set(range(9)) - set(route[: step + 1]), key=lambda to: matrix[route[step], to]
            )


@pytest.mark.parametrize("closed", [False, True])
def test_paths_and_tours_match_brute_force(closed):
    cost, start = random_costs(7)
    excess = []
    for matrix, first, route in zip(
        cost.numpy(), start.tolist(), shortened(cost, start, closed).tolist(), strict=True
    ):
        best = min(length(matrix, [first, *rest], closed) for rest in permutations(set(range(7)) - {first}))
        assert route[0] == first
        excess.append(length(matrix, route, closed) / best - 1)
    # 2-opt is a local search: nearly always the optimum at this size, and never far off.
    assert np.mean(np.array(excess) < 1e-5) >= 0.75
    assert max(excess) < 0.15


@pytest.mark.parametrize(("size", "closed"), list(product([2, 3, 30], [False, True])))
def test_no_reversal_shortens_a_decoded_route(size, closed):
    cost, start = random_costs(size, 4)
    for matrix, route in zip(cost.numpy(), shortened(cost, start, closed).tolist(), strict=True):
        assert sorted(route) == list(range(size))
        for first, last in permutations(range(1, size), 2):
            if first < last:
                other = route[:first] + route[first : last + 1][::-1] + route[last + 1 :]
                assert length(matrix, other, closed) >= length(matrix, route, closed) - 1e-4


def test_a_free_start_moves_to_an_end():
    cost = distances(torch.arange(8.0)[None, :, None])
    route = decoders.path(cost, decoders.greedy_path(cost, torch.tensor([3])), free_start=True)
    assert route[0].tolist() in (list(range(8)), list(range(8))[::-1])


def test_tree_and_depths_match_scipy():
    cost, start = random_costs(12, 10)
    parent = decoders.tree(cost, start)
    edges = cost.gather(2, parent[..., None])[..., 0]
    for matrix, first, depth in zip(
        cost.numpy(), start.tolist(), decoders.depths(parent, edges), strict=True
    ):
        np.fill_diagonal(matrix, 0)
        expected = shortest_path(minimum_spanning_tree(matrix), directed=False, indices=first)
        np.testing.assert_allclose(depth, expected, atol=1e-4)


def test_samples_land_on_their_nearest_edge_and_past_the_ends():
    square = torch.tensor([[[0.0, 0], [2, 0], [2, 2], [0, 2]]])
    parent = torch.tensor([[0, 0, 1, 2]])
    samples = torch.tensor([[1.0, -0.3], [2.4, 0.5], [3, 3], [-1, -0.1], [-0.5, 2.1]])
    np.testing.assert_allclose(place(samples, square, parent)[0], [1, 2.5, 4, -1, 6.5], atol=1e-5)
    assert place(torch.tensor([[-0.1, 0.5]]), square, parent, closed=True).item() == pytest.approx(7.5)


def test_ranks_match_scipy_with_ties():
    values = torch.randint(6, (5, 30), generator=torch.Generator().manual_seed(0)).float()
    np.testing.assert_allclose(ranks(values), (rankdata(values, axis=1) - 0.5) / 30, atol=1e-6)


def test_cyclic_draws_are_averaged_after_rotation_and_reflection():
    phase = torch.arange(50) / 50
    mean, deviations = mean_order(torch.stack([phase, (phase + 0.37) % 1, (0.2 - phase) % 1]), closed=True)
    assert deviations.abs().max() < 1e-4
    np.testing.assert_allclose(gap(mean.roll(1), mean, True).abs(), 1 / 50, atol=1e-5)


@pytest.mark.parametrize("width", [9, 640, 1003])
def test_highest_scores_match_a_full_sort(width):
    scores = torch.randn(50, width, generator=torch.Generator().manual_seed(0))
    assert torch.equal(highest(scores, 8), scores.argsort(descending=True)[:, :8])


def test_whitening_makes_the_covariance_the_identity():
    root = torch.randn(5, 5, generator=torch.Generator().manual_seed(0)).double()
    metric = whitening(root @ root.T, 0).double()
    np.testing.assert_allclose(metric.T @ root @ root.T @ metric, np.eye(5), atol=1e-3)


def test_a_quiet_sample_is_not_everyones_neighbour():
    samples = torch.randn(200, 40, generator=stream(0, "cloud"))
    samples[:4] *= 0.3
    plain = torch.cdist(samples, samples).topk(11, largest=False).indices[:, 1:]
    assert (plain < 4).float().mean() > 0.3
    assert (graph.neighbours_despite_noise(samples) < 4).float().mean() < 0.1


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_thinness_is_one_over_the_dimension(dimension):
    generator = stream(dimension, "sheet")
    sheet = torch.rand(2000, dimension, generator=generator) @ torch.randn(dimension, 20, generator=generator)
    assert graph.thinness(sheet) == pytest.approx(1 / dimension, rel=0.2)


def test_unrolling_opens_a_horseshoe_and_bridges_its_gap():
    angle = torch.cat([torch.linspace(0, 2.3, 100), torch.linspace(2.7, 5, 100)])
    arc = torch.stack([angle.cos(), angle.sin()], 1)
    assert graph.components(arc).max() == 1
    unrolled = isomap(arc, torch.Generator().manual_seed(0))
    np.testing.assert_allclose(cdist(unrolled, unrolled), cdist(angle[:, None], angle[:, None]), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_ways_through_states_follow_an_arc_that_a_stray_cuts_short_for_isomap(seed):
    generator, angle = stream(seed, "arc"), torch.linspace(0, 5.6, 300)
    stray = torch.tensor([5.6 / 2 + torch.pi])
    arc = torch.stack([f(torch.cat([angle, stray])) for f in (torch.cos, torch.sin)], 1)
    along = cdist(angle[:, None], angle[:, None]).ravel()
    by_states, by_neighbours = (
        np.corrcoef(cdist(points[:-1], points[:-1]).ravel(), along)[0, 1]
        for points in (through_states(arc, graph.denoised(arc), generator), isomap(arc, generator))
    )
    assert by_states > 0.93 and by_neighbours < 0.8


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_run_on_as_many_threads_as_are_allowed_and_keep_their_order(threads):
    before, meeting = torch.get_num_threads(), threading.Barrier(threads, timeout=30)

    def work(block):
        meeting.wait()
        return block * torch.get_num_threads()

    torch.set_num_threads(threads)
    try:
        with one_thread():
            assert torch.cat(side_by_side(work, torch.arange(12).split(2))).tolist() == list(range(12))
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
