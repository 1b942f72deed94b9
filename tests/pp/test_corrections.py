import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import ndimage

import gmnbio as gb
from benchmarks.datasets import real
from benchmarks.instruments import filmed, flickering, growing_ring, jittered, turned, with_damage
from gmnbio.ordered import Ordered
from gmnbio.pipeline import handover, stages
from gmnbio.pl.pictures import as_fitted
from gmnbio.pp import registration
from gmnbio.pp.contest import fit_correction
from gmnbio.pp.corrections import corrected
from gmnbio.pp.descriptors import image_views, ring_spectra
from gmnbio.pp.doppler import shift_warning

COUNT = 48
AGE = np.linspace(0, 1, COUNT)
RING = growing_ring(COUNT, 40)
GRID = np.geomspace(4000, 7000, 400)


def rng():
    return np.random.default_rng(0)


def as_adata(images):
    about = {"gmn_input": {"kind": "images", "image_shape": list(images.shape[1:])}}
    return AnnData(images.reshape(len(images), -1).astype(np.float32), uns=about)


def correction_of(images, **keywords):
    return fit_correction(as_adata(images).X, images.shape[1:], None, **keywords)[0]


def blobs(down, across, side=40):
    rows, columns = np.indices((side, side))
    apart = np.hypot(rows - np.reshape(down, (-1, 1, 1)), columns - np.reshape(across, (-1, 1, 1)))
    return 200 * np.exp(-((apart / 3) ** 2))[..., None].astype(np.float32)


def flux(redshift=0.0, age=AGE):
    """Narrow lines, of which some deepen with age and others fade."""
    rest = GRID / (1 + np.reshape(redshift, (-1, 1)))
    lines = {4300: age, 4700: 1 - age, 5400: age**2, 5900: 0.7 + 0 * age, 6200: 1 - age**2}
    return 1 - 0.8 * sum(depth[:, None] * np.exp(-(((rest - at) / 50) ** 2)) for at, depth in lines.items())


def as_spectra(values, **obs):
    adata = AnnData(values.astype(np.float32), var=pd.DataFrame({"wavelength": GRID}, GRID.astype(str)))
    adata.obs, adata.uns["gmn_input"] = adata.obs.assign(**obs), {"kind": "spectra"}
    return adata


def misordered(adata):
    return gb.metrics.misordered(AGE, adata.obs["gmn_pseudotime"][:COUNT])


@pytest.mark.parametrize("degrees", [None, 0, 30])
def test_moving_matches_scipy(degrees):
    image = blobs(14, 24, 48)[:, :40]
    expected = ndimage.shift(image[0], (2.3, -1.6, 0))
    expected = ndimage.rotate(expected, -(degrees or 0), reshape=False)
    turns = None if degrees is None else np.radians([degrees])
    found = registration.moved(image, np.array([[2.3 / 40, -1.6 / 48]]), turns)
    np.testing.assert_allclose(found[0], expected, atol=8)


def test_known_shifts_and_turns_are_found():
    scene = ndimage.gaussian_filter(rng().random((48, 48, 1), np.float32), (1.5, 1.5, 0))
    shifts, degrees = rng().normal(0, 1.5, (20, 2)), rng().uniform(0, 360, 20)
    shaken = np.stack([ndimage.shift(scene, [*shift, 0], mode="reflect") for shift in shifts])
    left = 48 * registration.to_template(shaken, registration.fit_template(shaken)) + shifts
    assert left.std(0).max() < 0.03
    spun = np.stack([ndimage.rotate(scene, angle, reshape=False, mode="reflect") for angle in degrees])
    left = registration.to_guides(spun, registration.fit_guides(spun)) - np.radians(degrees)
    assert np.abs(np.angle(np.exp(1j * (left - left[0])))).max() < np.radians(2.5)


