import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from inlier import InputError
from inlier.images.reading import read_image

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_files_are_turned_upright(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"é{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as file:
        expected = ImageOps.exif_transpose(file)

    picture = read_image(path)

    assert np.array_equal(picture.pixels, expected)
    assert picture.size == expected.size == ((24, 40) if orientation > 4 else (40, 24))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("colour", [True, False])
def test_sixteen_bits_survive(tmp_path, suffix, colour):
    deep = RGB.astype(np.uint16) * 251 if colour else RGB[..., 0].astype(np.uint16) * 251
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep[..., ::-1] if colour else deep)
    assert np.array_equal(read_image(tmp_path / f"a{suffix}").pixels, deep)


def test_focal_length_is_in_pixels_of_the_source(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.new("RGB", (720, 480)).save(tmp_path / "a.jpg", exif=exif)

    picture = read_image(tmp_path / "a.jpg", enough=20_000)

    assert picture.focal == pytest.approx(1000)
    assert (picture.size, picture.pixels.shape) == ((720, 480), (120, 180, 3))


def test_alpha_and_nan_mark_missing_pixels():
    hole = np.zeros(RGB.shape[:2], bool)
    hole[3:9, 5:20] = True
    for image in (np.dstack([RGB, ~hole * np.uint8(255)]), np.where(hole, np.nan, RGB[..., 0] / 255)):
        picture = read_image(image)
        assert np.array_equal(picture.opaque, ~hole)
        assert np.isfinite(picture.pixels).all()


@pytest.mark.parametrize("convert", [lambda g: g / 255, lambda g: g * np.uint16(16), np.ndarray.tolist, np.int16])
def test_grey_is_the_same_at_any_depth(convert):
    assert np.abs(read_image(convert(RGB[..., 0])).grey().astype(int) - RGB[..., 0]).max() <= 1


@pytest.mark.parametrize("image", [None, np.zeros(5), np.zeros((3, 20, 20)), np.zeros((0, 4)), [[1], [1, 2]]])
def test_what_is_no_image_is_refused(image):
    with pytest.raises(InputError, match="image"):
        read_image(image)


def test_bad_files_are_named_with_their_fault(tmp_path):
    Image.fromarray(np.tile(RGB, (8, 8, 1))).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:5000])
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "huge.pgm").write_bytes(b"P5 13000 13000 255 ")
    faults = {"cut.jpg": "damaged", "text.jpg": "not an image", "huge.pgm": "megapixels", "gone.png": "No such file"}
    for name, fault in faults.items():
        with pytest.raises(InputError, match=f"{name}.*{fault}"):
            read_image(tmp_path / name)
