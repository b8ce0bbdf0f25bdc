"""Finds the intrinsics of a topic's images from `CameraInfo`, by REP 104 and as `image_geometry` does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shardwright.formats.images.framing import Intrinsics, Size

_SAME_PIXELS = 0.5  # A camera that calibrates itself reports slightly different values all the time.


class UnknownIntrinsics(Exception):
    """The messages do not give the images' intrinsics.

    The summary puts a count before the text, as in "3 recordings have ...".
    """


@dataclass(frozen=True, slots=True)
class CameraCalibration:
    """What one message says.

    Attributes:
        camera: In unbinned pixels, counted from the corner of the region.
        region: The part of the sensor that is read, in unbinned pixels. It is 0×0 where the driver gives no size.
    """

    camera: Intrinsics
    region: Size
    binning: tuple[int, int]

    @classmethod
    def of(cls, info: Any, *, rectified: bool) -> Self | None:
        """Returns None for a camera that is not calibrated."""
        # P describes a rectified image, and K a raw one. ROS 2 spells them in lower case.
        name, places = ("P", [0, 5, 2, 6]) if rectified else ("K", [0, 4, 2, 5])
        fx, fy, cx, cy = getattr(info, name if hasattr(info, name) else name.lower())[places].tolist()
        if not fx > 0:
            return None
        camera = Intrinsics(fx, fy, cx - info.roi.x_offset, cy - info.roi.y_offset)
        region = Size(info.roi.width or info.width, info.roi.height or info.height)
        return cls(camera, region, (info.binning_x or 1, info.binning_y or 1))

    def of_image(self, image: Size) -> Intrinsics:
        (width, height), (fx, fy, cx, cy) = self.region, self.camera
        across, down = 1 / self.binning[0], 1 / self.binning[1]
        is_as_stated = abs(image.width - width * across) < 1 and abs(image.height - height * down) < 1
        if width and height and not is_as_stated:
            # The same view was scaled, unless its shape differs: then nothing says what was cut off.
            across, down = image.width / width, image.height / height
            if abs(across - down) * min(width, height) > 1:
                raise UnknownIntrinsics("recordings have no intrinsics, as CameraInfo is for images of another shape")
        return Intrinsics(fx * across, fy * down, cx * across, cy * down)


def intrinsics_of(calibrations: Iterable[CameraCalibration | None], image: Size) -> Intrinsics | None:
    """Returns the intrinsics that all of a recording's messages agree on, or None if none is calibrated."""
    cameras = [each.of_image(image) for each in calibrations if each]
    if not cameras:
        return None
    if np.ptp(cameras, axis=0).max() > _SAME_PIXELS:
        raise UnknownIntrinsics("recordings have no intrinsics, as CameraInfo changes on the way")
    return cameras[0]
