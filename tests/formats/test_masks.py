import io

import numpy as np
import pytest
from PIL import Image

from shardwright.formats.images.files import ImageFile

Y, X = np.indices((60, 80))
DISC = np.hypot(X - 27, Y - 31) < 17
RING = ~DISC & (np.hypot(X - 27, Y - 31) < 20)
BAR = ~DISC & (X > 36) & (X < 70) & (abs(Y - 30) < 9)
BLACK, WHITE, MAROON = (0, 0, 0), (255, 255, 255), (128, 0, 0)


def saved(image, kind="PNG", **how):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **how)
    return ImageFile("mask", file.getvalue())


def with_palette(indices, colours):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette([level for index in range(256) for level in colours.get(index, BLACK)])
    return image


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("colour", [(255,), (90,), WHITE, MAROON])
def test_jpeg_noise_is_not_foreground(colour, quality):
    mask = saved(np.uint8(DISC[..., None] * colour).squeeze(), "JPEG", quality=quality).mask()
    assert (mask != DISC).sum() <= (0 if min(colour) == 255 else DISC.sum() / 50)


def test_a_dim_object_beside_a_bright_one_survives_jpeg():
    mask = saved(np.uint8(255 * DISC + 70 * BAR), "JPEG", quality=90).mask()
    assert (mask != (DISC | BAR)).sum() <= 12


def test_a_jpeg_that_was_saved_again_as_a_png_is_cleaned_too():
    noisy = saved(np.uint8(255 * DISC), "JPEG").rgb()
    assert np.array_equal(saved(noisy).mask(), DISC)


def test_a_smooth_edge_is_cut_at_one_half():
    smooth = np.uint8(np.clip(17.5 - np.hypot(X - 27, Y - 31), 0, 1) * 255)
    assert np.array_equal(saved(smooth).mask(), smooth > 127)


@pytest.mark.parametrize(
    ("image", "how"),
    [
        (np.uint8(DISC), {}),
        (np.uint8(255 * DISC), {}),
        (DISC, {}),
        (np.uint8(3 * DISC + 255 * RING), {}),
        (np.uint16(3 * DISC + 65535 * RING), {}),
        (np.uint8(DISC * np.where(X > 27, 128, 255)), {}),
        (np.uint8(DISC * (1 + X // 2)), {}),
        (np.uint8(DISC[..., None] * MAROON + RING[..., None] * (224, 224, 192)), {}),
        (np.uint8(DISC[..., None] * (0, 0, 0, 255)), {}),
        (np.uint8(np.where(DISC[..., None], (0, 0, 0, 255), (255, 255, 255, 0))), {}),
        (with_palette(DISC + 255 * RING, {1: MAROON, 255: WHITE}), {}),
        (with_palette(DISC, {0: (68, 1, 84), 1: MAROON}), {}),
        (with_palette(DISC, {}), {}),
        (with_palette(255 * DISC, {255: WHITE}), {}),
        (with_palette(~DISC, {0: WHITE}), {}),
        (with_palette(~DISC, {0: MAROON}), {}),
        (with_palette(~DISC, {0: MAROON, 1: WHITE}), {"transparency": 1}),
    ],
)
def test_every_way_to_draw_a_disc_gives_the_disc(image, how):
    assert np.array_equal(saved(image, **how).mask(), DISC)
