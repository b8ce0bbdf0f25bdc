"""The options of an episodes build."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from shardwright.formats.images.framing import Fit
from shardwright.transforms.options import Settings, SizeOption, comma_separated, option

_Names = Annotated[tuple[str, ...], BeforeValidator(comma_separated)]
_Rate = Annotated[float, Field(ge=0.001, le=10_000, allow_inf_nan=False)]


class EpisodeSettings(Settings):
    """Names are those within a step of the record, such as `qpos` or `cam_high`."""

    size: SizeOption | None = option(
        None, "The size of every camera's frames: one side, or WIDTHxHEIGHT. [default: each one's own]"
    )
    fit: Fit = option("stretch", "Stretch the picture to that size, crop it about its centre, or pad it with black.")
    quality: int = option(95, "JPEG quality.", ge=1, le=100)
    fps: _Rate | None = option(None, "Keep this many steps a second. [default: all]")
    source_fps: _Rate | None = option(
        None, "The steps a second in HDF5 files. [default: what the file says, or 50 for ALOHA]"
    )
    tolerance: float | None = option(
        None, "How far a row may be from its frame in a video. [default: a quarter of a frame]", "SECONDS", gt=0, le=60
    )
    state: _Names = option((), "The vectors to join as the state. [default: the format's usual ones]", "NAME,...")
    action: _Names = option((), "The vectors to join as the action. [default: action]", "NAME,...")
    omit: _Names = option((), "Cameras and columns to leave out.", "NAME,...")
    instruction: str | None = option(None, "The instruction for episodes that have none.", "TEXT")
    swap_red_blue: bool = option(False, "Exchange red and blue, for a recorder that stores them the other way round.")
