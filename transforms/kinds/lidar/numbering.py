"""Gives the classes of boxes their ids. Those with anchors come first, so that `labels` and `anchor_labels` agree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shardwright.formats import UsageError
from shardwright.formats.wording import list_first_few
from shardwright.schemas.kinds.lidar.targets import Targets
from shardwright.transforms.inputs.classes import Classes, follow_published, near_twins, number_classes, read_class_file
from shardwright.transforms.kinds.lidar.spec import ObjectClass


@dataclass(frozen=True)
class Numbering:
    """The dataset's class ids, the class of each name as the input writes it, and sentences for the summary."""

    ids: Mapping[str, int]
    classes: Mapping[str, ObjectClass]
    notices: Sequence[str]


@dataclass(frozen=True)
class ClassRules:
    """What decides the ids, apart from the names in the input."""

    targets: Targets | None
    class_file: str | None
    published: Mapping[str, int]

    def number(self, written: Iterable[str], usual: Sequence[str] = ()) -> Numbering:
        """The `usual` classes of a layout come first where nothing else fixes the ids."""
        anchored = [each.name for each in self.targets.anchors] if self.targets else []
        labels = {name: self.targets.label_of(name) if self.targets else 0 for name in sorted(set(written))}
        meant = {name: anchored[label - 1] if label else name for name, label in labels.items()}
        if anchored and labels and not any(labels.values()):
            raise UsageError(
                f"--targets has anchors for {', '.join(anchored)}, and the input has only other classes "
                f"({list_first_few(labels)}). Give a YAML file whose anchors name them, or list them under `includes`."
            )
        fixed = {name: label for label, name in enumerate(anchored or usual, 1)}
        notices: list[str] = []
        if self.class_file:
            fixed, notices = self._read_fixed(self.class_file, set(meant.values()))
        ids = number_classes(meant.values(), fixed)
        known = Classes(ids if self.class_file else follow_published(ids, self.published))
        for label, name in enumerate(anchored, 1):
            if known.ids.get(known.find(name) or "") != label:
                other = self.class_file or "the published dataset"
                raise UsageError(f"--targets gives {name!r} the id {label}, and {other} does not. Make them agree.")
        if anchored and (others := [name for name, label in known.ids.items() if label > len(anchored)]):
            notices.append(f"Classes with boxes but no anchors ({len(others):,}): {list_first_few(others)}")
        if twins := near_twins(known.ids):
            notices.append(f"Classes that differ only in spaces or punctuation stay apart: {list_first_few(twins)}")
        names = {name: known.find(own) or own for name, own in meant.items()}
        return Numbering(known.ids, {name: ObjectClass(own, known.ids[own]) for name, own in names.items()}, notices)

    def _read_fixed(self, path: str, found: set[str]) -> tuple[dict[str, int], list[str]]:
        file = read_class_file(path, found)
        unknown = [name for name in found if not file.classes.find(name)]
        if unknown and not (file.is_manifest and file.classes.ids == self.published):
            raise UsageError(
                f"{path} lacks classes that boxes have. Add these {len(unknown):,}: {list_first_few(unknown)}"
            )
        return file.classes.ids, list(file.notices)
