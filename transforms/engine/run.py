"""One attempt at a build: the little that every stage is given, and all that the job graph holds."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from shardwright.formats import storage
from shardwright.transforms.engine.folder import BuildFolder
from shardwright.transforms.engine.versions import CODE, version_of
from shardwright.transforms.hashing import digest
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Recipe

WORK_FOLDER = "shardwright-work"
"""The one folder of a cache that Shardwright writes to or deletes from."""

# Raise it when the layout of a part, or the encoding of the records in it, changes.
_PART_VERSION = 5


@dataclass(frozen=True)
class Run:
    """
    Attributes:
        shelf: The folder in the cache for parts made by this recipe, with these options and library versions.
        versions: Of the launcher's code and libraries.
    """

    id: str
    output: str
    cache: str
    shelf: str
    recipe: Recipe[Any, Any]
    options: WriteOptions
    versions: Mapping[str, str]

    @classmethod
    def new(cls, output: str, recipe: Recipe[Any, Any], options: WriteOptions) -> Self:
        cache = storage.absolute(options.cache) if options.cache else BuildFolder(output).default_cache
        compressed = options.compression != "none"
        libraries = (*recipe.libraries, *(("isal", "zlib-ng") if compressed else ()))
        made_with = digest(
            _PART_VERSION,
            recipe.version,
            sorted(recipe.options.items()),
            recipe.schema and recipe.schema.to_json(),
            compressed and (options.compression, options.compression_level),
            [version_of(library) for library in libraries],
        )
        shelf = storage.join(cache, WORK_FOLDER, f"{recipe.kind}-{made_with}")
        versions = {name: version_of(name) for name in (CODE, *libraries)}
        return cls(uuid.uuid4().hex, output, cache, shelf, recipe, options.only(WriteOptions), versions)

    @property
    def folder(self) -> BuildFolder:
        return BuildFolder(self.output)

    def scratch(self, *names: str) -> str:
        return self.folder.scratch(self.id, *names)
