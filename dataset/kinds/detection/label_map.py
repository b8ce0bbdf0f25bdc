"""The file of classes that the Object Detection API reads beside the shards."""

from shardwright.dataset.manifest import Manifest
from shardwright.schemas.kinds.detection.records import LABELS

LABEL_MAP = "label_map.pbtxt"

_ESCAPES = {ord("\\"): r"\\", ord('"'): r"\"", **{code: f"\\{code:03o}" for code in range(32)}}


def attach_label_map(manifest: Manifest) -> dict[str, bytes]:
    """Masks of classes get none, since their ids start at 0, which a label map forbids."""
    if not manifest.classes or LABELS not in (manifest.record_schema or ()):
        return {}
    items = (
        f'item {{\n  id: {id}\n  name: "{name.translate(_ESCAPES)}"\n}}\n' for name, id in manifest.classes.items()
    )
    return {LABEL_MAP: "".join(items).encode()}
