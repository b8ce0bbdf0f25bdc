"""Magnification samples at the default settings: four frames of 384×384×3, as ZLIB."""

from pathlib import Path

from benchmarks.measure import OUTPUT, Bench, baseline
from benchmarks.results import FLOOR, OURS, PLAIN
from shardwright.formats import storage
from shardwright.formats.images.codecs import encode_png
from shardwright.schemas.kinds.magnification import FACTOR, FRAMES
from shardwright.transforms.kinds.magnification.discovery import draw_samples
from shardwright.transforms.kinds.magnification.options import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.magnification.recipe import SynthesisRecipe
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Record

_SAMPLES = 500
_DISTINCT = 100


def _prepared(photos: Path, folder: Path, count: int) -> Path:
    """Synthesised samples as PNGs, repeated by hard links."""
    if (folder / "train_mf.txt").exists():
        return folder
    settings = SynthesisSettings()
    recipe = SynthesisRecipe(FrameSettings(), settings)
    drawn = draw_samples(str(photos), None, lambda _: False, min(count, _DISTINCT), settings, WriteOptions())
    records = (each for source in drawn.sources for each in recipe.records(source, None) if isinstance(each, Record))
    factors = []
    for number, record in enumerate(records):
        factors.append(record.values[FACTOR])
        for frame in FRAMES:
            first, *links = (folder / frame / f"{n:06}.png" for n in range(number, count, _DISTINCT))
            storage.write(str(first), encode_png(record.values[frame]))
            for link in links:
                link.unlink(missing_ok=True)
                link.hardlink_to(first)
    (folder / "train_mf.txt").write_text("".join(f"{factors[n % _DISTINCT]}\n" for n in range(count)))
    return folder


def _inputs(bench: Bench) -> tuple[int, Path, Path]:
    count, photos = bench.count(_SAMPLES), bench.samples / "images" / "photos"
    return count, photos, _prepared(photos, bench.folder / "magnification" / str(count), count)


def speed(bench: Bench) -> None:
    count, _, prepared = _inputs(bench)
    race = bench.race(
        "magnification",
        f"{count} prepared samples",
        {
            OURS: bench.build("magnification", prepared),
            PLAIN: baseline("magnification_beam", prepared, OUTPUT, bench.cores),
            FLOOR: baseline("png_floor", prepared, bench.cores, "raw"),
        },
    )
    race.expect(f"times {PLAIN}", race.speed_against(PLAIN), at_least=3.3)
    race.expect("share of the floor", race.speed_against(FLOOR), at_least=0.75)
    race.expect(f"size against {PLAIN}", race.size_against(PLAIN), at_most=1.15)


def synthesis(bench: Bench) -> None:
    count, photos, prepared = _inputs(bench)
    commands = {
        "packing": bench.build("magnification", prepared),
        "synthesis": bench.build("magnification", photos, "--synthesize", count),
    }
    race = bench.race("magnification", f"{count} samples", commands)
    packed, synthesised = race.timings.values()
    race.expect("cost of synthesis against packing", synthesised.median_s / packed.median_s, at_most=2)


BENCHMARKS = (speed, synthesis)
