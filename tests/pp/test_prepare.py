import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import zscore

import gmnbio as gb
from benchmarks.simulate import simulate
from gmnbio.pp.project import project
from gmnbio.pp.rows import blocks
from gmnbio.pp.source import source_of
from gmnbio.pp.values import judge_values


def prepared(X, **settings):
    adata = X if isinstance(X, ad.AnnData) else ad.AnnData(X)
    gb.pp.prepare(adata, **settings)
    return adata


def features(X, **settings):
    return prepared(X, **settings).obsm["X_gmn"]


def said(adata):
    return " ".join(adata.uns["gmn"]["transform"]["notes"])


def assert_same_shape(one, other):
    np.testing.assert_allclose(pdist(one) / pdist(one).mean(), pdist(other) / pdist(other).mean(), atol=1e-3)


@pytest.fixture(scope="module")
def counts():
    return simulate("line", n=200, n_genes=120).X


def smooth_counts(_):
    peaks = np.exp(-((np.linspace(0, 1, 200)[:, None] - np.linspace(0, 1, 100)) ** 2) / 0.02)
    return np.random.default_rng(0).poisson(30 * peaks + 0.3)


@pytest.mark.parametrize(
    ("values", "make"),
    [
        ("counts", lambda X: X),
        ("counts", smooth_counts),
        ("tpm", lambda X: 1e6 * X / X.sum(1, keepdims=True)),
        ("tpm", lambda X: X / X.sum(1, keepdims=True)),
        ("log", lambda X: np.log1p(X)),
        ("scaled", lambda X: zscore(np.log1p(X[:, X.std(0) > 0]))),
        ("qpcr", lambda X: np.where(X > 0, 28 - np.log2(X + 1), 999)),
        ("embedding", lambda X: features(X)),
        ("catalog", lambda X: np.log1p(X[:, :5]) * [1, 1000, 1, 1e-3, 5] + 3),
        ("spectra", lambda X: np.sin(np.outer(X.mean(1), np.linspace(0, 3, 90))) + 2),
    ],
)
def test_values_are_recognised(counts, values, make):
    assert prepared(make(counts).astype(np.float32)).uns["gmn"]["transform"]["values"] == values


def test_catalogs_are_standardised_and_logs_left_alone(counts):
    logs = np.log1p(counts[:, :30])
    assert_same_shape(features(logs, values="log"), logs)
    assert_same_shape(features(logs[:, :4] * [1, 1e3, 1e-3, 7]), zscore(logs[:, :4]))


def test_storage_and_row_order_change_nothing(counts, tmp_path, monkeypatch):
    monkeypatch.setattr("gmnbio.pp.rows.BLOCK_VALUES", 3000)
    monkeypatch.setattr("gmnbio.pp.sample.SAMPLE_ROWS", 80)
    monkeypatch.setattr("gmnbio.pp._bands.LOAD_VALUES", 2500)
    expected, shuffled = features(counts), np.random.default_rng(0).permutation(len(counts))
    np.testing.assert_array_equal(features(counts[shuffled]), expected[shuffled])
    for layout in (sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, np.asarray):
        ad.AnnData(layout(counts)).write_h5ad(tmp_path / "cells.h5ad")
        np.testing.assert_allclose(features(layout(counts)), expected, atol=1e-3)
        backed = gb.read(tmp_path / "cells.h5ad", backed=True)
        np.testing.assert_allclose(features(backed), expected, atol=1e-3)
        backed.file.close()


def test_depth_alone_leaves_no_axis():
    adata = simulate("poisson", "high", n=400, n_genes=300)
    depth = np.log(adata.X.sum(1))
    corrected, plain = (
        abs(np.corrcoef(features(adata.X, values=v)[:, 0], depth)[0, 1]) for v in ("counts", "tpm")
    )
    assert corrected < 0.3 and plain > 0.8


def test_missing_values_are_predicted_and_an_empty_row_has_no_features():
    line = np.linspace(0, 1, 100)[:, None] * [1, -3, 2] + np.random.default_rng(0).normal(0, 0.01, (100, 3))
    whole = prepared(line.copy())
    line[0, 1], line[1, :2], line[2] = np.nan, np.inf, np.nan
    found = project(ad.AnnData(line), whole.uns["gmn"]["transform"])
    np.testing.assert_allclose(found.features[:2], whole.obsm["X_gmn"][:2], atol=0.15)
    assert np.isnan(found.features[2]).all()
    assert "6 missing values" in found.notes[0]


