"""Files that pair up by stem."""

import io
import wave

import numpy as np
import pytest
from PIL import Image

from shardwright.formats import BadInput, storage
from shardwright.pipelines.jobs.table import JOB
from shardwright.schemas import Bytes, Int, Jpeg, Png, Raw, Sound, Text
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.inputs.survey import Survey
from shardwright.transforms.recipe import Search
from tests.support.archives import pack


def saved(image, format):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


JPEG = saved(Image.new("RGB", (16, 8), "teal"), "JPEG")
PNG = saved(Image.new("RGB", (16, 8), "teal"), "PNG")


def read(root, files=(), **options):
    """Returns the schema's fields, each source's decoded record or the detail of its reject, and the inventory."""
    for name, data in dict(files).items():
        storage.write(f"{root}/{name}", data.encode() if isinstance(data, str) else data)
    survey = Survey(Search(str(root), skip_nothing, {}), JOB.options(**options))
    recipe, found = survey.prepare(JOB)
    records = {reject.source: reject.detail for reject in found.rejects}
    for source in found.sources:
        try:
            [record] = recipe.records(source, None)
            records[source.name] = recipe.schema.decode(b"".join(recipe.schema.encode(record.values)))
            if "image" in record.values:  # These are compared as they are stored.
                records[source.name]["image"] = bytes(recipe.schema.features(record.values).context["image"].values[0])
        except BadInput as error:
            records[source.name] = error.detail
    return dict(recipe.schema.fields), records, found


def test_a_folder_and_shards_give_a_record_for_each_stem(tmp_path):
    a = {"a.jpg": JPEG, "a.txt": "\ufeffA café.\r\n", "a.json": '{"id": 1}', "a.cls": "0\n"}
    b = {"b.png": PNG, "b.txt": "", "b.json": "[]", "b.cls": "7"}
    fields, records, _ = read(tmp_path / "folder", a | b | {"README.txt": "notes"})
    assert fields == {"image": Jpeg(quality=95), "cls": Int(), "json": Text(), "txt": Text(), "filename": Text()}
    assert records["a.jpg"] == {"image": JPEG, "cls": 0, "json": '{"id": 1}', "txt": "A café.", "filename": "a.jpg"}
    assert (len(records), records["b.png"]["cls"], records["b.png"]["txt"]) == (2, 7, "")
    pack(tmp_path / "shards/00000.tar", a)
    pack(tmp_path / "shards/00001.tar", b)
    assert read(tmp_path / "shards", {"00000.parquet": "img2dataset's", "00000_stats.json": "{}"})[1] == records


def test_folders_give_classes_and_splits_unless_they_are_shards(tmp_path):
    stems = ["train/oak/1", "train/ash/1", "test/oak/2"]
    _, records, found = read(tmp_path / "a", {f"{s}.jpg": JPEG for s in stems} | {f"{s}.txt": s for s in stems})
    assert [(records[f"{s}.jpg"]["label"], records[f"{s}.jpg"]["txt"]) for s in stems] == [
        (2, stems[0]),
        (1, stems[1]),
        (2, stems[2]),
    ]
    assert {source.name: source.split for source in found.sources} == {f"{s}.jpg": s.split("/")[0] for s in stems}
    fields, _, found = read(tmp_path / "b", {f"0000{n}/1.{end}": JPEG for n in "01" for end in ("jpg", "bin")})
    assert (list(fields), found.classes) == (["image", "bin", "filename"], {})


@pytest.mark.parametrize(
    ("names", "fields", "count"),
    [
        ("cat.1.jpg cat.1.txt cat.2.jpg cat.2.txt", "image txt", 2),
        ("a.jpg a.seg.png b.jpg b.seg.png", "image seg_png", 2),
        ("a.left.jpg a.right.jpg", "left_jpg right_jpg", 1),
        ("a.jpg a.png", "image png", 1),
        ("a.mp4 a.txt b.MP4 b.TXT", "mp4 txt", 2),
        ("a.jpg a.text a.label", "image label_file text_file", 1),
        ("cat.1.jpg cat.2.jpg dog.1.jpg dog.2.jpg", "image label text", 4),
        ("oak/1.jpg oak/1.png", "image label text", 2),
        ("oak/1.jpg oak/1.xmp oak/1.jpg.json", "image label text", 1),
        ("oak/1.jpg oak/1.txt oak/2.jpg oak/3.jpg", "image label text", 3),
    ],
)
def test_what_pairs_up(tmp_path, names, fields, count):
    files = {name: JPEG if name.endswith(".jpg") else PNG if name.endswith(".png") else "1" for name in names.split()}
    found_fields, records, _ = read(tmp_path, files)
    assert list(found_fields) == [*fields.split(), "filename"]
    assert [type(record) for record in records.values()] == [dict] * count


def test_masks_depths_and_arrays_keep_their_values(tmp_path):
    mask = Image.fromarray(np.repeat([[0, 15]], 8, axis=1).repeat(8, axis=0).astype(np.uint8)).convert("P")
    mask.putpalette(list(range(255, 0, -1)) * 3)
    files = {}
    for count, stem in enumerate("ab", 1):
        files |= {f"{stem}.jpg": JPEG, f"{stem}.mask.png": saved(mask, "PNG")}
        files[f"{stem}.depth.png"] = saved(Image.fromarray(np.full((8, 16), 40_000, np.uint16)), "PNG")
        files[f"{stem}.npy"] = npy(np.full((count, 3), 0.1))
        files[f"{stem}.any.npy"] = npy(np.zeros((count, count)))
    fields, records, _ = read(tmp_path, files, size="3x2")
    assert (fields["npy"], fields["any_npy"]) == (Raw("float64", (None, 3), finite=False), Bytes())
    assert fields["depth_png"] == Png(2, 3, channels=1, dtype="uint16")
    record = records["b.jpg"]
    assert set(record["mask_png"].flat) == {0, 15}
    assert record["depth_png"][..., 0].tolist() == [[40_000] * 3] * 2
    assert record["npy"].tolist() == [[0.1] * 3] * 2


def test_sound_pairs_with_its_transcript(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(800, 16384, "<i2").tobytes())
    fields, records, _ = read(tmp_path, {"a.txt": "hello"})
    assert fields["audio"] == Sound(rate=8000)
    assert (records["a.wav"]["audio"].tolist(), records["a.wav"]["txt"]) == ([0.5] * 800, "hello")


def test_a_missing_or_bad_file_rejects_its_stem(tmp_path):
    files = {f"{stem}.{end}": data for stem in "abcd" for end, data in {"jpg": JPEG, "cls": "1", "json": "{}"}.items()}
    del files["b.cls"]
    _, records, _ = read(tmp_path, files | {"c.cls": "oak", "d.json": "{"})
    assert records["a.jpg"]["cls"] == 1
    assert records["b.jpg"].startswith("b.cls does not exist")
    assert records["c.jpg"] == "c.cls holds 'oak', and must hold one whole number."
    assert records["d.jpg"].startswith("d.json is not valid JSON")
    assert [type(each) for each in read(tmp_path, exclude=["*.cls", "d.jpg"])[1].values()] == [dict] * 3


def test_a_table_comes_first(tmp_path):
    for name, data in {"a.jpg": JPEG, "a.txt": b"x", "rows.csv": b"n,m\n1,2\n"}.items():
        (tmp_path / name).write_bytes(data)
    assert list(JOB.prepare(Search(str(tmp_path), skip_nothing, {}), JOB.options())[0].schema.fields) == ["n", "m"]
    assert list(read(tmp_path, exclude=["*.csv"])[0]) == ["image", "txt", "filename"]
