"""What the folders above a source say about its split and its class."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from shardwright.transforms.inputs.matching import some
from shardwright.transforms.inputs.split_file import USUAL_SPLITS

_Steps = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Place:
    split: str | None = None
    class_name: str | None = None


class Layout:
    """Reads paths as `[wrapper/][split/]class/.../source`, or as `class/split/source`.

    All paths are judged together, since `train` is a class where its neighbours are `bus` and `car`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        folders = {folder: _meaningful(folder) for folder in {name.rpartition("/")[0] for name in names}}
        self.notices: list[str] = []
        if wrapper := _wrapper(set(folders.values())):
            folders = {folder: steps[len(wrapper) :] for folder, steps in folders.items()}
            self.notices.append(f"{'/'.join(wrapper)}/ holds every source, so the folders in it were read as the top.")
        depth = _split_depth(set(folders.values()))
        self._places = {folder: _place(steps, depth) for folder, steps in folders.items()}
        spellings = {steps[depth] for steps in folders.values() if depth is not None and _is_split(steps, depth)}
        if renamed := {name for name in spellings if USUAL_SPLITS[name.lower()] != name.lower()}:
            splits = {USUAL_SPLITS[name.lower()] for name in renamed}
            self.notices.append(f"The folder(s) {some(renamed)} gave the split(s) {some(splits)}.")

    def place(self, name: str) -> Place:
        return self._places[name.rpartition("/")[0]]

    @property
    def class_names(self) -> list[str]:
        return sorted({place.class_name for place in self._places.values() if place.class_name})


def _meaningful(folder: str) -> _Steps:
    steps = tuple(folder.split("/")) if folder else ()
    if "JPEGImages" in steps:  # DAVIS's JPEGImages/480p names no class.
        return tuple(step for step in steps if step.lower() in USUAL_SPLITS)
    return steps


def _wrapper(folders: Collection[_Steps]) -> _Steps:
    """The folders that an archive puts around everything. One class would say nothing, so they are none."""
    depth = 0
    while len(folders) > 1 and all(len(steps) > depth + 1 for steps in folders):
        here = {steps[depth] for steps in folders}
        if len(here) > 1 or here.pop().lower() in USUAL_SPLITS:
            break
        if all(len(steps) == depth + 2 and _is_split(steps, depth + 1) for steps in folders):  # class/split/source
            break
        depth += 1
    return next(iter(folders), ())[:depth]


def _is_split(steps: _Steps, depth: int) -> bool:
    return len(steps) > depth and steps[depth].lower() in USUAL_SPLITS


def _split_depth(folders: Collection[_Steps]) -> int | None:
    """The step of the paths that names a split: 0 for `train/Diving`, 1 for `Diving/train`, or None."""
    splits = [steps for steps in folders if _is_split(steps, 0)]
    others = [steps for steps in folders if steps and not _is_split(steps, 0)]
    several = len({USUAL_SPLITS[steps[0].lower()] for steps in splits}) > 1
    deeper = any(len(steps) > 1 for steps in splits) and all(len(steps) == 1 for steps in others)
    if splits and (not others or several or deeper):
        return 0
    return 1 if others and all(_is_split(steps, 1) for steps in folders if steps) else None


def _place(steps: _Steps, depth: int | None) -> Place:
    split = None
    if depth is not None and _is_split(steps, depth):
        split, steps = USUAL_SPLITS[steps[depth].lower()], steps[:depth] + steps[depth + 1 :]
    return Place(split, steps[0] if steps else None)
