"""Finds the episodes under INPUT, and learns from the first few which cameras and vectors a step has."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from shardwright.formats import BadInput, DataError, UsageError, storage
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.names import as_text, natural_key
from shardwright.formats.robots import hdf5
from shardwright.formats.robots.episode import StoredEpisode
from shardwright.formats.storage.store import size_in
from shardwright.formats.threads import map_requests
from shardwright.schemas import Field
from shardwright.transforms.inputs.listing import Tree, list_input
from shardwright.transforms.inputs.split_names import split_folders, split_of
from shardwright.transforms.kinds.episodes.lerobot_datasets import LeRobotDataset, find_datasets
from shardwright.transforms.kinds.episodes.options import EpisodeSettings
from shardwright.transforms.kinds.episodes.steps import STATE, about, arrange, short
from shardwright.transforms.recipe import Inventory, Reject, Source

_SAMPLED, _MOST_TRIED = 5, 200
_HDF5_BYTES_PER_S = 100e6
_SOUGHT = "LeRobot datasets (data/chunk-000/*.parquet), and ALOHA's or robomimic's .hdf5 files"

_Sources = Iterable[Source[StoredEpisode]]


def find_episodes(root: str, skip: Callable[[str], bool]) -> Inventory[StoredEpisode]:
    tree = Tree(*list_input(root, skip))
    folders = find_datasets(tree)
    datasets, files = [LeRobotDataset(tree, folder) for folder in folders], _Hdf5Files(tree)
    # A file of many demos is like a folder, and may be named for its split.
    holders = (posixpath.dirname(file) if "" in demos else file for file, demos in files.episodes.items())
    splits = split_folders(map(as_text, [*folders, *holders]))
    return Inventory(
        _AllSources([*datasets, files], splits),
        _SOUGHT,
        rejects=[*(reject for dataset in datasets for reject in dataset.rejects), *files.rejects],
        notices=[notice for dataset in datasets for notice in dataset.notices],
        also_read=[path for dataset in datasets for path in dataset.metadata],
    )


@dataclass(frozen=True)
class _AllSources:
    """Makes the sources anew whenever they are gone through, so that they are not held in memory."""

    collections: Sequence[_Sources]
    folder_splits: dict[str, str]

    def __iter__(self) -> Iterator[Source[StoredEpisode]]:
        for source in (source for collection in self.collections for source in collection):
            yield replace(source, split=split_of(source.name, self.folder_splits) or source.split)


class _Hdf5Files:
    """Iterates over the sources in all HDF5 files of a tree. `episodes` has the split of each, by its file and demo."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.episodes: dict[str, dict[str, str | None]] = {}
        self.rejects: list[Reject] = []
        every = (posixpath.join(folder, name) for folder, files in tree.files.items() for name in files)
        names = sorted((name for name in every if name.lower().endswith(hdf5.EXTENSIONS)), key=natural_key)
        for name, listed in zip(names, map_requests(self._list, names, tree.top), strict=True):
            if isinstance(listed, BadInput):
                self.rejects.append(Reject(as_text(name), listed.reason, listed.detail))
            else:
                self.episodes[name] = listed

    def __iter__(self) -> Iterator[Source[StoredEpisode]]:
        for file, splits in self.episodes.items():
            path, stamp = storage.join(self._tree.top, file), self._tree.stamps("", [file])
            cost_s = 0.01 + size_in(stamp[path]) / len(splits) / _HDF5_BYTES_PER_S
            for demo in sorted(splits, key=natural_key):
                name, spec = as_text(storage.join(file, demo)), hdf5.Hdf5Episode(path, demo)
                yield Source(name, spec, stamp, cost_s, split=splits[demo], shares_files=bool(demo))

    def _list(self, name: str) -> dict[str, str | None] | BadInput:
        try:
            return hdf5.list_episodes(storage.join(self._tree.top, name))
        except BadInput as error:
            return error


@dataclass(frozen=True)
class StepLayout:
    """What each step of a dataset has: its columns' fields, its cameras' sizes, and the columns that make its state."""

    columns: tuple[tuple[str, Field], ...] = ()
    cameras: tuple[tuple[str, Size], ...] = ()
    state_parts: tuple[str, ...] = ()

    @property
    def notices(self) -> list[str]:
        if not self.columns or self.state_parts == (STATE,):
            return []
        if not self.state_parts:
            return ["The steps have no state. To join some of their vectors as one, give --state."]
        return [f"The state is {' + '.join(map(short, self.state_parts))}. See --state."]


def find_layout(sources: _Sources, settings: EpisodeSettings) -> StepLayout:
    """Returns the commonest layout among the first episodes that can be read, so that an odd one does not decide."""
    layouts: Counter[StepLayout] = Counter()
    names: set[str] = set()
    faults = []
    for source in islice(sources, _MOST_TRIED):
        try:
            layouts[_layout_of(source.spec, settings, names)] += 1
        except BadInput as error:
            faults.append(f"{source.name}: {error.detail}")
        if (layouts and layouts.most_common(1)[0][1] > _SAMPLED / 2) or layouts.total() == _SAMPLED:
            break
    if names and (unknown := [name for name in settings.omit if name not in names]):
        raise UsageError(f"--omit {unknown[0]}: the first episodes have only {', '.join(sorted(names))}.")
    if faults and not layouts:
        raise DataError(f"Every episode that was tried is rejected ({len(faults):,}). The first, {faults[0]}")
    return layouts.most_common(1)[0][0] if layouts else StepLayout()


def _layout_of(stored: StoredEpisode, settings: EpisodeSettings, names: set[str]) -> StepLayout:
    """It adds the names of all the episode's columns and cameras to `names`."""
    with stored.open(settings.tolerance) as episode:
        names.update(map(short, [*episode.columns, *episode.cameras]))
        steps, sizes = arrange(episode, settings), {}
        for name, camera in sorted(steps.cameras.items()):
            with about(name):
                any_framing = Framing(Size(16, 16))
                own = [] if settings.size else camera.convert(lambda each: each.placement, steps.rows[:1], any_framing)
                sizes[name] = settings.size or own[0].picture
        return StepLayout(tuple(sorted(steps.fields().items())), tuple(sizes.items()), tuple(steps.state_parts))
