"""Measures the motion in the stored pixels, with none of the code or the interpolation that made it."""

import cv2
import numpy as np
import pytest

from tests.transforms.kinds.magnification.making import synthesise

PHOTOS = ("astronaut.png", "brick.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "rocket.jpg")
BORDER = 44


def fitted_motion(before, after):
    """Gauss-Newton on a shift by Fourier's theorem and an offset per channel, begun at the best whole pixel."""
    before, after = (cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 2.5) for frame in (before, after))
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    # Clipping at black and white is no motion.
    usable = cv2.erode(((after > 16) & (after < 239)).astype(np.uint8), np.ones((5, 5)))[inner] > 0
    scores = cv2.matchTemplate(before, after[inner], cv2.TM_CCOEFF_NORMED)
    motion = BORDER - np.array(cv2.minMaxLoc(scores)[3], float)
    side = len(before)
    taper = np.sin(np.pi / 2 * np.clip(np.minimum(np.arange(side), np.arange(side)[::-1]) / 10, 0, 1)) ** 2
    spectrum = np.fft.rfft2(before * np.outer(taper, taper)[..., None].astype(np.float32), axes=(0, 1))
    across = (-2j * np.pi * np.fft.rfftfreq(side)[None, :, None]).astype(np.complex64)
    down = (-2j * np.pi * np.fft.fftfreq(side)[:, None, None]).astype(np.complex64)
    offsets = np.eye(3)[np.nonzero(usable)[2]]
    for _ in range(3):
        moved = spectrum * np.exp(across * float(motion[0])) * np.exp(down * float(motion[1]))
        value, *slopes = (np.fft.irfft2(moved * each, axes=(0, 1))[inner][usable] for each in (1, across, down))
        terms = np.column_stack([*slopes, offsets])
        motion += np.linalg.solve(terms.T @ terms, terms.T @ (after[inner][usable] - value))[:2]
    return motion


@pytest.mark.parametrize("group", ["background", "blurred"])
@pytest.mark.parametrize(("length", "factor", "within"), [(0.02, 83, 0.003), (0.3, 99, 0.01), (10, 2.9, 0.01)])
@pytest.mark.parametrize("photo", PHOTOS)
def test_the_pixels_move_as_stated(samples, photo, group, length, factor, within):
    options = {"motion": (length, length), "factor": (factor, factor), "object_count": (0, 0)}
    (sample,) = synthesise(samples / "images/photos" / photo, 1, groups=group, seed=PHOTOS.index(photo), **options)
    (stated,) = sample["displacements"]
    error = np.hypot(*(fitted_motion(sample["frameA"], sample["frameC"]) - stated))
    amplified_error = np.hypot(*(fitted_motion(sample["frameA"], sample["amplified"]) - factor * stated))
    assert (np.hypot(*stated), sample["amplification_factor"]) == pytest.approx((length, factor))
    assert error <= within
    assert amplified_error <= 0.025
