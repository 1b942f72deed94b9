import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image
from scipy import sparse

import gmnbio as gb

NOT_A_FORMULA = r"$\nonsense{$"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_order_saves_a_figure_and_leaves_the_settings_alone(ordered, tmp_path):
    adata, before = ordered(), dict(matplotlib.rcParams)
    open_figures = pyplot.get_fignums()
    ax = gb.pl.order(adata, save=tmp_path / "order.pdf")
    assert pyplot.get_fignums() == open_figures
    assert (tmp_path / "order.pdf").read_bytes().startswith(b"%PDF")
    assert dict(matplotlib.rcParams) == before
    drawn = sorted(zip(ax.collections[0].get_offsets()[:, 0], ax.collections[0].get_array(), strict=True))
    assert drawn == sorted(zip(adata.X[:, 0], adata.obs["gmn_pseudotime"], strict=True))


@pytest.mark.parametrize(
    ("names", "recipe", "vertical", "inverted"),
    [
        (("BPRP", "Gmag"), None, "Gmag", (False, True)),
        (("phot_g_mean_mag", "bp_rp"), None, "phot_g_mean_mag", (False, True)),
        (("colour", "absolute"), "cmd", "absolute", (False, True)),
        (("log_L", "log_Teff"), None, "log_L", (True, False)),
        (("width", "image_size"), None, "image_size", (False, False)),
    ],
)
def test_star_diagrams_are_the_right_way_up(ordered, ax, names, recipe, vertical, inverted):
    adata = ordered(names=names)
    adata.uns["gmn_input"]["recipe"] = recipe
    gb.pl.order(adata, ax=ax)
    assert ax.get_ylabel() == vertical + " (mag)" * vertical.endswith("mag")
    assert (ax.xaxis_inverted(), ax.yaxis_inverted()) == inverted
    assert set(ax.collections[0].get_offsets()[:, 1]) == set(adata[:, vertical].X.ravel())


def test_a_saved_figure_holds_the_legend_beside_its_axes(ordered, with_trends, ax, tmp_path):
    adata = with_trends(ordered(), ("a long name of a gene", "falls", "flat"))
    gb.pl.curves(adata, ax=ax, save=tmp_path / "curves.png")
    right_edge = np.asarray(Image.open(tmp_path / "curves.png").convert("L"))[:, -15:]
    assert right_edge.min() == 255


def test_an_order_under_another_key_is_drawn_in_its_own_features(ordered, ax):
    adata = ordered("cells")
    adata.obs.columns = adata.obs.columns.str.replace("gmn", "mine")
    adata.uns["mine"], adata.obsm["X_mine"] = adata.uns.pop("gmn"), adata.obsm["X_gmn"] + 100
    gb.pl.order(adata, key="mine", ax=ax)
    assert ax.collections[0].get_offsets().min() > 90


def test_each_lineage_gets_an_arrow_from_the_shared_start(ordered, ax):
    gb.pl.branches(ordered("cells", n=400, topology="branching"), ax=ax)
    first, second = (line.get_xydata() for line in ax.lines)
    assert np.linalg.norm(first[0] - second[0]) < 0.1
    assert np.linalg.norm(first[-1] - second[-1]) > 0.6


@pytest.mark.parametrize("scatter", [0, 0.3])
def test_an_arrow_follows_a_quick_turn_of_few_samples_but_not_their_noise(ordered, ax, scatter):
    adata = ordered("cells", noise=0)
    angle = np.pi / (1 + np.exp(-25 * (adata.obs["truth"].to_numpy() - 0.5)))
    noise = np.random.default_rng(0).normal(0, scatter, (adata.n_obs, 2))
    adata.obsm["X_gmn"] = np.column_stack([np.cos(angle), np.sin(angle)]) + noise
    path = gb.pl.branches(adata, ax=ax).lines[0].get_xydata()
    assert np.abs(np.linalg.norm(path, axis=1) - 1).max() < 0.1 + 2 * scatter
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() < 1.4 * np.pi


