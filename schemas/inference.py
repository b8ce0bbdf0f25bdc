"""Works out a schema from a sample of anyone's records, and what a bytes value holds where no schema says."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.codecs import ImageHeader
from shardwright.schemas.encoding.features import Feature, Features
from shardwright.schemas.fields import Bytes, Field, Sequence, Text
from shardwright.schemas.images import Jpeg, Png
from shardwright.schemas.numeric import Float, Int


@dataclass(frozen=True, order=True)
class _Key:
    """A record may have a context feature and a feature list of the same name."""

    name: str
    is_sequence: bool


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
            self._add(_Key(name, is_sequence=False), [feature])
        for name, steps in features.sequences.items():
            self._add(_Key(name, is_sequence=True), steps)
            self._steps[name].add(len(steps))

    def _add(self, key: _Key, features: Iterable[Feature]) -> None:
        self._present[key] += 1
        for feature in features:
            self._lists[key][feature.type].add(feature)

    def fields(self) -> dict[str, Field | Sequence]:
        """A size is fixed where all records agree. Where they disagree on a type, the commonest is taken."""
        return {
            name: Sequence(self._field(key), _only(self._steps[name])) if key.is_sequence else self._field(key)
            for name, key in self._keys().items()
        }

    def optional(self) -> frozenset[str]:
        """The fields that some records lack."""
        return frozenset(name for name, key in self._keys().items() if self._present[key] < self.records)

    def untyped(self) -> frozenset[str]:
        """The fields that never showed a type, and are called bytes for want of one."""
        return frozenset(name for name, key in self._keys().items() if not any(self._lists[key]))

    def _keys(self) -> dict[str, _Key]:
        # A schema has one field of a name, so a feature list gives way to a context feature.
        keys: dict[str, _Key] = {}
        for key in sorted(self._present):
            keys.setdefault(key.name, key)
        return keys

    def _field(self, key: _Key) -> Field:
        by_type = self._lists[key]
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


def readable_text(data: bytes) -> str | None:
    """The text, if the bytes are UTF-8 with nothing but printable characters and white space."""
    try:
        text = data.decode()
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
