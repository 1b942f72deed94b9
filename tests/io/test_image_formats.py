import sys

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps

import gmnbio as gb
from gmnbio.io import limits

FRAMES = np.random.default_rng(0).integers(0, 256, (6, 16, 24), np.uint8)


def pictures(adata):
    return adata.X.reshape(-1, *adata.uns["gmn_input"]["image_shape"])


def folder_of(ending, save=lambda path, frame: Image.fromarray(frame).save(path)):
    def write(folder, frames=FRAMES):
        folder.mkdir(parents=True)
        for number, frame in enumerate(frames):
            save(folder / f"{number}{ending}", frame)

    return write


def write_pages(path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


def write_video(path):
    with av.open(path, "w") as video:
        stream = video.add_stream("ffv1", width=24, height=16, pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in FRAMES), None]:
            video.mux(stream.encode(frame))


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/frames"], file["run/mean"] = FRAMES, FRAMES[0]


WRITERS = {
    "png": folder_of(".PNG"),
    "tiff": folder_of(".tif"),
    "fits": folder_of(".fits", fits.writeto),
    "rgba": folder_of(".png", lambda path, frame: Image.fromarray(frame).convert("RGBA").save(path)),
    "lzw.tif": write_pages,
    "series.tiff": lambda path: [tifffile.imwrite(path, frame, append=True) for frame in FRAMES],
    "a.gif": write_pages,
    "a.mkv": write_video,
    "cube.fits": lambda path: fits.writeto(path, FRAMES.astype(">f4")),
    "extensions.fits": lambda path: [fits.append(path, frame) for frame in FRAMES],
    "a.npy": lambda path: np.save(path, FRAMES),
    "channels_first.npy": lambda path: np.save(path, FRAMES[:, None].repeat(3, 1)),
    "a.npz": lambda path: np.savez(path, movie=FRAMES),
    "a.h5": write_hdf5,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / name)), FRAMES[..., None])


def test_arrays_beside_the_images_are_annotations(tmp_path):
    np.savez(
        tmp_path / "a.npz", images=FRAMES, masks=FRAMES // 128, truth=np.arange(6, dtype=">f8"), other=[1, 2]
    )
    adata = gb.read(tmp_path / "a.npz")
    assert adata.obs.to_dict("list") == {"truth": list(range(6))} and adata.obs_names[5] == "5"
    assert adata.obs["truth"].nunique() == 6
    assert gb.read(tmp_path / "a.npz", key="masks").X.max() == 1
    np.savez(tmp_path / "b.npz", red=FRAMES, green=FRAMES)
    with pytest.raises(gb.InputError, match="`key` to one of red, green"):
        gb.read(tmp_path / "b.npz")


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(gb.InputError, match="pickle"):
        gb.read(tmp_path / "a.npy")


@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_every_exif_orientation_is_honoured(tmp_path, ending):
    expected = []
    for orientation in range(1, 9):
        image = Image.fromarray(FRAMES[0, :, :16].copy())
        image.getexif()[0x0112] = orientation
        expected.append(np.asarray(ImageOps.exif_transpose(image)))
        if ending == ".png":
            image.save(tmp_path / f"{orientation}.png", exif=image.getexif())
        else:
            tifffile.imwrite(
                tmp_path / f"{orientation}.tif", np.asarray(image), extratags=[(274, 3, 1, orientation)]
            )
    np.testing.assert_array_equal(pictures(gb.read(tmp_path))[..., 0], expected)


def test_mixed_sizes_depths_and_colours_meet(tmp_path):
    ramp = np.add.outer(np.arange(32), np.arange(48)).astype(np.uint8) * 3
    Image.fromarray(ramp).save(tmp_path / "grey.png")
    Image.fromarray(ramp.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(ramp).convert("RGB").save(tmp_path / "colour.jpg", quality=100)
    Image.fromarray(ramp.repeat(2, 0).repeat(2, 1)).save(tmp_path / "large.png")
    tifffile.imwrite(tmp_path / "float.tif", ramp / np.float32(255))
    np.testing.assert_allclose(pictures(gb.read(tmp_path))[..., 0], [ramp / 255] * 5, atol=0.01)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_large_images_are_averaged_down(tmp_path, dtype):
    stripes = np.tile(np.array([0, 200], dtype), (2, 256, 256))
    np.save(tmp_path / "a.npy", stripes)
    small = pictures(gb.read(tmp_path / "a.npy"))
    assert small.shape == (2, 64, 128, 1)
    np.testing.assert_allclose(small, 100, atol=1)
    assert pictures(gb.read(tmp_path / "a.npy", image_size=512)).shape == (2, 256, 512, 1)


def test_a_hyperstack_gives_a_sample_a_time_point(tmp_path):
    stack = np.random.default_rng(0).integers(0, 999, (5, 3, 2, 8, 9), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "a.tif")), stack.max(1).transpose(0, 2, 3, 1))


