import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

import gmnbio as gb
from gmnbio import evaluation
from gmnbio.evaluation import evaluate


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(evaluation, "RESAMPLES", 5)


def test_scores_match_scipy_and_are_plain_json(ordered, scored):
    obs = ordered().obs
    found = scored["scores"]["gmn"]
    assert found["kendall"]["value"] == pytest.approx(stats.kendalltau(obs.truth, obs.gmn_pseudotime)[0])
    assert found["misordered"]["value"] == pytest.approx(
        50 * (1 - stats.somersd(obs.truth, obs.gmn_pseudotime).statistic)
    )
    assert found["kendall"]["lower"] < found["kendall"]["value"] < found["kendall"]["upper"] <= 1
    assert scored["scores"]["nearest"]["misordered"]["value"] == 0
    assert scored["runs"]["seed 1"]["scores"]["kendall"]["value"] < found["kendall"]["value"]
    assert json.loads(json.dumps(scored, allow_nan=False)) == scored


@pytest.mark.parametrize("n", [500, 50_000])
def test_the_interval_of_a_mean_has_the_textbook_width(n):
    found = evaluation._bootstrap(np.mean, 0, np.random.default_rng(0).normal(size=n))
    assert found["upper"] - found["lower"] == pytest.approx(2 * 1.96 / np.sqrt(n), rel=0.2)


def test_given_times_and_excluded_rows_are_never_scored(ordered, few_resamples):
    adata = ordered(noise=0)
    adata.obs["known"] = adata.obs["truth"].where(np.arange(60) < 20)
    adata.uns["gmn"]["params"]["time_key"] = "known"
    adata.obs.loc[adata.obs_names[20:25], "gmn_flag"] = "excluded"
    adata.obs.loc[adata.obs_names[:25], "truth"] *= -1
    scores = evaluate(adata, truth="truth")["scores"]
    assert {method["n"] for method in scores.values()} == {35}
    assert scores["gmn"]["misordered"]["value"] == 0
    assert evaluate(adata, truth="known")["scores"] == {}
    adata.uns["gmn"]["params"]["series_time"] = adata.uns["gmn"]["params"].pop("time_key")
    assert evaluate(adata, truth="known")["scores"]["gmn"]["n"] == 20


def test_runs_are_compared_where_every_time_was_told(ordered):
    adata = ordered(noise=0)
    adata.uns["gmn"]["params"]["time_key"] = "truth"
    agreement = evaluate(adata, others={"same": adata.obs["gmn_pseudotime"]})["runs"]["same"]["agreement"]
    assert (agreement["n"], agreement["misordered"]) == (adata.n_obs, 0)


def test_labels_are_times_not_text(ordered, few_resamples):
    adata = ordered(noise=0)
    adata.obs["day"] = [f"day {int(12 * time)}" for time in adata.obs["truth"]]
    assert evaluate(adata, truth="day")["scores"]["gmn"]["misordered"]["value"] == 0


def test_a_cycle_is_scored_whatever_its_start_and_direction(ordered, few_resamples):
    adata = ordered(topology="cyclic", noise=0)
    adata.obs["angle"] = (90 - 360 * adata.obs["truth"]) % 360
    found = evaluate(adata, truth="angle")
    assert found["period"] == pytest.approx(360)
    assert found["scores"]["gmn"]["phase_error"]["value"] == pytest.approx(0, abs=1e-6)
    assert found["scores"]["gmn"]["kendall"]["value"] == pytest.approx(1)


def test_direction_counts_between_runs_only_with_a_root(ordered):
    adata = ordered()
    others = {"reversed": 1 - adata.obs["gmn_pseudotime"].sample(frac=1, random_state=0)}
    assert evaluate(adata, others=others)["runs"]["reversed"]["agreement"]["kendall"] == -1
    del adata.uns["gmn"]["params"]["root"]
    assert evaluate(adata, others=others)["runs"]["reversed"]["agreement"]["kendall"] == 1


def test_cells_are_compared_with_dpt_on_a_stated_subsample(ordered, few_resamples, monkeypatch):
    monkeypatch.setattr("gmnbio.evaluation.MOST_FOR_BASELINES", 150)
    found = evaluate(ordered("cells", n=400), truth="truth")
    assert found["scores"]["gmn"]["n"] == 400
    assert found["scores"]["dpt"]["n"] in (150, 151)
    assert found["scores"]["dpt"]["misordered"]["value"] < 5
    assert f"random {found['scores']['dpt']['n']} samples" in found["notes"][0]


def test_without_truth_seeds_are_compared_and_nothing_changes():
    rng = np.random.default_rng(0)
    adata = AnnData(np.linspace(0, 9, 60)[:, None] + rng.normal(0, 0.3, (60, 3)))
    gb.tl.pseudotime(adata, root="0", seed=4, key_added="mine")
    before = adata.obs.copy()
    runs = evaluate(adata, key="mine")["runs"]
    assert list(runs) == ["seed 5", "seed 6"]
    assert min(run["agreement"]["kendall"] for run in runs.values()) > 0.9
    pd.testing.assert_frame_equal(adata.obs, before)


def test_refits_that_lack_the_fits_root_may_run_either_way(ordered):
    adata = ordered(noise=0)
    adata.uns["gmn"]["params"] |= {"root": "in another file", "method": "nearest"}
    for time in (adata.obs["truth"], 1 - adata.obs["truth"]):
        adata.obs["gmn_pseudotime"] = time
        assert evaluate(adata)["runs"]["seed 1"]["agreement"]["kendall"] > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"truth": "age"}, "no column 'age'"),
        ({"truth": "truth", "period": 0}, "positive"),
        ({"others": {"stray": pd.Series([0.1], ["x"])}}, "other samples"),
        ({"key": "dpt"}, "no order"),
    ],
)
def test_bad_requests_name_their_cause(ordered, options, cause):
    with pytest.raises(gb.InputError, match=cause):
        evaluate(ordered(), **options)


def test_lineages_agree_by_the_adjusted_rand_index(ordered):
    from sklearn.metrics import adjusted_rand_score

    adata = ordered(topology="branching")
    other = adata.obs.assign(gmn_branch=np.where(adata.obs["truth"] < 0.3, "trunk", adata.obs["gmn_branch"]))
    found = evaluate(adata, others={"other": other})["runs"]["other"]["agreement"]["lineages"]
    expected = adjusted_rand_score(adata.obs["gmn_branch"], other["gmn_branch"])
    assert found == {"n": 2, "rand": pytest.approx(expected)}
