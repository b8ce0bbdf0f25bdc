"""Works out a schema from a sample of anyone's records, and what a bytes value holds where no schema says."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.codecs import ImageHeader
from shardwright.schemas import Bytes, Field, Float, Int, Jpeg, Png, Sequence, Text
from shardwright.schemas.encoding.wire import Feature, Features

_Key = tuple[str, bool]
"""A name, and whether it is that of a feature list. A record may have a context feature of the same name."""


@dataclass
class _Lists:
    """What the lists of one name and type have in common."""

    lengths: set[int] = field(default_factory=set)
    contents: Counter[str] = field(default_factory=Counter)
    headers: set[image_codecs.ImageHeader] = field(default_factory=set)
    count: int = 0

    def add(self, feature: Feature) -> None:
        self.count += 1
        self.lengths.add(len(feature.values))
        if feature.type == "bytes":
            self.contents.update(map(self._content, feature.values))

    def _content(self, value: bytes) -> str:
        try:
            header = image_header(value)
        except ValueError:
            return "bytes"
        if header:
            self.headers.add(header)
        return image_codecs.image_format(value) or ("bytes" if readable_text(value) is None else "text")

    def image(self) -> Jpeg | Png | None:
        """A few values that are no such image are taken for damage, and do not hide the rest."""
        if self.lengths != {1} or not self.headers:
            return None
        name, count = self.contents.most_common(1)[0]
        if name not in ("JPEG", "PNG") or 2 * count <= self.count or {"JPEG", "PNG"} <= self.contents.keys():
            return None
        height, width, channels, bits = (_only(set(sizes)) for sizes in zip(*self.headers, strict=True))
        try:
            if name == "JPEG":
                return Jpeg(height, width, channels) if bits == 8 else None
            return Png(height, width, channels, dtype=f"uint{bits}")
        except ValueError:  # Such as CMYK, or a mixture of depths.
            return None


def _only(sizes: set[int]) -> int | None:
    return next(iter(sizes)) if len(sizes) == 1 else None


class Survey:
    """Takes records one at a time and keeps none of their values."""

    def __init__(self) -> None:
        self.records = 0
        self._present: Counter[_Key] = Counter()
        self._lists: dict[_Key, dict[str | None, _Lists]] = defaultdict(lambda: defaultdict(_Lists))
        self._steps: dict[str, set[int]] = defaultdict(set)

    def add(self, features: Features) -> None:
        self.records += 1
        for name, feature in features.context.items():
            self._add((name, False), [feature])
        for name, steps in features.sequences.items():
            self._add((name, True), steps)
            self._steps[name].add(len(steps))

    def _add(self, key: _Key, features: Iterable[Feature]) -> None:
        self._present[key] += 1
        for feature in features:
            self._lists[key][feature.type].add(feature)

    def fields(self) -> dict[str, Field | Sequence]:
        """A size is fixed where all records agree. Where they disagree on a type, the commonest is taken."""
        fields: dict[str, Field | Sequence] = {}
        for name, is_sequence in self._keys():
            each = self._field(self._lists[name, is_sequence])
            fields[name] = Sequence(each, _only(self._steps[name])) if is_sequence else each
        return fields

    def optional(self) -> frozenset[str]:
        """The fields that some records lack."""
        return frozenset(name for name, is_sequence in self._keys() if self._present[name, is_sequence] < self.records)

    def untyped(self) -> frozenset[str]:
        """The fields that never showed a type, and are called bytes for want of one."""
        return frozenset(name for name, is_sequence in self._keys() if not any(self._lists[name, is_sequence]))

    def _keys(self) -> list[_Key]:
        # A schema has one field of a name, so a feature list gives way to a context feature.
        return [(name, (name, False) not in self._present) for name in sorted({name for name, _ in self._present})]

    def _field(self, by_type: dict[str | None, _Lists]) -> Field:
        list_type = max(filter(None, by_type), key=lambda name: by_type[name].count, default=None)
        if list_type is None:
            return Bytes((None,))
        lists = by_type[list_type]
        # A list that is always empty, or at times has no type, shows no size.
        length = None if None in by_type or lists.lengths == {0} else _only(lists.lengths)
        shape = () if length == 1 else (length,)
        if list_type != "bytes":
            return Int(shape) if list_type == "int64" else Float(shape)
        return lists.image() or (Text(shape) if lists.contents.keys() == {"text"} else Bytes(shape))


def readable_text(value: object) -> str | None:
    """Returns text as it is, and bytes as text if they are UTF-8 of only printable characters and white space."""
    if not isinstance(value, bytes):
        return value if isinstance(value, str) else None
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    return text if "".join(text.split()).isprintable() else None


def image_header(data: bytes) -> ImageHeader | None:
    """The header, if the bytes start as a JPEG or a PNG does. Raises ValueError if they do not end as one."""
    match image_codecs.image_format(data):
        case "JPEG":
            return image_codecs.jpeg_header(data)
        case "PNG":
            return image_codecs.png_header(data)
    return None
