import json
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import gmnbio as gb
from gmnbio.project.template import RULES

RESULTS = ["ordered.h5ad", "order.tsv", "metrics.json", "model.h5", "report.html"]


def test_a_failure_is_named_at_the_end_and_in_the_index_as_plain_text(make_folder):
    folder = make_folder({"name": "<b>$(touch ran)", "path": "absent {file}.csv"}, seeds=[0])
    printed = folder.run("--cores", "1", succeeds=False)
    assert "Error: <b>$(touch ran): absent {file}.csv does not exist" in printed
    assert "&lt;b&gt;$(touch ran)" in (folder / "results/index.html").read_text()
    assert not (folder / "ran").exists()


@pytest.mark.slow
def test_a_failing_dataset_is_named_and_stops_no_other(ran):
    folder, printed = ran.folder, ran.printed
    assert all((folder / f"results/{ran.name}/{file}").is_file() for file in RESULTS)
    assert f"Error: {ran.broken['name']}: {ran.broken['path']} does not exist" in printed
    assert ran.name in (folder / "results/index.html").read_text()


@pytest.mark.slow
def test_an_id_with_an_equals_sign_can_be_the_root(make_folder):
    folder = make_folder({"name": "arc", "root": "t=0", "method": "nearest"}, seeds=[0])
    (folder / "arc.csv").write_text((folder / "arc.csv").read_text().replace(",s", ",t="))
    folder.run("--cores", "1", "results/arc/order.tsv")
    assert pd.read_table(folder / "results/arc/order.tsv", index_col="id")["gmn_rank"].idxmin() == "t=0"


@pytest.mark.slow
def test_a_job_that_dies_without_a_word_does_not_leave_an_old_result_in_the_index(ran, make_folder):
    folder = make_folder()
    shutil.copytree(ran.folder.path, folder.path, dirs_exist_ok=True)
    folder.list({"name": ran.name, "values": "log"})
    folder.stand_in("bash", "exit 137")
    assert f"Error: {ran.name}: It did not finish." in folder.run("--cores", "1", succeeds=False)
    assert "1 of 1 datasets failed" in (folder / "results/index.html").read_text()


@pytest.mark.slow
def test_a_second_run_in_the_same_folder_is_refused(make_folder):
    folder = make_folder()
    with FileLock(folder / ".snakemake/run.lock"):
        assert "already running" in folder.run("--cores", "1", succeeds=False)


def test_a_folder_with_only_its_config_and_data_is_run_by_a_snakefile_elsewhere(make_folder):
    folder = make_folder({"name": "arc"})
    shutil.rmtree(folder / "workflow")
    (folder / "Snakefile").unlink()
    assert "Finished job" in folder.run("--cores", "1", "--snakefile", str(RULES), "--until", "prepare")


def test_a_config_in_another_encoding_is_refused_in_one_line(make_folder):
    folder = make_folder()
    (folder / "config/config.yaml").write_text("seeds: [0]", "utf-16")
    line = folder.run("--dry-run", succeeds=False).splitlines()[-1]
    assert line == "Error: config/config.yaml is not UTF-8 text; save it again as UTF-8."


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