def test_images_and_spectra_come_in_order(ordered):
    with pytest.raises(gb.InputError, match="at least 1"):
        gb.pl.strip(ordered("images", noise=0), n=0)
    strip = gb.pl.strip(ordered("images", noise=0), n=10, ax=Figure().add_subplot())
    assert np.all(np.diff([image.get_array().mean() for image in strip.images]) > 0)
    stack = gb.pl.spectra(ordered("spectra", noise=0), n=10, ax=Figure().add_subplot())
    peaks = np.array([line[line[:, 1].argmax()] for line in stack.collections[0].get_segments()])
    assert np.all(np.diff(peaks, axis=0) * [1, -1] > 0)


def test_intervals_wrap_on_a_cycle(ordered, ax):
    gb.pl.intervals(ordered(topology="cyclic"), ax=ax)
    lengths = [np.diff(bar[:, 1]) for bars in ax.collections for bar in bars.get_segments()]
    assert np.min(lengths) >= 0
    assert np.sum(lengths) == pytest.approx(60 * 0.1)


def test_stages_stand_in_the_order_of_time(ordered, ax):
    adata = ordered()
    adata.obs["stage"] = np.where(adata.obs["truth"] < 0.5, "day 2", "day 10")
    assert [label.get_text() for label in gb.pl.truth(adata, "stage", ax=ax).get_xticklabels()] == [
        "day 2",
        "day 10",
    ]


def test_the_heatmap_shows_significant_features_by_peak(ordered, with_trends, ax):
    gb.pl.trends(with_trends(ordered()), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["falls", "rises"]
    assert list(ax.images[0].get_array()[:, 0]) == [1, 0]


@pytest.mark.parametrize("draw", ["order", "trends", "curves"])
def test_names_are_never_formulas(ordered, with_trends, ax, draw):
    adata = with_trends(ordered(names=(NOT_A_FORMULA, "b")), (NOT_A_FORMULA, "_hidden", "c"))
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        getattr(gb.pl, draw)(adata, ax=ax).figure.savefig(svg, format="svg")
    assert f">{NOT_A_FORMULA}</text>" in svg.getvalue()


@pytest.mark.parametrize(
    ("draw", "options", "cause"),
    [
        ("order", {"basis": "umap"}, "no embedding"),
        ("order", {"save": "figure"}, "end its name"),
        ("order", {"save": "figure.docx"}, "end its name"),
        ("strip", {}, "not images"),
        ("trends", {}, "gb.tl.trends"),
    ],
)
def test_what_cannot_be_drawn_is_named(ordered, ax, draw, options, cause):
    with pytest.raises(gb.InputError, match=cause):
        getattr(gb.pl, draw)(ordered(), ax=ax, **options)


def test_a_sparse_matrix_is_no_basis(ordered, ax):
    adata = ordered()
    adata.obsm["X_wide"] = sparse.csr_matrix(adata.X)
    with pytest.raises(gb.InputError, match="sparse"):
        gb.pl.order(adata, basis="wide", ax=ax)


@pytest.mark.parametrize(("name", "downwards"), [("M_g", True), ("MV", True), ("Mg", False), ("Mn", False)])
def test_an_element_is_no_magnitude(ordered, ax, name, downwards):
    gb.pl.order(ordered(names=("a", name)), ax=ax)
    assert ax.yaxis_inverted() == downwards


def test_the_default_view_passes_over_a_component_of_noise(ordered, ax):
    adata = ordered()
    adata.uns["gmn_input"]["kind"] = "cells"
    time = adata.obs["gmn_pseudotime"].to_numpy()
    noise = np.random.default_rng(0).normal(0, 4, adata.n_obs)
    adata.obsm["X_gmn"] = np.c_[10 * time, noise, 3 * np.cos(6 * time)]
    gb.pl.order(adata, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("component 1", "component 3")


def test_a_dollar_sign_is_drawn_as_written_where_formulas_are_switched_off(ordered, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False}):
        gb.pl.order(ordered(names=("cost in $", "b")), save=tmp_path / "order.svg")
    assert ">cost in $</text>" in (tmp_path / "order.svg").read_text()
