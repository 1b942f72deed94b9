import hashlib
import json
import re
import shlex
import subprocess

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest

from gmnbio.report import provenance, verdict_sentence, write_index, write_report
from gmnbio.report._provenance import continued

MARKUP = "</script><script>throw 1</script>"


def write(adata, path, metrics, title="example"):
    write_report(
        adata, path, metrics=metrics, provenance=provenance(__file__, ["gmnbio", title]), title=title
    )
    return path.read_text()


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.split("<main>")[1].split("<script")[0]).split())


def test_the_page_is_the_same_from_disk_and_under_any_plot_settings(ordered, with_trends, scored, tmp_path):
    adata = with_trends(ordered(topology="branching"), ("colour", "Gmag"))
    adata.obs.loc["s7", ["gmn_flag", "gmn_pseudotime"]] = "unusable", np.nan
    adata.uns["gmn"]["transform"]["notes"] = ["3 missing values were predicted."]
    page = write(adata, tmp_path / "first.html", scored)
    assert f"ordered {verdict_sentence('ordered', 'stars')}" in words(page)
    for fact in (
        "3 missing values",
        "as usual 59",
        "no time 1",
        "gmnbio, seed 1",
        "2 of 2 columns",
        "seed=0",
    ):
        assert fact in words(page)
    adata.write_h5ad(tmp_path / "ordered.h5ad")
    with matplotlib.rc_context({"lines.linewidth": 9, "axes.grid": True}):
        stored = anndata.read_h5ad(tmp_path / "ordered.h5ad", backed="r")
        assert write(stored, tmp_path / "second.html", json.loads(json.dumps(scored))) == page


@pytest.mark.parametrize(
    ("given", "ending"),
    [
        ({}, "."),
        ({"root": "min:truth"}, ", except to set the root."),
        ({"root": "s1", "batch_key": "truth"}, ", except to set the batch."),
    ],
)
def test_the_page_says_if_the_truth_reached_the_fit(ordered, scored, tmp_path, given, ending):
    adata = ordered()
    adata.uns["gmn"]["params"] |= given
    assert f"never saw for these stars{ending}" in words(write(adata, tmp_path / "report.html", scored))


def test_the_columns_of_an_embedding_are_no_genes(ordered, with_trends, scored, tmp_path):
    adata = with_trends(ordered("cells", names=("x1", "x2")), ("x1", "x2"))
    assert "2 of 2 columns change" in words(write(adata, tmp_path / "report.html", scored))
    adata.uns["gmn"]["transform"]["use_rep"] = adata.uns["gmn"]["params"]["use_rep"] = "X_gmn"
    assert "2 of 2 genes change" in words(write(adata, tmp_path / "report.html", scored))


def test_heatmaps_stand_in_the_order_of_lineages_and_those_left_out_are_named(
    ordered, with_trends, scored, tmp_path
):
    adata = with_trends(ordered(), ["colour"])
    strongest_first, trends = list("415263"), adata.uns["gmn_trends"]
    adata.obsm["gmn_branch_probabilities"] = pd.DataFrame(1 / 6, adata.obs_names, sorted(strongest_first))
    trends["table"] = pd.concat(
        [trends["table"].assign(branch=name) for name in strongest_first], ignore_index=True
    )
    trends["curves"] = trends["curves"].repeat(6, 0)
    text = words(write(adata, tmp_path / "report.html", scored))
    assert re.findall(r"change most in lineage (\d)", text) == list("1245")
    assert "also has those of 3, 6." in text and "1 of 1 columns changes" in text


@pytest.mark.parametrize("seed", range(20))
def test_a_printed_command_means_the_same_to_a_shell(seed):
    rng = np.random.default_rng(seed)
    letters = list("ab/ '\"\\$-") if seed % 2 else list("abcdefg/")
    given = ["".join(rng.choice(letters, rng.integers(1, 130))) for _ in range(6)]
    lines = continued(shlex.join(["printf", "%s|", *given])).splitlines()
    assert max(map(len, lines)) <= 90
    # A PDF's reader drops the spaces at the ends of each line.
    copied = "\n".join(line.strip() for line in lines)
    assert subprocess.check_output(["sh", "-c", copied], text=True).split("|")[:-1] == given


def test_the_index_shows_results_failures_and_transfer(scored, tmp_path):
    runs = [("a", "gmn", 0.5), ("a", "gmn", 0.7), ("b", "gmn", None), (None, "nearest", 0.25)]
    transfer = [{"trained_on": on, "applied_to": "b", "method": by, "kendall": tau} for on, by, tau in runs]
    entries = [
        {"name": MARKUP, "report": "a b#c:d/report.html", "metrics": scored},
        {"name": "broken", "error": f"No column {MARKUP}."},
        {"name": "walkers", "transfer": transfer},
    ]
    write_index(entries, tmp_path / "index.html")
    page = (tmp_path / "index.html").read_text()
    assert "<script" not in page
    assert 'href="a%20b%23c%3Ad/report.html"' in page
    assert "1 of 2 datasets failed. broken : No column" in words(page)
    assert f"{scored['scores']['gmn']['misordered']['value']:.1f}%" in words(page)
    assert "gmn a 0.60 ± 0.14 gmn b \N{EN DASH} nearest not trained 0.25" in words(page)


def test_provenance_hashes_files_and_folders(tmp_path):
    (tmp_path / "a.png").write_bytes(b"one")
    digest = hashlib.sha256(b"one").hexdigest()
    found = provenance(tmp_path / "a.png", ["gmnbio", "order", "a b;c"])
    assert (found["sha256"], found["command"]) == (digest, "gmnbio order 'a b;c'")
    (tmp_path / ".thumbnails").mkdir()
    for hidden in (".DS_Store", ".thumbnails/a.png"):
        (tmp_path / hidden).write_bytes(b"stray")
    assert provenance(tmp_path, "")["sha256"] == hashlib.sha256(f"{digest}  a.png\n".encode()).hexdigest()
