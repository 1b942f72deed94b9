import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

import gmnbio as gb
from benchmarks.studies import FORK, Study, study, true_order
from benchmarks.trends import compared
from gmnbio.courses import Courses
from gmnbio.pipeline import analyses

matplotlib.use("agg")


@pytest.fixture(scope="module")
def analysed():
    adata = true_order(study(Study(1600, 300, quirks=0.5, delay=0.8, affected=0.1), seed=0), blur=0.04)
    gb.tl.compare(adata, "condition", replicate="donor")
    gb.tl.compare(adata, "gmn_branch")
    gb.tl.drivers(adata)
    gb.tl.modules(adata)
    return adata


@pytest.fixture
def adata(analysed):
    return analysed.copy()


@pytest.fixture
def ax():
    return Figure().add_subplot()


def called(adata, name, by, column="q_value"):
    table = adata.uns[f"gmn_{name}"]["table"].join(adata.var, on="feature")
    return (table[column] < 0.05).groupby(table[by]).mean()


def test_a_delay_is_found_and_only_affected_genes_differ(analysed):
    stored = analysed.uns["gmn_compare"]
    assert stored["progression_p"] < 0.01 and stored["fate_p"] > 0.05 and not stored["notes"]
    assert called(analysed, "compare", "affected")[True] > 0.5
    assert called(analysed, "compare", "affected", "p_value")[False] < 0.07
    expected = analysed.obs.groupby("donor", observed=True)["gmn_pseudotime"].mean()
    np.testing.assert_allclose(stored["replicates"]["pseudotime"], expected)


@pytest.mark.parametrize(
    "design", [Study(4000, 200, quirks=0, delay=1.5), Study(4000, 200, quirks=0, bias=2.5)]
)
def test_neither_a_great_delay_nor_another_fate_makes_genes_differ(design):
    assert compared(true_order(study(design, seed=0), blur=0.08))["Null genes with a trend"] < 0.07


@pytest.fixture(scope="module")
def unlike_depths():
    """The treated cells have a quarter of the counts."""
    adata = study(Study(1600, 400, quirks=0.5, affected=0.1), seed=1)
    kept = np.where(adata.obs[["condition"]] == "treated", 0.25, 1)
    adata.X = np.random.default_rng(0).binomial(adata.X.toarray().astype(int), kept).astype("f4")
    return adata


def normalised(adata, how):
    shares = adata.X / adata.X.sum(1, keepdims=True)
    by_length = shares / np.random.default_rng(0).lognormal(0, 0.6, adata.n_vars)
    logged = np.log1p(1e4 * shares)
    values = {
        "counts": adata.X,
        "scanpy": sparse.csr_matrix(logged),
        "scran": np.log2(1 + 400 * shares),
        "cpm": 1e6 * shares,
        "log tpm": np.log2(1 + 1e4 * by_length / by_length.sum(1, keepdims=True)),
        "scaled": (logged - logged.mean(0)) / logged.std(0),
    }
    return true_order(anndata.AnnData(values[how].astype("f4"), adata.obs.copy(), adata.var), blur=0.04)


@pytest.mark.parametrize("how", ["counts", "scanpy", "scran", "cpm", "log tpm", "scaled"])
def test_unlike_depths_neither_make_genes_differ_nor_hide_those_that_do(unlike_depths, how):
    found = compared(normalised(unlike_depths, how))
    assert max(found["Flat null genes"], found["Null genes with a trend"]) < 0.07
    assert found["Genes that differ, by q"] > (0.2 if how in ("log tpm", "scaled") else 0.4)


def test_counts_that_came_normalised_get_the_tests_of_raw_ones(unlike_depths):
    logged = unlike_depths.copy()
    totals = logged.X.sum(1, keepdims=True)
    logged.X = np.log2(1 + logged.X / totals * np.median(totals))
    raw, given = (
        gb.tl.trends(true_order(own)).sort_values(["feature", "branch"])["p_value"]
        for own in (unlike_depths.copy(), logged)
    )
    np.testing.assert_allclose(given, raw, atol=0.05)


def test_counts_that_were_logged_after_the_fit_are_not_logged_again(unlike_depths):
    adata = true_order(unlike_depths.copy())
    before, totals = gb.tl.trends(adata), adata.X.sum(1, keepdims=True)
    adata.X = np.log1p(adata.X / totals * np.median(totals))
    np.testing.assert_allclose(
        gb.tl.trends(adata)["amplitude"].sort_values(), before["amplitude"].sort_values(), atol=1e-3
    )


