import numpy as np
import pandas as pd
import pytest
import torch
from anndata import AnnData
from scipy.stats import kendalltau

import gmnbio as gb
from gmnbio.chain.pointer import pointer_times, train_pointer
from gmnbio.tl._pointer import pointer_order


def numbers(*shape, seed):
    return torch.rand(*shape, 1, generator=torch.Generator().manual_seed(seed)) * 4 - 2


@pytest.fixture(scope="module")
def sorter():
    return train_pointer([numbers(200, seed=0).sort(0).values], steps=60, noise=0)


def test_it_learns_to_sort_numbers(sorter):
    sets = numbers(100, 10, seed=1)
    assert (sorter.order(sets) == sets[..., 0].argsort(1)).all(1).float().mean() > 0.9


def test_the_order_of_the_input_has_no_say():
    untrained = train_pointer([numbers(20, seed=0)], steps=1)
    sets = numbers(20, 12, seed=2)
    shuffled = sets[:, torch.randperm(12, generator=torch.Generator().manual_seed(0))]
    first, second = (s.take_along_dim(untrained.order(s)[..., None], 1) for s in (sets, shuffled))
    assert torch.equal(first, second)


def test_a_large_set_is_ordered_in_parts_and_copies_share_a_time(sorter):
    samples = numbers(1200, seed=3).repeat(2, 1)
    times = pointer_times(sorter, samples)
    assert kendalltau(times, samples[:, 0]).statistic > 0.95
    np.testing.assert_array_equal(times[:1200], times[1200:])


def subject(seed):
    """A shuffled arc, with an offset and a size of the subject's own."""
    rng = np.random.default_rng(seed)
    time = rng.permutation(40) / 40
    arc = np.c_[np.cos(4 * time), np.sin(4 * time), np.zeros(40)] + 0.02 * rng.normal(size=(40, 3))
    adata = AnnData(arc * rng.uniform(0.5, 2) + rng.normal(size=3), obs=pd.DataFrame({"t": time}).rename(str))
    adata.obsm["arc"] = adata.X
    return adata


@pytest.fixture
def brief_training(monkeypatch):
    monkeypatch.setitem(train_pointer.__kwdefaults__, "steps", 60)


def test_a_new_subject_is_ordered_forwards_without_a_root(brief_training):
    new = subject(0)
    times = pointer_order(new, series=[subject(1), subject(2)], time_key="t", use_rep="arc")
    assert kendalltau(times, new.obs["t"]).statistic > 0.9


@pytest.mark.parametrize(("series", "message"), [([], "at least one"), ([subject(1)[:2]], "at least 3")])
def test_too_little_to_learn_from_is_named(series, message):
    with pytest.raises(gb.InputError, match=message):
        pointer_order(subject(0), series=series, use_rep="arc")
