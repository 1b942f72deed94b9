import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from gmnbio.cli.init import init


@pytest.mark.slow
def test_the_workflow_labels_and_learns_from_a_series(tmp_path):
    init.callback(tmp_path)
    time = np.linspace(0, 1, 40)
    arc = pd.DataFrame({"u": np.cos(3 * time), "v": np.sin(3 * time)})
    arc.to_csv(tmp_path / "known.csv", index=False)
    backwards = arc[::-1].assign(stage=["late", *[""] * 38, "early"])
    backwards.to_csv(tmp_path / "new.csv", index=False)
    row = {"name": "arc", "path": "new.csv", "method": "pointer", "series": "known.csv", "labels": "stage"}
    pd.DataFrame([row]).to_csv(tmp_path / "config/datasets.tsv", sep="\t", index=False)
    (tmp_path / "config/config.yaml").write_text("seeds: [0]\n")

    targets = ["results/arc/order.tsv", "results/arc/labels.tsv"]
    subprocess.run([sys.executable, "-m", "snakemake", *targets, "--cores", "1"], cwd=tmp_path, check=True)
    order, labels = (pd.read_table(tmp_path / target) for target in targets)
    assert np.corrcoef(order["gmn_pseudotime"], time[::-1])[0, 1] > 0.95
    assert set(labels["gmn_label"][:10]) == {"late"} and set(labels["gmn_label"][-10:]) == {"early"}
