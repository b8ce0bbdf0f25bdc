"""Clips of either layout as a classifier is fed them, and as a player with their masks and sound."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from shardwright.dataset.loaders.training_view import Chance, Output, Steps, shapes_of, signed
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pane, Pick, Picture, Player, as_pixels, picture, steps_shown
from shardwright.dataset.view.sound import audio
from shardwright.formats.errors import UsageError
from shardwright.schemas.inference import readable_text
from shardwright.schemas.kinds.clips import (
    CAPTIONS,
    COVERAGE,
    FRAMES,
    LABEL_NAMES,
    LABELS,
    MASKS,
    STAMPS,
    START,
    WAVEFORM,
)

_USUAL_FRAMES = 16
_PICTURE_SIDE = 192
_CSS = """
.cards { grid-template-columns: repeat(auto-fill, minmax(210px, 1fr)); }
.cards .muted { font-size: 11px; }
.cards .player { order: -1; }
"""
_TINT = np.array([[255, 40, 130, 0], [255, 40, 130, 130]], np.uint8)


class _StoredClip:
    """Reads the values of a record in either layout."""

    def __init__(self, values: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self._values, self._options = values, options
        self._is_plain = not _is_media_sequence(options)
        self.frames = values["frames" if self._is_plain else FRAMES]

    @property
    def masks(self) -> Any:
        return self._values.get("masks" if self._is_plain else MASKS)

    @property
    def labels(self) -> list[int]:
        """Its classes' ids. The 0 of a plain clip is none."""
        return list(map(int, filter(None, [self._values["label"]]) if self._is_plain else self._values[LABELS]))

    @property
    def text(self) -> Any:
        if self._is_plain:
            return self._values["text"]
        return ", ".join(readable_text(name) or "" for name in self._values[LABEL_NAMES])

    @property
    def sound(self) -> NDArray[np.float32]:
        return np.asarray(self._values["audio"] if self._is_plain else self._values[WAVEFORM][0])

    @property
    def sound_offsets(self) -> list[int]:
        """The sample at which each frame is shown."""
        if self._is_plain:
            return list(map(int, self._values["audio_offsets"]))
        return [round((stamp - self._values[START]) * self._options["audio"] / 1e6) for stamp in self._values[STAMPS]]


def _is_media_sequence(options: Mapping[str, Any]) -> bool:
    return options.get("layout") == "media-sequence"


def _whole_videos(manifest: Manifest) -> list[str]:
    """The images of a whole video stay encoded until a few of them are chosen."""
    fields = {name: manifest.record_schema.get(name) for name in ("frames", "masks", FRAMES, MASKS)}
    whole = (name for name, field in fields.items() if field and field["type"] == "sequence" and "length" not in field)
    return [name for name in whole if manifest.record_schema[name]["of"]["type"] in ("jpeg", "png")]


def _pixels(steps: Any) -> Any:
    return np.array([as_pixels(step) for step in steps]) if isinstance(steps[0], bytes) else steps


