from shardwright.pipelines.jobs.table import JOB
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.recipe import Search
from tests.transforms.kinds.clips.trees import touch


def find(root):
    found = JOB.prepare(Search(str(root), skip_nothing, {}), JOB.options())[1]
    labels = {source.name: source.spec.label for source in found.sources}
    return labels, {reject.source: reject.reason for reject in found.rejects}


def test_a_list_beside_images_labels_them_and_a_test_set_needs_no_labels(tmp_path):
    labelled = {"train/ash/images/a.jpg": 1, "train/oak/images/b.jpg": 2, "val/images/c.jpg": 2, "test/images/e.jpg": 0}
    touch(tmp_path, *labelled, "val/images/d.jpg", "train/f.jpg")
    (tmp_path / "val/val_annotations.txt").write_text("c.jpg\toak\t0\t0\t9\t9\n")
    assert find(tmp_path) == (labelled, {"val/images/d.jpg": "no_label", "train/f.jpg": "no_label"})


def test_a_split_that_is_built_alone_has_the_ids_of_the_whole(tmp_path):
    touch(tmp_path, "train/ash/a.jpg", "train/oak/b.jpg", "test/oak/c.jpg")
    assert find(tmp_path / "test") == ({"oak/c.jpg": 2}, {})
