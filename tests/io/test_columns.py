"""Which columns are features, and which values are missing, whatever the format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from anndata import AnnData
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Column, MaskedColumn, QTable, Table
from astropy.time import Time
from pyarrow import parquet

import gmnbio as gb
from gmnbio.missing import without_placeholders
from gmnbio.times import as_time

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
RNG = np.random.default_rng(0)
N = 40


def fractions():
    return RNG.uniform(0.1, 0.9, N).round(4)


def wholes(low=2, high=60):
    return RNG.integers(low, high, N)


def read_columns(tmp_path, columns, name="t.csv", **settings):
    Table(columns).write(tmp_path / name, overwrite=True, format="votable" if name.endswith("vot") else None)
    return gb.read(tmp_path / name, **settings)


def test_a_catalogs_bookkeeping_is_no_feature(tmp_path):
    whole = "EPIC HR SAO KepID o_Vmag r_Vmag q_B-V n_Vmag Nobs Nvis run camcol RAh RAm DEd DEm No phot_n_obs"
    other = "RAs DEs _r _x angDist Separation b_Vmag B_Vmag E_Vmag Vmag_lower RADEcor ra_dec_corr"
    aside = {name: wholes() for name in whole.split()} | {name: fractions() for name in other.split()}
    aside["survey"] = 211_000_000 + RNG.permutation(N) * 7
    assert list(read_columns(tmp_path, {"Vmag": fractions(), "B-V": fractions(), **aside}).var_names) == [
        "Vmag",
        "B-V",
    ]


@pytest.mark.parametrize(
    "names",
    [
        "Vmag B-V E_B-V r_eff f_esc q_ratio n_sersic sersic_index Vmag_corr E_kin e_1 e_2 m_H arm_upper",
        "mag b_mag r_mag g r g_r u_g r_i",
        "NO HR percent_fat refractive_index Ras rise_time",
        *(" ".join(f"{stem}_{i}" for i in range(12)) for stem in ("f", "q", "e", "time", "id")),
    ],
)
def test_a_measurement_is_a_feature_whatever_its_name(tmp_path, names):
    adata = read_columns(tmp_path, {name: fractions() for name in names.split()})
    assert list(adata.var_names) == names.split() and "gmn_error" not in adata.layers


@pytest.mark.parametrize("name", ["t.vot", "t.ecsv", "t.fits"])
def test_declarations_come_before_names(tmp_path, name):
    ucds = {"Vmag": "phot.mag", "class": "phys.temperature", "K": "meta.number", "d": "pos.angDistance"}
    ucds |= {"spread": "stat.error;phot.mag", "alpha": "pos.eq.ra;meta.main"}
    read_columns(tmp_path, [Column(fractions(), key, meta={"ucd": ucd}) for key, ucd in ucds.items()], name)
    if name.endswith("fits"):
        with fits.open(tmp_path / name, "update") as file:
            file[1].header.update({f"TUCD{i}": ucd for i, ucd in enumerate(ucds.values(), 1)})
    adata = gb.read(tmp_path / name)
    assert list(adata.var_names) == ["Vmag", "class", "alpha"] and adata.var["period"]["alpha"] == 360


@pytest.mark.parametrize("form", ["rows.csv", "columns.csv", "a.h5ad"])
def test_quality_columns_and_unassigned_reads_are_no_genes(tmp_path, counts, form):
    counts = counts.rename(columns={"Unk1x": "seq", "Unk2x": "row"})
    quality = "nCount_RNA nFeature_RNA percent.mt total_counts n_genes_by_counts pct_counts_mt S.Score"
    extra = [
        *quality.split(),
        "RNA_snn_res.0.5",
        *["UMAP_1"] * (form != "a.h5ad"),
        "N_unmapped",
        "N_noFeature",
        "__no_feature",
    ]
    table = counts.assign(**dict.fromkeys(extra, np.arange(72) * 50))
    if form == "a.h5ad":
        AnnData(table).write_h5ad(tmp_path / form)
    else:
        (table if form == "rows.csv" else table.T).to_csv(tmp_path / form)
    adata = gb.read(tmp_path / form)
    assert list(adata.var_names[adata.var.get("gmn_feature", slice(None))]) == list(counts)


def test_errors_are_paired_by_letter_case_and_converted_to_their_features_unit(tmp_path):
    columns = {
        "Gmag": fractions() * units.mag,
        "gmag": fractions() * units.mag,
        "e_gmag": np.full(N, 20) * units.mmag,
    }
    columns |= {"Teff": np.linspace(4000, 6000, N) * units.K, "e_Teff": np.full(N, 2) * units.percent}
    columns["u_Gmag"] = MaskedColumn([":"] * N, mask=np.arange(N) > 2)
    errors = read_columns(tmp_path, columns, "t.ecsv").layers["gmn_error"]
    np.testing.assert_allclose(errors[0], [np.nan, 0.02, 80])


@pytest.mark.parametrize("unit", ["mas", "arcsec", "uas", "deg"])
@pytest.mark.parametrize("name", ["t.ecsv", "t.fits"])
def test_the_recipe_honours_units_and_letter_case(tmp_path, unit, name):
    columns = {
        "gmag": np.full(N, 11.0),
        "Gmag": np.full(N, 10.0),
        "GMAG": np.full(N, 3.0),
        "BP-RP": fractions(),
    }
    columns |= {
        "Plx": np.full(N, 100) * units.mas.to(unit) * units.Unit(unit),
        "e_Plx": np.ones(N) * units.mas,
    }
    if (name, unit) == ("t.fits", "uas"):  # FITS has no spelling for it.
        columns["Plx"] = columns["Plx"].to("arcmin")
    adata = read_columns(tmp_path, columns, name, recipe="cmd")
    np.testing.assert_allclose([adata.X[0, 1], adata.layers["gmn_error"][0, 1]], [10, 0.0217], atol=1e-4)
    with pytest.raises(gb.InputError, match="no known angle"):
        read_columns(tmp_path, columns | {"Plx": np.ones(N) * units.pc}, name, recipe="cmd")
    del columns["Gmag"]
    with pytest.raises(gb.InputError, match="needs Gaia's column"):
        read_columns(tmp_path, columns, name, recipe="cmd")


@pytest.mark.parametrize("name", ["t.ecsv", "t.fits", "t.parquet"])
def test_coordinate_and_time_objects(tmp_path, name):
    sky = SkyCoord(fractions() * 24 * units.hourangle, fractions() * units.deg)
    QTable(
        {"sky": sky, "seen": Time(58000 + fractions(), format="mjd"), "Vmag": fractions() * units.mag}
    ).write(tmp_path / name)
    adata = gb.read(tmp_path / name)
    assert list(adata.var_names) == ["sky.ra", "sky.dec", "Vmag"] and adata.var["period"]["sky.ra"] == 360
    np.testing.assert_allclose(adata.X[:, 0], sky.ra.deg)
    gb.io.write(adata, tmp_path / "out.h5ad")


@pytest.mark.parametrize("mark", [99.99, -99, -999.0, -9999, 999999, 1e20, 9.96921e36, -(2**31), np.inf, -1])
def test_every_setting_sees_a_placeholder_as_missing(tmp_path, mark):
    marked = np.r_[mark, mark, 10 + fractions()[2:]]
    columns = {"Gmag": marked, "BPRP": fractions(), "age": marked}
    adata = read_columns(tmp_path, columns, derived={"twice": "2 * Gmag"}, cuts=["not Gmag > 50", "age != 3"])
    for values in adata.X[:, 0], adata.X[:, 2], adata.obs["age"]:
        np.testing.assert_array_equal(np.isnan(values), np.arange(N) < 2)
    np.testing.assert_array_equal(adata.obs["gmn_excluded"], np.arange(N) < 2)


@pytest.mark.parametrize(
    "values", [[4000, 9999, 12000], [0, 10, 100, 10000], [-1, 0, 1], [-150.5, -99, 20.5]]
)
def test_a_measurement_that_looks_like_a_placeholder_stays(values):
    np.testing.assert_array_equal(without_placeholders(np.array(values, np.float32)), values)


@pytest.mark.parametrize("name", ["t.csv", "t.fits"])
def test_huge_measurements_are_neither_fills_nor_keys(tmp_path, name):
    digits = 1000 + RNG.permutation(N) * 7
    columns = {"Vmag": fractions(), "Lx": digits * 1e38, "n_H": digits * 1.1e18, "mass": digits * 1e7}
    columns |= {"nu": digits * 1.37e13, "m_bh": np.float32(digits * 1.37e6)}
    adata = read_columns(tmp_path, columns, name)
    np.testing.assert_allclose(adata.X.T, list(columns.values()), 1e-6)


def test_a_recurring_placeholder_need_not_lie_as_far_out():
    parallaxes = np.r_[[99.99] * 3, np.linspace(0, 70, N)]
    assert np.isnan(without_placeholders(parallaxes)).sum() == 3
    assert not np.isnan(without_placeholders(parallaxes[2:])).any()


def test_the_floor_of_logged_counts_is_no_placeholder(tmp_path, counts):
    np.save(tmp_path / "a.npy", np.log2(counts + 0.5))
    np.log2(counts.iloc[:, 10:20] + 0.5).to_csv(tmp_path / "a.csv")
    for path in tmp_path.iterdir():
        assert gb.read(path).X.min() == -1


def test_counts_keep_their_nines_and_failed_reactions_are_missing(tmp_path, counts):
    counts.iloc[0, 0] = 99
    table = counts.astype(object)
    table.iloc[:60, 1] = "Undetermined"
    table.to_csv(tmp_path / "t.csv")
    adata = gb.read(tmp_path / "t.csv")
    assert adata.X[0, 0] == 99 and np.isnan(adata.X).sum() == 60


def test_the_nulls_of_fits_tables(tmp_path):
    text = [
        fits.Column("Jmag", "F6.2", array=fractions(), null="NaN"),
        fits.Column("Teff", "I6", array=wholes(), null="*"),
    ]
    fits.TableHDU.from_columns(text).writeto(path := tmp_path / "text.fits")
    with path.open("r+b") as file:
        file.seek(2 * 2880)
        file.write(b"   NaN     *" + b" " * 12)
    np.testing.assert_array_equal(np.isnan(gb.read(path).X).sum(1), [2, 2] + [0] * (N - 2))

    scaled = fits.BinTableHDU.from_columns([fits.Column("Jmag", "I", array=np.r_[7, wholes(8)], null=7)])
    scaled.header.update(TSCAL1=0.5, TZERO1=3)
    scaled.writeto(path := tmp_path / "scaled.fits")
    np.testing.assert_array_equal(np.isnan(gb.read(path).X[:, 0]), np.arange(N + 1) < 1)


def test_long_ids_never_pass_through_a_float(tmp_path):
    ids = 2661211147230556161 + 2 * np.arange(N)
    late = pd.array([None] * 35 + ids[35:].tolist(), "Int64")
    table = pd.DataFrame({"source_id": ids, "Gmag": fractions(), "match": late})
    table.to_csv(tmp_path / "t.csv", index=False)
    parquet.write_table(pa.Table.from_pandas(table).replace_schema_metadata(), tmp_path / "t.parquet")
    pd.DataFrame({"id": ids, "twin": ids})[1:].to_parquet(tmp_path / "side.parquet", index=False)
    for name in "t.csv", "t.parquet":
        adata = gb.read(tmp_path / name, metadata=tmp_path / "side.parquet", cuts=[f"source_id != {ids[3]}"])
        assert str(adata.obs["match"].iloc[-1]) == str(adata.obs["twin"].iloc[-1]) == str(ids[-1])
        assert list(adata.var_names) == ["Gmag"] and np.flatnonzero(adata.obs["gmn_excluded"]).tolist() == [3]
    table.astype({"source_id": float}).to_parquet(tmp_path / "lost.parquet")
    with pytest.raises(gb.InputError, match="lost their last digits"):
        gb.read(tmp_path / "lost.parquet")


@pytest.mark.parametrize(
    ("cut", "passes"),
    [
        ("kind != 'b'", [0, 2, 3]),
        ("kind in ['a', 'c']", [0, 2]),
        ("leiden not in (1, 2)", [0, 3]),
        ("leiden == '1'", [1]),
        ("day > 1", [2]),
        ("day != -1", [0, 1, 2]),
        ("percent.mt < 5 & ~doublet", [0]),
        ("doublet == 1 | Sox2 > 2", [1, 3]),
        ("doublet == False", [0, 2, 3]),
        ("day > 1 or leiden == 0", [0, 2, 3]),
    ],
)
def test_cuts_on_the_annotations_of_cells(cut, passes):
    obs = pd.DataFrame(
        {"kind": ["a", "b", "c", None], "leiden": list("0120"), "day": [0, 1, 2, None]}, dtype="category"
    )
    obs["percent.mt"], obs["doublet"] = [1, 2, 9, np.nan], [False, True, False, False]
    var = pd.DataFrame({"feature_name": ["Sox2"]}, ["ENSMUSG00000074637"])
    adata = AnnData(np.arange(4.0)[:, None], obs.rename(str), var)
    assert np.flatnonzero(~gb.io.failed_cuts(adata, [cut])[0]).tolist() == passes


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), ("\t", "."), (",", "."), (";", ","), (",", ",")])
@pytest.mark.parametrize("first_large", [0, 35])
def test_thousands_separators_stop_the_read_until_the_decimal_mark_is_stated(
    tmp_path, separator, mark, first_large
):
    table = pd.DataFrame(
        {"id": [f"c{i}" for i in range(N)], "Actb": wholes(100, 999), "Sox2": wholes(2, 999)}
    )
    table.loc[first_large::2, "Actb"] += 1001
    text = table.assign(Actb=[f"{n:,}".replace(",", mark) for n in table["Actb"]])
    text.assign(time=1500).to_csv(path := tmp_path / "t.csv", sep=separator, index=False)
    with pytest.raises(gb.InputError, match="`decimal`"):
        gb.read(path)
    np.testing.assert_array_equal(gb.read(path, decimal=",."[mark == ","]).X, table[["Actb", "Sox2"]])


@pytest.mark.parametrize("mark", [" ", "\N{NO-BREAK SPACE}", "'"])
def test_spaces_and_apostrophes_can_only_separate_thousands(tmp_path, mark):
    (tmp_path / "t.csv").write_text(f"id;a\nx;1{mark}056,5\ny;987,25\nz;2{mark}000{mark}001\n", "utf-8")
    assert gb.read(tmp_path / "t.csv").X.ravel().tolist() == [1056.5, 987.25, 2000001]


@pytest.mark.parametrize("times", [["250", "500", "1.000"], ["50", "", "1.500"]])
def test_thousands_among_the_times_of_a_metadata_table(tmp_path, times):
    np.save(tmp_path / "a.npy", np.ones((60, 2)))
    pd.DataFrame({"minutes": np.repeat(times, 20)}).to_csv(side := tmp_path / "m.csv", sep=";")
    with pytest.raises(gb.InputError, match="`decimal`"):
        gb.read(tmp_path / "a.npy", metadata=side)
    minutes = gb.read(tmp_path / "a.npy", metadata=side, decimal=",").obs["minutes"]
    assert as_time(minutes)[-1] == int(times[-1].replace(".", ""))


def test_columns_of_counts_on_either_side_of_a_thousand(tmp_path):
    table = pd.DataFrame({"Actb": wholes(1001, 2000) / 1000, "Sox2": wholes(100, 999)}).rename("c{}".format)
    table.to_csv(tmp_path / "t.csv", sep=";", float_format="%.3f")
    with pytest.raises(gb.InputError, match="`decimal`"):
        gb.read(tmp_path / "t.csv")


def test_three_decimals_are_no_thousands(tmp_path):
    table = pd.DataFrame(
        {"id": [f"c{i}" for i in range(N)], "Actb": 20 + fractions(), "rv": 500 * fractions()}
    )
    table.loc[::3, "Actb"] = 40
    text = table.to_csv(sep=";", index=False, float_format="%.3f")
    (tmp_path / "t.csv").write_text(text.replace(";40.000", ";40"))
    np.testing.assert_allclose(gb.read(tmp_path / "t.csv").X, table[["Actb", "rv"]], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("t.csv", {"key": "Sheet1"}),
        ("t.csv", {"image_size": 32}),
        ("t.parquet", {"decimal": ","}),
        ("t.h5ad", {"samples": "columns"}),
        ("t.h5ad", {"encoding": "cp1252"}),
        ("t.h5ad", {"derived": {"a": "1"}}),
        ("t.h5ad", {"id_column": "well"}),
    ],
)
def test_a_setting_that_the_format_cannot_use_is_refused(tmp_path, counts, name, settings):
    counts.to_csv(tmp_path / "t.csv"), counts.to_parquet(tmp_path / "t.parquet")
    AnnData(counts).write_h5ad(tmp_path / "t.h5ad")
    with pytest.raises(gb.InputError, match=f"`{next(iter(settings))}`"):
        gb.read(tmp_path / name, **settings)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
def test_text_of_any_type_is_no_formula_in_a_table(tmp_path, dtype):
    gb.io.write_table(pd.DataFrame({"name": pd.Series(["=1+1", "b"], dtype=dtype)}), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["name"].tolist() == ["'=1+1", "b"]
