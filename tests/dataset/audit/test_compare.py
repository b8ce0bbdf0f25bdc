import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from shardwright.dataset.audit.compare import compare_pictures, share_a_stretch
from shardwright.dataset.audit.thumbnails import are_blank, make_thumbnails
from shardwright.formats.images.codecs import encode_png
from tests.support.audits import jpeg, photo, take


def thumbnails(pictures):
    return make_thumbnails([jpeg(picture) for picture in pictures])


def is_same(first, second):
    return bool(compare_pictures(thumbnails([first]), thumbnails([second])).is_same[0])


def test_the_fitted_edges_are_those_of_the_crop():
    found = compare_pictures(thumbnails([photo(1).crop((16, 0, 152, 108))]), thumbnails([photo(1)]))
    assert found.edges[0] == pytest.approx(np.array([[0, 0.9], [0.1, 0.95]]), abs=0.01)


def test_a_grey_copy_is_the_same_and_one_in_another_colour_is_not():
    def tinted(colour):
        return Image.blend(photo(1).convert("L").convert("RGB"), Image.new("RGB", photo(1).size, colour), 0.2)

    assert is_same(tinted("red"), photo(1).convert("L"))
    assert not is_same(tinted("red"), tinted("blue"))


def test_an_object_that_has_moved_makes_another_picture():
    assert not is_same(*take(1, [0, 15]))


def test_simple_drawings_are_not_stretched_to_fit_each_other():
    def ring(box):
        ImageDraw.Draw(picture := Image.new("L", (112, 112))).ellipse(box, outline=255, width=9)
        return picture

    assert not is_same(ring((30, 16, 82, 96)), ring((34, 20, 80, 94)))
    assert is_same(ring((30, 16, 82, 96)), ring((30, 16, 82, 96)).resize((64, 64)))


def test_a_dim_photo_and_one_small_star_are_not_blank():
    star = Image.new("L", (160, 120))
    star.paste(255, (50, 50, 52, 52))
    pictures = [Image.new("RGB", (160, 120), "olive"), ImageEnhance.Brightness(photo(1)).enhance(0.1), star]
    assert are_blank(thumbnails(pictures)).tolist() == [True, False, False]


def test_every_way_to_store_a_picture_gives_its_thumbnail():
    pixels = np.asarray(photo(1))
    with_alpha = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    stored = [encode_png(pixels), encode_png(pixels.astype(np.uint16) * 16), with_alpha, pixels / 255]
    assert compare_pictures(make_thumbnails(stored), thumbnails([photo(1)] * 4)).is_same.all()


@pytest.mark.parametrize(
    ("other", "match", "shares"),
    [
        pytest.param((1, range(10, 42)), (12, 2), True, id="a later stretch"),
        pytest.param((1, range(0, 64, 2)), (12, 6), True, id="half the frame rate"),
        pytest.param((1, range(28, 60)), (30, 2), False, id="only four frames"),
        pytest.param((2, range(32)), (0, 0), False, id="another take from the same first frame"),
    ],
)
def test_clips_share_a_stretch_only_if_they_move_alike(other, match, shares):
    unmoved = np.array([[0.0, 1.0], [0.0, 1.0]])
    assert share_a_stretch(thumbnails(take(1, range(32))), thumbnails(take(*other)), match, unmoved) == shares
