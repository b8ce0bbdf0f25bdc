"""Turns an episode into one record of RLDS."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.formats import BadInput
from shardwright.formats.images.codecs import encode_jpeg
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.robots.episode import INSTRUCTION, Camera, Rows, StoredEpisode
from shardwright.formats.video.reel import Picture
from shardwright.schemas import Field, Jpeg, Schema
from shardwright.schemas.encoding.wire import MAX_RECORD_BYTES
from shardwright.schemas.kinds.episodes import EPISODE_ID, FILE_PATH, STEPS, episode_schema
from shardwright.transforms.kinds.episodes.options import EpisodeSettings
from shardwright.transforms.kinds.episodes.steps import StepTable, about, arrange, short
from shardwright.transforms.recipe import Recipe, Record, Source, Tally


class EpisodeRecipe(Recipe[StoredEpisode, None]):
    """Makes a record of each episode, keyed by its source.

    Args:
        columns: The field for one step of each column, which every episode must have.
        cameras: The size that each camera is stored at.
    """

    kind = "episodes"
    libraries = ("av", "h5py", "numpy", "opencv-python-headless", "pillow", "pyarrow")
    preloads = ("shardwright.formats.video.reader",)

    def __init__(self, settings: EpisodeSettings, columns: Mapping[str, Field], cameras: Mapping[str, Size]) -> None:
        self.settings = settings
        self._columns = columns
        self._cameras = cameras

    @property
    def schema(self) -> Schema:
        quality = self.settings.quality
        cameras = {name: Jpeg(size.height, size.width, quality=quality) for name, size in self._cameras.items()}
        return episode_schema({**self._columns, **cameras})

    @property
    def options(self) -> Mapping[str, Any]:
        given = self.settings.model_dump(mode="json", exclude_none=True)
        return {name: value for name, value in given.items() if value != []}

    def records(self, source: Source[StoredEpisode], span: None) -> Iterator[Record | Tally]:
        with source.spec.open(self.settings.tolerance) as episode:
            steps = arrange(episode, self.settings)
            self._require_usual_fields(steps)
            values: dict[str, Any] = {STEPS + name: column for name, column in steps.columns.items()}
            room = MAX_RECORD_BYTES
            for name, camera in steps.cameras.items():
                with about(name):
                    values[STEPS + name] = frames = self._frames(camera, steps.rows, self._cameras[name], room)
                room -= sum(map(len, frames))
        yield Record(source.name, {**values, FILE_PATH: source.name, EPISODE_ID: episode.number})
        if not any(steps.columns[INSTRUCTION]):
            yield Tally("episodes have no instruction; see --instruction")

    def _require_usual_fields(self, steps: StepTable) -> None:
        """A dataset has one schema, and an episode that differs could only be stored with something lost or made up."""
        own = {**steps.fields(), **dict.fromkeys(steps.cameras)}
        usual = {**self._columns, **dict.fromkeys(self._cameras)}
        for name in sorted(own.keys() | usual.keys()):
            if name not in own:
                fault = f"It lacks {short(name)}, which the first episodes have"
            elif name not in usual:
                fault = f"It has {short(name)}, which the first episodes lack"
            elif own[name] != usual[name]:
                fault = f"Its {short(name)} is {_spell(own[name])}, and in the first episodes {_spell(usual[name])}"
            else:
                continue
            way_out = f", or give --omit {short(name)}" if name in usual else ""
            raise BadInput("other_fields", f"{fault}. Build such episodes separately{way_out}.")

    def _frames(self, camera: Camera, rows: Rows, size: Size, room: int) -> list[bytes]:
        """`room` is the number of bytes that the record can still take."""
        settings = self.settings

        def encode(picture: Picture) -> bytes:
            nonlocal room
            if settings.size is None and (own := picture.placement.picture) != size:
                raise BadInput("mixed_sizes", f"Its pictures are {own}, and the first episodes' {size}. Give --size.")
            if camera.is_bgr == settings.swap_red_blue:
                jpeg = picture.jpeg(settings.quality)
            else:
                jpeg = encode_jpeg(picture.rgb()[..., ::-1], settings.quality)
            if (room := room - len(jpeg)) < 0:
                raise BadInput(
                    "too_large", "The episode's frames pass 2 GiB, where a record ends. Lower --size or --fps."
                )
            return jpeg

        return camera.convert(encode, rows, Framing(size, settings.fit if settings.size else "stretch"))


def _spell(field: Field | None) -> str:
    return "a camera" if field is None else f"{field.dtype} of shape {list(field.shape)}"