def test_a_gene_is_not_drawn_lower_where_it_was_sequenced_less(unlike_depths, ax):
    adata = normalised(unlike_depths, "scanpy")
    null = (adata.var["kind"] == "flat") & ~adata.var["affected"]
    gene = (unlike_depths.to_df().mean()[null] - 1).abs().idxmin()
    deep, shallow = (
        np.nanmean(line.get_ydata()) for line in gb.pl.curves(adata, gene, by="condition", ax=ax).lines
    )
    assert shallow == pytest.approx(deep, abs=0.2)


def test_a_shift_that_the_order_mistook_for_time_is_no_delay():
    adata = true_order(study(Study(1600, 300, quirks=0, affected=0.1), seed=0))
    treated = adata.obs["condition"] == "treated"
    adata.obs["gmn_pseudotime"] = (adata.obs["truth"] + 0.06 * treated).rank(pct=True)
    assert (
        stats.ttest_ind(
            *np.split(adata.obs.groupby("donor", observed=True)["gmn_pseudotime"].mean().to_numpy(), 2)
        ).pvalue
        < 0.02
    )
    assert not compared(adata)["Progression"]


def test_without_replicates_it_says_what_it_cannot_show(adata, caplog):
    gb.tl.compare(adata, "condition")
    assert "without replicates" in caplog.text
    assert adata.uns["gmn_compare"]["notes"] == caplog.messages


def test_without_replicates_genes_that_are_off_for_a_while_do_not_differ_between_random_groups():
    adata, rng = study(Study(900, 200, quirks=0), seed=0), np.random.default_rng(0)
    adata.X = adata.X.toarray()
    adata.X[:, :100] *= adata.obs[["truth"]].to_numpy() > 0.75
    adata.obs["lot"] = rng.integers(2, size=adata.n_obs)
    assert (gb.tl.compare(true_order(adata), "lot")["p_value"] < 0.05).mean() < 0.07


def test_donors_in_both_conditions_are_compared_with_themselves():
    adata = true_order(study(Study(1200, 100, quirks=5, n_donors=2), seed=0))
    adata.obs["side"] = side = np.arange(adata.n_obs) % 2
    adata.X = adata.X.toarray()
    adata.X[:, :10] += np.random.default_rng(0).poisson(adata.X[:, :10] * side[:, None] + side[:, None] / 2)
    table = gb.tl.compare(adata, "side", replicate="donor")
    assert set(table["feature"][:10]) == set(adata.var_names[:10])
    adata.obs["unit"] = adata.obs["donor"].astype(str) + side.astype(str)
    assert (
        table["p_value"][:10].median()
        < gb.tl.compare(adata, "side", replicate="unit")["p_value"][:10].median() / 3
    )
    assert set(table["group"][:10]) == {"1"}


@pytest.mark.parametrize("batch_key", ["donor", "condition", "library"])
def test_batches_within_the_conditions_do_not_hide_them(analysed, adata, batch_key):
    adata.obs["library"] = adata.obs["donor"].astype(str) + (np.arange(adata.n_obs) % 2).astype(str)
    adata.uns["gmn"]["transform"]["batches"] = {"key": batch_key}
    gb.tl.compare(adata, "condition", replicate="donor")
    assert called(adata, "compare", "affected")[True] >= 0.9 * called(analysed, "compare", "affected")[True]


def test_a_condition_that_became_a_lineage_is_still_compared():
    adata = study(Study(500, 300, forked=False, quirks=0.3, affected=0.3), seed=0)
    adata.obs["fate"] = adata.obs["condition"].astype(str)
    true_order(adata).obsm["gmn_branch_probabilities"] = pd.get_dummies(adata.obs["fate"]).astype("f4")
    gb.tl.compare(adata, "condition", replicate="donor")
    assert "batch_key='condition'" in adata.uns["gmn_compare"]["notes"][0]
    rates = called(adata, "compare", "affected")
    assert rates[True] > 0.3 and rates[False] < 0.05


def test_a_condition_that_became_a_lineage_halfway_is_no_other_choice_of_fate():
    adata = study(Study(500, 300, forked=False, quirks=0.3, affected=0.3), seed=0)
    adata.obs["fate"] = adata.obs["condition"].astype(str)
    gb.tl.compare(true_order(adata), "condition", replicate="donor")
    stored = adata.uns["gmn_compare"]
    assert "lie apart" in stored["notes"][0] and not stored["fate_p"] < 0.05


