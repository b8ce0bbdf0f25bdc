"""The options that say where a clip's label, split and mask come from."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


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


class ClipInputs(BaseModel):
    """Files beside the videos. A column is chosen by its heading, by its number from 1, or as `none`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    labels: Annotated[tuple[_Text, ...], BeforeValidator(_as_many)] = Field(
        (), description="[SPLIT=]FILE: a list or table of the videos to take, with their labels. May repeat."
    )
    classes: _Text | None = Field(
        None, description="A file that fixes the class ids: a list, a JSON map, or another dataset's manifest.json."
    )
    masks: _Text | None = Field(None, description="A folder that mirrors INPUT, with a mask image for each frame.")
    boxes: _Text | None = Field(None, description="A table of video, frame and box, from which masks are drawn.")
    boxes_first_frame: int | None = Field(
        None, ge=0, description="The number that --boxes gives to a video's first frame, if it is not 0."
    )
    name_column: _Text | None = Field(None, description="The column of --labels with the video's path, stem or id.")
    label_column: _Text | None = Field(None, description="The column of --labels with the class name or id.")
    split_column: _Text | None = Field(None, description="The column of --labels with the split.")
    start_column: _Text | None = Field(None, description="The column of --labels with the start, in seconds.")
    end_column: _Text | None = Field(None, description="The column of --labels with the end, in seconds.")

    @model_validator(mode="after")
    def _one_kind_of_mask(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("--masks and --boxes both give the masks. Use one of them.")
        return self
