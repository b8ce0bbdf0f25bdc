"""`shardwright build magnification`."""

from typing import Self

from pydantic import model_validator

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.magnification.options import FrameSettings, SynthesisSettings
from shardwright.transforms.options import Compression, Location, compressed_by_default, flag, option
from shardwright.transforms.recipe import Job, Prepared, Search


class MagnificationOptions(BuildOptions, SynthesisSettings, FrameSettings):
    read_by_workers = ("cache", "objects")

    synthesize: int | None = option(None, "Make this many samples from the photos in INPUT.", ge=1)
    objects: Location | None = option(
        None, "Images with alpha, or with masks beside them. [default: random shapes cut from the photos]", "DIR"
    )
    compression: Compression = compressed_by_default("zlib")

    @model_validator(mode="after")
    def _only_for_synthesis(self) -> Self:
        idle = sorted(self.model_fields_set & {"objects", *SynthesisSettings.model_fields})
        if idle and not self.synthesize:
            raise ValueError(f"{flag(idle[0])} applies only with --synthesize N.")
        return self


def _prepare(search: Search, options: MagnificationOptions) -> Prepared:
    from shardwright.transforms.kinds.magnification.discovery import draw_samples, find_samples
    from shardwright.transforms.kinds.magnification.recipe import SynthesisRecipe

    frames, settings = options.only(FrameSettings), options.only(SynthesisSettings)
    if not options.synthesize:
        return find_samples(search.root, search.skip, frames)
    samples = draw_samples(search.root, options.objects, search.skip, options.synthesize, settings, options)
    return SynthesisRecipe(frames, settings), samples


JOB = Job(MagnificationOptions, _prepare)