def test_blank_groups_are_left_out_and_numbers_keep_their_names(adata):
    adata.obs["dose"] = np.where(
        np.arange(adata.n_obs) < 100, np.nan, 10.0 * (adata.obs["donor"].cat.codes // 3)
    )
    gb.tl.compare(adata, "dose", replicate="donor")
    assert list(adata.uns["gmn_compare"]["groups"]) == ["0", "10", "20"]
    assert adata.uns["gmn_compare"]["replicates"]["size"].sum() == adata.n_obs - 100


def test_a_group_spelt_in_two_ways_is_one(adata):
    adata.obs["dose"] = np.resize(np.array([1, "1", "2 ", "2", " ", "nan"], object), adata.n_obs)
    gb.tl.compare(adata, "dose", replicate="donor")
    assert list(adata.uns["gmn_compare"]["groups"]) == ["1", "2"]


def test_genes_of_one_lineage_differ_and_shared_trends_do_not(analysed):
    assert called(analysed, "compare_lineages", "kind")["specific"] > 0.25
    for name in "compare_lineages", "drivers":
        assert called(analysed, name, "kind", "p_value")[["flat", "shared"]].max() < 0.07


def test_when_a_gene_parts_and_whether_it_ends_apart():
    adata = study(Study(2000, 100, quirks=0), seed=0)
    time, first = adata.obs["truth"].to_numpy(), (adata.obs["fate"] == "a").to_numpy()
    rates = [first * (time > FORK), ~first * (time > 0.8), first * (abs(time - 0.6) < 0.08)]
    adata.X = adata.X.toarray()
    adata.X[:, :3] = np.random.default_rng(0).poisson(
        1 + 8 * np.transpose(rates) * adata.obs[["size"]].to_numpy()
    )
    table = gb.tl.compare(true_order(adata), "gmn_branch").set_index("feature").loc[["g0", "g1", "g2"]]
    assert list(table["branch"]) == ["a", "b", "a"] and table["q_value"].max() < 1e-4
    np.testing.assert_allclose(table["parting_time"], [FORK, 0.8, 0.52], atol=0.07)
    assert list(table["end_q_value"] < 0.05) == [True, True, False]
    early = gb.tl.drivers(adata).set_index("feature")
    assert (
        early["correlation"].idxmax() == "g0"
        and early.loc["g0", "q_value"] < 0.05 < early.loc["g1", "q_value"]
    )


def test_each_fork_of_a_tree_gets_one_pair(adata):
    time, leaf = adata.obs[["truth"]].to_numpy(), np.arange(adata.n_obs)[:, None] % 4
    still_open = np.select([time < 0.3, time < 0.6], [4, 2], 1)
    fates = (leaf // still_open == np.arange(4) // still_open) / still_open
    adata.obsm["gmn_branch_probabilities"] = pd.DataFrame(fates, adata.obs_names, list("abcd"))
    assert len(gb.tl.compare(adata, "gmn_branch")) == adata.n_vars
    pairs = adata.uns["gmn_compare_lineages"]["pairs"]
    met = {"".join(sorted(pair)) for pair in pairs["branch"] + pairs["against"]}
    assert len(met) == 3 and {"ab", "cd"} < met


def test_gene_sets_hold_symbols_and_survive_a_file(adata, tmp_path):
    adata.var["feature_name"], adata.var_names = (
        adata.var_names,
        [f"ENSG{gene:011}" for gene in range(adata.n_vars)],
    )
    adata.uns = {"gmn": adata.uns["gmn"]}
    table, differing = gb.tl.modules(adata), gb.tl.compare(adata, "gmn_branch").query("q_value < 0.05")
    adata.write_h5ad(tmp_path / "done.h5ad")
    sets = gb.tl.gene_sets(anndata.read_h5ad(tmp_path / "done.h5ad")).groupby("source")["target"].agg(set)
    assert sets["module 1"] == set(table.query("module == '1'")["symbol"])
    assert sets["higher in a than b"] == set(differing.query("branch == 'a'")["symbol"])
    assert sets["background"] == set(adata.var["feature_name"])
    assert set(table["feature"]) == set(adata.uns["gmn_trends"]["table"].query("q_value <= 0.05")["feature"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda adata: gb.tl.compare(adata, "treatment"), "no column 'treatment'"),
        (lambda adata: gb.tl.compare(adata, "condition", replicate="mouse"), "no column 'mouse'"),
        (lambda adata: gb.tl.compare(adata, "truth"), "between 2 and 50"),
        (lambda adata: gb.tl.compare(adata, "gmn_flag"), "between 2 and 50"),
        (lambda adata: gb.tl.drivers(true_order(study(Study(50, 50, forked=False), 0))), "one lineage"),
        (lambda adata: gb.tl.modules(adata, n_modules=0), "above zero"),
        (lambda adata: gb.pl.curves(adata, "g1x"), "did you mean"),
        (lambda adata: gb.pl.curves(adata, "g1", branch="z"), "choose among a, b"),
        (lambda adata: gb.pl.curves(adata, ["g1", "g2"], by="condition"), "exactly one"),
        (lambda adata: gb.pl.compare(adata, "donor"), "by 'condition'"),
        (lambda adata: gb.pl.compare(adata, "gmn_branch", kind="fates"), "choose among features"),
    ],
)
def test_what_cannot_be_done_is_named(analysed, call, cause):
    with pytest.raises(gb.InputError, match=cause):
        call(analysed)


def test_any_gene_is_drawn_on_every_lineage_with_its_cells_and_a_band(analysed, ax):
    stored = analysed.uns["gmn_trends"]
    rows = stored["table"][stored["table"]["feature"] == stored["table"]["feature"].iloc[-1]].sort_values(
        "branch"
    )
    dots, *bands = gb.pl.curves(analysed, rows["feature"].iloc[0], ax=ax).collections
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines], stored["curves"][rows.index], atol=1e-5
    )
    assert len(dots.get_offsets()) == analysed.n_obs and len(bands) == 2


