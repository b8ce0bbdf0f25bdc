"""The class folders and TFRecord files that docs/records.md names."""

from shardwright.pipelines.demo.records import make_inputs
from tests.support.every_field import picture


def _class_folders(*names):
    def write(folder):
        for name in names:
            (folder / name).mkdir(parents=True)
            (folder / name / "1.jpg").write_bytes(picture(ord(name[0]), (8, 8, 3), "JPEG"))

    return write


MAKERS = {"birds": _class_folders("owl", "wren"), "pets": _class_folders("cat", "dog"), "old_records": make_inputs}