@pytest.mark.parametrize(
    ("images", "steps"),
    [
        pytest.param(RING, "", id="clean"),
        pytest.param(
            np.stack(
                [
                    np.roll(ring, rng().integers(-3, 4, (COUNT, 2))[row], (0, 1))
                    for row, ring in enumerate(RING)
                ]
            ),
            "shift",
            id="jitter",
        ),
        pytest.param(blobs(20 + 6 * np.sin(5 * AGE), 20 + 13 * np.cos(5 * AGE)), "", id="an ellipse"),
        pytest.param(flickering(RING, rng()), "brightness", id="flicker"),
        pytest.param(1e-20 * flickering(jittered(RING, rng()), rng()), "shift,brightness", id="faint units"),
        pytest.param(turned(RING, rng()), "turn", id="turned"),
        pytest.param(blobs(20, 5 + 30 * AGE), "", id="a walker"),
        pytest.param(blobs(20 + 10 * np.sin(5 * AGE), 20 + 10 * np.cos(5 * AGE)), "", id="a clock's hand"),
        pytest.param(blobs(20, 20) * (1.2 - AGE[:, None, None, None]), "", id="fading"),
        pytest.param(
            rng().normal(blobs(20, 20) * (1.2 - AGE[:, None, None, None]), 2), "", id="fading in noise"
        ),
    ],
)
def test_a_nuisance_is_corrected_and_a_signal_is_not(images, steps):
    assert correction_of(images).steps == steps


def test_a_jittered_walker_is_left_in_place():
    assert correction_of(jittered(blobs(20, 5 + 30 * AGE), rng(), 1)).steps in ("", "brightness")


@pytest.mark.parametrize("noise", [0, 2])
def test_a_fading_star_keeps_its_brightness_when_jittered(noise):
    star = jittered(blobs(20, 20) * np.exp(-2 * AGE)[:, None, None, None], rng())
    assert "brightness" not in correction_of(rng().normal(star, noise)).steps


@pytest.fixture(scope="module")
def shaky():
    images = with_damage(flickering(jittered(RING, rng()), rng()), rng()).clip(0, 255)
    images[3, 5, 5], images[COUNT] = np.nan, np.nan
    return gb.tl.pseudotime(as_adata(images), root="0", copy=True)


def test_a_shaky_film_is_ordered_and_its_damaged_frames_are_flagged(shaky):
    assert misordered(shaky) < 1 and shaky.uns["gmn"]["topology"] == "linear"
    np.testing.assert_array_equal(shaky.obs["gmn_flag"] == "damaged", np.arange(shaky.n_obs) >= COUNT)
    assert any("shift and brightness" in note for note in shaky.uns["gmn"]["transform"]["notes"])


def test_a_stored_correction_is_repeated_and_shown(shaky, tmp_path):
    shaky.write_h5ad(tmp_path / "fit.h5ad")
    again = gb.tl.apply(as_adata(shaky.X.reshape(-1, 40, 40, 1)), fitted=tmp_path / "fit.h5ad", copy=True)
    np.testing.assert_allclose(again.obs["gmn_pseudotime"], shaky.obs["gmn_pseudotime"], atol=1e-3)
    new = gb.tl.apply(as_adata(jittered(0.7 * RING, np.random.default_rng(1))), fitted=shaky, copy=True)
    assert misordered(new) < 2
    transform = anndata.read_h5ad(tmp_path / "fit.h5ad").uns["gmn"]["transform"]
    shown = corrected(shaky, np.arange(10, 20), shaky.X[10:20], transform)
    assert np.diff(shown, axis=0).std() < 0.25 * np.diff(shaky.X[10:20], axis=0).std()


def test_a_stray_is_flagged_but_a_last_stage_is_not():
    images = RING.copy()
    images[7] = np.roll(images[7], 9, 1)
    assert np.flatnonzero(correction_of(images)(as_adata(images).X).damaged).tolist() == [7]
    assert not correction_of(images, correct="none")(as_adata(images).X).damaged.any()
    images[-10:] = np.roll(RING[-10:], 9, 1)
    assert not correction_of(images)(as_adata(images).X).damaged[-10:].any()


def test_the_user_overrules_the_contest():
    assert correction_of(jittered(RING, rng()), correct="none").steps == ""
    assert correction_of(RING, correct=["brightness", "turn"]).steps == "turn,brightness"
    with pytest.raises(gb.InputError, match="Unknown `correct`"):
        correction_of(RING, correct="none,shift")
    with pytest.raises(gb.InputError, match="Only images"):
        fit_correction(flux(), (), GRID, correct="shift")
    with pytest.raises(gb.InputError, match="needs spectra"):
        correction_of(RING, redshift=AGE)


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        pytest.param((30 + flux()) * rng().lognormal(0, 0.3, (COUNT, 1)), "brightness", id="faint lines"),
        pytest.param(flux() * rng().lognormal(0, 0.3, (COUNT, 1)), "brightness", id="scatter"),
        pytest.param(1e-17 * flux() * rng().lognormal(0, 3, (COUNT, 1)), "brightness", id="vast scatter"),
        pytest.param(rng().normal(flux(age=0 * AGE) * np.exp(-3 * AGE)[:, None], 0.01), "", id="fading"),
    ],
)
def test_the_brightness_of_spectra_is_kept_only_as_a_signal(values, steps):
    assert fit_correction(values.astype(np.float32), (), GRID)[0].steps == steps


