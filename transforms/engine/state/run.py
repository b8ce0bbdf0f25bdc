"""One attempt at writing a dataset."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from shardwright.formats import storage
from shardwright.transforms.engine.state.folder import BuildFolder
from shardwright.transforms.options import WriteOptions


@dataclass(frozen=True)
class Run:
    """Says where and how a dataset is written.

    Attributes:
        versions: Of the launcher's code and libraries, which workers must have too.
    """

    output: str
    options: WriteOptions
    versions: Mapping[str, str]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def folder(self) -> BuildFolder:
        return BuildFolder(self.output)

    def scratch(self, *names: str) -> str:
        """Returns the path of a file that is kept until the run ends."""
        return self.folder.scratch(self.id, *names)

    @property
    def cache(self) -> str:
        return storage.absolute(self.options.cache) if self.options.cache else self.folder.default_cache