def test_a_value_with_a_large_error_is_not_believed():
    line = np.linspace(0, 1, 200)[:, None] * [1, 1, 1] + np.random.default_rng(0).normal(0, 0.02, (200, 3))
    line[100, 0] += 1
    errors = np.full_like(line, 0.001)
    errors[100, 0] = 1
    told, untold = features(ad.AnnData(line, layers={"gmn_error": errors})), features(line)
    assert np.linalg.norm(told[100] - told[101]) < np.linalg.norm(untold[100] - untold[101]) / 4


def test_angles_wrap():
    stream = np.linspace(-20, 20, 50)[:, None] * [1, 0.5] + np.random.default_rng(0).normal(size=(50, 2))
    wrapped = ad.AnnData(
        np.c_[stream[:, 0] % 360, stream[:, 1]], var=pd.DataFrame({"period": [360, np.nan]}, ["ra", "dec"])
    )
    assert_same_shape(features(wrapped), features(stream))


def test_features_are_matched_by_name_and_missing_ones_reported(counts):
    fitted = prepared(counts)
    transform = fitted.uns["gmn"]["transform"]
    np.testing.assert_allclose(
        project(fitted[:, ::-1].copy(), transform).features, fitted.obsm["X_gmn"], atol=1e-3
    )
    fewer = project(fitted[:, 30:].copy(), transform)
    assert np.corrcoef(fewer.features[:, 0], fitted.obsm["X_gmn"][:, 0])[0, 1] > 0.9
    assert "30 of the model's features are missing" in fewer.notes[0]
    with pytest.raises(gb.InputError, match="not in the new data"):
        project(fitted[:, :5].copy(), transform)


def test_a_batch_shift_goes_and_time_stays():
    adata = simulate("batches", "low")
    batch, time = adata.obs["batch"].cat.codes.to_numpy(), adata.obs["truth"].to_numpy()

    def mixing_and_time_gap(found):
        nearest = np.argsort(np.linalg.norm(found[:, None] - found, axis=2), axis=1)[:, 1:11]
        return np.mean(batch[nearest] != batch[:, None]), np.abs(time[nearest] - time[:, None]).mean()

    before, after = (
        mixing_and_time_gap(features(adata.X)),
        mixing_and_time_gap(features(adata, batch_key="batch")),
    )
    assert before[0] < 0.1 and after[0] > 0.4
    assert after[1] < 1.1 * before[1]
    np.testing.assert_array_equal(project(adata, adata.uns["gmn"]["transform"]).features, adata.obsm["X_gmn"])


def test_batches_that_are_time_points_are_left_alone_and_named():
    adata = simulate("gaps")
    adata.obs["day"] = pd.cut(adata.obs["truth"], [-1, 0.1, 0.3, 0.6, 0.8, 2], labels=False)
    np.testing.assert_array_equal(features(adata, batch_key="day"), features(adata.X))
    assert "cannot be told apart" in said(adata)


@pytest.mark.parametrize(
    ("X", "settings", "cause"),
    [
        (np.eye(2), {}, "only 2 samples"),
        (np.ones((9, 3)), {}, "same values"),
        (np.zeros((9, 50)), {}, "same values"),
        (np.full((9, 3), np.nan), {}, "missing"),
        (-np.eye(9), {"values": "counts"}, "negative"),
        (np.eye(9), {"layer": "spliced"}, "no layer"),
        (np.eye(9), {"use_rep": "X_pca"}, "no representation"),
        (np.eye(9), {"batch_key": "donor"}, "no column"),
    ],
)
def test_bad_input_names_its_cause(X, settings, cause):
    with pytest.raises(gb.InputError, match=cause):
        prepared(X, **settings)


def as_table(X):
    return ad.AnnData(X, uns={"gmn_input": {"kind": "table"}})


@pytest.mark.parametrize(
    ("values", "make"),
    [
        ("catalog", lambda rng: as_table(rng.normal(5, 1, (400, 45)) * np.geomspace(1, 3000, 45))),
        ("catalog", lambda rng: as_table(rng.normal(size=(400, 10)) * rng.lognormal(0, 3, 10))),
        ("embedding", lambda rng: zscore(rng.normal(size=(2000, 30))) * 40 / np.arange(1, 31)),
        ("qpcr", lambda rng: np.where(rng.random((99, 96)) < 0.003, 999, rng.integers(12, 30, (99, 96)))),
        ("counts", lambda rng: np.where(rng.random((99, 20)) < 0.02, np.nan, rng.poisson(1.0, (99, 20)))),
        ("counts", lambda rng: rng.poisson(rng.lognormal(5, 1, 20), (99, 20))),
        ("spectra", lambda rng: 1e-30 * np.sin(np.outer(rng.random(60), np.linspace(0, 3, 90)))),
    ],
)
def test_lookalikes_are_told_apart(values, make):
    assert prepared(make(np.random.default_rng(0))).uns["gmn"]["transform"]["values"] == values


