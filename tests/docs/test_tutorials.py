import re
import shlex
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from click.testing import CliRunner

from gmnbio.cli import gmnbio

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def follow(name, ordered):
    """Run a tutorial's blocks in turn, check the topology that it promises, and return the ordered rows."""
    text, variables = (TUTORIALS / f"{name}.md").read_text(), {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(code, variables)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line)
            result = CliRunner().invoke(gmnbio, words, catch_exceptions=False)
            assert (program, result.exit_code) == ("gmnbio", 0), result.output
    for picture in re.findall(r"!\[.*\]\((.*)\)", text):
        assert Path(picture).is_file() and (TUTORIALS / picture).is_file()
    adata = anndata.read_h5ad(ordered)
    assert f"a `{adata.uns['gmn']['topology']}` topology" in text
    assert adata.uns["gmn"]["verdict"] == "ordered" or "is `ordered`" not in text
    return adata.obs


def agreement(table, truth):
    return table["gmn_pseudotime"].corr(truth, method="spearman")


@pytest.mark.slow
def test_cells():
    cells = follow("cells", "cells.h5ad")
    assert agreement(cells, cells["age"]) > 0.9
    later = pd.read_csv("later.tsv", sep="\t", index_col="id").add_prefix("later_", axis=0)
    assert agreement(later, pd.read_csv("cells.csv", index_col=0)["age"]) > 0.9


def test_stars():
    stars = follow("stars", "stars.h5ad")
    assert agreement(stars, stars["mass"]) > 0.9
    assert list(pd.read_csv("placed.csv")["gmn_flag"]) == ["ok", "ok", "unfamiliar"]


def test_images():
    nuclei = follow("images", "nuclei.h5ad")
    assert agreement(nuclei, nuclei["minutes"]) > 0.9
    more = pd.read_csv("more.csv", index_col="id")
    assert agreement(more, pd.read_csv("more_nuclei.csv", index_col="file")["minutes"]) > 0.9
