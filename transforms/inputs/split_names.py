"""Says which split the name of a folder, a file or a list stands for, in the usual spellings."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

TRAIN = "train"
USUAL_SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# These are ordinary words too, so they need a partner such as `train`, or a name to themselves.
_RARE_SPLITS = {"dev": "val", "eval": "val", "evaluation": "val", "holdout": "test"}

# These say what a split holds, and nothing of its subject.
_FILLER = r"(?:set|list|split|data|dataset|file|image|img|video|clip|frame|scan|label|annotation|part|shard|of)s?"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_JOINED = re.compile(rf"({'|'.join(USUAL_SPLITS)})({_FILLER}|val)")
_SPLIT_WORD = re.compile("|".join(sorted([*USUAL_SPLITS, *_RARE_SPLITS], reverse=True)), re.IGNORECASE)
_EXTENSIONS = re.compile(r"(\.(csv|tsv|txt|json|jsonl|ndjson|parquet|pq|lst|list|gz|bz2|xz|zst))+$", re.IGNORECASE)


class _Mention(NamedTuple):
    """The split that a name has a word for, and its other words apart from numbers and fillers."""

    split: str
    subject: tuple[str, ...]
    is_rare: bool


_SPLIT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")


def split_named(name: str, beside: Iterable[str] = ()) -> str | None:
    """Returns `train`, `val` or `test` for the name of a folder, file or list, or for a cell, and else None.

    A name with a subject, such as `bullet_train`, counts only `beside` one with that subject and another split.

    >>> [split_named(name) for name in ("Validation", "testlist01.txt", "train-00000-of-00004.parquet", "test_tube")]
    ['val', 'test', 'train', None]
    >>> split_named("mnist_test.csv", beside=["mnist_train.csv"])
    'test'
    """
    mention = _mention(name)
    if mention is None:
        return None
    return splits_among([name, *beside]).get(name) if mention.subject else mention.split


def split_mentioned(name: str) -> str | None:
    """Returns the split that any word of a name gives. It suits a list of sources, which is named for its split."""
    mention = _mention(name)
    return mention.split if mention and not (mention.is_rare and mention.subject) else None


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Returns the split of each name that has a partner, such as `seg_train` and `seg_test`."""
    by_subject: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if mention := _mention(name):
            by_subject[mention.subject][name] = mention.split
    partners = (named for named in by_subject.values() if len(set(named.values())) > 1)
    return {name: split for named in partners for name, split in named.items()}


def partner_names(name: str) -> list[str]:
    """Returns the name as every split would have it, itself included, or nothing if it names no split."""
    if not split_mentioned(name) or not (word := _SPLIT_WORD.search(name)):
        return []
    in_same_case = str.upper if word[0].isupper() else str.title if word[0].istitle() else str.lower
    spellings = [in_same_case(spelling) for spelling in USUAL_SPLITS]
    names = {name, *(name[: word.start()] + spelling + name[word.end() :] for spelling in spellings)}
    return sorted(names.union(spellings) if split_named(name) else names)


def split_folders(folders: Iterable[str]) -> dict[str, str]:
    """Returns the split of each of these folders, and of those above them, whose own name gives one.

    `test` needs no partner. `test1` does, since people number their trials that way, and so does a word such as `dev`.
    """
    inside: defaultdict[str, set[str]] = defaultdict(set)
    for folder in folders:
        while folder:
            folder, _, name = folder.rpartition("/")
            inside[folder].add(name)
    splits = {}
    for parent, names in inside.items():
        partnered = splits_among(names)
        for name in names:
            if split := partnered.get(name) or _split_alone(name):
                splits[f"{parent}/{name}" if parent else name] = split
    return splits


def split_of(path: str, splits: dict[str, str] | None = None) -> str | None:
    """Returns the split of the outermost folder above a source that has one, among the `split_folders` of all."""
    steps = path.split("/")[:-1]
    if splits is None:
        return next(filter(None, map(_split_alone, steps)), None)
    return next(filter(None, (splits.get("/".join(steps[: depth + 1])) for depth in range(len(steps)))), None)


def _split_alone(folder: str) -> str | None:
    mention = _mention(folder)
    if mention is None or mention.subject or mention.is_rare or any(map(str.isdecimal, folder)):
        return None
    return mention.split


def _mention(name: str) -> _Mention | None:
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(_EXTENSIONS.sub("", name))):
        joined = _JOINED.fullmatch(word)
        words += joined.groups() if joined else [word]
    usual = {USUAL_SPLITS[word] for word in words if word in USUAL_SPLITS}
    splits = usual or {_RARE_SPLITS[word] for word in words if word in _RARE_SPLITS}
    if splits == {TRAIN, "val"}:  # `trainval` is for training.
        splits = {TRAIN}
    if len(splits) != 1:
        return None
    others = (word for word in words if word not in USUAL_SPLITS and word not in _RARE_SPLITS)
    return _Mention(min(splits), tuple(word for word in others if not re.fullmatch(_FILLER, word)), not usual)


def check_split_name(name: str) -> str:
    """Returns the name if it is safe as the start of a file's name, and raises `ValueError` if not."""
    if not _SPLIT_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a split. Use letters, digits, '_' and, after the first of them, '-'.")
    return name
