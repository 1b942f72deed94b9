"""Files as archives and authors saved them."""

import pytest

import gmnbio as gb

ORIGINALS = {
    "guo2010Data.txt": ({}, (438, 48), "1C 1", "Stage"),
    "cellmix1.count.csv.gz": ({"metadata": "cellmix1.metadata.csv.gz"}, (266, 11798), "L19", "H2228"),
    "gaia_dr2_nearby.csv": ({}, (6690, 7), "6790995477169966848", "parallax_error"),
    "gaia_dr3_sample.fits": ({"recipe": "cmd"}, (1000, 2), None, "ruwe"),
    "solar_twins_mrt.txt": ({}, (79, 21), "HIP10175", "u_[CI/H]"),
    "vizier_ogle_cepheids.tsv": ({}, (204, 5), "0", "Cepheid"),
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_an_original_reads_and_writes(reference_data, tmp_path, monkeypatch, name):
    settings, shape, first_id, annotation = ORIGINALS[name]
    monkeypatch.chdir(reference_data / "raw")
    adata = gb.read(name, **settings)
    assert adata.shape == shape and annotation in adata.obs
    assert adata.obs_names[0] == (first_id or str(adata.obs["source_id"].iloc[0]))
    for ending in ".h5ad", ".fits":
        gb.io.write(adata, tmp_path / f"out{ending}")
    assert gb.read(tmp_path / "out.h5ad").obs_names.equals(adata.obs_names)


def test_the_full_gaia_table_needs_a_choice(reference_data):
    with pytest.raises(gb.InputError, match="152 columns"):
        gb.read(reference_data / "raw" / "gaia_dr3_sample.fits")
