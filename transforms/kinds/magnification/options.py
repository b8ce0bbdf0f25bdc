"""The options of a magnification build."""

from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from shardwright.transforms.option_types import Settings, SizeOption, numbers, shown_as

Group = Literal["ordinary", "blurred", "background", "still", "objects"]
_Number = TypeVar("_Number", int, float)


def _rising(ends: tuple[_Number, ...]) -> tuple[_Number, ...]:
    if ends[0] > ends[1]:
        raise ValueError("give the lower end first")
    return ends


def _drawn(default: tuple[float, float], description: str) -> Any:
    return Field(default, description=description, json_schema_extra=shown_as("MIN,MAX"))


_Count = Annotated[int, Field(ge=0, le=1000)]
_Amount = Annotated[float, Field(ge=0, le=1000)]
_Scale = Annotated[float, Field(gt=0, le=8)]
_Counts = Annotated[tuple[_Count, _Count], numbers(2), AfterValidator(_rising)]
_Amounts = Annotated[tuple[_Amount, _Amount], numbers(2), AfterValidator(_rising)]
_Scales = Annotated[tuple[_Scale, _Scale], numbers(2), AfterValidator(_rising)]
_Groups = Annotated[
    tuple[Group, ...], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


class FrameSettings(Settings):
    """How frames are stored, whether they are prepared or synthesised."""

    size: SizeOption | None = Field(
        None, description="One side, or WIDTHxHEIGHT. [default: that of the prepared frames; 384 in synthesis]"
    )
    grey: bool = Field(False, description="Store one channel.")
    frame_c: bool = Field(True, description="Store frameC, where the input has it.")

    @property
    def channels(self) -> int:
        return 1 if self.grey else 3


class SynthesisSettings(Settings):
    """Each range is drawn from uniformly."""

    groups: _Groups = Field(
        get_args(Group),
        min_length=1,
        description="The kinds of sample, in equal shares.",
        json_schema_extra=shown_as("NAME,..."),
    )
    factor: _Amounts = _drawn((1, 100), "The amplification factor.")
    motion: _Amounts = _drawn((0, 10), "How far a layer moves, in pixels.")
    max_amplified: float = Field(30, gt=0, le=1000, description="How far it moves at most once amplified.")
    colour_change: float = Field(15, ge=0, le=255, description="The largest change of a layer's channel.")
    object_count: _Counts = _drawn((7, 15), "Objects in a sample.")
    object_scale: _Scales = _drawn((0.5, 2), "What an object is scaled by.")
    object_side: int = Field(96, ge=4, le=2048, description="An object's longest side before that, at most.")
    blur: _Amounts = _drawn((1, 4), "The Gaussian's sigma for a blurred background, in pixels.")
    photo_side: int = Field(640, ge=16, description="A photo whose shorter side is longer is shrunk to this first.")
    dither: float = Field(1, ge=0, le=255, description="The width of the noise added before rounding, in levels.")
