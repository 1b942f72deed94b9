"""New samples through a stored transform: what is foreign, panels, shifts, embeddings and annotations."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier

import gmnbio as gb
from benchmarks.simulate import simulate
from gmnbio.pp.annotation import carried
from gmnbio.pp.covariates import group_codes, group_names
from gmnbio.pp.features import prepare_features
from gmnbio.pp.levels import Levels, reconstruct
from gmnbio.pp.project import project


@pytest.fixture(scope="module")
def tree():
    """A fit on one lineage, unseen cells of it, and the later cells of the other."""
    adata = simulate("tree", "low", n=900, n_genes=400)
    other = (adata.obs["branch"] == "2").to_numpy()
    reference, own = adata[~other][:400].copy(), adata[~other][400:].copy()
    return reference, prepare_features(reference), own, adata[other & (adata.obs["truth"] > 0.7)].copy()


def test_foreign_cells_are_found_alone_and_among_others(tree, monkeypatch):
    reference, (_, transform, _), own, lineage = tree
    shuffled = ad.AnnData(np.random.default_rng(0).permutation(own.X, axis=1), var=own.var)
    for foreign in lineage, shuffled, shuffled[:1]:
        assert project(foreign, transform, screen=True).strange.mean() >= 0.95
    assert not project(reference, transform, screen=True).strange.any()
    monkeypatch.setattr("gmnbio.pp.sample.SAMPLE_ROWS", 150)
    strange = project(ad.concat([own, lineage]), transform, screen=True).strange
    assert strange[: own.n_obs].mean() <= 0.05 and strange[own.n_obs :].mean() >= 0.95


def test_a_few_wide_samples_know_their_own_kind():
    adata = simulate("line", "high", n=130, n_genes=1500)
    transform = prepare_features(adata[:30].copy()).transform
    assert project(adata[30:], transform, screen=True).strange.mean() <= 0.05


def test_a_panel_is_taken_if_it_holds_the_signal(tree):
    _, (_, transform, _), own, _ = tree
    whole, panel = project(own, transform), project(own[:, :70], transform, screen=True)
    assert np.corrcoef(whole.features[:, 0], panel.features[:, 0])[0, 1] > 0.9
    assert "of the model's signal" in panel.notes[1] and panel.strange.mean() <= 0.05
    with pytest.raises(gb.InputError, match=r"hold only \d+% of its signal"):
        project(own[:, :4], transform)


def test_genes_are_matched_by_their_symbols_too(tree):
    _, (_, transform, _), own, _ = tree
    by_id = ad.AnnData(own.X, var=pd.DataFrame({"feature_name": own.var_names}).rename("ENSG{}".format))
    np.testing.assert_array_equal(project(by_id, transform).features, project(own, transform).features)


def test_features_give_back_their_genes(tree):
    reference, (features, transform, _), *_ = tree
    levels, (values, names) = Levels(reference, transform).read(), reconstruct(features, transform)
    terms = np.c_[np.ones(len(features)), features]
    assert list(names) == list(reference.var_names)
    assert np.abs(values - terms @ np.linalg.lstsq(terms, levels)[0]).mean() < 0.1 * levels.std(0).mean()


@pytest.mark.parametrize("latest", [1.0, 0.6])
def test_a_new_batch_loses_its_shift_and_keeps_its_times(tree, latest):
    _, (_, transform, _), own, _ = tree
    rng = np.random.default_rng(0)
    own = own[own.obs["truth"] < latest]
    batch = ad.AnnData(rng.binomial(own.X.astype(int), rng.uniform(0.15, 1, own.n_vars)), var=own.var)
    left, moved = (project(batch, transform, screen=True, remove_shift=flag) for flag in (False, True))
    target = project(own, transform).features
    before, after = (np.linalg.norm((found.features - target).mean(0)) for found in (left, moved))
    assert left.strange.mean() > 0.9 and moved.strange.mean() < 0.1
    assert after < max(0.7 * before, 0.15 * target.std(0).max())


@pytest.mark.parametrize(("fitted", "given"), [(int, float), (float, int), (str, float)])
def test_a_batch_is_known_whether_its_number_is_whole_or_not(fitted, given):
    known = group_names(pd.Series([1, 2]).astype(fitted)).to_numpy(object)
    assert group_codes(pd.Series([2, 3, 1]).astype(given), known).tolist() == [1, -1, 0]


def embedded(adata, values):
    return ad.AnnData(adata.X, var=adata.var, obsm={"X_pca": values})


def test_an_embedding_of_its_own_is_refused_and_a_shared_one_taken(tree):
    reference, _, own, _ = tree
    known, new = np.log1p(reference.X), np.log1p(own.X)
    pca, joint = PCA(15, random_state=0).fit(known), PCA(15, random_state=0).fit_transform(np.r_[known, new])
    transform = prepare_features(embedded(reference, pca.transform(known)), use_rep="X_pca").transform
    assert project(embedded(own, pca.transform(new)), transform, screen=True).strange.mean() <= 0.05
    mixed = pca.transform(new) @ np.linalg.qr(np.random.default_rng(0).normal(size=(15, 15)))[0]
    for query in (
        ad.AnnData(obs=own.obs, obsm={"X_pca": PCA(15, random_state=0).fit_transform(new)}),
        ad.AnnData(obs=own.obs, obsm={"X_pca": TruncatedSVD(15, random_state=0).fit_transform(new)}),
        embedded(own, mixed),
    ):
        with pytest.raises(gb.InputError, match="computed apart"):
            project(query, transform, screen=True)
    transform = prepare_features(embedded(reference, joint[:400]), use_rep="X_pca").transform
    assert project(embedded(ad.concat([reference, own]), joint), transform, screen=True).strange.mean() < 0.05


def test_annotations_are_carried_as_by_a_neighbour_classifier(tree):
    reference, (known, transform, _), own, _ = tree
    features, wanted = project(own, transform).features, np.arange(own.n_obs) > 0
    stage = pd.cut(reference.obs["truth"], 3, labels=["early", "middle", "late"])
    oracle = KNeighborsClassifier(15, weights=lambda distance: distance**-4.0).fit(known, stage.astype(str))
    table = carried(stage, known, features, wanted)
    assert table.iloc[0].isna().all() and list(table["value"][1:]) == list(oracle.predict(features[1:]))
    np.testing.assert_allclose(table["confidence"][1:], oracle.predict_proba(features[1:]).max(1), atol=1e-3)
    times = carried(reference.obs["truth"], known, features, wanted)["value"]
    assert np.abs(times.to_numpy() - own.obs["truth"].to_numpy())[1:].mean() < 0.05
    assert carried(stage, known, features, ~np.ones(own.n_obs, bool))["value"].isna().all()
