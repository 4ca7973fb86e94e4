import numpy as np
import pytest
import tifffile
from PIL import Image

from mimseg import io
from mimseg.io.photos import fit_reading
from mimseg.io.reading import SIX_BITS, Reading

SIX = np.random.default_rng(0).integers(0, 256, (20, 30, 6), np.uint8)
RGB = SIX[..., :3]


def read(source, reading):
    return io.load_photos([source], None, 1, reading)[0]


def deep(top):
    return np.rint(RGB * (top / 255)).astype(np.uint16)


@pytest.mark.parametrize("bits", range(10, 15))
def test_no_depth_comes_out_dark(tmp_path, bits):
    tifffile.imwrite(path := tmp_path / "a.tif", deep(2**bits - 1), photometric="rgb")
    assert (io.read_image(path) == RGB).all()
    assert (io.as_rgb(deep(2**bits - 1)) == RGB).all()


def test_a_dark_photo_stays_dark_in_its_collection():
    bright, dark, other_camera = deep(16383), deep(4095), deep(1023)
    reading = fit_reading(Reading(), [dark, bright, other_camera])
    assert (read(bright, reading) == RGB).all()
    assert read(dark, reading).max() == 64
    assert (read(other_camera, reading) == RGB).all()
    assert read(other_camera, fit_reading(Reading(reach=SIX_BITS), [bright])).max() == 16


def test_a_cloud_does_not_darken_a_new_picture():
    reading, cloudy = fit_reading(Reading(), [deep(4095)]), deep(4095)
    cloudy[:5] = 15000
    assert (read(cloudy, reading)[5:] == RGB[5:]).all()
    assert (read(deep(65535), reading) == RGB).all()


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("n_sixes", [1, 2])
def test_bands_are_chosen_from_files_and_arrays(tmp_path, caplog, planar, dtype, n_sixes):
    values = np.tile(SIX.astype(dtype), n_sixes)
    stored = values if planar == "contig" else np.moveaxis(values, 2, 0)
    options = {"photometric": "minisblack", "planarconfig": planar, "compression": "lzw"}
    tifffile.imwrite(path := tmp_path / "a.tif", stored, **options)
    for source in (path, values):
        assert (read(source, Reading((6, 1, 4))) == SIX[..., [5, 0, 3]]).all()
        assert (read(source, Reading((5,))) == SIX[..., 4:5]).all()
        assert (read(source, Reading(lambda v: v[..., 3:6] / 255)) == SIX[..., 3:]).all()
        with pytest.raises(ValueError, match="bands="):
            read(source, Reading())
        with pytest.raises(ValueError, match="no band 13"):
            read(source, Reading((13, 1, 2)))
        with pytest.raises(ValueError, match="one or three numbers"):
            read(source, Reading(lambda v: v[..., :2]))
    assert (io.read_image(path) == RGB).all()
    assert not caplog.records


def test_a_fourth_band_that_is_chosen_is_not_opacity(tmp_path):
    Image.fromarray(SIX[..., :4]).save(path := tmp_path / "a.png")
    assert (read(path, Reading((4, 1, 2))) == SIX[..., [3, 0, 1]]).all()


def test_the_mark_of_a_geotiff_for_missing_data_does_not_change_the_scale(tmp_path):
    values = deep(1023)
    values[:8] = 65535
    tag = (42113, "s", 0, "65535", True)
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="rgb", extratags=[tag])
    photo = io.read_image(path)
    assert (photo[8:] == RGB[8:]).all()
    assert not photo[:8].any()
