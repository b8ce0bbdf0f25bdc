"""What a kind gives the engine: the sources that it found, a recipe that makes records, and the job that gives both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from shardwright.dataset.kind import find_kind, load_component
from shardwright.transforms.inputs.other_layouts import Guess
from shardwright.transforms.options import WriteOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from shardwright.schemas import Schema

Spec = TypeVar("Spec")
Span = TypeVar("Span")
Options = TypeVar("Options", bound=WriteOptions)

SEVERAL = "~"
"""This and a number follow a record's key in each of several records that a step makes of it."""

DUPLICATE = "duplicate"
"""The reason of a reject that is sound, but would put test data in train. It never counts towards the limit."""


@dataclass(frozen=True, slots=True)
class TableRow:
    """Where a source that is a row of a table stands. Its one record is reused when it moves to another line.

    Attributes:
        key: That of its record.
        where: The file and line, which go before the detail of its reject.
        row_hash: The hash of its cells, where no column names it. Its split follows from that.
    """

    key: str
    where: str
    row_hash: int | None


@dataclass(frozen=True, slots=True)
class Source(Generic[Spec]):
    """One input, such as a video. All its records land in one split.

    Attributes:
        name: Its path relative to INPUT, as valid UTF-8.
        spec: All that the recipe needs to know about it, full paths included: a frozen dataclass of plain values,
            since its `repr` is part of what finished work is filed under.
        stamp: Every file and folder that it reads, by absolute path, with the `File.stamp` or `Folder.stamp` that it
            was listed with. For a source that is no file, any text that changes when the source does.
        cost_s: A rough guess at the seconds that it takes on one core, to balance the work.
        divisible: Whether it is large enough to be worth asking `Recipe.divide`.
        split: The split that the input itself puts it in.
        group: Keeps sources together where `--group-by` is not given.
        has_rows: Whether it is a file that gives `Rows`, each of which is split and counted as a source of its own.
        row: Its place, if it is itself a row.
        media: The paths in `stamp` that hold its pictures or sound, the main one first. Sources share a split if they
            name the same, or if their main ones are equal. Without it, all files of `stamp` are compared as one.
        labels: The ids of its classes. A class that is left without a record stops the build.
        shares_files: Whether it is one of many in its files, which then tie it to no other source.
    """

    name: str
    spec: Spec
    stamp: Mapping[str, str] | str
    cost_s: float
    divisible: bool = False
    split: str | None = None
    group: str | None = None
    has_rows: bool = False
    row: TableRow | None = None
    media: tuple[str, ...] = ()
    labels: tuple[int, ...] = ()
    shares_files: bool = False

    @property
    def main_media(self) -> Mapping[str, str]:
        """The part of `stamp` by whose contents it is compared with other sources."""
        if isinstance(self.stamp, str) or self.has_rows or self.shares_files:
            return {}
        return {self.media[0]: self.stamp[self.media[0]]} if self.media and self.media[0] in self.stamp else self.stamp


@dataclass(frozen=True, slots=True)
class Record:
    """Values for the schema's fields, under a key that is unique in the dataset and the same however work is cut."""

    key: str
    values: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Serialized:
    """A record that is validated and serialized already. Unless a step gets it, it is stored byte for byte."""

    key: str
    payload: bytes


@dataclass(frozen=True, slots=True)
class Rows:
    """One or more records that are validated and serialized already, from a source that `has_rows`.

    Attributes:
        keys: Each ends in the row's number, by which an unshuffled dataset is ordered.
        payloads: Of Arrow's large binary type. The others are text.
        sources: The name of each, which its split follows from.
        contents: What the split follows from instead, for rows whose names are only their places in the file.
        anonymous: What the rows are compared by, where `payloads` hold a `filename`, which is to be left out of that.
        row_hashes: The hashes of `contents`, in their place, where those are known already. Some may be null.
    """

    keys: "pa.Array"
    payloads: "pa.Array"
    sources: "pa.Array"
    contents: "pa.Array | None" = None
    anonymous: "pa.Array | None" = None
    row_hashes: "pa.Array | None" = None


