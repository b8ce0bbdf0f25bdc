"""Makes pictures and videos of which some in val are changed copies of some in train, from real photos and footage.

A copy is named `val/CHANGE-NAME` after its original `train/NAME`, so the right pairs follow from the names.
"""

import io
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.measure import Bench

_PHOTOS = (
    *("astronaut.png", "brick.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "rocket.jpg"),
    *("Landscape_1.jpg", "2007_000243.jpg", "2007_000663.jpg", "2007_000862.jpg"),
    *(f"{number:012}.jpg" for number in (25, 30, 250, 184613, 204805, 262284, 412151)),
)
_FILMS = (
    *("bigbuckbunny.mp4", "cockatoo.mp4", "bikes.mp4", "carphone_pristine.mp4", "sample.avi", "episode_000000.mp4"),
    *("bbb_800x640_768kbps_30fps_vp9.mp4", "sample_with_increasing_timestamps_320w_240h_5s.mp4"),
    "internal_emulator_transformer_output_180_rotated.mp4",
)
_SIZE = (500, 375)
_LEAST_CONTRAST = 4  # A tile of clear sky has no right answer.

Change = Callable[[Image.Image, random.Random], Image.Image]


def _resized(picture: Image.Image, draw: random.Random) -> Image.Image:
    scale = draw.uniform(0.25, 0.8)
    return picture.resize([round(side * scale) for side in picture.size], draw.choice(list(Image.Resampling)))


def _recompressed(picture: Image.Image, draw: random.Random) -> Image.Image:
    return Image.open(io.BytesIO(as_jpeg(picture, draw.randint(20, 60))))


def _brightened(picture: Image.Image, draw: random.Random) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(draw.uniform(1.1, 1.5))


def _cropped(picture: Image.Image, draw: random.Random) -> Image.Image:
    """Takes 2 to 15% off the width and off the height, shared between the two edges at random."""
    width, height = (round(side * draw.uniform(0.85, 0.98)) for side in picture.size)
    left, top = draw.randint(0, picture.width - width), draw.randint(0, picture.height - height)
    return picture.crop((left, top, left + width, top + height))


def _all_four(picture: Image.Image, draw: random.Random) -> Image.Image:
    return _recompressed(_brightened(_resized(_cropped(picture, draw), draw), draw), draw)


CHANGES: dict[str, Change] = {
    "resized": _resized,
    "recompressed": _recompressed,
    "brightened": _brightened,
    "cropped": _cropped,
    "all four": _all_four,
}


def as_jpeg(picture: Image.Image, quality: int = 90) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def original_of(name: str) -> str | None:
    change, _, original = name.removeprefix("val/").partition("-")
    return f"train/{original}" if change in CHANGES else None


def real_pictures(bench: Bench) -> Iterator[Image.Image]:
    """Yields photos, a frame of each film, and large photos cut into 36 tiles. No two show the same part of a scene."""
    yield from (Image.open(bench.sample(name)).convert("RGB") for name in _PHOTOS)
    yield from (_frames(bench.sample(name), 41)[-1] for name in _FILMS)
    for path in sorted(bench.sample("backgrounds").glob("*.jpg")):
        photo = Image.open(path).convert("RGB")
        width, height = photo.width // 6, photo.height // 6
        for x, y in product(range(6), repeat=2):
            tile = photo.resize(_SIZE, Image.Resampling.BOX, (x * width, y * height, (x + 1) * width, (y + 1) * height))
            if np.std(np.asarray(tile.convert("L"))) >= _LEAST_CONTRAST:
                yield tile


def collages(bench: Bench, count: int, size: tuple[int, int] = _SIZE) -> Iterator[Image.Image]:
    """Yields any number of distinct pictures, each of four pieces of the real ones that meet at a random point."""
    width, height = size
    stock = [np.asarray(picture.resize((width * 3 // 2, height * 3 // 2))) for picture in real_pictures(bench)]
    draw = random.Random(0)
    for _ in range(count):
        pixels = np.empty((height, width, 3), np.uint8)
        x, y = (draw.randint(side // 4, side * 3 // 4) for side in size)
        for piece in (pixels[:y, :x], pixels[:y, x:], pixels[y:, :x], pixels[y:, x:]):
            top, left = draw.randint(0, height * 3 // 4), draw.randint(0, width * 3 // 4)
            piece[:] = draw.choice(stock)[top : top + piece.shape[0], left : left + piece.shape[1]]
        yield Image.fromarray(pixels)


def with_copies(pictures: Iterable[Image.Image], every: int, changes: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yields JPEG files by name. A fifth of the pictures go to val, with copies of one in `every` of the others."""
    draw = random.Random(1)
    for number, picture in enumerate(pictures):
        yield f"{'val' if number % 5 == 4 else 'train'}/{number}.jpg", as_jpeg(picture)
        if number % 5 != 4 and number % every == 0:
            yield from ((f"val/{each}-{number}.jpg", as_jpeg(CHANGES[each](picture, draw))) for each in changes)


def videos(bench: Bench, folder: Path) -> None:
    """Cuts the films into stretches of 48 frames for train. Their copies start 12 to 28 frames later.

    After each film's stretches, its next one goes to val. That has the same scene and often the same fixed camera.
    """
    draw = random.Random(2)
    for name in _FILMS:
        frames = [frame.resize((320, 240)) for frame in _frames(bench.sample(name), 416)]
        *starts, last = range(0, len(frames) - 47, 48)
        _write_video(folder / "val" / f"{Path(name).stem}_{last}.mp4", frames[last : last + 48])
        for start in starts[::2]:  # A copy must not reach into another stretch of train.
            own = f"{Path(name).stem}_{start}.mp4"
            _write_video(folder / "train" / own, frames[start : start + 48])
            for change, apply in CHANGES.items():
                seed, first = draw.random(), start + draw.randint(12, 28)
                changed = [apply(frame, random.Random(seed)) for frame in frames[first : first + 48]]
                _write_video(folder / "val" / f"{change}-{own}", changed)


def _frames(path: Path, count: int) -> list[Image.Image]:
    with av.open(str(path)) as container:
        return [frame.to_image(width=480, height=360) for frame in islice(container.decode(video=0), count)]


def _write_video(path: Path, frames: list[Image.Image]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast"})
        stream.width, stream.height = (side // 2 * 2 for side in frames[0].size)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
