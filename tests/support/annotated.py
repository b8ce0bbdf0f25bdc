"""Writes images with annotations as labelling tools do, and makes their records without a runner."""

import io
import json
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardwright.formats import BadInput
from shardwright.pipelines.jobs.detection import JOB
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.recipe import Record, Reject, Search, Tally

WIDTH, HEIGHT = 100, 50
SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def encoded(pixels, format="JPEG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, format, **options)
    return file.getvalue()


PHOTO = encoded(np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8))


def write(root, files):
    """Takes bytes, text or JSON values by their paths."""
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        contents = json.dumps(contents) if isinstance(contents, dict) else contents
        (root / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return root


def coco(objects_by_image, categories=((1, "cat"), (2, "dog")), size=(WIDTH, HEIGHT), first_id=1):
    """Each object is a dict of COCO's keys. It is a cat unless it says otherwise."""
    numbered = list(enumerate(objects_by_image.items(), first_id))
    return {
        "images": [{"id": id, "file_name": name, "width": size[0], "height": size[1]} for id, (name, _) in numbered],
        "annotations": [{"image_id": id, "category_id": 1} | each for id, (_, own) in numbered for each in own],
        "categories": [{"id": id, "name": name} for id, name in categories],
    }


def voc(*objects, filename="a.jpg", size=(WIDTH, HEIGHT)):
    """Each object is a name, four sides and any more XML."""
    listed = "".join(
        f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, left, top, right, bottom, *more in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename><path>C:\\me\\{filename}</path>{sides}{listed}</annotation>"


@dataclass
class Made:
    """`stored` holds what the recipe gave for each image, and `records` what that decodes to."""

    stored: dict
    records: dict
    splits: dict
    rejects: list
    classes: dict
    notes: str

    @property
    def reasons(self):
        return sorted((reject.source, reject.reason) for reject in self.rejects)

    @property
    def objects(self):
        """Each image's names with their left, top, right and bottom in pixels."""
        return {name: objects_of(record) for name, record in self.records.items()}


def objects_of(record):
    boxes = np.stack([record[side] for side in SIDES], 1) * ([record["image/width"], record["image/height"]] * 2)
    return [(name, *box) for name, box in zip(record["image/object/class/text"], boxes.round(2).tolist(), strict=True)]


def make(root, published=None, **options):
    recipe, found = JOB.prepare(Search(str(root), skip_nothing, published or {}), JOB.options(**options))
    made = Made({}, {}, {}, list(found.rejects), dict(found.classes), " ".join(found.notices))
    schema = recipe.schema
    for source in found.sources:
        try:
            results = list(recipe.records(source, None))
        except BadInput as error:
            results = [Reject(source.name, error.reason, error.detail)]
        for result in results:
            if isinstance(result, Record):
                made.stored[source.name], made.splits[source.name] = result.values, source.split
                made.records[source.name] = schema.decode(b"".join(schema.encode(result.values)))
            elif isinstance(result, Tally):
                made.notes += f" {result.what}"
            else:
                made.rejects.append(result)
    return made