def test_redshifts_are_taken_out():
    redshift = rng().uniform(0, 0.1, COUNT)
    adata = as_spectra(np.vstack([flux(redshift), flux()[:2]]), z=[*redshift, np.nan, -99])
    gb.tl.pseudotime(adata, root="0", redshift="z")
    assert misordered(adata) < 1 and adata.obs["gmn_pseudotime"][COUNT:].isna().all()
    assert "caveat" not in adata.uns["gmn"]


@pytest.mark.parametrize("name", ["redshift", "Z"])
def test_a_redshift_in_the_file_is_used_unasked(tmp_path, name):
    redshift = rng().uniform(0, 0.1, COUNT)
    table = pd.DataFrame(flux(redshift), columns=GRID).assign(**{name: redshift, "ra": 3.0 * AGE})
    table.to_csv(tmp_path / "spectra.csv", index=False)
    adata = gb.tl.pseudotime(gb.read(tmp_path / "spectra.csv"), root="0", train_steps=0, copy=True)
    assert misordered(adata) < 1
    adata.obs[name] = adata.obs[name].astype(object).mask(adata.obs_names == "1", "unknown")
    assert np.isfinite(as_fitted(Ordered(adata, "gmn"), np.array([0]))).any()
    assert any("was taken for the redshift" in note for note in adata.uns["gmn"]["transform"]["notes"])


def test_a_redshift_stays_where_it_is_studied_or_already_taken_out(tmp_path):
    redshift = rng().uniform(0, 0.1, COUNT)
    as_spectra(flux(redshift), z=redshift).write(path := tmp_path / "spectra.h5ad")
    results = [
        gb.pp.prepare(as_spectra(flux(), z=redshift), copy=True),
        gb.pp.prepare(as_spectra(flux(redshift, 0 * AGE), z=redshift), copy=True),
        gb.pp.prepare(gb.read(path), correct="none", copy=True),
        gb.pp.prepare(stages.read(path, {"truth": "z"}), copy=True),
        handover.prepare(path, {}, perhaps=[], markers=["z"]),
        gb.tl.pseudotime(gb.read(path), root="min:z", train_steps=0, copy=True),
    ]
    assert not any("redshift" in adata.uns["gmn"]["transform"] for adata in results)
    assert handover.prepare(path, {}, perhaps=[], markers=[]).uns["gmn"]["transform"]["redshift"] == "z"


@pytest.mark.parametrize("most", [0, 0.1])
def test_an_order_by_redshift_is_warned_of(most):
    redshift = rng().uniform(0, most, COUNT)
    adata = gb.pp.prepare(as_spectra(flux(redshift)), copy=True)
    warning = shift_warning(adata.obsm["X_gmn"], adata.uns["gmn"]["transform"], redshift if most else AGE)
    assert "order is mostly a shift" in warning if most else not warning


def test_descriptors_ignore_position_and_turn_and_spare_a_film():
    moved = np.roll(np.rot90(RING[-1:], axes=(1, 2)), 2, 1)
    first, last, again = ring_spectra(np.concatenate([RING[:1], RING[-1:], moved]))
    assert np.linalg.norm(last - again) < 0.1 * np.linalg.norm(last - first)
    assert not image_views(as_adata(RING).X, RING.shape[1:], as_adata(RING).X)


def test_individuals_are_ordered_by_a_texture_that_pixels_do_not_show():
    grain = [
        ndimage.gaussian_filter(noise, 0.7 + 2 * age)
        for noise, age in zip(rng().normal(size=(COUNT, 40, 40)), AGE, strict=True)
    ]
    images = np.stack([128 + 30 * image / image.std() for image in grain])[..., None]
    assert misordered(gb.tl.pseudotime(as_adata(images), root="0", copy=True)) < 25


def test_a_shaken_pan_is_not_turned(reference_data):
    (pan,) = real(reference_data, ["images"], "bmx")
    shaken = gb.pp.prepare(filmed(pan, jittered, 0).adata, copy=True)
    assert "turn" not in shaken.uns["gmn"]["transform"]["correction"]["steps"]
