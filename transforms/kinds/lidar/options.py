"""The options of a build of LiDAR sweeps."""

from pydantic import field_validator

from shardwright.formats.pointclouds.channels import WIDTHS
from shardwright.formats.pointclouds.clouds import XYZ, Channels, numbered_channels
from shardwright.transforms.options import Location, Settings, option


class LidarSettings(Settings):
    targets: Location | None = option(
        None,
        "Add voxels and anchor targets: pointpillars, second, voxelnet, or a YAML file with a grid and anchors.",
        "NAME|FILE",
    )
    all_points: bool = option(False, "Keep KITTI's points outside the camera's view, where nothing is labelled.")
    camera: bool = option(False, "Store the camera's image with its calibration.")
    sweeps: int | None = option(
        None, "Merge this many nuScenes sweeps. The fifth channel is then each point's age in seconds.", ge=1, le=100
    )
    sensor: str | None = option(None, "The nuScenes channel to read. [default: LIDAR_TOP, or the only LiDAR]", "NAME")
    camera_name: str | None = option(None, "The nuScenes channel of --camera. [default: CAM_FRONT]", "NAME")
    boxes: Location | None = option(
        None, "The table of boxes for a folder of clouds, or `none`. [default: the one under INPUT]", "FILE"
    )
    channels: str | None = option(
        None,
        "The values of a point: their number, or names such as x,y,z,intensity,ring. [default: those of the files]",
        "N|NAMES",
    )
    classes: Location | None = option(None, "Fixes the class ids: a list, a table or a dataset's manifest.", "FILE")

    @field_validator("channels", mode="before")
    @classmethod
    def _spell_channels(cls, given: object) -> str | None:
        if given is None:
            return None
        text = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        names = tuple(text.lower().replace(",", " ").split())
        if len(names) == 1 and names[0].isdecimal() and int(names[0]) in WIDTHS:
            names = numbered_channels(int(names[0]))
        if names[:3] != XYZ or len(names) not in WIDTHS or len(set(names)) < len(names):
            raise ValueError(f"give a number from {WIDTHS[0]} to {WIDTHS[-1]}, or so many names that start with x,y,z")
        return ",".join(names)

    @property
    def stated_channels(self) -> Channels | None:
        return Channels(tuple(self.channels.split(",")), is_stated=True) if self.channels else None
