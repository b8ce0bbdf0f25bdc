"""Each tool's export of the same objects, the splits that it names, and the ids that follow."""

import json

import pytest

from shardwright.formats import DataError, UsageError
from tests.support.annotated import PHOTO, coco, make, voc, write

CAT, DOG = ("cat", 10, 5, 30, 25), ("dog", 50, 10, 100, 50)
BOTH = [{"bbox": [10, 5, 20, 20]}, {"bbox": [50, 10, 50, 40], "category_id": 2, "iscrowd": 0.0}]
YOLO = "0 0.2 0.3 0.2 0.4\n1 0.75 0.6 0.5 0.8\n"
SHAPES = [
    {"label": "cat", "shape_type": "rectangle", "points": [[30, 25], [10, 5]]},
    {"label": "dog", "shape_type": "polygon", "points": [[50, 10], [60, 10], [60, 20]], "group_id": 1},
    {"label": "nose", "shape_type": "point", "points": [[1, 1]]},
    {"label": "dog", "shape_type": "polygon", "points": [[90, 40], [100, 40], [100, 50]], "group_id": 1},
]
CVAT = (
    '<?xml version="1.0" encoding="utf-8"?><annotations><image name="a.jpg" width="100" height="50" subset="default">'
    '<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25"/><polygon label="dog" points="50,10;100,10;70,50"/>'
    "</image></annotations>"
)
PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
EXPORTS = {
    "COCO": {"notes/all.json": coco({"a.jpg": BOTH})},
    "COCO in UTF-16": {"all.json": json.dumps(coco({"a.jpg": BOTH})).encode("utf-16")},
    "COCO from Label Studio": {
        "result.json": coco(
            {
                "..\\..\\upload\\1\\a.jpg": [
                    each | {"category_id": n, "segmentation": []} for n, each in enumerate(BOTH)
                ]
            },
            categories=[(0, "cat"), (1, "dog")],
        )
    },
    "COCO beside its keypoints": {
        "instances_all.json": coco({"a.jpg": BOTH}),
        "person_keypoints_all.json": coco({"a.jpg": BOTH[:1]}),
        "texts.json": coco({"a.jpg": [{"caption": "Two pets"}]}),
    },
    "COCO with a turned box": {
        "all.json": coco({"a.jpg": [BOTH[0], BOTH[1] | {"bbox": [55, 5, 40, 50], "attributes": {"rotation": 90}}]})
    },
    "VOC with a part": {"xml/a.xml": voc((*CAT, PART), DOG)},
    "VOC renamed, without a size": {"xml/a.xml": voc(CAT, DOG, filename="IMG_1.jpg", size=(0, 0))},
    "VOC with decimal commas": {"pics/a.xml": "\ufeff" + voc(("cat", "10,000", 5, 30, 25), DOG)},
    "VOC beside its CSV": {
        "pics/a.xml": voc(CAT, DOG),
        "all.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,dog,50,10,100,50\na.jpg,cat,10,5,30,25\n",
    },
    "CVAT": {"annotations.xml": CVAT},
    "labelme": {"pics/a.json": {"shapes": SHAPES, "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 50}},
    "Darknet": {"pics/a.txt": YOLO.replace("\n", "\r\n"), "obj.names": "cat\ndog\n"},
    "labelImg": {"marks/a.txt": YOLO, "marks/classes.txt": "cat\ndog", "README.txt": "Pets"},
    "Ultralytics": {"labels/a.txt": YOLO, "labels_old/a.txt": "", "data.yaml": "names:\n  0: cat\n  1: dog\n"},
    "YOLO polygons": {
        "labels/a.txt": "0 .1 .1 .3 .1 .3 .5\n1 .5 .2 1 .2 1 1 .5 1",
        "data.yml": "names: [cat, dog]",
    },
    "YOLO keypoints": {
        "labels/a.txt": YOLO.replace("\n", " .9 .9 .1 .1\n"),
        "data.yaml": "names: [cat, dog]\nkpt_shape: [2, 2]",
    },
    "CSV with the sizes of both image and box": {
        "a.csv": "file,width,height,class,x,y,box_w,box_h\na.jpg,100,50,cat,10,5,20,20\na.jpg,100,50,dog,50,10,50,40\n"
    },
    "CSV of corners": {
        "a.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,cat,10,5,30,25\n"
        "a.jpg,100,50,dog,50,10,100,50\n",
        "prices.csv": "pet,price\ncat,3\n",
    },
    "CSV of sizes": {"b.csv": "Label;Image;X;Y;Width;Height\ncat;a;10,0;5;20;20\ndog;a;50;10;50;40\n"},
    "CSV of shares": {"b.csv": "image_id,class,cx,cy,w,h\na,cat,.2,.3,.2,.4\na,dog,.75,.6,.5,.8\n"},
    "CSV without a header": {"b.csv": "/data/pics/a.jpg,10,5,30,25,cat\n/data/pics/a.jpg,50,10,100,50,dog\n"},
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_every_export_gives_the_same_objects(tmp_path, tool):
    made = make(write(tmp_path, {"pics/a.jpg": PHOTO, "masks/a.png": PHOTO, **EXPORTS[tool]}))
    assert (made.objects, made.rejects) == ({"pics/a.jpg": [CAT, DOG]}, [])
    assert made.classes == {"cat": 1, "dog": 2}
    assert made.records["pics/a.jpg"]["image/object/class/label"].tolist() == [1, 2]


def test_real_voc_and_darknet_files_agree(samples):
    from_xml, from_text = (make(samples / "detection" / name).objects.values() for name in ("voc", "darknet"))
    pairs = [pair for own in zip(from_xml, from_text, strict=True) for pair in zip(*map(sorted, own), strict=True)]
    assert len(pairs) == 9
    for (name, *box), (its_name, *its_box) in pairs:
        assert (name, box) == (its_name, pytest.approx(its_box, abs=0.011))


NAMES = {"data.yaml": "names: [cat, dog]\n"}
SPLITS = {
    "files named for them": (
        {"instances_train2017.json": coco({"a.jpg": []}), "instances_val2017.json": coco({"b.jpg": []})},
        {"all/a.jpg": "train", "all/b.jpg": "val"},
    ),
    "one name in each folder": (
        {"train/_annotations.coco.json": coco({"a.jpg": []}), "valid/_annotations.coco.json": coco({"a.jpg": []})},
        {"train/a.jpg": "train", "valid/a.jpg": "val"},
    ),
    "one name, told apart by the file's": (
        {"notes/train.json": coco({"a.jpg": []}), "notes/test.json": coco({"a.jpg": []})},
        {"Training/a.jpg": "train", "Testing/a.jpg": "test"},
    ),
    "VOC's lists": (
        {
            **{f"Annotations/{stem}.xml": voc(CAT) for stem in "abc"},
            "ImageSets/Main/trainval.txt": "a\nb\n",
            "ImageSets/Main/val.txt": "b\n",
            "ImageSets/Main/cat_test.txt": "a -1\n",
            "ImageSets/Main/cat_train.txt": "a  1\n",
            "ImageSets/Segmentation/test.txt": "a\n",
            "JPEGImages/c.jpg": PHOTO,
        },
        {"JPEGImages/a.jpg": "train", "JPEGImages/b.jpg": "val"},
    ),
    "Darknet's lists": (
        {"obj/a.txt": YOLO, "obj/b.txt": "", "train.txt": "data/obj/a.jpg", "test.txt": "data/obj/b.jpg"},
        {"obj/a.jpg": "train", "obj/b.jpg": "test"},
    ),
    "Ultralytics' paths": (
        {
            "data.yaml": "train: /home/me/set/day/images\nval: ../night/images\ntest: gone/images\nnames: [cat, dog]",
            "day/labels/a.txt": YOLO,
            "night/labels/a.txt": YOLO,
        },
        {"day/images/a.jpg": "train", "night/images/a.jpg": "val"},
    ),
    "one path for both": (
        {"data.yaml": "train: images\nval: images\nnames: [cat, dog]", "labels/a.txt": YOLO},
        {"images/a.jpg": "train"},
    ),
    "Ultralytics' lists": (
        {"data.yaml": "train: day.txt\nval: ./night.txt\nnames: [cat]", "day.txt": "./a.jpg", "night.txt": "./b.jpg"}
        | {"a.txt": ""},
        {"a.jpg": "train", "b.jpg": "val"},
    ),
    "a table of one split": (
        {"train_labels.csv": "file,class,x1,y1,x2,y2\na.jpg,cat,1,1,9,9\n", "unlabelled.jpg": PHOTO},
        {"a.jpg": "train"},
    ),
    "a column": (
        {"b.csv": "file,class,x1,y1,x2,y2,split\na.jpg,cat,1,1,9,9,Training\nb.jpg,,,,,,validation\n"},
        {"a.jpg": "train", "b.jpg": "val"},
    ),
}


@pytest.mark.parametrize("layout", SPLITS)
def test_the_inputs_own_splits_are_kept(tmp_path, layout):
    files, splits = SPLITS[layout]
    made = make(write(tmp_path, files | dict.fromkeys(splits, PHOTO)))
    assert (made.splits, made.rejects) == (splits, [])
    assert len({record["image/source_id"] for record in made.records.values()}) == len(splits)


def test_frames_of_many_videos_get_their_own_labels(tmp_path):
    labels = {f"labels/v{n}/0.txt": f"0 0.5 0.5 0.{n}0 0.2" for n in range(10, 22)}
    made = make(write(tmp_path, labels | {f"images/v{n}/0.jpg": PHOTO for n in range(10, 22)} | NAMES))
    widths = {name: round(own[0][3] - own[0][1]) for name, own in made.objects.items()}
    assert widths == {f"images/v{n}/0.jpg": n for n in range(10, 22)}


@pytest.mark.parametrize(
    ("files", "rejects"),
    [
        ({"val/labels/a.txt": YOLO}, [("val/labels/a.txt", "missing")]),
        ({"train/all.json": coco({"z.jpg": BOTH})}, [("z.jpg", "missing")]),
        ({"train/labels/z.txt": YOLO}, [("train/labels/z.txt", "missing")]),
        (
            {"train/images/z.png": PHOTO, "train/images/z.jpg": PHOTO, "train/labels/z.txt": YOLO},
            [
                ("train/images/z.jpg", "no_annotation"),
                ("train/images/z.png", "no_annotation"),
                ("train/labels/z.txt", "ambiguous"),
            ],
        ),
        ({"train/all.json": coco({"a.jpg": BOTH[:1]})}, [("train/images/a.jpg", "conflict")]),
        ({"train/all.json": coco({"a.jpg": 2 * BOTH[:1]})}, [("train/images/a.jpg", "conflict")]),
        ({"train/labels/a.txt": "2 .5 .5 .1 .1"}, [("train/images/a.jpg", "malformed")]),
        ({"train/labels/a.txt": f"{YOLO}0 .5 .5 .1"}, [("train/images/a.jpg", "malformed")]),
        ({"train/labels/a.txt": f"{YOLO}0 .5 .5 nan .1"}, [("train/images/a.jpg", "malformed")]),
        ({"train/all.json": coco({"a.jpg": [{"bbox": "wide"}]})}, [("train/images/a.jpg", "malformed")]),
        ({"train/all.json": coco({}) | {"annotations": [{"image_id": 9}]}}, [("train/all.json", "no_image")]),
    ],
)
def test_what_cannot_be_paired_or_read_is_listed_and_never_stored_as_empty(tmp_path, files, rejects):
    made = make(write(tmp_path, {"train/images/a.jpg": PHOTO, "train/labels/a.txt": YOLO} | NAMES | files))
    assert made.reasons == rejects
    assert all(own == [CAT, DOG] for own in made.objects.values())


def test_an_image_without_objects_is_a_record_where_its_format_says_so(tmp_path):
    photos = {
        f"{folder}/{stem}.jpg": PHOTO for folder in ("yolo", "voc", "new") for stem in (f"{folder}1", f"{folder}2")
    }
    made = make(write(tmp_path, photos | NAMES | {"yolo/yolo1.txt": "", "voc/voc1.xml": voc()}))
    assert made.objects == {"yolo/yolo1.jpg": [], "yolo/yolo2.jpg": [], "voc/voc1.jpg": []}
    assert made.reasons == [("voc/voc2.jpg", "no_annotation")]
    assert "no annotation describes are left out (2)" in made.notes


def test_coco_keeps_its_ids_but_not_roboflows_heading(tmp_path):
    document = coco({"a.jpg": [{"bbox": [1, 1, 5, 5], "category_id": 90}]}, first_id=184613)
    document["categories"] = [
        {"id": 0, "name": "dog", "supercategory": "none"},
        {"id": 90, "name": "dog", "supercategory": "dog"},
    ]
    made = make(write(tmp_path, {"a.jpg": PHOTO, "all.json": document}))
    assert (made.classes, made.records["a.jpg"]["image/source_id"]) == ({"dog": 90}, "184613")


def test_files_that_number_classes_differently_need_classes(tmp_path):
    swapped = coco({"b.jpg": BOTH[:1]}, categories=[(1, "Dog"), (2, "cat")])
    files = {"in/a.jpg": PHOTO, "in/b.jpg": PHOTO, "in/a_all.json": coco({"a.jpg": BOTH[:1]}), "in/b_all.json": swapped}
    write(tmp_path, files | {"ids.txt": "dog\ncat\n"})
    with pytest.raises(UsageError, match=r"conflicting class ids.*--classes"):
        make(tmp_path / "in")
    made = make(tmp_path / "in", classes=tmp_path / "ids.txt")
    assert [own["image/object/class/label"].tolist() for own in made.records.values()] == [[2], [1]]


def test_a_new_class_may_not_move_a_published_one(tmp_path):
    write(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(CAT, DOG)})
    with pytest.raises(UsageError, match="published"):
        make(tmp_path, published={"dog": 1})


def test_yolo_without_names_keeps_its_numbers_or_takes_those_of_classes(tmp_path):
    write(tmp_path, {"in/a.jpg": PHOTO, "in/a.txt": "1 .5 .5 .1 .1", "ids.txt": "cat\nno\n"})
    assert make(tmp_path / "in").classes == {"1": 2}
    assert make(tmp_path / "in", classes=tmp_path / "ids.txt").objects["a.jpg"][0][0] == "no"


def test_adding_an_image_changes_no_others_id(tmp_path):
    before = make(write(tmp_path, {"b.jpg": PHOTO, "b.txt": YOLO})).records["b.jpg"]["image/source_id"]
    assert make(write(tmp_path, {"a.jpg": PHOTO})).records["b.jpg"]["image/source_id"] == before
    assert int(before) < 2**24


def test_annotations_chooses_among_several(tmp_path):
    write(tmp_path, {"in/a.jpg": PHOTO, "in/labels/a.txt": YOLO, "in/labels-seg/a.txt": "0 0 0 1 0 1 1"})
    write(tmp_path, {"other.json": coco({"a.jpg": BOTH[1:]})})
    assert make(tmp_path / "in", annotations=tmp_path / "in/labels-seg").objects == {"a.jpg": [("0", 0, 0, 100, 50)]}
    assert make(tmp_path / "in", annotations=tmp_path / "other.json").objects == {"a.jpg": [DOG]}
    with pytest.raises(UsageError, match="such as labels-seg"):
        make(tmp_path / "in", instance_masks=True)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("all.json", json.dumps(coco({"a.jpg": BOTH}))[:-30], "cut short"),
        ("all.json", json.dumps(coco({"a.jpg": BOTH}), indent=1).replace("100", "NaN"), "line 6"),
        ("all.json", "// mine\n" + json.dumps(coco({"a.jpg": BOTH})), "line 1"),
        ("val.json", "", "0 bytes"),
        ("all.json", '[{"label": [{"x": 1, "rectanglelabels": ["cat"]}]}]', "Export the project as COCO"),
        ("b.csv", "file,class,x,y,w,h\na.jpg,cat,.5,.5,.1,.1\n", "centre or a corner"),
        ("b.csv", "file,species,x1,y1,x2,y2\na.jpg,cat,5,5,9,9\n", "no column 'class'"),
    ],
)
def test_a_file_about_many_images_stops_the_build_if_it_is_damaged_or_ambiguous(tmp_path, name, contents, message):
    with pytest.raises(DataError, match=message):
        make(write(tmp_path, {"a.jpg": PHOTO, name: contents}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("entity", ['"lol"', 'SYSTEM "b.txt"'])
def test_xml_entities_are_refused(tmp_path, entity, encoding):
    laughs = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    text = f"<!DOCTYPE annotation [<!ENTITY e0 {entity}>{laughs}]>{voc(('&e9;', 1, 1, 5, 5))}"
    (reject,) = make(write(tmp_path, {"a.jpg": PHOTO, "a.xml": text.encode(encoding)})).rejects
    assert "declares an XML entity" in reject.detail


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("0.1,0.1,0.3,0.5", "0.1,0.1,6,0.5"), ("10,5,30,25", "0.1,0.1,0.3,0.5")],
)
def test_one_odd_row_does_not_change_the_unit_of_a_table(tmp_path, usual, odd):
    table = f"file,class,x1,y1,x2,y2\na.jpg,cat,{usual}\nb.jpg,cat,{usual}\nc.jpg,cat,{odd}\n"
    made = make(write(tmp_path, {"boxes.csv": table} | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], PHOTO)))
    assert made.objects["a.jpg"][0][1:] == pytest.approx(CAT[1:])
    assert [(reject.source, reject.reason) for reject in made.rejects] == [("c.jpg", "malformed")]


def test_a_size_of_nan_is_no_size(tmp_path):
    document = coco({"a.jpg": BOTH[:1]})
    document["images"][0]["width"] = "nan"
    made = make(write(tmp_path, {"all.json": document, "a.jpg": PHOTO}))
    assert made.objects["a.jpg"][0][1:] == pytest.approx(CAT[1:])