def test_a_gene_is_drawn_in_each_condition(analysed, ax):
    first = analysed.uns["gmn_compare"]["table"].iloc[0]
    heights = [
        np.nanmean(line.get_ydata())
        for line in gb.pl.curves(analysed, first["feature"], by="condition", ax=ax).lines
    ]
    assert ax.get_legend().get_texts()[np.argmax(heights)].get_text() == first["group"]


def test_a_wide_band_does_not_stretch_the_axis(adata, ax):
    adata.obs["pair"] = adata.obs["donor"].cat.codes // 2
    dots, *bands = gb.pl.curves(adata, "g1", by="pair", replicate="donor", ax=ax).collections
    lowest = min(path.vertices[:, 1].min() for band in bands for path in band.get_paths())
    assert lowest < ax.get_ylim()[0] < dots.get_offsets()[:, 1].min()


def test_genes_that_only_raw_holds_are_tested_and_drawn(analysed, adata, ax):
    adata.raw = adata
    some = adata[:, :100].copy()
    assert len(gb.tl.trends(some, layer="raw")) == 2 * analysed.n_vars
    expected = gb.pl.curves(analysed, "g200", ax=Figure().add_subplot()).lines[0].get_ydata()
    np.testing.assert_allclose(gb.pl.curves(some, "g200", ax=ax).lines[0].get_ydata(), expected, atol=1e-3)


def test_a_gene_keeps_its_colour(analysed):
    one, other = (
        gb.pl.curves(analysed, genes, ax=Figure().add_subplot())
        for genes in (["g1", "g2"], ["g3", "g4", "g1"])
    )
    assert one.lines[0].get_color() == other.lines[2].get_color() != one.lines[1].get_color()


def test_the_figures_of_a_comparison_show_what_is_stored(analysed):
    def draw(*by, **kind):
        return gb.pl.compare(analysed, *by, **kind, ax=Figure().add_subplot())

    stored = analysed.uns["gmn_compare"]
    assert len(draw().lines) == 8 + 2
    assert f"{stored['fate_p']:.2g}" in draw(kind="fates").get_title("left")
    assert draw(kind="features").texts[0].get_text() == stored["table"]["feature"][0]
    n_called = (analysed.uns["gmn_compare_lineages"]["table"]["q_value"] <= 0.05).sum()
    assert sum(len(dots.get_offsets()) for dots in draw("gmn_branch").collections[1:]) == n_called
    rows = gb.pl.modules(analysed, ax=Figure().add_subplot()).get_yticklabels()
    assert len(rows) == analysed.uns["gmn_modules"]["table"]["module"].nunique()


@pytest.mark.slow
def test_a_real_sets_batches_split_at_random_differ_in_nothing(reference_data):
    adata = gb.read(reference_data / "cells" / "tian_cellmix.h5ad")
    gb.tl.pseudotime(adata, root="c0340", train_steps=0)
    first, *others = adata.obs["batch"].unique()
    for second in others:
        adata.obs["half"] = adata.obs["batch"].isin([first, second])
        assert gb.tl.compare(adata, "half", replicate="batch")["q_value"].min() > 0.05


def test_analyses_that_run_together_read_the_values_once(analysed, adata, monkeypatch):
    reads, samples = [], Courses.samples
    monkeypatch.setattr(
        Courses, "samples", lambda *given, **named: reads.append(1) or samples(*given, **named)
    )
    analyses.run_with_order(adata, {}, report=True)
    assert len(reads) == 1
    for name in "gmn_trends", "gmn_compare_lineages", "gmn_drivers":
        pd.testing.assert_frame_equal(adata.uns[name]["table"], analysed.uns[name]["table"])
    gb.tl.drivers(adata)
    assert len(reads) == 2
