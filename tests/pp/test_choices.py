"""What the user chooses (covariates, features left out), and what must have no say."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import rankdata, zscore
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import gmnbio as gb
from benchmarks.simulate import simulate
from gmnbio.pp._components import components
from gmnbio.pp.dropouts import mended
from gmnbio.pp.features import fit_features, prepare_features
from gmnbio.pp.project import is_current, project, project_views
from gmnbio.pp.views import views_of


@pytest.fixture(scope="module")
def cells():
    return simulate("batches", "low", n=240, n_genes=150)


def assert_same_bits(one, other, rows=slice(None)):
    np.testing.assert_array_equal(one.features[rows], other.features)
    np.testing.assert_array_equal(one.views[rows].toarray(), other.views.toarray())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.log1p, lambda X: X[:, :5] + 0.5])
@pytest.mark.parametrize("drawn", [100, 1000])
def test_threads_and_the_order_of_rows_and_columns_have_no_say(cells, form, drawn, monkeypatch):
    monkeypatch.setattr("gmnbio.pp.sample.SAMPLE_ROWS", drawn)
    monkeypatch.setattr("gmnbio.pp.sample.SPARSE_COLUMNS", 100 if drawn == 100 else 2000)
    monkeypatch.setattr("gmnbio.pp._components.EXACT_SIDE", 60)
    monkeypatch.setattr("gmnbio.pp._components.BLOCK_ROWS", {"cpu": 32})
    rng, adata = np.random.default_rng(0), ad.AnnData(form(cells.X))
    rows, columns = rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)
    expected, shuffled = prepare_features(adata), adata[rows][:, columns].copy()
    if drawn > adata.n_obs:  # Names serve only to draw the sample.
        shuffled.var_names = adata.var_names
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with threadpool_limits(3, "blas"):
        found = prepare_features(shuffled)
    torch.set_num_threads(before)
    assert_same_bits(expected, found, rows)


def test_iterated_components_are_those_of_the_exact_decomposition(monkeypatch):
    monkeypatch.setattr("gmnbio.pp._components.EXACT_SIDE", 60)
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(2500, 8)) * np.geomspace(300, 1, 8) @ np.linalg.qr(rng.normal(size=(90, 8))).Q.T
    X = signal + rng.normal(0, 0.1, signal.shape)
    found, exact = components(X - X.mean(0), 8), PCA(8, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(np.abs(np.corrcoef(found.T, exact.T).diagonal(8)), 1, atol=1e-4)


def test_views_are_what_they_are_called_and_new_samples_get_them_too(cells):
    adata = ad.AnnData(np.log1p(cells.X[:, :20]))
    prepared, rows = prepare_features(adata, values="log"), np.arange(adata.n_obs) % 3 > 0
    views = views_of(prepared.views, prepared.transform, rows)
    ranks = rankdata(adata.X, axis=0)
    expected = {
        "correlation": pdist(adata.X[rows], "correlation"),
        "levelled ranks": pdist(PCA().fit_transform(ranks - ranks.mean(1, keepdims=True))[rows]) ** 2,
        "ranks within samples": pdist(zscore(rankdata(adata.X, axis=1)).clip(-4, 4)[rows]) ** 2,
    }
    for name, distances in expected.items():
        assert np.corrcoef(pdist(views.features[name]) ** 2, distances)[0, 1] > 0.9999
    np.testing.assert_array_equal(
        project_views(adata, prepared.transform).toarray(), prepared.views.toarray()
    )


def test_two_views_pass_over_loud_genes_that_move_alone():
    rng = np.random.default_rng(0)
    together = rng.normal(size=(150, 2)) @ rng.normal(size=(2, 30)) + rng.normal(0, 0.2, (150, 30))
    values = np.hstack([together, rng.normal(0, 6, (150, 90))]).astype(np.float32)
    prepared = prepare_features(ad.AnnData(values), values="log")
    views = views_of(prepared.views, prepared.transform, np.ones(150, bool)).features

    def likeness(name, distances):
        return np.corrcoef(pdist(views[name]) ** 2, distances)[0, 1]

    assert likeness("correlation", pdist(together, "correlation")) < 0.5
    assert likeness("coherent correlation", pdist(together, "correlation")) > 0.95
    assert likeness("signal to noise", pdist(together / together.std(0)) ** 2) > 0.95


@pytest.mark.parametrize("setting", [{"batch_key": "batch"}, {"covariates": ["batch"]}])
def test_views_lose_the_batches_too(cells, setting):
    members = pd.get_dummies(cells.obs["batch"]).to_numpy(float)

    def share_of_batches(**settings):
        table = prepare_features(cells, **settings).views.toarray()
        return np.square(members @ np.linalg.lstsq(members, table)[0]).sum() / np.square(table).sum()

    assert share_of_batches(**setting) < share_of_batches() / 4


@pytest.mark.parametrize("lean", [0, 0.8])
def test_a_covariate_goes_and_takes_no_time_with_it(lean):
    rng = np.random.default_rng(0)
    time = rng.random(400)
    clean = 3 * np.exp(-((time[:, None] - rng.random(30)) ** 2) / 0.05) + rng.normal(0, 0.3, (400, 30))
    stress = lean * (time - 0.5) * 12**0.5 + (1 - lean**2) ** 0.5 * rng.normal(size=400)
    sex = rng.choice(["f", "m"], 400)
    spoilt = clean + np.c_[stress, sex == "m"] @ rng.normal(0, 1.5, (2, 30))
    adata = ad.AnnData(spoilt, pd.DataFrame({"stress": stress, "sex": sex}).rename(str))
    features, transform = fit_features(adata, values="log", covariates=["stress", "sex"])
    assert np.corrcoef(pdist(features), pdist(clean))[0, 1] > 0.99
    np.testing.assert_array_equal(project(adata[:50], transform).features, features[:50])
    with pytest.raises(gb.InputError, match="covariate 's"):
        project(ad.AnnData(spoilt), transform)


def test_a_feature_can_be_a_covariate():
    rng = np.random.default_rng(0)
    time, metals = rng.random(300), rng.normal(size=300)
    stars = pd.DataFrame({"a": time + 0.3 * metals, "b": time**2 - 0.2 * metals, "feh": metals}).rename(str)
    adata = ad.AnnData(stars)
    features, transform = fit_features(adata, covariates="feh")
    assert list(transform["feature_names"]) == ["a", "b"] and is_current(adata, features, transform)
    assert abs(np.corrcoef(features[:, 0], time)[0, 1]) > 0.98


def test_a_covariate_of_ids_is_refused(cells):
    adata = ad.AnnData(cells.X, pd.DataFrame({"id": cells.obs_names}, cells.obs_names))
    with pytest.raises(gb.InputError, match="too many different values"):
        fit_features(adata, covariates=["id"])


def test_cell_cycle_genes_by_any_of_their_names(cells):
    cycling = ["MKI67", "Top2a", "pcna", "HN1", "ENSG00000170312", "ENSMUSG00000001403"]
    adata = ad.AnnData(cells.X, var=pd.DataFrame(index=[*cycling, *cells.var_names[6:]]))
    assert list(fit_features(adata, features="cell_cycle")[1]["feature_names"]) == cycling
    assert list(fit_features(adata, exclude=["cell_cycle", "g006"])[1]["feature_names"]) == list(
        adata.var_names[7:]
    )


def test_features_go_stale_with_their_matrix_but_not_in_a_subset(cells):
    features, transform = fit_features(cells, batch_key="batch", exclude=["g001"])
    assert is_current(cells[::-3], features[::-3], transform)
    for X in cells.X[::-1], np.log1p(cells.X):
        assert not is_current(ad.AnnData(X, cells.obs, cells.var), features, transform)


def test_entries_given_in_parts_are_summed(cells):
    whole = sparse.csr_matrix(cells.X)
    halves = sparse.csr_matrix((np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr))
    np.testing.assert_array_equal(*(fit_features(ad.AnnData(X))[0] for X in (whole, halves)))


def test_the_sample_is_the_same_when_the_first_rows_mislead(cells, monkeypatch):
    monkeypatch.setattr("gmnbio.pp.rows.BLOCK_VALUES", 3000)
    monkeypatch.setattr("gmnbio.pp.sample.SAMPLE_VALUES", 3000)
    monkeypatch.setattr("gmnbio.pp.sample.FEWEST_ROWS", 10)
    X = cells.X * ((np.arange(240) < 30)[:, None] | (np.arange(150) < 30))
    one, other = (prepare_features(ad.AnnData(rows), values="log") for rows in (X, X[::-1]))
    assert_same_bits(one, other, slice(None, None, -1))
    assert 50 < np.count_nonzero(one.views.getnnz(1)) < 120


@pytest.mark.parametrize("thinned", [False, True])
def test_a_root_of_dropouts_gets_stand_ins_and_a_sound_one_stays(thinned):
    adata, rng = simulate("line", "low", n=200, n_genes=300), np.random.default_rng(0)
    time = adata.obs["truth"].to_numpy()
    root, sound = np.argsort(time)[:2]
    counts = adata.X[root].astype(int)
    adata.X[root] = rng.binomial(counts, 0.03) if thinned else counts * (rng.random(300) < 0.15)
    features, transform, _ = prepare_features(adata)
    stand_ins, notes = mended(np.array([root]), features, transform, adata.obs_names)
    assert time[stand_ins[0]] < 0.2 and adata.obs_names[stand_ins[0]] in notes[0]
    for roots in [sound], [root, sound]:
        assert mended(np.array(roots), features, transform, adata.obs_names)[0].tolist() == roots
