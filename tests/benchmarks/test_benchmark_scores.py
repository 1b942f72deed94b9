import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import ablation, accuracy, datasets, peers, speed, trust

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = str(REPOSITORY / "data")


def with_truth(truth, period=None):
    return replace(next(datasets.simulated()), obs=pd.DataFrame({"truth": truth}), period=period)


def table_rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")]


def test_unreached_samples_tie_for_last_place():
    # Of six pairs, two are reversed and one is tied.
    assert with_truth([0, 1, 2, 3]).error([0, np.inf, np.nan, 1]) == pytest.approx(100 * 2.5 / 6)


def test_coverage_counts_the_intervals_that_hold_the_true_rank():
    times = np.array([0.0, 0.1, 0.9, 0.2])  # the last two are swapped
    obs = pd.DataFrame(
        {"gmn_pseudotime": times, "gmn_lower": [0, 0, 0.8, 0.1], "gmn_upper": [0, 0.2, 1, 0.9]}
    )
    assert accuracy.coverage(with_truth([1, 2, 3, 4]), obs) == 75


def test_coverage_on_a_cycle_ignores_start_and_direction():
    truth = np.arange(100) / 100
    times = (0.3 - truth) % 1
    obs = pd.DataFrame(
        {"gmn_pseudotime": times, "gmn_lower": (times - 0.03) % 1, "gmn_upper": (times + 0.03) % 1}
    )
    assert accuracy.coverage(with_truth(truth, period=1), obs) == 100
    assert accuracy.coverage(with_truth(np.random.default_rng(0).permutation(truth), period=1), obs) < 25


def test_rank_errors_forgive_order_within_a_stage():
    assert list(trust.rank_errors(with_truth([0, 0, 1, 1]), np.array([0.2, 0.4, 0.3, 0.1]))) == [0, 2, 0, 2]


def test_nearest_walks_a_spiral():
    turn = np.random.default_rng(0).permutation(np.linspace(1, 12, 200))
    times = peers.nearest(np.column_stack([turn * np.cos(turn), turn * np.sin(turn)]), turn.argmin())
    assert np.array_equal(times.argsort(), turn.argsort())


def test_baselines_match_the_reference_scores(reference_data):
    expected = pd.read_csv(reference_data / "PEERS.tsv", sep="\t", index_col="name")
    for dataset in datasets.real(reference_data, names="guo|m67|sn2005|walk_ira"):
        scores = pd.DataFrame(accuracy.score(dataset, ["pc1"]))
        assert scores["error"].mean() == pytest.approx(expected.loc[dataset.name, "pc1"], abs=0.5)


def test_earlier_results_are_merged_and_failures_listed(tmp_path, capsys, monkeypatch):
    first, second = str(tmp_path / "first.tsv"), str(tmp_path / "second.tsv")
    accuracy.main([EXAMPLES, "--sets", "real", "--names", "stars|cells", "--methods", "pc1", "-o", first])
    capsys.readouterr()
    monkeypatch.setitem(peers.FOR_LINES_AND_TREES, "dpt", lambda components, root: 1 / 0)
    methods = ["--methods", "nearest", "dpt", "--merge", first]
    accuracy.main([EXAMPLES, "--sets", "real", "--names", "stars", *methods, "-o", second])

    results = pd.read_csv(second, sep="\t")
    assert set(results["name"]) == {"praesepe_stars"}
    means = results.groupby("method")["error"].mean()
    rows = table_rows(capsys.readouterr().out)
    assert rows[0] == ["suite", "pc1", "nearest"]
    assert rows[2] == ["stars", f"{means['pc1']:.1f}", f"{means['nearest']:.1f}"]
    assert rows[-1][-2:] == ["dpt", "ZeroDivisionError('division by zero')"]


def test_memory_is_the_commands_own():
    ballast = np.ones(50_000_000)  # 0.4 GB in the parent, which a directly started child would inherit
    cost = speed.measure(sys.executable, "-c", "block = b'x' * 200_000_000")
    assert 0.2 < cost.gigabytes < 0.3 < ballast.nbytes / 1e9


def test_a_failed_command_is_reported_in_its_own_words():
    with pytest.raises(RuntimeError, match=r"(?s)status 1:.*ZeroDivisionError"):
        speed.measure(sys.executable, "-c", "1 / 0")


@pytest.mark.slow
def test_accuracy_scores_gmnbio_and_its_peers(tmp_path, capsys):
    accuracy.main([EXAMPLES, "--names", "^line", "-o", str(tmp_path / "scores.tsv")])
    results = pd.read_csv(tmp_path / "scores.tsv", sep="\t")
    assert results["failure"].isna().all()
    assert (results.query("method in ['gmnbio', 'dpt']")["error"] < 20).all()
    assert table_rows(capsys.readouterr().out)[-1][:2] == ["all", "3"]


@pytest.mark.slow
def test_trust_prints_every_part(capsys):
    trust.main([EXAMPLES, "--names", "cells", "--null-seeds", "1", "--draws", "1"])
    # The verdicts are also given by suite.
    assert capsys.readouterr().out.count("### ") == len(trust.PARTS) + 1


@pytest.mark.slow
def test_speed_runs_every_case_on_inputs_that_hold_an_order(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    cases = set(speed.CASES) - {"fates"}  # Palantir is an optional extra.
    speed.main(["--scale", "0.003", "--scratch", str(tmp_path), "--cases", *cases])
    runs, figures = (table_rows(part)[2:] for part in capsys.readouterr().out.split("### Figures"))
    assert {row[0] for row in figures} == cases
    assert all(float(row[2]) < 20 for row in runs)


@pytest.mark.slow
def test_engine_benchmark_runs_without_anndata():
    script = (
        "import sys; sys.modules.update(anndata=None, scanpy=None, pandas=None);"
        "from benchmarks.engine import main; main(['--fit', '300', '--place', '2000'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    assert float(table_rows(output)[2][-1]) > 0.8


def test_errors_stay_in_their_cells_when_methods_differ_between_suites(capsys):
    methods = {"cells": ["dpt", "pc1", "nearest"], "cycles": ["nearest", "angle"], "stars": ["dpt", "pc1"]}
    sets = [("cells", "z"), ("cycles", "y"), ("cells", "x"), ("stars", "w"), ("cycles", "v")]
    runs = [(suite, name, method) for suite, name in sets for method in methods[suite]]
    results = pd.DataFrame(runs, columns=["suite", "name", "method"]).assign(variant="", seed=0)
    accuracy.print_errors(results.assign(error=np.arange(len(runs), dtype=float)))
    rows = table_rows(capsys.readouterr().out)
    for expected in (["z", "0.0", "1.0", "2.0"], ["x", "5.0", "6.0", "7.0"], ["v", "10.0", "11.0"]):
        assert expected in rows


def test_a_design_is_scored_only_on_datasets_that_did_not_choose_it():
    scores = pd.DataFrame({"one": [0, 0, 5, 5], "other": [9, 9, 4, 4]}, index=["a", "a", "b", "c"])
    assert ablation.left_out(scores) == (9 + 9 + 5 + 5) / 4
