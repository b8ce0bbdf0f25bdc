"""The options that shape a clip."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from shardwright.formats.images.framing import Fit, Size
from shardwright.transforms.option_types import SizeOption

_MOST_CLIP_PIXELS = 2**31  # A detailed JPEG takes about a byte for each.
_Rate = Annotated[float, Field(ge=0.001, le=1000, allow_inf_nan=False)]


class ClipSettings(BaseModel):
    """Frames are first sampled from a video. `frames` and `stride` then count those that were."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: SizeOption = Field(Size(128, 128), description="Size of a frame: one side, or WIDTHxHEIGHT.")
    fit: Fit = Field(
        "stretch", description="Stretch the picture to that size, crop it about its centre, or pad it with black."
    )
    frames: int = Field(32, ge=1, le=100_000, description="Frames in a clip.")
    stride: int | None = Field(
        None, ge=1, description="Sampled frames from one clip's start to the next. By default, clips do not overlap."
    )
    sample: Literal["all", "rate", "uniform"] = Field(
        "all", description="Take every frame, take --fps frames a second, or spread one clip over the whole video."
    )
    fps: _Rate | None = Field(None, description="Sample this many frames a second, by the video's own timestamps.")
    step: int = Field(1, ge=1, description="Sample every Nth frame.")
    folder_fps: _Rate | None = Field(
        None, description="The frame rate of folders of frames, which --fps and start and end times need."
    )
    pad: bool = Field(False, description="Keep a video that is too short for a clip, by repeating frames.")
    quality: int = Field(95, ge=1, le=100, description="JPEG quality.")

    @model_validator(mode="before")
    @classmethod
    def _fps_implies_rate(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("fps") is not None:
            return {"sample": "rate", **given}
        return given

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.sample == "rate" and self.fps is None:
            raise ValueError("--sample rate needs a rate. Add one, as in --fps 10.")
        if self.sample != "rate" and self.fps is not None:
            raise ValueError(f"--fps and --sample {self.sample} choose frames in different ways. Drop one of them.")
        if self.sample != "all" and self.step != 1:
            other = "--fps" if self.sample == "rate" else "--sample uniform"
            raise ValueError(f"--step and {other} choose frames in different ways. Drop one of them.")
        if self.sample == "uniform" and self.stride is not None:
            raise ValueError("--sample uniform makes one clip of a video, so --stride has no meaning. Drop it.")
        return self

    @model_validator(mode="after")
    def _fits_a_record(self) -> Self:
        if (pixels := self.frames * self.size.width * self.size.height) > _MOST_CLIP_PIXELS:
            raise ValueError(
                f"a clip would have {pixels:,} pixels, and the limit is {_MOST_CLIP_PIXELS:,}, "
                "as a record ends at 2 GiB. Lower --size or --frames."
            )
        return self
