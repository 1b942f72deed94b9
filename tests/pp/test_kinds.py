"""The same measurements, saved in the ways that people save them, give the same features."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import gmnbio as gb
from benchmarks.simulate import simulate
from gmnbio.pp._droplets import empty_below
from gmnbio.pp.features import fit_features
from gmnbio.pp.levels import Levels


def fitted(X, names=None, kind="cells", **settings):
    adata = ad.AnnData(X, uns={"gmn_input": {"kind": kind}})
    if names is not None:
        adata.var_names = names
    return fit_features(adata, **settings)


def likeness(one, other):
    return np.corrcoef(pdist(one[:, :5]), pdist(other[:, :5]))[0, 1]


@pytest.fixture(scope="module")
def counts():
    return simulate("line", "low", n=200, n_genes=150).X


@pytest.fixture(scope="module")
def logs():
    """Logged amounts of 60 things, of which a third follow time."""
    rng = np.random.default_rng(0)
    pulses = np.exp(-((rng.random((200, 1)) - rng.random(60)) ** 2) / 0.08)
    return rng.normal(0, 2.5, 60) + 3 * pulses * (np.arange(60) < 20) + rng.normal(0, 0.7, (200, 60))


def test_corrected_counts_and_gaps_for_zeros(counts):
    expected = fitted(counts)[0]
    ambient = 0.05 * np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    for saved in counts - ambient, np.maximum(counts - ambient, 0), counts / counts.sum(1, keepdims=True):
        found, transform = fitted(saved)
        assert transform["values"] == "tpm" and likeness(found, expected) > 0.9
    np.testing.assert_allclose(fitted(np.where(counts > 0, counts, np.nan))[0], expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["cells", "table"])
@pytest.mark.parametrize("gap", [None, np.nan, 0])
def test_protein_intensities(logs, kind, gap):
    linear = 2 ** (22 + logs)
    found, transform = fitted(linear if gap is None else np.where(logs < -3, gap, linear), kind=kind)
    assert transform["values"] == "intensity" and likeness(found, fitted(logs)[0]) > 0.9


@pytest.mark.parametrize("kind", ["cells", "table"])
@pytest.mark.parametrize("whole", [False, True])
def test_linear_cytometry(logs, kind, whole):
    scaled = 1.5 + logs[:, :12] - logs[:, :12].mean(0)
    linear = 150 * np.sinh(scaled)
    found, transform = fitted(linear.round() if whole else linear, kind=kind)
    assert transform["values"] == "intensity" and likeness(found, fitted(scaled)[0]) > 0.95


@pytest.mark.parametrize("failed", [28, 40, 999, np.nan, 0, -1])
def test_thresholds_with_any_mark_of_failure_come_back_as_expression(logs, failed):
    cycles = 25 - logs
    adata = ad.AnnData(np.where(cycles < 28, cycles, failed))
    transform = fit_features(adata)[1]
    levels, expression = Levels(adata, transform).read(), np.maximum(28 - cycles, 0)
    assert transform["values"] == "qpcr"
    assert np.array_equal(levels.argmax(0), expression.argmax(0)) and not levels[cycles >= 28].any()


@pytest.mark.parametrize("gap", [np.nan, 0])
def test_logged_intensities_with_gaps_are_no_thresholds(logs, gap):
    assert fitted(np.where(logs > -3, 22 + logs, gap))[1]["values"] == "log"


def test_reference_genes_tell_normalised_thresholds_from_expression(logs):
    expression = np.c_[logs, logs[:, -2:] - logs[:, -2:].mean(0) + 9]
    names = [f"gene{letter}{other}" for letter in "abcdef" for other in "abcdefghij"] + ["Actb", "Gapdh"]
    assert [fitted(X, names)[1]["values"] for X in (9 - expression, expression)] == ["qpcr", "log"]


def panel(logs, names):
    """Amounts whose logarithms scatter the more, the fewer molecules there are."""
    molecules = (
        np.random.default_rng(0).gamma(2 ** (2 + logs / 2)) + np.linspace(0.01, 0.02, len(logs))[:, None]
    )
    return np.log2(molecules)[:, : len(names)] * 2


@pytest.mark.parametrize("n_genes", [6, 24, 60])
@pytest.mark.parametrize("kind", ["cells", "table"])
def test_thresholds_without_a_failure_or_a_reference_are_told_by_their_scatter(logs, kind, n_genes):
    names = [f"Sox{number}" for number in range(n_genes)]
    amounts = panel(logs, names)
    for X, said in (28 - amounts, "Lower values were read as more"), (20 + amounts, "Higher values were"):
        adata = ad.AnnData(X, var=pd.DataFrame(index=names), uns={"gmn_input": {"kind": kind}})
        transform = fit_features(adata)[1]
        assert np.array_equal(Levels(adata, transform).read().argmax(0), amounts.argmax(0))
        assert any(note.startswith(said) for note in transform["notes"])


def test_arrays_within_a_few_doublings_are_no_thresholds(logs):
    names = [f"Sox{number}" for number in range(60)]
    assert fitted(18 - panel(logs, names) / 3, names)[1]["values"] == "log"


@pytest.mark.parametrize("n_samples", [18, 50])
def test_log_ratios_of_more_genes_than_samples_are_no_embedding(logs, n_samples):
    ratios = logs[:n_samples] - logs[:n_samples].mean(0)
    assert fitted(ratios, [f"YAL{number}{'CW'[number % 2]}" for number in range(60)])[1]["values"] == "log"


def test_values_that_could_be_read_either_way_say_so(logs):
    names = [f"{family}{number}" for family in ("Sox", "Klf") for number in range(30)]

    def doubts(X, names=names, **settings):
        return [note for note in fitted(X, names, **settings)[1]["notes"] if "were read as" in note]

    assert "no failed reaction or reference gene" in doubts(-logs)[0]
    assert not doubts(-logs, values="log") and not doubts(np.maximum(logs, 0))
    assert fitted(-logs, [f"{name}_dCt" for name in names])[1]["values"] == "qpcr"
    # Magnitudes have the same range, and the faint ones scatter most.
    assert (
        fitted(28 - panel(logs, names), [f"mag_{one}{other}" for one in "abcdef" for other in "abcdefghij"])[
            1
        ]["values"]
        != "qpcr"
    )


@pytest.mark.parametrize("kind", ["cells", "table"])
@pytest.mark.parametrize(
    ("stem", "make"),
    [
        ("V", lambda X: X[X[:, 0] > np.quantile(X[:, 0], 0.3)] * 30),
        ("V", lambda X: X + 100),
        ("x", lambda X: (X - X.min(0)) / np.ptp(X)),
        ("PC_", lambda X: X[:, :3] + 5),
        ("UMAP", lambda X: X[:, :2] + 5),
    ],
)
def test_components_that_are_not_centred(counts, kind, stem, make):
    saved = make(fitted(counts)[0][:, :20])
    found, transform = fitted(saved, [f"{stem}{number + 1}" for number in range(saved.shape[1])], kind)
    assert transform["values"] == "embedding"
    assert np.corrcoef(pdist(found), pdist(saved))[0, 1] > 0.9999


def test_unlike_quantities_stay_a_catalog_however_many():
    rng = np.random.default_rng(0)
    sizes, moments = rng.lognormal(np.linspace(-4, 8, 220), 0.3, (200, 220)), rng.normal(0, 5, (200, 30))
    assert fitted(np.c_[sizes, moments], kind="table")[1]["values"] == "catalog"


def test_depth_comes_from_all_genes_but_not_from_antibody_tags(counts):
    tags = np.random.default_rng(0).poisson(np.random.default_rng(1).lognormal(4, 1, (200, 9)))
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * 150 + ["Antibody Capture"] * 9}).rename(str)
    adata, totals = ad.AnnData(np.c_[counts, tags], var=var), counts.sum(1, keepdims=True)
    np.testing.assert_allclose(fit_features(adata)[0], fitted(counts)[0], atol=1e-3)
    transform = fit_features(adata, features=["3", "4", "5"])[1]
    expected = np.log1p(counts / totals * np.median(totals))[:, 3:6]
    assert transform["values"] == "counts"
    np.testing.assert_allclose(Levels(adata, transform).read(columns=[3, 4, 5]), expected, rtol=1e-5)


@pytest.mark.parametrize("n_empty", [10, 3000])
def test_empty_droplets_do_not_shape_the_fit(counts, n_empty, monkeypatch):
    monkeypatch.setattr("gmnbio.pp.sample.SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    depths = np.where(rng.random(n_empty) < 0.5, 1, rng.lognormal(3, 0.4, n_empty))
    empty = rng.poisson(np.outer(depths, counts.sum(0) / counts.sum()))
    raw = ad.AnnData(sparse.csr_matrix(np.vstack([counts, empty]), dtype=np.float32))
    found, transform = fit_features(raw)
    np.testing.assert_allclose(found[:200], fitted(counts)[0], atol=1e-2)
    assert np.isnan(found[200:]).all() and "empty droplets" in " ".join(transform["notes"])
    assert np.isnan(gb.tl.marker_levels(raw, "0", {})[200:]).all()


@pytest.mark.parametrize("seed", range(20))
def test_shallow_cells_are_not_taken_for_empty_droplets(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([30, 300, 5000]))
    one_kind = rng.lognormal(rng.uniform(3, 9), rng.uniform(0.2, 0.9), n)
    two_depths = np.r_[rng.lognormal(7, 0.3, n), rng.lognormal(10, 0.3, n)]
    assert np.mean(one_kind <= empty_below(one_kind.round())) < 0.04 and not empty_below(two_depths.round())


@pytest.mark.parametrize("fill", [-999, -9999, 1e20, 9.96921e36, -(2**31), np.inf])
def test_fill_values_are_missing_in_any_kind(counts, fill):
    gaps = np.random.default_rng(0).random(counts.shape) < 0.01
    for X in counts, np.log1p(counts):
        np.testing.assert_array_equal(*(fitted(np.where(gaps, mark, X))[0] for mark in (fill, np.nan)))


def test_a_few_markers_of_cells_are_no_catalog_but_a_bare_array_is(logs):
    few = logs[:, :5] - logs[:, :5].mean(0)
    for values, X in {"qpcr": np.where(few > -1, 25 - few, 40), "intensity": 150 * np.sinh(2 + few)}.items():
        assert fitted(X)[1]["values"] == values
        assert fit_features(ad.AnnData(X))[1]["values"] == "catalog"


def test_the_levels_of_raw_have_the_genes_that_x_has_lost():
    counts = np.random.default_rng(0).poisson(3.0, (80, 60)).astype(np.float32)
    adata = ad.AnnData(counts)
    adata.raw = adata
    adata = adata[:, :45].copy()
    totals = counts.sum(1, keepdims=True)
    for transform in {}, {"use_rep": "raw"}:
        levels = Levels(adata, transform, "raw")
        np.testing.assert_allclose(levels.read(), np.log1p(counts / totals * np.median(totals)), rtol=1e-5)
        assert levels.same_as_fit == bool(transform)
