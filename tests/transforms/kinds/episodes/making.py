"""Runs discovery and the recipe without a pipeline."""

from dataclasses import dataclass

from shardwright.formats import BadInput
from shardwright.pipelines.jobs.episodes import JOB, EpisodeOptions
from shardwright.transforms.recipe import Record, Search
from tests.support.media import number_of


@dataclass
class Made:
    """The decoded records and the rejects' reasons with their details, both by source."""

    records: dict
    rejects: dict
    notices: str
    splits: dict


def prepare(root, **options):
    return JOB.prepare(Search(str(root), lambda path: False, {}), EpisodeOptions(**options))


def make(root, **options):
    recipe, found = prepare(root, **options)
    records, rejects = {}, {each.source: f"{each.reason}: {each.detail}" for each in found.rejects}
    for source in found.sources:
        try:
            (record,) = (each for each in recipe.records(source, None) if isinstance(each, Record))
        except BadInput as error:
            rejects[source.name] = f"{error.reason}: {error.detail}"
        else:
            values = recipe.schema.decode(b"".join(recipe.schema.encode(record.values)))
            records[source.name] = {name.split("/")[-1]: value for name, value in values.items()}
    return Made(records, rejects, " ".join(found.notices), {source.name: source.split for source in found.sources})


def shown(record):
    return [number_of(frame) for frame in record["top"]]
