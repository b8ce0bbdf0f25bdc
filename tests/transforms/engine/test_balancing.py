"""`--stratify`, and the splits that no source drew."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from shardwright.formats import DataError, UsageError
from shardwright.pipelines import Job, build
from shardwright.transforms import Inventory, Source
from shardwright.transforms.engine.plan import Planner
from shardwright.transforms.engine.state import Run
from shardwright.transforms.options import WriteOptions
from tests.support.lines import LINES, LineRecipe, index_of, write_sources

SHARES = {"train": 0.8, "val": 0.1, "test": 0.1}


def splits_of(tmp_path, labels, stratify=True, own=None, **options):
    """Takes the ids of each source's classes, by its name."""
    sources = [Source(name, None, name, 0.1, labels=ids, split=(own or {}).get(name)) for name, ids in labels.items()]
    classes = {f"class{id}": id for ids in labels.values() for id in ids}
    run = Run(str(tmp_path), WriteOptions(**{"splits": SHARES, **options}), {})
    rows = Planner(
        run, LineRecipe(0, None), Inventory(sources, "", classes=classes), "", stratify=stratify
    ).sources.rows
    return dict(zip(rows["name"].to_pylist(), rows["split"].to_pylist(), strict=True))


def classes_of(sizes):
    return {f"{id}/{number}": (id,) for id, size in enumerate(sizes, 1) for number in range(size)}


@pytest.mark.parametrize("seed", range(3))
def test_every_class_is_within_one_source_of_every_share_and_is_in_train(tmp_path, seed):
    sizes = [*range(1, 24), 100, 333]
    splits = splits_of(tmp_path, classes_of(sizes), seed=seed)
    counts = Counter((int(name.partition("/")[0]), split) for name, split in splits.items())
    for id, size in enumerate(sizes, 1):
        assert counts[id, "train"] >= 1
        assert all(abs(counts[id, split] - share * size) < 1 for split, share in SHARES.items())


def test_rounding_in_many_small_classes_evens_out(tmp_path):
    assert Counter(splits_of(tmp_path, classes_of([3] * 100)).values()) == {"train": 240, "val": 30, "test": 30}


def test_train_comes_first_even_with_the_smaller_share(tmp_path):
    splits = splits_of(tmp_path, classes_of([1, 1, 10]), splits={"train": 0.2, "val": 0.8})
    assert (splits["1/0"], splits["2/0"], Counter(splits.values())["train"]) == ("train", "train", 4)


def test_train_gives_up_no_class_to_fill_another_split(tmp_path):
    with pytest.raises(DataError, match="would be empty"):
        splits_of(tmp_path, classes_of([1, 1, 1, 1]))


def test_sources_with_several_classes_give_each_to_train(tmp_path):
    chance = random.Random(0)
    labels = {str(number): tuple(chance.sample(range(1, 60), 3)) for number in range(40)}
    splits = splits_of(tmp_path, labels, splits={"train": 0.5, "val": 0.5})
    in_train = {id for name, ids in labels.items() if splits[name] == "train" for id in ids}
    assert in_train == {id for ids in labels.values() for id in ids}
    assert "val" in splits.values()


@pytest.mark.parametrize("options", [{}, {"group_by": r"v_\w+_g\d+"}])
def test_groups_are_dealt_whole(tmp_path, options):
    labels = {
        f"v_{name}_g{group:02}_c0{clip}.avi": (id,)
        for id, name in enumerate(["Aa", "Bb"], 1)
        for group in range(10)
        for clip in (1, 2, 3)
    }
    groups = {(name[:-8], split) for name, split in splits_of(tmp_path, labels, **options).items()}
    expected = {(name, split): 10 * share for name in ("v_Aa", "v_Bb") for split, share in SHARES.items()}
    assert Counter((group[:4], split) for group, split in groups) == expected


def test_the_inputs_own_test_set_stays_and_only_train_is_divided(tmp_path):
    labels = classes_of([15])
    own = {name: "test" if number < 5 else "train" for number, name in enumerate(labels)}
    splits = splits_of(tmp_path, labels, own=own, splits={"train": 0.7, "val": 0.3})
    assert Counter(splits.values()) == {"test": 5, "train": 7, "val": 3}
    assert all(splits[name] == "test" for name in labels if own[name] == "test")


def test_it_needs_classes_and_shares(tmp_path):
    with pytest.raises(UsageError, match="needs sources with classes"):
        splits_of(tmp_path, {"a": (), "b": ()})
    with pytest.raises(UsageError, match="needs shares"):
        build(LINES, tmp_path, tmp_path / "out", stratify=True)


@pytest.mark.parametrize("seed", range(8))
def test_a_split_stays_empty_only_where_there_are_too_few_groups(tmp_path, seed):
    labels = {f"v_C_g0{group}_c0{clip}.avi": () for group in range(3) for clip in (1, 2)}
    assert Counter(splits_of(tmp_path, labels, False, seed=seed).values()) == dict.fromkeys(SHARES, 2)
    with pytest.raises(DataError, match="would be empty"):
        splits_of(tmp_path, dict(list(labels.items())[:4]), False, seed=seed)


def _labelled_by_first_letter(search, options):
    recipe, found = LINES.prepare(search, options)
    sources = [replace(source, labels=("abc".index(source.name[0]) + 1,)) for source in found.sources]
    return recipe, replace(found, sources=sources, classes={"a": 1, "b": 2, "c": 3})


LABELLED = Job(LINES.options, _labelled_by_first_letter)


def built(tmp_path, **options):
    summary = build(LABELLED, tmp_path / "in", tmp_path / "out", workers=1, **options)
    return summary, {row["source"]: row["split"] for row in index_of(tmp_path / "out")}


def test_published_sources_stay_and_new_ones_even_out_the_shares(tmp_path):
    write_sources(tmp_path / "in", 7, 1, "a{}.txt")
    write_sources(tmp_path / "in", 3, 1, "b{}.txt")
    _, before = built(tmp_path, splits=SHARES, stratify=True)
    write_sources(tmp_path / "in", 20, 1, "a{}.txt")
    write_sources(tmp_path / "in", 10, 1, "b{}.txt")
    _, after = built(tmp_path, splits=SHARES, stratify=True)
    assert before.items() <= after.items()
    expected = {(name, split): size * share for name, size in (("a", 20), ("b", 10)) for split, share in SHARES.items()}
    assert Counter((name[0], split) for name, split in after.items()) == expected


def test_the_summary_names_a_class_that_train_lacks_also_through_a_reject(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a1", "b1", "c1", "c2"):
        (tmp_path / "in" / name).write_text("!reject undecodable" if name == "c1" else name)
    (tmp_path / "splits.csv").write_text("source,split\na1,train\nc1,train\nb1,val\nc2,val\n")
    options = {"split_file": tmp_path / "splits.csv", "max_rejects": 1}
    planned = build(LABELLED, tmp_path / "in", tmp_path / "out", dry_run=True, **options)
    assert planned.notices[-1].startswith("Train has no record of the class b,")
    assert built(tmp_path, **options)[0].notices[-1].startswith("Train has no record of 2 classes (b, c),")
