"""An atlas held as many files is fitted on a sample from all of them, and every row is placed."""

import html

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gmnbio as gb
from benchmarks.simulate import simulate
from gmnbio.cli import gmnbio
from gmnbio.pipeline import sampling, whole

ROW = {"name": "a b", "path": "atlas [1]/*/cells.h5ad", "root": "first", "truth": "truth", "features": None}


@pytest.fixture(scope="module")
def folder(make_folder):
    """Three files of early, middle and late cells, with ids that recur and genes in other orders."""
    folder = make_folder(ROW | {"train_steps": 0}, seeds=[0], analyses=[])
    cells = simulate("line", "low", n=600, n_genes=80)
    cells.X = sparse.csr_matrix(cells.X)
    for number, rows in enumerate(np.split(cells.obs["truth"].to_numpy().argsort(), [300, 450])):
        part = cells[rows, np.random.default_rng(number).permutation(80)[: 80 - number]].copy()
        part.obs_names = ["first" if (number, row) == (0, 0) else f"barcode{row}" for row in range(len(rows))]
        if number == 2:
            part.obs["a\nnote"] = "=late"
        (folder / f"atlas [1]/day {number}").mkdir(parents=True)
        part.write_h5ad(folder / f"atlas [1]/day {number}/cells.h5ad")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "MOST_SAMPLES", 200)
        patch.chdir(folder.path)
        folder.run_here()
        yield folder


def test_the_sample_takes_its_share_of_each_file_and_the_root(folder):
    sample = anndata.read_h5ad("results/a b/ordered.h5ad")
    np.testing.assert_allclose(sample.obs["file"].value_counts().sort_index(), [100, 50, 50], atol=1)
    assert "first" in sample.obs_names and 77 <= sample.n_vars < 80


def test_one_table_holds_every_row_as_apply_places_it(folder):
    table = pd.read_table("results/a b/order.tsv")
    assert len(table) == 600 and gb.metrics.misordered(table["truth"], table["gmn_pseudotime"]) < 8
    assert sorted(table["gmn_rank"]) == list(range(600))
    assert table.sort_values("gmn_rank")["gmn_pseudotime"].is_monotonic_increasing
    late = gb.tl.apply(gb.read("atlas [1]/day 2/cells.h5ad"), fitted="results/a b/model.h5", copy=True)
    found = table[table["file"] == "day 2/cells"]
    np.testing.assert_allclose(found["gmn_pseudotime"], late.obs["gmn_pseudotime"], atol=1e-6)
    assert list(found["id"]) == list(late.obs_names) and set(found["a\nnote"]) == {"'=late"}
    assert list(pd.read_table("results/a b/files.tsv")["samples"]) == [300, 150, 150]
    assert "All 600 samples were placed" in html.unescape((folder / "results/a b/report.html").read_text())


def test_the_command_gives_the_same_table(folder):
    options = ["--root=first", "--truth=truth", "--train-steps=0", "--output=order.tsv"]
    gmnbio(["order", ROW["path"], *options], standalone_mode=False)
    assert (folder / "order.tsv").read_text() == (folder / "results/a b/order.tsv").read_text()


def test_the_file_can_be_the_batch_or_the_root(folder):
    chosen = {"batch": "file", "root": "file=day 0/cells", "method": "nearest", "train_steps": 0}
    sample = whole.order(folder / ROW["path"], chosen, [])[0]
    assert len(sample.uns["gmn"]["transform"]["batches"]["names"]) == 3
    assert sample.obs["file"][sample.obs["gmn_pseudotime"].idxmin()] == "day 0/cells"


def test_a_pattern_that_matches_nothing_is_named(folder):
    with pytest.raises(gb.InputError, match="No file matches"):
        whole.order(folder / "absent/*.h5ad", {}, [])