@dataclass(frozen=True, slots=True, order=True)
class Reject:
    """A line of `rejects.jsonl`. `labels` are those that the source would have had, as in `Source`."""

    source: str
    reason: str
    detail: str
    labels: tuple[int, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Dropped:
    """A line of `dropped.jsonl`: a record that a user's step has left out. It is no reject."""

    key: str
    source: str
    step: str


@dataclass(frozen=True, slots=True)
class Tally:
    """Something that the summary counts across sources. `what` is shown after the number: "clips were padded"."""

    what: str
    count: int = 1


class Digested(ABC):
    """A base for sources that can tell whether any of them has changed, so that a rebuild need not go through them."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """Returns a hash that changes whenever a source comes or goes, or any attribute of one changes."""


@dataclass(frozen=True)
class Inventory(Generic[Spec]):
    """What was found under INPUT.

    Attributes:
        sources: In any order. They may be gone through more than once, and need not be held in memory.
            They may be `Digested`.
        sought: What was looked for, to complete the error "Looked for ..." where nothing was found.
        rejects: Inputs that are known to be bad without reading them, such as a listed file that is missing.
        classes: Class names with their ids, where there are labels.
        notices: Sentences for the summary about what the user might not expect.
        settled: Whether the sources are chosen and have their final splits, so that those options do not apply.
        disk_bytes: The size of each temporary copy that a worker will make of a source, so that a runner can make room.
        also_read: The absolute paths of files that were read to find the sources, and that no stamp or option names.
        guessed: What INPUT was taken for, where no option said. The build then stops if it has a well-known layout.
        is_chosen: Whether `--include`, `--exclude` and `--limit` have been applied already.
        defaults: What INPUT itself says of some `WriteOptions`. They apply where the user gives none.
    """

    sources: Iterable[Source[Spec]]
    sought: str
    rejects: Sequence[Reject] = ()
    classes: Mapping[str, int] = field(default_factory=dict)
    notices: Sequence[str] = ()
    settled: bool = False
    disk_bytes: Sequence[int] = ()
    also_read: Sequence[str] = ()
    guessed: Guess | None = None
    is_chosen: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)


class Indivisible(Exception):
    """A span found that its source cannot be cut as `Recipe.divide` thought. The source is then built whole."""


class Recipe(ABC, Generic[Spec, Span]):
    """Turns sources into records. It is pickled, and runs in a process of its own that may be ended at any time.

    Attributes:
        kind: The name under which it is built.
        version: Raise it to have all sources read again. An edit to the recipe's own code does that by itself.
        libraries: The distributions whose versions can change a record, so that older work is not reused.
        preloads: The modules that it imports on use. Its process loads them while it would otherwise wait.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    libraries: ClassVar[tuple[str, ...]] = ()
    preloads: ClassVar[tuple[str, ...]] = ()

    @property
    def dataset_kind(self) -> str:
        """The kind that the manifest names. A recipe that copies records gives the kind that they have."""
        return self.kind

    @property
    @abstractmethod
    def schema(self) -> "Schema | None":
        """None stands for plain values, whose types choose their features."""

    @property
    @abstractmethod
    def options(self) -> Mapping[str, Any]:
        """Every option that shapes a record, as JSON values and without paths. The manifest lists them."""

    def divide(self, source: Source[Spec]) -> Sequence[Span]:
        """Cuts a long source into spans of a few seconds' work, in order of time. No spans means that it stays whole.

        The answer may depend only on the source and the options, since a resumed build asks again.
        """
        return ()

    @abstractmethod
    def records(self, source: Source[Spec], span: Span | None) -> Iterator[Record | Serialized | Rows | Reject | Tally]:
        """Yields the records of one span, or of the whole source, in order of time.

        Raising `BadInput` rejects the source and drops all its records, those of other spans too. Yielding a
        `Reject` lists a part of the source, or a file that it draws on, as left out, and keeps the rest. A span may
        raise `Indivisible`.
        """


Prepared = tuple[Recipe[Any, Any], Inventory[Any]]


@dataclass(frozen=True)
class Search:
    """Where a job looks for its sources.

    Attributes:
        root: INPUT as an absolute path. It exists.
        skip: Whether the folder at an absolute path is the build's own, and so no input.
        published_classes: Those of the dataset that is being rebuilt.
    """

    root: str
    skip: Callable[[str], bool]
    published_classes: Mapping[str, int]


@dataclass(frozen=True)
class Job(Generic[Options]):
    """A kind of build: its options, and a function that finds its sources and gives the recipe for them."""

    options: type[Options]
    prepare: Callable[[Search, Options], Prepared]


def job_of(kind: str) -> Job[Any]:
    """Returns the job of an installed kind. Raises `UsageError` if there is no such kind."""
    find_kind(kind)
    job: Job[Any] = load_component(kind, "job", Job)
    return job
