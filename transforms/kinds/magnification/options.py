"""The options of a magnification build."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from shardwright.transforms.options import Settings, SizeOption, comma_separated, numbers, option

Group = Literal["ordinary", "blurred", "background", "still", "objects"]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("give the lower end first")
    return ends


_Count = Annotated[int, Field(ge=0, le=1000)]
_Amount = Annotated[float, Field(ge=0, le=1000)]
_Scale = Annotated[float, Field(gt=0, le=8)]
_Counts = Annotated[tuple[_Count, _Count], numbers(2), AfterValidator(_rising)]
_Amounts = Annotated[tuple[_Amount, _Amount], numbers(2), AfterValidator(_rising)]
_Scales = Annotated[tuple[_Scale, _Scale], numbers(2), AfterValidator(_rising)]
_Groups = Annotated[tuple[Group, ...], BeforeValidator(comma_separated)]


class FrameSettings(Settings):
    """How frames are stored, whether they are prepared or synthesised."""

    size: SizeOption | None = option(
        None, "One side, or WIDTHxHEIGHT. [default: that of the prepared frames; 384 in synthesis]"
    )
    grey: bool = option(False, "Store one channel.")
    frame_c: bool = option(True, "Store frameC, where the input has it.")

    @property
    def channels(self) -> int:
        return 1 if self.grey else 3


class SynthesisSettings(Settings):
    """Each range is drawn from uniformly."""

    groups: _Groups = option(get_args(Group), "The kinds of sample, in equal shares.", "NAME,...", min_length=1)
    factor: _Amounts = option((1, 100), "The amplification factor.", "MIN,MAX")
    motion: _Amounts = option((0, 10), "How far a layer moves, in pixels.", "MIN,MAX")
    max_amplified: float = option(30, "How far it moves at most once amplified.", gt=0, le=1000)
    colour_change: float = option(15, "The largest change of a layer's channel.", ge=0, le=255)
    object_count: _Counts = option((7, 15), "Objects in a sample.", "MIN,MAX")
    object_scale: _Scales = option((0.5, 2), "What an object is scaled by.", "MIN,MAX")
    object_side: int = option(96, "An object's longest side before that, at most.", ge=4, le=2048)
    blur: _Amounts = option((1, 4), "The Gaussian's sigma for a blurred background, in pixels.", "MIN,MAX")
    photo_side: int = option(640, "A photo whose shorter side is longer is shrunk to this first.", ge=16)
    dither: float = option(1, "The width of the noise added before rounding, in levels.", ge=0, le=255)
