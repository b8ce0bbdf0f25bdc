"""The field that holds sound."""

from dataclasses import dataclass, field

from shardwright.schemas.fields import Shape
from shardwright.schemas.numeric import Float
from shardwright.schemas.sound_rates import HIGHEST_RATE, LOWEST_RATE


@dataclass(frozen=True)
class Sound(Float):
    """Mono sound in a float list: `rate` samples a second, each from -1 to 1. `shape` may fix their number.

    >>> from shardwright.schemas import Schema
    >>> Schema(audio=Sound(rate=16000)).to_json()
    {'audio': {'type': 'sound', 'rate': 16000}}
    """

    shape: Shape = (None,)
    min: float | None = field(default=-1, kw_only=True)
    max: float | None = field(default=1, kw_only=True)
    rate: int = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.rate) is not int or not LOWEST_RATE <= self.rate <= HIGHEST_RATE:
            raise ValueError(f"rate must be a whole number from {LOWEST_RATE} to {HIGHEST_RATE}, not {self.rate!r}")
        if len(self.shape) != 1:
            raise ValueError(f"shape must be the number of samples alone, as [16000] is, not {list(self.shape)}")
