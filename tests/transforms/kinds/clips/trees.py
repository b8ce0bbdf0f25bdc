"""Trees of empty files, which is all that finding sources needs."""

from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.options import ClipInputs


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def write(path, text):
    path.write_text(text)
    return path


def find(root, published=None, **inputs):
    return find_footage(str(root), ClipInputs(**inputs), published or {}, lambda path: path.endswith("/out"))


def labels(inventory):
    """Each source's split, followed by the label and text of each of its segments."""
    return {
        source.name: (source.split, *(value for s in source.spec.segments for value in (s.label, s.text)))
        for source in inventory.sources
    }


def told(inventory):
    return "\n".join(inventory.notices)
