import numpy as np
import pytest
import tifffile

from mimseg import io
from mimseg.io.reading import Reading
from mimseg.io.tiff_masks import MaskRows, write_tiff_mask
from mimseg.io.windows import TiffWindows, windowed_size

RGB = np.random.default_rng(0).integers(0, 256, (70, 100, 3), np.uint8)
DEEP = RGB * np.uint16(16)
DEEP[:32, :32] //= 8  # alone, this corner would be read on another scale
GEO_TAGS = [
    (33550, "d", 3, (0.5, 0.5, 0.0), True),
    (33922, "d", 6, (0, 0, 0, 325000.0, 2785000.0, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32640), True),
    (34737, "s", 0, "WGS 84 / UTM zone 40N|", True),
]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (RGB, {"tile": (32, 48), "compression": "jpeg"}),
        (RGB, {"rowsperstrip": 1, "compression": "lzw", "predictor": True}),
        (RGB, {"tile": (32, 32), "compression": "webp"}),
        (RGB, {"rowsperstrip": 16, "bigtiff": True}),
        (RGB[..., 0], {"tile": (16, 16), "photometric": "miniswhite"}),
        (np.dstack([RGB, RGB[..., 0]]), {"tile": (16, 16), "extrasamples": [2]}),
        (DEEP, {"tile": (32, 32), "compression": "zstd", "byteorder": ">"}),
        (np.moveaxis(DEEP, 2, 0), {"tile": (32, 32), "planarconfig": "separate"}),
        (np.float32(DEEP / 4095), {"tile": (32, 32), "compression": "zlib", "predictor": 3}),
    ],
)
def test_windows_are_parts_of_the_whole_picture(tmp_path, values, options):
    tifffile.imwrite(path := tmp_path / "a.tif", values, **{"photometric": "rgb"} | options)
    picture, whole = TiffWindows(path, Reading(), 20), io.read_image(path).astype(int)
    assert picture.size == windowed_size(path) == (70, 100)
    tolerance = 2 if options.get("compression") == "jpeg" else 0  # Pillow has another decoder
    for window in (np.s_[0:70, 0:100], np.s_[3:20, 5:30], np.s_[31:70, 47:99], np.s_[69:70, 0:1]):
        assert np.abs(picture[window] - whole[window]).mean() <= tolerance


def test_missing_data_and_segments_that_are_left_out(tmp_path):
    values = np.tile(DEEP[:64, :64], 2)
    values[40:50, 10:20] = 65535
    tiles = [values[:32, :32], None, values[32:, :32], values[32:, 32:]]
    options = {"photometric": "minisblack", "planarconfig": "contig", "tile": (32, 32)}
    options |= {"extratags": [(42113, "s", 0, "65535", True)], "compression": "zlib"}
    tifffile.imwrite(
        path := tmp_path / "a.tif", iter(tiles), shape=(64, 64, 6), dtype="H", **options
    )
    picture, expected = TiffWindows(path, Reading((6, 5, 4)), 20), np.zeros((64, 64), bool)
    expected[:32, 32:] = expected[40:50, 10:20] = True
    assert (picture.missing(slice(10, 64)) == expected[10:]).all()
    assert np.abs(picture[32:64, 32:64] - RGB[32:64, 32:64, ::-1].astype(int)).max() <= 1
    with pytest.raises(ValueError, match=r"a\.tif: has 6 bands"):
        TiffWindows(path, Reading(), 20)


@pytest.mark.parametrize("compression", ["zlib", "lzw", "jpeg"])
def test_a_damaged_file_is_named(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, tile=(32, 32), compression=compression)
    data = path.read_bytes()
    path.write_bytes(data[:-10])
    with pytest.raises(ValueError, match=r"a\.tif: is cut short"):
        TiffWindows(path, Reading(), 20)
    path.write_bytes(data[:2000].ljust(len(data), b"\xff"))
    with pytest.raises(ValueError, match=r"a\.tif: "):
        TiffWindows(path, Reading(), 20)[0:70, 0:100]


def test_a_picture_past_the_limit_is_read_only_in_windows(tmp_path):
    tiles = (None if k else np.full((512, 512), 7, np.uint8) for k in range(40 * 40))
    options = {"tile": (512, 512), "dtype": "B", "compression": "zlib"}
    tifffile.imwrite(path := tmp_path / "a.tif", tiles, shape=(20_000, 20_000), **options)
    with pytest.raises(ValueError, match=r"over the limit .*predict_file"):
        io.read_image(path)
    assert TiffWindows(path, Reading(), 20)[511:513, 0:1][:, 0, 0].tolist() == [7, 0]


@pytest.mark.parametrize(("byteorder", "n_classes"), [("<", 3), (">", 300)])
def test_a_mask_has_the_georeferencing_of_its_picture(tmp_path, byteorder, n_classes):
    options = {"extratags": GEO_TAGS, "resolution": (40, 40), "resolutionunit": "centimeter"}
    tifffile.imwrite(photo := tmp_path / "a.tif", RGB, byteorder=byteorder, **options)
    mask = np.random.default_rng(0).integers(-1, n_classes, (300, 270))
    (guard := io.Guard()).reserve(path := tmp_path / "mask.tif", "mask", photos=[photo])
    rows = MaskRows(mask.shape, [mask[:256], mask[256:]])
    write_tiff_mask(guard, path, rows, list(map(str, range(n_classes))), photo)
    assert (io.read_mask(path) == mask).all()
    assert io.read_origin(path).state == "intact"
    with tifffile.TiffFile(photo) as original, tifffile.TiffFile(path) as written:
        assert written.geotiff_metadata == original.geotiff_metadata
        assert written.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32640
        assert written.pages[0].resolution == (40, 40)
        assert written.pages[0].is_tiled
        assert written.pages[0].nodata == (255 if n_classes == 3 else 65535)
