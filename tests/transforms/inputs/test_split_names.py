import pytest

from shardwright.transforms.inputs.split_names import split_folders, split_mentioned, split_named, split_of

NAMES = {
    "train": ["Train", "TRAINING", "train2017", "trainlist01.txt", "trainval.txt", "training_set", "TrainSplit.txt"],
    "val": ["valid", "Validation Data", "val-00001-of-00004.parquet", "dev.tsv", "val_images", "valset"],
    "test": ["testing", "test.csv.gz", "test-dev2017", "TestImages", "holdout", "scans_test"],
    None: ["bullet_train", "test tube", "contest", "values.csv", "train_test_split", "trainer", "data", "", "7"],
}


@pytest.mark.parametrize("split", NAMES)
def test_the_usual_spellings(split):
    assert {name: split_named(name) for name in NAMES[split]} == dict.fromkeys(NAMES[split], split)


def test_a_name_with_a_subject_needs_a_partner_unless_it_is_a_list():
    assert split_named("birds_test.csv", ["birds_train.csv"]) == "test"
    assert split_named("blood_test", ["bullet_train", "blood"]) is None
    assert split_mentioned("kinetics-400_val.csv") == "val"
    assert split_mentioned("web_dev_talks.csv") is None


def test_folders_give_splits_at_any_depth_and_numbered_trials_do_not():
    expected = {
        "all/city_train/a/1.bag": "train",
        "all/city_test/a/1.bag": "test",
        "chair/test/1.off": "test",
        "trials/test1/1.bag": None,
        "trials/test2/1.bag": None,
        "pets/train/1.jpg": "train",
        "pets/test1/1.jpg": "test",
        "dev/1.bag": None,
        "test.bag": None,
    }
    splits = split_folders(path.rpartition("/")[0] for path in expected)
    assert {path: split_of(path, splits) for path in expected} == expected
