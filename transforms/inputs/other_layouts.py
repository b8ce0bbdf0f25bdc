"""The layouts of well-known collections, so that one is named as what it is and never built as something else."""

import re
from dataclasses import dataclass
from typing import Literal

Guess = Literal["folders", "tables"]
"""What a kind took INPUT for, with no option to say so: folders of sources, or tables of rows."""


@dataclass(frozen=True)
class OtherLayout:
    """A layout, and how its files give it away. The patterns ignore case.

    Attributes:
        title: Completes "INPUT looks like ...".
        advice: What to do with it.
        marker: Matches the path of a telling file, relative to INPUT.
        contents: Must be found near the start or the end of that file.
        beside: Must match the path of some file too.
        misread_as: The guesses that would give wrong records. Otherwise it is named only if it is all that INPUT has.
    """

    title: str
    advice: str
    marker: str
    contents: re.Pattern[bytes] | None = None
    beside: str = ""
    misread_as: tuple[Guess, ...] = ("folders",)


_PHOTO = r"\.(jpe?g|png|bmp|webp|tiff?)$"
_BUILD_DETECTION = "Build it with `shardwright build detection`."

OTHER_LAYOUTS = (
    OtherLayout(
        "a LeRobot dataset",
        "Build it with `shardwright build episodes`.",
        marker=r"(^|/)meta/info\.json$",
        contents=re.compile(rb'"codebase_version"'),
        misread_as=("folders", "tables"),
    ),
    OtherLayout(
        "a KITTI dataset",
        "Build its sweeps and boxes with `shardwright build lidar`, or its drives with `shardwright build egomotion`.",
        marker=r"(^|/)(label_0?2|velodyne|oxts/data)/[0-9]+\.(txt|bin)$",
    ),
    OtherLayout(
        "a nuScenes dataset",
        "Build it with `shardwright build lidar`.",
        marker=r"(^|/)calibrated_sensor\.json$",
        contents=re.compile(rb'"sensor_token"'),
    ),
    OtherLayout(
        "a COCO dataset",
        _BUILD_DETECTION,
        marker=r"\.json$",
        contents=re.compile(rb'"(categories|annotations)"\s*:\s*\[\s*\{'),
        beside=_PHOTO,
    ),
    OtherLayout(
        "a Pascal VOC dataset",
        _BUILD_DETECTION,
        marker=r"\.xml$",
        contents=re.compile(rb"<bndbox>"),
        beside=_PHOTO,
    ),
    OtherLayout(
        "a YOLO dataset",
        _BUILD_DETECTION,
        marker=r"\.txt$",
        contents=re.compile(rb"\A[0-9]{1,4}(( (0?\.[0-9]+|[01](\.0+)?)){2}){2,} *(\r?\n|\Z)"),
        beside=_PHOTO,
    ),
    OtherLayout(
        "images with their masks",
        "Build them with `shardwright build detection`, or frames with `shardwright build clips --masks`.",
        marker=rf"(^|/)(masks|labels)/[^/]+{_PHOTO}",
        beside=rf"(^|/)(images|imgs)/[^/]+{_PHOTO}",
    ),
    OtherLayout(
        "TFRecords",
        "Look at them with `shardwright show`, or rewrite them with `shardwright build records`.",
        marker=r"\.tfrecords?(-[0-9]+-of-[0-9]+)?(\.gz)?$|\.record(-[0-9]+-of-[0-9]+)?$",
        misread_as=(),
    ),
    OtherLayout(
        "an archive",
        "Only zip and tar are read, as INPUT itself or as most of its bytes. Name it as INPUT, or unpack it first.",
        marker=r"\.(zip|tar|tgz|tar\.(gz|bz2|xz|zst)|7z|rar)$",
        misread_as=(),
    ),
)