def test_class_folders_stray_files_and_metadata(tmp_path):
    folder = tmp_path / "set"
    folder_of(".png")(folder / "cat", FRAMES[:2])
    folder_of(".bmp")(folder / "dog", FRAMES[2:3])
    for stray in ".DS_Store", "Thumbs.db", "cat/._0.png":
        (folder / stray).write_text("x")
    (folder / "dog" / "loop").symlink_to(folder)
    adata = gb.read(folder)
    assert adata.obs["folder"].to_dict() == {"0.png": "cat", "1.png": "cat", "0.bmp": "dog"}
    (tmp_path / "ages.csv").write_text("file,age\n1,30\n0,20\n")
    assert list(gb.read(folder / "cat", metadata=tmp_path / "ages.csv").obs["age"]) == [20, 30]
    (folder / "dog" / "0.bmp").rename(folder / "dog" / "0.png")
    assert list(gb.read(folder).obs_names) == ["cat/0.png", "cat/1.png", "dog/0.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_file_name_that_is_not_utf_8_can_be_written(tmp_path):
    folder_of("caf\udce9.png")(tmp_path / "set")
    for ending in gb.io.ENDINGS:
        gb.io.write(adata := gb.read(tmp_path / "set"), tmp_path / f"out{ending}")
    assert adata.obs_names[0] == "0caf\ufffd.png"


def test_numbered_files_come_in_the_order_of_their_numbers(tmp_path):
    folder_of(".png")(tmp_path / "set", FRAMES.repeat(2, 0))
    assert list(gb.read(tmp_path / "set").obs_names) == [f"{number}.png" for number in range(12)]


def test_a_faint_colour_png_keeps_its_sixteen_bits(tmp_path):
    faint = FRAMES.reshape(2, 16, 24, 3).astype(np.uint16)
    folder_of(".png", lambda path, frame: path.write_bytes(imagecodecs.png_encode(frame)))(
        tmp_path / "set", faint
    )
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "set")), faint)


def test_each_file_of_an_ome_series_is_a_sample_of_its_own(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(6)
    )
    sizes = 'SizeX="24" SizeY="16" SizeZ="1" SizeC="1" SizeT="6"'
    image = (
        f'<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}>{planes}</Pixels></Image>'
    )
    for t, frame in enumerate(FRAMES):
        description = f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}">{image}</OME>'
        tifffile.imwrite(tmp_path / f"{t}.ome.tif", frame, description=description, metadata=None)
    for path in tmp_path, tmp_path / "0.ome.tif":
        np.testing.assert_array_equal(pictures(gb.read(path))[..., 0], FRAMES)


def test_a_tiff_that_lost_its_last_pages_is_refused(tmp_path):
    write_pages(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[4].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(gb.InputError, match="cut off"):
        gb.read(path)


@pytest.mark.parametrize("name", ["png", "tiff", "fits"])
def test_a_few_damaged_images_are_left_blank_and_many_stop_the_read(tmp_path, name):
    WRITERS[name](tmp_path / name)
    files = sorted((tmp_path / name).iterdir())
    files[3].write_bytes(files[3].read_bytes()[:200])
    adata = gb.read(tmp_path / name)
    np.testing.assert_array_equal(pictures(adata)[..., 0], FRAMES * (np.arange(6) != 3)[:, None, None])
    assert list(adata.obs_names[adata.obs["gmn_unreadable"]]) == [files[3].name]
    files[4].write_bytes(b"")
    with pytest.raises(gb.InputError, match=f"2 of 6 .*{files[3].name}"):
        gb.read(tmp_path / name)


def test_tiff_pages_keep_their_order_however_each_is_stored(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for number, frame in enumerate(FRAMES):
            tiff.write(frame, metadata=None, compression=[None, "zlib", "lzw"][number % 3])
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "a.tif"))[..., 0], FRAMES)


def test_tiff_pages_that_are_numbered_come_by_their_numbers(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for number in 3, 0, 5, 1, 2, 4:
            tiff.write(FRAMES[number], metadata=None, extratags=[(297, 3, 2, (number, 6))])
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "a.tif"))[..., 0], FRAMES)


