"""A table that has been opened: the fields that its columns fill, and the files that its rows name."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.documents import read_declaration
from shardwright.formats.images.framing import Fit
from shardwright.formats.inputs import name_of
from shardwright.formats.names import as_text, is_image, is_sound, is_video
from shardwright.formats.storage import File
from shardwright.formats.tables.rows import Batch, Column, RowFile, Span, cells_of, find_column
from shardwright.schemas import Bytes, Float, Jpeg, Png, Raw, Schema, Sequence, Sound, Text
from shardwright.schemas.fields import Field, per_step
from shardwright.transforms.hashing import digest, hash_column
from shardwright.transforms.kinds.table.cells import cell_text, is_label, json_list
from shardwright.transforms.kinds.table.split_column import SplitRows
from shardwright.transforms.recipe import Source, TableRow

_SETTINGS = ("column", "path", "within", "fit")
_ROW_COST_S, _BYTE_COST_S = 0.002, 5e-8
_ByStem = dict[str, list[File]]


@dataclass(frozen=True, slots=True)
class Binding:
    """Says which cells fill a field.

    Attributes:
        columns: One whose cell is the value, or several whose cells make a list.
        folder: Where the cells are paths, the folder that they start from, relative to the table's own.
        within: The folder that the paths must stay under, if that is a wider one.
    """

    name: str
    field: Field | Sequence
    columns: tuple[str, ...]
    folder: str | None = None
    fit: Fit = "stretch"
    within: str | None = None


def read_bindings(path: str) -> tuple[Binding, ...]:
    return bind(read_declaration(path), path)


def bind(declared: Any, origin: str = "The schema") -> tuple[Binding, ...]:
    settings = {}
    if isinstance(declared, Mapping):
        declared = {
            name: dict(each) if isinstance(each, Mapping) else {"type": each} for name, each in declared.items()
        }
        settings = {name: {key: each.pop(key) for key in _SETTINGS if key in each} for name, each in declared.items()}
    fields = Schema.from_json(declared, origin).fields
    return tuple(_binding(name, field, settings[name], f"{origin}, field {name!r}") for name, field in fields.items())


def _binding(name: str, field: Field | Sequence, settings: Mapping[str, Any], where: str) -> Binding:
    is_image = isinstance(per_step(field), Jpeg | Png)
    path = settings.get("path", is_image or isinstance(per_step(field), Sound))
    column, fit = settings.get("column", name), settings.get("fit", "stretch")
    columns = column if isinstance(column, list) else [column]
    if not columns or not all(isinstance(each, str) for each in columns):
        raise UsageError(f"{where}: column must be a name or a list of names, not {column!r}. Put a number in quotes.")
    if not isinstance(path, bool | str) or (is_image and path is False):
        raise UsageError(f"{where}: path must be true, or the folder that the paths start from, not {path!r}.")
    if fit not in get_args(Fit) or ("fit" in settings and not is_image):
        raise UsageError(f"{where}: fit is for jpeg and png, and is one of {', '.join(get_args(Fit))}.")
    within = settings.get("within")
    if within is not None and (path is False or not isinstance(within, str)):
        raise UsageError(f"{where}: within is for cells that name files, and is the folder that those must lie under.")
    folder = None if path is False else "" if path is True else path
    return Binding(name, _exact(field), tuple(columns), folder, fit, within)


def _exact(field: Field | Sequence) -> Any:
    """A float list has 32 bits, so a field that asks for 64 is stored as raw bytes."""
    if isinstance(field, Sequence):
        return Sequence(_exact(field.of), field.length)
    if isinstance(field, Float) and field.dtype == "float64":
        return Raw("float64", field.shape, min=field.min, max=field.max, finite=field.finite)
    return field


def locate(folder: str, cell: str, within: str | None = None) -> str:
    """Returns the absolute path. A table is data, so it cannot lead out of `within`, which by default is `folder`."""
    cell = cell.strip().replace("\\", "/")
    if cell.lower().startswith(("http://", "https://")):
        fault = "is a URL, and Shardwright does not download files. Fetch them first, for example with img2dataset."
        raise BadInput("invalid", f"{cell[:80]} {fault}")
    if "\0" in cell or max(map(len, cell.encode().split(b"/"))) > 255:
        raise BadInput("invalid", "no file can have such a name.")
    path = resolve(folder, cell)
    if not path.startswith((within or folder).rstrip("/") + "/"):
        raise BadInput("invalid", "it lies outside the field's folder. Name a wider one with within: in --schema.")
    return path


def resolve(folder: str, path: str) -> str:
    store, inside = _store_and_path(path if storage.is_remote(path) or path.startswith("/") else f"{folder}/{path}")
    return store + posixpath.normpath("/" + inside.lstrip("/"))


def _store_and_path(path: str) -> tuple[str, str]:
    if not storage.is_remote(path):
        return "", path
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}", f"/{key}"


def files_by_stem(folder: str) -> _ByStem:
    """Lists a folder such that the file which a wrong path probably means can be found."""
    by_stem: _ByStem = {}
    with suppress(NotADirectoryError, PermissionError):
        for file in sorted(storage.files(folder), key=lambda file: file.name):
            by_stem.setdefault(posixpath.splitext(file.name.casefold())[0], []).append(file)
    return by_stem


def _find(path: str, field: Field | Sequence, listed: Callable[[str], _ByStem]) -> tuple[str, File]:
    """Finds a file, whose extension a cell may leave out. Raises `BadInput` with those that the cell may mean."""
    folder, name = posixpath.split(path)
    by_stem = listed(folder)
    stems = dict.fromkeys([name.casefold(), posixpath.splitext(name.casefold())[0]])
    near = [file for stem in stems for file in by_stem.get(stem, ())]
    exact = next((file for file in near if file.name == name), None)
    completed = [file for file in near if posixpath.splitext(file.name)[0] == name and _suits(field, file.name)]
    if not exact and len(completed) == 1:
        return posixpath.join(folder, completed[0].name), completed[0]
    if file := exact or (near and storage.stat(path)):  # Some file systems ignore letter case.
        return path, file
    names = " or ".join(as_text(file.name) for file in near[:3])
    raise BadInput("missing", f"{name_of(path)} does not exist." + (f" Did you mean {names}?" if names else ""))


def _suits(field: Field | Sequence, name: str) -> bool:
    if isinstance(per_step(field), Jpeg | Png):
        return is_image(name) or (isinstance(field, Sequence) and is_video(name))
    if isinstance(per_step(field), Sound):
        return is_sound(name)
    return isinstance(field, Text | Bytes) or name.lower().endswith(".npy")


@dataclass(frozen=True, slots=True)
class Table:
    """Says how a table is read.

    Attributes:
        file: How it is read, or the reason and detail of why it cannot be.
        last: The number of the last row to take.
        split_rows: The rows to take, where a column divides them among splits.
    """

    path: str
    file: RowFile | tuple[str, str]
    bindings: tuple[Binding, ...] = ()
    last: int | None = None
    split_rows: SplitRows | None = None

    @property
    def rows(self) -> RowFile:
        if isinstance(self.file, tuple):
            raise BadInput(*self.file)
        return self.file

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        for batch in self.rows.batches(span):
            taken = batch if self.last is None else batch.up_to(self.last)
            yield self.split_rows.of(taken) if self.split_rows else taken
            if self.last is not None and len(batch) and batch.numbers[-1] >= self.last:
                return

    def column(self, batch: Batch, name: str) -> Any:
        name = name if name in batch.columns else find_column(self.rows.columns, name) or name
        return batch.columns[name] if name in batch.columns else pa.nulls(len(batch))

    def cells(self, batch: Batch, binding: Binding) -> Any:
        columns = [self.column(batch, name) for name in binding.columns]
        if isinstance(binding.field, Text) and not binding.field.shape and is_label(binding.name):
            columns = list(map(_without_empty_texts, columns))
        return columns[0] if len(columns) == 1 else list(map(list, zip(*map(cells_of, columns), strict=True)))

    def names(self, batch: Batch, key: str) -> pa.Array:
        """Returns the cells of the column that names the rows, as text."""
        cells = self.column(batch, key)
        if isinstance(cells, list) or cells.type != pa.string():
            return pa.array(["" if cell is None else cell_text(cell) for cell in cells_of(cells)], pa.string())
        return cells.fill_null("")

    def paths(self, binding: Binding, cell: Any) -> list[str] | str | None:
        """The file or the list of files that a cell names, if it does."""
        folder = resolve(posixpath.dirname(self.path), binding.folder or "")
        within = None if binding.within is None else resolve(posixpath.dirname(self.path), binding.within)
        if isinstance(cell, str) and isinstance(binding.field, Sequence):
            cell = json_list(cell) or cell
        if isinstance(cell, list):
            return [locate(folder, cell_text(each), within) for each in cell]
        return None if cell in (None, "") or isinstance(cell, bytes) else locate(folder, cell_text(cell), within)


def _without_empty_texts(cells: Column) -> Column:
    if isinstance(cells, list):
        return [None if cell == "" else cell for cell in cells]
    return pc.if_else(pc.equal(cells, ""), None, cells) if cells.type in (pa.string(), pa.large_string()) else cells


@dataclass(frozen=True, slots=True)
class MediaRow:
    """Holds all that shapes a row's record, and nothing about where the row stands.

    Attributes:
        cells: One for each field. `paths` has the files that each names, and `fits` how its images are resized.
        cells_digest: Tells apart cells that hold absolute paths, which the engine takes for one moved file.
        fault: The reason and detail of its reject, where that is known without opening a file.
    """

    cells: tuple[Any, ...] = ()
    paths: tuple[list[str] | str | None, ...] = ()
    fits: tuple[str, ...] = ()
    typed: bool = False
    decimal_mark: str | None = None
    cells_digest: str = ""
    fault: tuple[str, str] | None = None


def row_sources(
    file: str, table: Table, key: str | None, split: str | None, listed: Callable[[str], _ByStem]
) -> Iterator[Source[MediaRow]]:
    """Makes a source of each row of a table that names files, so that a changed row or file costs only itself."""

    def source(number: int, name: str, row_hash: int | None, spec: MediaRow, files: dict[str, File]) -> Source[Any]:
        row = TableRow(f"{file}:{number}", f"{file}, {table.rows.unit} {number}", row_hash)
        stamps = {path: each.stamp for path, each in files.items()}
        cost_s = 0 if spec.fault else _ROW_COST_S + sum(each.size for each in files.values()) * _BYTE_COST_S
        return Source(name or row.key, spec, stamps, cost_s, split=split, row=row, media=_media(table, spec))

    for batch in table.batches():
        for number, fault in batch.faults:
            yield source(number, "", None, MediaRow(fault=("malformed", f"{fault}.")), {})
        names = table.names(batch, key).to_pylist() if key else [""] * len(batch)
        hashes = [None] * len(batch) if key else hash_column(batch.contents()).tolist()
        rows = zip(*(cells_of(table.cells(batch, binding)) for binding in table.bindings), strict=True)
        for number, name, row_hash, cells in zip(batch.numbers.tolist(), names, hashes, rows, strict=True):
            if key and not name:
                yield source(number, name, row_hash, MediaRow(fault=("invalid", f"the key {key!r} is empty.")), {})
            else:
                yield source(number, name, row_hash, *_with_files(table, cells, listed))


def _media(table: Table, row: MediaRow) -> tuple[str, ...]:
    """Returns the media and other whole files that a row names. Text and arrays may be shared by all."""
    named = [
        paths
        for binding, paths in zip(table.bindings, row.paths, strict=False)
        if paths and isinstance(per_step(binding.field), Jpeg | Png | Sound | Bytes)
    ]
    return tuple(path for paths in named for path in ([paths] if isinstance(paths, str) else paths))


def _with_files(
    table: Table, cells: tuple[Any, ...], listed: Callable[[str], _ByStem]
) -> tuple[MediaRow, dict[str, File]]:
    all_paths, files = [], dict[str, File]()
    for binding, cell in zip(table.bindings, cells, strict=True):
        try:
            paths = None if binding.folder is None else table.paths(binding, cell)
            found = [
                _find(path, binding.field, listed) for path in ([paths] if isinstance(paths, str) else paths or ())
            ]
        except BadInput as error:
            return MediaRow(fault=(error.reason, f"{binding.name}: {error.detail}")), {}
        files.update(found)
        all_paths.append(found[0][0] if isinstance(paths, str) else paths and [path for path, _ in found])
    fits = tuple(binding.fit for binding in table.bindings)
    return MediaRow(cells, tuple(all_paths), fits, table.rows.typed, table.rows.decimal_mark, digest(cells)), files
