"""`shardwright build episodes`, and the files by which TFDS loads its dataset."""

from dataclasses import replace
from itertools import islice

from shardwright.dataset.manifest import Manifest
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.episodes.options import EpisodeSettings
from shardwright.transforms.recipe import Job, Prepared, Search

_USUAL_SHARD_NAME = BuildOptions.model_fields["shard_name"].default
_NO_TFDS = "TFDS cannot load shards that are compressed or renamed. `shardwright export --to tfds` makes a copy for it."
_SKIPPED_ACTIONS = "--fps keeps the action of each step that it keeps. That suits targets, and not relative moves."


class EpisodeOptions(BuildOptions, EpisodeSettings):
    pass


def _prepare(search: Search, options: EpisodeOptions) -> Prepared:
    from shardwright.transforms.inputs.selection import is_wanted
    from shardwright.transforms.kinds.episodes.discovery import find_episodes, find_layout
    from shardwright.transforms.kinds.episodes.recipe import EpisodeRecipe

    settings, found = options.only(EpisodeSettings), find_episodes(search.root, search.skip)
    wanted = (source for source in found.sources if is_wanted(source.name, options))
    layout = find_layout(islice(wanted, options.limit), settings)
    notices = [*found.notices, *layout.notices]
    if options.fps:
        notices.append(_SKIPPED_ACTIONS)
    if not _suits_tfds(options.compression, options.shard_name):
        notices.append(_NO_TFDS)
    return EpisodeRecipe(settings, dict(layout.columns), dict(layout.cameras)), replace(found, notices=notices)


def _suits_tfds(compression: str, shard_name: object) -> bool:
    return compression == "none" and shard_name == _USUAL_SHARD_NAME


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    from shardwright.schemas import Schema, tfds
    from shardwright.schemas.kinds.episodes import tfds_features

    if manifest.record_schema is None or not _suits_tfds(manifest.compression, manifest.options.get("shard_name")):
        return {}
    splits = {
        name: tfds.SplitShards(tuple(shard.records for shard in split.shards), split.bytes)
        for name, split in manifest.splits.items()
    }
    return tfds.metadata_files(manifest.kind, tfds_features(Schema.from_json(manifest.record_schema)), splits)


JOB = Job(EpisodeOptions, _prepare)
