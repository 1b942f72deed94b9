import resource
import shutil
import tracemalloc
from contextlib import contextmanager

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from scipy import sparse

import gmnbio as gb


@pytest.fixture
def source(tmp_path):
    """An .h5ad with every part, whose matrices take 4 MB each."""
    matrix = np.random.default_rng(0).poisson(1, (1000, 1000)).astype("float32")
    obs = pd.DataFrame({"well": "A", "day": pd.Categorical(["b", "a"] * 500, ["b", "a"], ordered=True)})
    adata = anndata.AnnData(sparse.csr_matrix(matrix), obs.rename(str), uns={"lab": {"year": 2020}})
    adata.layers = {"dense": matrix, "sparse": sparse.csc_matrix(matrix)}
    adata.obsm["X_pca"], adata.obsp["graph"], adata.raw = matrix[:, :2], adata.X, adata
    adata.write_h5ad(tmp_path / "in.h5ad", convert_strings_to_categoricals=False)
    return tmp_path / "in.h5ad"


def datasets(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


@pytest.mark.parametrize(("backed", "target"), [(False, "out.h5ad"), (True, "out.h5ad"), (True, "in.h5ad")])
def test_the_users_data_come_out_unchanged_beside_new_keys(source, backed, target):
    before = datasets(source)
    adata = gb.read(source, backed=backed)
    adata.obs["gmn_rank"], adata.obsp["new"] = np.arange(1000), sparse.identity(1000, format="csr")
    gb.io.write(adata, source.with_name(target))
    after = datasets(source.with_name(target))
    for name, values in before.items():
        np.testing.assert_array_equal(after[name], values, err_msg=name)
    written = anndata.read_h5ad(source.with_name(target))
    pd.testing.assert_frame_equal(written.obs, adata.obs)
    assert set(written.obsp) == {"graph", "new"} and written.raw.shape == (1000, 1000)


def test_a_backed_file_may_be_copied_ahead_of_its_results(source):
    adata = gb.read(source, backed=True)
    with gb.io.atomic(source.with_name("out.h5ad")) as partial:
        shutil.copyfile(source, partial)
        adata.obs["gmn_rank"] = np.arange(1000)
        gb.io.write(adata, partial, copied=True)
    written = anndata.read_h5ad(source.with_name("out.h5ad"))
    assert "gmn_rank" in written.obs and written.X.sum() == adata.X[:].sum()


def test_a_backed_file_is_read_and_written_without_loading_a_matrix(source):
    gb.io.write(gb.read(source, backed=True), source.with_name("warm.h5ad"))
    tracemalloc.start()
    adata = gb.read(source, backed=True)
    gb.io.write(adata, source.with_name("out.h5ad"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    np.testing.assert_array_equal(adata.layers["dense"][:2], adata.raw.X[:2].toarray())
    gb.io.write(adata[10:20], source.with_name("part.h5ad"))
    assert anndata.read_h5ad(source.with_name("part.h5ad")).layers["sparse"].shape == (10, 1000)


@pytest.mark.filterwarnings("error:Forward slashes")
def test_awkward_annotations_can_be_stored(tmp_path):
    obs = pd.DataFrame({"[Fe/H]": [0.1, 0.2], "C": [1, 2], "C/N": [3, 4], "gaps": ["a", None], "none": None})
    obs["date"] = pd.to_datetime(["2024-01-31", None])
    gb.io.write(anndata.AnnData(obs=obs.rename(str)), tmp_path / "out.h5ad")
    stored = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert list(stored.iloc[0, :4]) == [0.1, 1, 3, "a"] and stored["date"]["0"] == "2024-01-31"
    assert stored.columns[0] == "[Fe/H]" and stored.iloc[1, 3:].isna().all()


@pytest.mark.parametrize("backed", [False, True])
def test_a_file_with_the_nullable_strings_of_pandas_3_can_be_written_again(tmp_path, backed):
    obs = pd.DataFrame({"note": ["x", None]}, pd.Index(["a", "b"], dtype="string"), dtype="string")
    with (
        h5py.File(tmp_path / "in.h5ad", "w") as file,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        anndata.io.write_elem(file, "/", anndata.AnnData(np.eye(2)))
        anndata.io.write_elem(file, "obs", obs)
    gb.io.write(gb.read(tmp_path / "in.h5ad", backed=backed), tmp_path / "out.h5ad")
    pd.testing.assert_frame_equal(anndata.read_h5ad(tmp_path / "out.h5ad").obs, obs)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_genes_that_are_also_a_column_can_be_written(tmp_path):
    var = pd.DataFrame({"symbol": ["TBCE", "TBCE"]}).set_index("symbol", drop=False)
    anndata.AnnData(np.eye(2), var=var).write_h5ad(
        tmp_path / "in.h5ad", convert_strings_to_categoricals=False
    )
    gb.io.write(gb.read(tmp_path / "in.h5ad"), tmp_path / "out.h5ad")
    assert anndata.read_h5ad(tmp_path / "out.h5ad").var["symbol"].to_dict() == {
        "TBCE": "TBCE",
        "TBCE-1": "TBCE",
    }


def test_types_that_anndata_lacks_are_converted_or_named(tmp_path):
    adata = anndata.AnnData(np.eye(2))
    adata.obs["mass"], adata.obs["bin"] = pd.array([1.5, None], "Float64"), pd.cut([1, 3], [0, 2, 4])
    gb.io.write(adata, tmp_path / "out.h5ad")
    stored = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert list(stored.iloc[0]) == [1.5, "(0, 2]"] and np.isnan(stored["mass"]["1"])
    assert adata.obs["mass"].dtype == "Float64"
    adata.uns["origin"] = tmp_path
    with pytest.raises(gb.InputError, match="origin"):
        gb.io.write(adata, tmp_path / "out.h5ad")


def test_a_layer_on_disk_may_take_the_place_of_another(source):
    adata = gb.read(source, backed=True)
    adata.layers["sparse"] = adata.obsp["graph"]
    gb.io.write(adata, source.with_name("out.h5ad"))
    assert anndata.read_h5ad(source.with_name("out.h5ad")).layers["sparse"].format == "csr"


@pytest.mark.parametrize("ending", [".fits", ".ecsv"])
def test_small_integers_and_flags_with_gaps_keep_their_values(tmp_path, ending):
    obs = pd.DataFrame({"code": np.int8([-1, 5, 0]), "ok": pd.array([True, None, False], "boolean")})
    gb.io.write(anndata.AnnData(obs=obs.rename(str)), tmp_path / f"out{ending}")
    out = Table.read(tmp_path / f"out{ending}").to_pandas()
    assert list(out["code"]) == [-1, 5, 0]
    assert out["ok"].dropna().to_dict() == {0: True, 2: False}


@pytest.mark.parametrize("ending", [".fits", ".ecsv"])
def test_results_for_astronomers_keep_ids_units_and_gaps(tmp_path, stars, ending):
    table = Table.from_pandas(
        stars, units={"parallax": units.mas, "parallax_error": units.mas, "bp_rp": units.dex}
    )
    table.write(tmp_path / "in.ecsv")
    adata = gb.read(tmp_path / "in.ecsv")
    adata.obs["gmn_pseudotime"] = [np.nan, *np.linspace(0, 1, 39)]
    adata.obs["gmn_rank"] = pd.array([None, *range(39)], "Int64")
    adata.obs["kind"] = pd.Categorical([None, "λ"] * 20)
    gb.io.write(adata, tmp_path / f"out{ending}")
    out = Table.read(
        tmp_path / f"out{ending}", **({"unit_parse_strict": "silent"} if ending == ".fits" else {})
    )
    assert list(out["source_id"]) == list(stars["source_id"]) == [int(id_) for id_ in out["id"]]
    assert [str(out[name].unit) for name in ("parallax", "parallax_error", "bp_rp")] == ["mas", "mas", "dex"]
    assert out["gmn_pseudotime"].mask[0] and list(out["gmn_rank"].mask[:2]) == [True, False]
    assert out["kind"][1] == "λ"


@pytest.mark.parametrize(("ending", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_text_stays_text_in_a_spreadsheet(tmp_path, ending, separator):
    ids = ["=1+1", "@x", "-a", "+1+1", "a b;c", "<script>", "-5", "007", "a\t,b", "x\n=1"]
    obs = pd.DataFrame({"=head": pd.Categorical(ids), "gmn_pseudotime": -0.5}, [*ids[:-1], "x\r=1"])
    gb.io.write(anndata.AnnData(obs=obs), tmp_path / f"order{ending}")
    table = pd.read_csv(tmp_path / f"order{ending}", sep=separator, dtype=str)
    assert list(table) == ["id", "gmn_pseudotime", "'=head"] and set(table["gmn_pseudotime"]) == {"-0.5"}
    assert list(table["id"]) == list(table["'=head"]) == [f"'{id_}" for id_ in ids[:4]] + ids[4:]


@contextmanager
def full_disk_after(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("name", "backed"),
    [("o.h5ad", False), ("o.h5ad", True), ("o.tsv", True), ("o.fits", True), ("o.ecsv", True)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(source, name, backed):
    adata = gb.read(source, backed=backed)
    (target := source.with_name(name)).write_text("old")
    with pytest.raises(gb.InputError, match="Cannot write"), full_disk_after(3000):
        gb.io.write(adata, target)
    assert target.read_text() == "old" and len(list(source.parent.iterdir())) == 2


def test_a_disk_may_fill_at_any_point_of_an_h5ad(tmp_path):
    adata = anndata.AnnData(np.eye(300), obs=pd.DataFrame({"note": "text"}, [f"cell{i}" for i in range(300)]))
    gb.io.write(adata, tmp_path / "whole.h5ad")
    for room in np.geomspace(100, (tmp_path / "whole.h5ad").stat().st_size - 1, 25):
        with pytest.raises(gb.InputError, match="Cannot write"), full_disk_after(int(room)):
            gb.io.write(adata, tmp_path / "out.h5ad")
    assert not (tmp_path / "out.h5ad").exists()


def test_what_a_killed_run_left_is_cleared(tmp_path):
    with gb.io.atomic(tmp_path / "a[1].txt") as partial:
        partial.write_text("new")
    partial.write_text("left by a kill")
    with gb.io.atomic(tmp_path / "a[1].txt") as partial:
        partial.write_text("newer")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["newer"]


def test_two_writers_of_one_path_each_leave_a_whole_file(tmp_path):
    with gb.io.atomic(tmp_path / "a.txt") as slow:
        slow.write_text("the first half")
        with gb.io.atomic(tmp_path / "a.txt") as quick:
            quick.write_text("another")
        assert (tmp_path / "a.txt").read_text() == "another"
        with slow.open("a") as file:
            file.write(" and the second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the first half and the second"]


def test_a_copy_that_vanishes_midway_fails_the_write(source, monkeypatch):
    """Locks that do not reach another node let it clear a live partial file."""
    monkeypatch.setattr("shutil.copyfile", lambda source, target: None)
    with pytest.raises(gb.InputError, match="Cannot write"):
        gb.io.write(gb.read(source, backed=True), source.with_name("out.h5ad"))
    assert list(source.parent.iterdir()) == [source]


def test_a_writer_inside_an_atomic_block_is_undone_with_it(tmp_path):
    with pytest.raises(KeyError), gb.io.atomic(tmp_path / "a.tsv") as partial:
        gb.io.write_table(pd.DataFrame({"a": [1]}), partial)
        assert list(tmp_path.glob(".partial-*")) == [partial]
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_model_reads_from_its_own_file_and_from_a_result(tmp_path):
    model = {"format_version": 1, "topology": "linear", "model": {"weights": np.eye(2)}}
    gb.io.write_model(model, tmp_path / "model.h5")
    gb.io.write(anndata.AnnData(np.eye(2), uns={"gmn": model}), tmp_path / "ordered.h5ad")
    for name in "model.h5", "ordered.h5ad":
        np.testing.assert_equal(gb.io.read_model(tmp_path / name), model)


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    gb.io.write_model({"format_version": 1}, "~/model.h5")
    assert (tmp_path / "model.h5").exists() and gb.io.read_model("~/model.h5")


def test_a_newer_or_absent_model_is_refused(tmp_path, source):
    gb.io.write_model({"format_version": 99}, tmp_path / "model.h5")
    with pytest.raises(gb.InputError, match=r"format 99 .* upgrade gmnbio"):
        gb.io.read_model(tmp_path / "model.h5")
    with pytest.raises(gb.InputError, match="no fitted model"):
        gb.io.read_model(source)


def test_the_table_holds_fates_and_times(tmp_path):
    adata = anndata.AnnData(obs=pd.DataFrame({"day": 1, "gmn_entropy": 0.5, "gmn_time": 2.0}, ["a", "b"]))
    adata.obsm["gmn_branch_probabilities"] = pd.DataFrame({"TE": [0.25, 1], "EPI": [0.75, 0]}, ["a", "b"])
    gb.io.write(adata, tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().splitlines()[:2] == [
        "id\tgmn_entropy\tgmn_time\tgmn_fate_TE\tgmn_fate_EPI\tday",
        "a\t0.5\t2.0\t0.25\t0.75\t1",
    ]


def test_names_and_text_that_hdf5_cannot_hold(tmp_path):
    obs = pd.DataFrame({"_index": 1, ".": 2, "note": ["a\0b", "c"]}, ["caf\0.png", "b"])
    gb.io.write(anndata.AnnData(obs=obs), tmp_path / "out.h5ad")
    stored = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert stored.to_dict("index")["caf\ufffd.png"] == {"_index_": 1, "._": 2, "note": "a\ufffdb"}


def test_fits_takes_what_it_can_of_many_columns_and_long_names(tmp_path):
    obs = pd.DataFrame(1, ["a"], [*(f"{'long' * 20}{i}" for i in range(1000)), "gmn_rank"])
    gb.io.write(anndata.AnnData(obs=obs), tmp_path / "out.fits")
    header = fits.getheader(tmp_path / "out.fits", 1)
    assert (header["TFIELDS"], header["TTYPE2"]) == (999, "gmn_rank")


@pytest.mark.parametrize("ending", [".tsv", ".csv"])
def test_a_matrix_is_written_exactly_beside_any_text(tmp_path, monkeypatch, ending):
    monkeypatch.setattr("gmnbio.io.tables.writing._SPELT_VALUES", 25)
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(6, 9)) * 10.0 ** rng.integers(-20, 20, (6, 9))).astype(np.float32)
    matrix[0, -1], matrix[1, 0] = np.nan, np.inf
    table = pd.DataFrame(matrix).add_prefix("g")
    table.insert(0, "id", ["a\tb", "a,b", 'a"b', "a\r\nb", "", "=1+1"])
    gb.io.write_table(table, path := tmp_path / f"forecast{ending}")
    back = pd.read_csv(path, sep="," if ending == ".csv" else "\t", index_col="id")
    assert list(back.index.fillna("")) == ["a\tb", "a,b", 'a"b', "a\n\nb", "", "'=1+1"]
    np.testing.assert_array_equal(back.to_numpy(np.float32), matrix)