def test_channels_before_the_height_in_a_tiff_without_axes(tmp_path):
    stack = np.stack([FRAMES, FRAMES // 2], 1)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "a.tif")), np.moveaxis(stack, 1, 3))
    tifffile.imwrite(tmp_path / "depth.tif", np.stack([stack // 2, stack], 1))
    np.testing.assert_array_equal(pictures(gb.read(tmp_path / "depth.tif")), np.moveaxis(stack, 1, 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "CMYK"])
def test_a_tiff_shows_as_pillow_shows_it(tmp_path, mode):
    image = Image.fromarray(np.moveaxis(FRAMES[: len(mode)], 0, 2), mode)
    image.save(tmp_path / "0.tif")
    shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    expected = np.atleast_3d(shown.convert("L" if mode == "LA" else "RGB"))
    np.testing.assert_allclose(pictures(gb.read(tmp_path))[0].astype(int), expected, atol=1)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_a_video_is_turned_and_mirrored_as_it_says(tmp_path, degrees, mirror):
    with av.open(tmp_path / "a.mov", "w") as video:
        stream = video.add_stream("png", width=24, height=16, pix_fmt="gray")
        if not hasattr(stream, "set_display_rotation"):
            pytest.skip("this PyAV cannot write a display matrix")
        stream.set_display_rotation(degrees, hflip=mirror)
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in FRAMES), None]:
            video.mux(stream.encode(frame))
    turned = np.rot90(FRAMES, degrees // 90, (1, 2))
    np.testing.assert_array_equal(
        pictures(gb.read(tmp_path / "a.mov"))[..., 0], turned[..., ::-1] if mirror else turned
    )


@pytest.mark.parametrize("companion", ["ERR", "VAR", "DQ", "MASK", "WHT"])
@pytest.mark.parametrize("name", ["SCI", ""])
def test_a_fits_files_science_is_read_and_not_its_errors(tmp_path, companion, name):
    def write(path, data):
        parts = [fits.ImageHDU(np.ones(data.shape), name=companion), fits.ImageHDU(data, name=name)]
        fits.HDUList([fits.PrimaryHDU(), *parts]).writeto(path)

    write(tmp_path / "cube.fits", FRAMES)
    folder_of(".fits", write)(tmp_path / "folder")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(pictures(gb.read(path))[..., 0], FRAMES)


@pytest.mark.parametrize(
    ("dtype", "mark"), [("f4", np.nan), ("f4", 1e20), ("f4", -9999), ("i2", 7), ("u2", 7)]
)
def test_bad_pixels_do_not_spread_when_images_are_scaled(tmp_path, dtype, mark):
    cube = np.full((5, 64, 64), 100, dtype)
    cube[np.random.default_rng(0).random(cube.shape) < 0.05] = mark
    cube[:, :16, :16] = mark
    blank = {"BLANK": mark - (2**15 if dtype == "u2" else 0)} if mark == 7 else {}
    fits.writeto(tmp_path / "a.fits", cube, fits.Header(blank))
    expected = np.full((5, 8, 8, 1), 100.0)
    small = pictures(gb.read(tmp_path / "a.fits", image_size=8))
    assert np.isnan(small[:, 0, 0]).all()
    np.testing.assert_allclose(small[:, 2:], expected[:, 2:], 1e-5)


@pytest.mark.parametrize("name", ["png", "tiff", "fits", "a.gif", "a.npy"])
def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(limits, "MAX_PIXELS", 100)
    with pytest.raises(gb.InputError, match="24 x 16 pixels"):
        gb.read(tmp_path / name)


def test_nothing_to_read(tmp_path):
    with pytest.raises(gb.InputError, match="holds no images"):
        gb.read(tmp_path)
    with pytest.raises(gb.InputError, match="does not exist"):
        gb.read(tmp_path / "absent")


@pytest.mark.parametrize("channels", [1, 3])
def test_a_png_with_alpha_keeps_its_16_bits(tmp_path, channels):
    faint = FRAMES[:channels].transpose(1, 2, 0).astype(np.uint16)
    alpha = np.full((16, 24, 1), 65535, np.uint16)
    alpha[0] = 0
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(np.dstack([faint, alpha]).copy()))
    np.testing.assert_array_equal(gb.read(tmp_path).X[0], np.where(alpha, faint, 65535).ravel())