def test_julian_dates_and_luminosities_keep_their_digits():
    plain = np.random.default_rng(0).random((100, 3))
    assert_same_shape(features(plain * [0.3, 1e41, 1e-40] + [2460000.1, 0, 0]), features(plain))


@pytest.mark.parametrize("wild", [99.99, -999, 1e6])
def test_one_wild_value_does_not_flatten_its_column(wild):
    plain = np.random.default_rng(0).random((500, 2))
    spoilt = plain.copy()
    spoilt[0, 0] = wild
    np.testing.assert_allclose(pdist(features(spoilt)[1:]), pdist(features(plain)[1:]), rtol=0.05)


def test_masked_values_are_missing():
    masked = np.ma.masked_greater(np.random.default_rng(0).random((50, 3)), 0.95)
    np.testing.assert_allclose(features(masked), features(masked.filled(np.nan)), atol=1e-5)


def test_equal_rows_get_equal_features_wherever_they_stand():
    tpm = np.random.default_rng(0).lognormal(2, 2, (67, 999)).astype(np.float32)
    found = features(np.vstack([tpm, tpm[::-1]]))
    np.testing.assert_array_equal(found[:67], found[:66:-1])


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_new_data_with_repeated_names_or_on_another_scale(counts):
    names = [f"g{column // 2}" for column in range(counts.shape[1])]
    fitted = prepared(ad.AnnData(var=pd.DataFrame(index=names), layers={"counts": counts}), layer="counts")
    wider = ad.AnnData(np.c_[counts, counts[:, 0]], var=pd.DataFrame(index=[*names, "extra"]))
    transform = fitted.uns["gmn"]["transform"]
    np.testing.assert_allclose(project(wider, transform).features, fitted.obsm["X_gmn"], atol=1e-4)
    wider.X = np.log1p(wider.X)
    with pytest.raises(gb.InputError, match="look logged"):
        project(wider, transform)


@pytest.mark.parametrize("n_rows", [20, 400])
@pytest.mark.parametrize("rate", [0.002, 0.02, 0.2])
def test_very_sparse_values_do_not_pass_for_centred_ones(n_rows, rate):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rate * rng.lognormal(size=2000), (n_rows, 2000)).astype(float)
    tpm = 1e4 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    for source in "cells", "table":
        judged = [
            judge_values(values, pd.RangeIndex(2000), source).values
            for values in (counts, tpm, np.log1p(tpm), np.log1p(counts))
        ]
        assert judged == ["counts", "tpm", "log", "log"]


def test_a_matrix_stored_by_columns_is_never_loaded_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("gmnbio.pp._bands.LOAD_VALUES", 200_000)
    monkeypatch.setattr("gmnbio.pp.rows.BLOCK_VALUES", 100_000)
    matrix = np.random.default_rng(0).integers(9, size=(4000, 1000)).astype(np.float32)
    matrix[:, :40] = matrix[:, -40:] = matrix[700:1100] = 0
    ad.AnnData(sparse.csc_matrix(matrix)).write_h5ad(tmp_path / "cells.h5ad")
    backed = gb.read(tmp_path / "cells.h5ad", backed=True)
    tracemalloc.start()
    source = source_of(backed, None, None)
    for rows, block in blocks(source.matrix, "Checking"):
        assert np.array_equal(block.toarray(), matrix[rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * np.count_nonzero(matrix)
    some = np.array([0, 3, 800, 1999])
    np.testing.assert_array_equal(source.matrix[some].toarray(), matrix[some])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_samples_without_a_batch_form_one(dtype):
    adata = ad.AnnData(np.random.default_rng(0).random((12, 3)))
    adata.obs["batch"] = pd.Series(["a", "b", None] * 4, adata.obs_names, dtype)
    batches = prepared(adata, batch_key="batch").uns["gmn"]["transform"]["batches"]
    assert list(batches["names"]) == ["a", "b", "nan"]


def panel(slopes, level_spread):
    """Logged values of 60 genes that follow time, with an overall level of each sample's own."""
    rng = np.random.default_rng(0)
    time, level = rng.random(200), rng.normal(0, level_spread, 200)
    return 8 + np.outer(time, slopes) + level[:, None] + rng.normal(0, 0.2, (200, 60)), time


def test_a_samples_overall_level_does_not_hide_what_its_genes_do():
    X, time = panel(np.resize([1, -1], 60), level_spread=1)
    assert abs(np.corrcoef(features(X)[:, 0], time)[0, 1]) > 0.95


def test_the_overall_level_is_kept_where_nothing_else_changes():
    X, time = panel(np.ones(60), level_spread=0)
    assert abs(np.corrcoef(features(X)[:, 0], time)[0, 1]) > 0.95