class ClipSteps(Steps):
    """Gives a window of frames, a label with a 1 for each class, the class names, and any sound and columns.

    Attributes:
        frames: Consecutive frames to take. The default is 16, or all of a shorter clip. A whole video that has fewer
            repeats its last.
        classes: The length of the label. The default reaches the highest id in the manifest.
        reverse: The chance that a clip plays backwards, which turns opening a door into closing it.
        mirror: The chance that a clip is flipped left to right, which turns a left swipe into a right one.
    """

    frames: PositiveInt | None = None
    classes: PositiveInt | None = None
    reverse: Chance = 0
    mirror: Chance = 0

    def inputs(self, manifest: Manifest) -> list[str]:
        if _is_media_sequence(manifest.options):
            always, of_sound = [FRAMES, LABELS, LABEL_NAMES], [WAVEFORM, STAMPS, START, COVERAGE]
        else:
            always, of_sound = ["frames", "label", "text"], ["audio", "audio_offsets", COVERAGE]
        return [*always, *(of_sound if "audio" in manifest.options else ()), *manifest.options.get("columns", ())]

    def undecoded(self, manifest: Manifest) -> list[str]:
        return [name for name in _whole_videos(manifest) if name in self.inputs(manifest)]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        length, *size = shapes_of(manifest)[self.inputs(manifest)[0]]
        frames = self._frames(manifest)
        if length and frames > length:
            raise UsageError(f"frames is {frames}, and the clips have only {length}.")
        if self.classes and self.classes < _class_count(manifest):
            highest = max(manifest.classes.values())
            raise UsageError(f"classes is {self.classes}, and the dataset's ids go up to {highest}.")
        label = Output((self._classes(manifest),))
        outputs = {"clip": Output((frames, *size)), "label": label, "text": Output((), "string")}
        if "audio" in manifest.options:
            outputs |= {"audio": Output((self._samples(manifest),)), COVERAGE: Output(())}
        for name in manifest.options.get("columns", ()):
            declared = manifest.record_schema[name]
            dtype = {"text": "string", "int": "int64", "float": "float32", "raw": "float64"}[declared["type"]]
            outputs[_sample_name(name)] = Output(() if dtype == "string" else tuple(declared.get("shape", ())), dtype)
        return outputs

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        stored, count = _StoredClip(record, manifest.options), self._frames(manifest)
        spare = max(0, len(stored.frames) - count)
        start = int(random.integers(spare + 1)) if self.training else spare // 2
        clip = _pixels(stored.frames[start : start + count])
        if len(clip) < count:
            clip = clip[np.minimum(np.arange(count), len(clip) - 1)]
        direction = -1 if random.random() < self.reverse else 1
        if random.random() < self.mirror:
            clip = clip[:, :, ::-1]
        sample = {"clip": signed(clip[::direction]), "label": self._label(stored, manifest), "text": stored.text}
        if "audio" in manifest.options:
            sound = _sound_during(stored, range(start, start + count), self._samples(manifest))
            sample |= {"audio": sound[::direction].copy(), COVERAGE: record[COVERAGE]}
        for name in manifest.options.get("columns", ()):
            value, declared = record[name], manifest.record_schema[name]
            if declared["type"] == "text" and declared.get("shape"):  # Training takes any one of several captions.
                value = value[random.integers(len(value)) if self.training else 0] if len(value) else ""
            sample[_sample_name(name)] = value
        return sample

    def _label(self, stored: _StoredClip, manifest: Manifest) -> NDArray[np.float32]:
        label = np.zeros(self._classes(manifest), np.float32)
        for id in stored.labels:
            if (place := id - _first_label(manifest)) >= len(label):
                raise UsageError(
                    f"A clip has the label {id}, and the view has {len(label)} classes. "
                    "Give open_view their number as classes."
                )
            label[place] = 1
        return label

    def _classes(self, manifest: Manifest) -> int:
        return self.classes or _class_count(manifest)

    def _frames(self, manifest: Manifest) -> int:
        length = manifest.record_schema[self.inputs(manifest)[0]].get("length")
        return self.frames or min(_USUAL_FRAMES, length or _USUAL_FRAMES)

    def _samples(self, manifest: Manifest) -> int | None:
        """Windows last equally long only where the frames were taken at one rate."""
        fps = manifest.options.get("fps")
        return max(1, round(self._frames(manifest) * manifest.options["audio"] / fps)) if fps else None


def _first_label(manifest: Manifest) -> int:
    return 0 if _is_media_sequence(manifest.options) else 1


def _class_count(manifest: Manifest) -> int:
    return max(manifest.classes.values()) + 1 - _first_label(manifest) if manifest.classes else 0


def _sample_name(column: str) -> str:
    return "caption" if column == CAPTIONS else column


def _sound_during(stored: _StoredClip, frames: range, samples: int | None) -> NDArray[np.float32]:
    sound, offsets = stored.sound, stored.sound_offsets
    start = offsets[frames.start] if frames.start else 0
    if samples is None:
        return sound[start : offsets[frames.stop] if frames.stop < len(offsets) else None]
    return np.pad(sound[start : start + samples], (0, max(0, start + samples - len(sound))))


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws a clip that plays, with its masks laid over it."""
    needs = (FRAMES, LABELS, LABEL_NAMES) if _is_media_sequence(options) else ("frames", "masks", "label", "text")
    if card := Card.of_incomplete(pick, needs):
        return card
    clip = _StoredClip(pick.values, options)
    frames, masks = clip.frames, clip.masks
    if not len(frames) or (masks is not None and len(masks) != len(frames)):
        return Card(f"{len(frames)} frames and {0 if masks is None else len(masks)} masks")
    steps = steps_shown(len(frames))
    marked = [] if masks is None else [np.atleast_3d(mask).any(axis=2) for mask in _pixels(masks[:: steps.step])]
    overlays = []
    if any(map(np.any, marked)):
        overlays = [picture(_TINT[mask.astype(np.intp)], _PICTURE_SIDE) for mask in marked]
    pane = Pane("", [picture(frame, _PICTURE_SIDE) for frame in _pixels(frames[:: steps.step])], overlays)

    headline = [readable_text(clip.text) or "No class"]
    if labels := clip.labels:
        headline.append(f"{'labels' if labels[1:] else 'label'} {', '.join(map(str, labels))}")
    if options.get("has_masks") and not overlays:
        headline.append("blank masks")
    sound, times_s = None, []
    if (rate := options.get("audio")) and pick.values[COVERAGE]:
        sound, times_s = audio(clip.sound, rate), [offset / rate for offset in clip.sound_offsets[:: steps.step]]
    elif rate:
        headline.append("no sound")
    captions = [f"{step + 1}/{len(frames)}" for step in steps]
    return Card(" · ".join(headline), Player([pane], captions, 80 * steps.step, sound, times_s))


PICTURE = Picture(_draw, samples=10, css=_CSS, undecoded=_whole_videos)
