import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import gmnbio as gb

NAME = "a b;c"
BROKEN = {"name": "<b>$(touch ran)", "path": "absent {file}.csv"}
RESULTS = ["ordered.h5ad", "order.tsv", "metrics.json", "model.h5", "report.html"]


@pytest.fixture(scope="module")
def ran(make_folder):
    folder = make_folder({"name": NAME}, BROKEN, seeds=[0])
    return folder, folder.run("--cores", "2", succeeds=False)


@pytest.fixture
def finished(ran, make_folder):
    """A copy of the run, without its broken dataset."""
    folder = make_folder()
    shutil.copytree(ran[0].path, folder.path, dirs_exist_ok=True)
    folder.list({"name": NAME})
    return folder


def test_a_failing_dataset_is_named_and_stops_no_other(ran):
    folder, printed = ran
    assert all((folder / f"results/{NAME}/{file}").is_file() for file in RESULTS)
    assert f"Error: {BROKEN['name']}: {BROKEN['path']} does not exist" in printed
    index = (folder / "results/index.html").read_text()
    assert NAME in index
    assert "&lt;b&gt;$(touch ran)" in index
    assert not (folder / "ran").exists()


@pytest.mark.slow
def test_a_marker_reaches_the_training_that_sees_no_matrix(make_folder):
    folder = make_folder({"name": "arc", "root": "min:v", "method": "nearest"}, seeds=[0])
    folder.run("--cores", "1", "--until", "train")
    adata = gb.read(folder / "arc.csv", annotations=["age"])
    gb.tl.pseudotime(adata, root=adata.to_df()["v"].nsmallest(3).index, method="nearest")
    (run,) = (folder / "results/arc/runs").glob("*.h5ad")
    np.testing.assert_allclose(anndata.read_h5ad(run).obs["gmn_pseudotime"], adata.obs["gmn_pseudotime"])


def test_the_workflow_gives_pythons_order(ran):
    folder = ran[0]
    adata = gb.read(folder / "arc.csv", annotations=["age"])
    gb.tl.pseudotime(adata, root="s0")
    ordered = anndata.read_h5ad(folder / f"results/{NAME}/ordered.h5ad")
    np.testing.assert_allclose(ordered.obs["gmn_pseudotime"], adata.obs["gmn_pseudotime"], atol=1e-6)
    np.testing.assert_array_equal(ordered.X, adata.X)
    assert ordered.uns["gmn"]["params"] == adata.uns["gmn"]["params"]
    scores = json.loads((folder / f"results/{NAME}/metrics.json").read_text())["scores"]
    expected = gb.metrics.misordered(adata.obs["age"], ordered.obs["gmn_pseudotime"])
    assert scores["gmn"]["misordered"]["value"] == pytest.approx(expected)


SCORING = {"evaluate", "report", "index", "default"}


@pytest.mark.parametrize(
    ("config", "rules"),
    [
        ({"device": "cpu", "cluster": {"partition": "long", "gpu_request": "gres"}}, {"index", "default"}),
        ({"per_dataset": {NAME: {"root": "s1"}}}, {"train", "order", *SCORING}),
        pytest.param({"per_dataset": {NAME: {"period": 2}}}, SCORING, marks=pytest.mark.slow),
        pytest.param({"per_dataset": {NAME: {"truth": "w"}}}, {"order", *SCORING}, marks=pytest.mark.slow),
        pytest.param({"seeds": [0, 1]}, {"train", *SCORING}, marks=pytest.mark.slow),
        pytest.param(
            {"defaults": {"values": "log"}}, {"prepare", "train", "order", *SCORING}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_changed_setting_reruns_only_what_depends_on_it(finished, config, rules):
    finished.configure(**config)
    assert finished.pending() == rules


@pytest.mark.slow
def test_a_changed_image_reruns_its_dataset(make_folder):
    folder = make_folder()
    target = "results/images/prepared/main.h5ad"
    folder.run("--cores", "1", target)
    assert folder.pending(target) == set()
    first, second, *_ = (folder / "data/cockatoo_frames").iterdir()
    first.write_bytes(second.read_bytes())
    assert folder.pending(target) == {"prepare"}


@pytest.mark.slow
def test_a_second_run_in_the_same_folder_is_refused(finished):
    with FileLock(finished / ".snakemake/run.lock"):
        assert "already running" in finished.run("--cores", "1", succeeds=False)


@pytest.mark.slow
def test_sweeps_transfer_and_snakemakes_report(make_folder):
    folder = make_folder(
        {"name": "=1+1"},
        {"name": "other", "path": "other.csv"},
        per_dataset={
            "other": {"sweep": {"method": ["nearest"]}, "derived": {"x": "u - v"}, "cuts": ["u > -0.3"]}
        },
        transfer={"arcs": ["=1+1", "other"]},
    )
    folder.write_arc("other.csv", n=250, seed=1)
    folder.run("--cores", "2")

    runs = json.loads((folder / "results/other/metrics.json").read_text())["runs"]
    assert set(runs) == {"seed 1", "method nearest, seed 0", "method nearest, seed 1"}
    assert all(run in (folder / "results/other/report.html").read_text() for run in runs)
    assert "excluded" in set(pd.read_table(folder / "results/other/order.tsv")["gmn_flag"])

    table = pd.read_table(folder / "results/arcs.transfer.tsv").set_index(["trained_on", "applied_to"])
    other, taus = gb.read(folder / "results/other/ordered.h5ad"), []
    for seed in (0, 1):
        model = gb.io.read_model(folder / f"results/=1+1/runs/seed-{seed}.h5ad")
        gb.tl.apply(other, fitted=model, refit_order=True, root="s0")
        taus.append(gb.metrics.kendall(other.obs["age"], other.obs["gmn_pseudotime"]))
    assert len(table) == 4
    assert table.loc[("'=1+1", "other"), "kendall_mean"] == pytest.approx(np.mean(taus), abs=1e-4)
    assert table.loc[("'=1+1", "other"), "kendall_sd"] == pytest.approx(np.std(taus, ddof=1), abs=1e-4)

    folder.run("--report", "all.html")
    assert "arcs.transfer.tsv" in (folder / "all.html").read_text()
