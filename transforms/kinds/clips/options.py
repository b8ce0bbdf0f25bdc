"""The options of a clips build: those that shape a clip, and those that name its labels and masks."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from shardwright.formats.images.framing import Fit, Size
from shardwright.formats.tables import heading_key
from shardwright.schemas.sound_rates import HIGHEST_RATE, LOWEST_RATE
from shardwright.transforms.options import Settings, SizeOption, comma_separated, option

MOST_CLIP_PIXELS = 2**31  # A detailed JPEG takes about a byte for each.
_Rate = Annotated[float, Field(ge=0.001, le=1000, allow_inf_nan=False)]


def _check_frames(given: object, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(given)
    except ValidationError:
        raise ValueError("give a whole number from 1 to 100,000, or all") from None


_Frames = Annotated[Annotated[int, Field(ge=1, le=100_000)] | Literal["all"], WrapValidator(_check_frames)]


class ClipSettings(Settings):
    """Frames are first sampled from a video. `frames` and `stride` then count those that were."""

    size: SizeOption = option(Size(128, 128), "Size of a frame: one side, or WIDTHxHEIGHT.")
    fit: Fit = option("stretch", "Stretch the picture to that size, crop it about its centre, or pad it with black.")
    frames: _Frames = option(32, "Frames in a clip. With all, each video or segment is one record.", "N|all")
    stride: int | None = option(
        None, "Sampled frames from one clip's start to the next. By default, clips do not overlap.", ge=1
    )
    sample: Literal["all", "rate", "uniform"] = option(
        "all", "Take every frame, take --fps frames a second, or spread one clip over the whole video."
    )
    fps: _Rate | None = option(None, "Sample this many frames a second, by the video's own timestamps.")
    step: int = option(1, "Sample every Nth frame.", ge=1)
    folder_fps: _Rate | None = option(
        None, "The frame rate of folders of frames, which --fps and start and end times need."
    )
    pad: bool = option(False, "Keep a video that is too short for a clip, by repeating frames.")
    quality: int = option(95, "JPEG quality.", ge=1, le=100)
    layout: Literal["plain", "media-sequence"] = option(
        "plain", "The record. DMVR, Model Garden and MediaPipe read media-sequence, whose labels start at 0."
    )
    audio: int | None = option(
        None, "Add each clip's mono sound, at this many samples a second.", "RATE", ge=LOWEST_RATE, le=HIGHEST_RATE
    )
    keep_soundless: bool = option(False, "With --audio, keep a video without sound: as silence with audio_coverage 0.")
    columns: Annotated[tuple[str, ...], BeforeValidator(comma_separated)] = option(
        (), "Columns of --labels to store, such as captions. NAME=COLUMN renames one.", "NAME,..."
    )

    @property
    def length(self) -> int | None:
        """The frames in every clip, or None where each video has its own number."""
        return None if self.frames == "all" else self.frames

    @property
    def is_media_sequence(self) -> bool:
        return self.layout == "media-sequence"

    @property
    def first_label(self) -> int:
        return 0 if self.is_media_sequence else 1

    @property
    def stores_times(self) -> bool:
        return self.is_media_sequence or self.audio is not None

    @property
    def audio_samples(self) -> int | None:
        """The samples in every clip, where the options alone settle how long it lasts."""
        if self.audio and self.length and self.fps:
            return max(1, round(self.length * self.audio / self.fps))
        return None

    @property
    def column_headings(self) -> dict[str, str]:
        """The heading of each of `columns`, by the name of its feature."""
        from shardwright.schemas.kinds.clips import CAPTIONS  # It loads NumPy, which `--help` does without.

        headings = {}
        for column in self.columns:
            name, _, heading = map(str.strip, column.partition("="))
            is_caption = self.is_media_sequence and heading_key(name) in ("caption", "captions")
            headings[CAPTIONS if is_caption else name] = heading or name
        return headings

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
        if self.frames == "all" and (self.sample == "uniform" or self.stride is not None or self.pad):
            other = "--sample uniform" if self.sample == "uniform" else "--pad" if self.pad else "--stride"
            raise ValueError(f"--frames all keeps each video whole, so {other} has no meaning. Drop one of them.")
        if self.keep_soundless and self.audio is None:
            raise ValueError("--keep-soundless is for clips with sound. Add a rate, as in --audio 16000.")
        if "" in self.column_headings or len(self.column_headings) < len(self.columns):
            raise ValueError("--columns needs a name of its own for each column.")
        return self

    @model_validator(mode="after")
    def _fits_a_record(self) -> Self:
        if (pixels := (self.length or 1) * self.size.width * self.size.height) > MOST_CLIP_PIXELS:
            raise ValueError(
                f"a clip would have {pixels:,} pixels, and the limit is {MOST_CLIP_PIXELS:,}, "
                "as a record ends at 2 GiB. Lower --size or --frames."
            )
        return self


def _as_text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if type(value) is int else value


def _as_many(value: object) -> object:
    if isinstance(value, Mapping):  # {"train": "a.txt"}, as a job file would put it
        return tuple(f"{split}={path}" for split, paths in value.items() for path in _listed(paths))
    return _listed(value)


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | os.PathLike | int | float) else () if value is None else value


_Text = Annotated[str, BeforeValidator(_as_text)]


class ClipInputs(Settings):
    """Files beside the videos. A column is chosen by its heading, by its number from 1, or as `none`."""

    labels: Annotated[tuple[_Text, ...], BeforeValidator(_as_many)] = option(
        (), "A list or table of the videos to take, with their labels. May repeat.", "[SPLIT=]FILE"
    )
    classes: _Text | None = option(
        None, "A file that fixes the class ids: a list, a JSON map, or another dataset's manifest.json.", "FILE"
    )
    masks: _Text | None = option(None, "A folder that mirrors INPUT, with a mask image for each frame.", "DIR")
    boxes: _Text | None = option(None, "A table of video, frame and box, from which masks are drawn.", "FILE")
    boxes_first_frame: int | None = option(
        None, "The number that --boxes gives to a video's first frame. A table that begins at 1 needs it.", ge=0
    )
    name_column: _Text | None = option(None, "The column of --labels with the video's path, stem or id.")
    label_column: _Text | None = option(None, "The column of --labels with the class name or id.")
    label_separator: _Text | None = option(
        None,
        "What divides several labels in one cell, or none. [default: ; or |, and commas or spaces between ids]",
        min_length=1,
    )
    split_column: _Text | None = option(None, "The column of --labels with the split.")
    start_column: _Text | None = option(
        None, "The column of --labels with the start, in seconds or the unit that it names."
    )
    end_column: _Text | None = option(
        None, "The column of --labels with the end, in seconds or the unit that it names."
    )

    @model_validator(mode="after")
    def _one_kind_of_mask(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("--masks and --boxes both give the masks. Use one of them.")
        return self
