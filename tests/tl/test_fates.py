import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import entropy

import gmnbio as gb
from gmnbio.ordered import Ordered

TYPES = np.array(["neuron/glia", "muscle", "gut"])


def cells(n=500, n_foreign=0):
    """Counts of cells on their way to three types, which part at times 1 and 2. A stretch has 40 genes."""
    rng = np.random.default_rng(0)
    time, fate = rng.uniform(0, 3, n), rng.choice(3, n, p=[0.55, 0.25, 0.2])
    done = np.zeros((n, 6))
    done[np.arange(n)[:, None], np.array([[0, 1, 2], [0, 1, 3], [0, 4, 5]])[fate]] = (
        time[:, None] - np.arange(3)
    ).clip(0, 1)
    base = rng.normal(0.5, 1, 500)
    level = base + np.pad(2 * done.repeat(40, 1), ((0, 0), (0, 260)))
    level = np.vstack([level, np.tile(rng.permutation(base), (n_foreign, 1))])
    obs = pd.DataFrame({"time": time, "type": np.where(time > 2.3, TYPES[fate], "precursor")})
    obs = obs.reindex(range(n + n_foreign)).rename("c{}".format)
    return anndata.AnnData(rng.poisson(np.exp(level)).astype(np.float32), obs=obs)


@pytest.fixture(scope="module")
def ordered():
    adata = cells(n_foreign=80)
    gb.tl.pseudotime(adata, root="min:time", lineage_key="type", train_steps=0)
    return adata


def test_the_table_names_each_lineage_and_says_where_it_parts(ordered, tmp_path):
    ordered.write_h5ad(tmp_path / "ordered.h5ad")
    table, obs = anndata.read_h5ad(tmp_path / "ordered.h5ad").uns["gmn"]["lineages"], ordered.obs
    assert table.index.tolist() == ["neuron-glia", "muscle", "gut"]
    assert table["parent"].tolist() == ["", "neuron-glia", "neuron-glia"]
    np.testing.assert_allclose(table["fork"], [0, 2 / 3, 1 / 3], atol=0.07)
    np.testing.assert_allclose(table["share"], [0.55, 0.25, 0.2], atol=0.06)
    assert obs.loc[table["end"], "type"].tolist() == TYPES.tolist()
    assert table["size"].tolist() == obs["gmn_branch"].value_counts()[table.index].tolist()


def test_labels_and_entropy_agree_with_the_probabilities(ordered):
    own = ordered[ordered.obs["time"].notna()]
    obs, chances = own.obs, own.obsm["gmn_branch_probabilities"]
    trunk = obs["gmn_branch"] == "trunk"
    assert (chances.idxmax(axis=1) == obs["gmn_branch"])[~trunk].all()
    assert trunk[obs["time"] < 0.8].all() and not trunk[obs["time"] > 2.3].any()
    np.testing.assert_allclose(obs["gmn_entropy"], entropy(chances, axis=1), atol=1e-5)


def test_contaminants_are_flagged_and_on_the_way_to_no_lineage(ordered):
    foreign, time = ordered.obs["time"].isna(), ordered.obs["time"]
    assert ((ordered.obs["gmn_flag"] == "disconnected") == foreign).all()
    assert ordered.obs["gmn_branch"][foreign].isna().all()
    for inside in Ordered(ordered).lineages().values():
        assert inside[time < 0.8].all() and not inside[foreign].any()


def test_new_cells_get_the_names_of_the_fit(ordered):
    new = anndata.AnnData(ordered.X[::7].copy())
    gb.tl.apply(new, fitted=ordered)
    placed, fitted = (
        labels.astype(object).fillna("") for labels in (new.obs["gmn_branch"], ordered.obs["gmn_branch"])
    )
    np.testing.assert_array_equal(placed, fitted[::7])


def test_end_states_can_be_ids_or_groups():
    adata = cells(300)
    latest = adata.obs.groupby("type")["time"].idxmax()
    terminal = ["type=gut", f"{latest['muscle']},{latest['neuron/glia']}"]
    gb.tl.pseudotime(adata, root="min:time", terminal=terminal, train_steps=0)
    assert adata.obs["gmn_branch"][latest[["gut", "muscle", "neuron/glia"]]].tolist() == ["1", "2", "3"]
    with pytest.raises(gb.InputError, match="terminal state 'c999'"):
        gb.tl.pseudotime(adata, terminal="c999")
    with pytest.raises(gb.InputError, match="type=root cap for a terminal state"):
        gb.tl.pseudotime(adata, terminal="type=root cap")
    with pytest.raises(gb.InputError, match="The start 'c999'"):
        gb.tl.propagate(adata, "c999", method="nearest")


def test_the_ends_are_listed_with_their_markers_without_a_root():
    adata = cells(300)
    table = gb.tl.ends(adata, n_markers=3)
    assert "gmn" not in adata.uns
    assert sorted(adata.obs.loc[table["sample"], "type"]) == sorted([*TYPES, "precursor"])
    gut = table[table["annotations"] == "type=gut"].iloc[0]
    assert all(160 <= int(gene) < 240 for gene in gut["high"].split(", "))


def test_the_tree_draws_each_cell_at_its_time_in_its_row(ordered):
    ax = gb.pl.tree(ordered, ax=Figure().add_subplot())
    names = [tick.get_text().split(" ")[0] for tick in ax.get_yticklabels()]
    time, row = np.asarray(ax.collections[0].get_offsets()).T
    assert names == ["neuron-glia", "muscle", "gut"]
    late = ordered.obs["gmn_branch"][ordered.obs["gmn_pseudotime"] > 0.8].value_counts()
    assert np.bincount(row[time > 0.8].round().astype(int), minlength=3).tolist() == late[names].tolist()


def test_the_fates_rise_from_their_shares_to_one(ordered):
    means = gb.pl.fates(ordered, ax=Figure().add_subplot()).collections[0].get_array()
    np.testing.assert_allclose(means[:, 0], ordered.uns["gmn"]["lineages"]["share"], atol=0.02)
    assert (means.max(1) > 0.99).all()
    drawn = gb.pl.fates(ordered, lineage="gut", ax=Figure().add_subplot()).collections[0].get_array()
    np.testing.assert_array_equal(drawn, np.sort(ordered.obsm["gmn_branch_probabilities"]["gut"].dropna()))
    with pytest.raises(gb.InputError, match="no lineage 'skin'"):
        gb.pl.fates(ordered, lineage="skin")


@pytest.mark.parametrize("backwards", [False, True])
def test_the_arrows_do_not_wiggle(ordered, backwards):
    adata = gb.tl.reverse(ordered, copy=True) if backwards else ordered
    lines = gb.pl.branches(adata, ax=Figure().add_subplot()).lines
    assert len(lines) == 3
    for line in lines:
        heading = np.unwrap(np.angle(np.diff(line.get_xydata() @ [1, 1j])))
        assert np.abs(np.diff(heading)).sum() < 2 * np.pi


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fates"),
    [("packer_worm_10x", {"ADL", "ASG", "AWA", "AWB", "AWC"}), ("guo_embryo_qpcr", {"EPI", "PE", "TE"})],
)
def test_real_fates_are_found(reference_data, name, fates):
    adata = anndata.read_h5ad(reference_data / "cells" / f"{name}.h5ad")
    gb.tl.pseudotime(adata, root="min:truth", train_steps=0)
    commonest = adata.obs.groupby("cell_type", observed=True)["gmn_branch"].agg(lambda own: own.mode()[0])
    assert len(set(commonest[list(fates)]) - {"trunk"}) == len(fates)
