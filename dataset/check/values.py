"""What a record's values are held to: a schema or kind, finite numbers, and labels within their range."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from shardwright.dataset.inspection import Foreign, layout_of
from shardwright.schemas import Jpeg, Png, Raw, Schema, SchemaError
from shardwright.schemas.encoding.wire import Feature, Features
from shardwright.schemas.fields import Sequence, only_validating, per_step
from shardwright.schemas.inference import image_header
from shardwright.schemas.layout import Decoder, RecordLayout

_LABEL = re.compile(r"(^|[/_.])labels?(/index)?$", re.IGNORECASE)
_FROM_ZERO = "clip/label/index"  # MediaSequence fixes that, whichever kind writes it.


@dataclass(frozen=True, slots=True)
class Rules:
    """What the records of one file are held to.

    Attributes:
        layout: That of the kind, if it is installed and has one.
        classes: A manifest's class names with their labels.
        labels: The range that labels must lie in, or a count of classes from the kind's first label.
        label: The feature that holds the label, where its name does not show it.
        types: The list type of each single feature.
        step_types: That of each feature list, which may share its name with a single feature.
        images: The features that hold images.
        unbounded: The raw arrays whose schema allows NaN.
        allows_raw: Whether a record may be any bytes, as no sampled one has features.
    """

    decoders: tuple[Decoder, ...] = ()
    kind: str | None = None
    layout: RecordLayout | None = None
    classes: Mapping[str, int] = field(default_factory=dict)
    labels: range | int | None = None
    label: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    step_types: Mapping[str, str] = field(default_factory=dict)
    images: frozenset[str] = frozenset()
    unbounded: frozenset[str] = frozenset()
    allows_raw: bool = False

    def with_kind(self, kind: str) -> "Rules":
        return replace(self, kind=kind, layout=layout_of(kind))

    def with_schema(self, schema: Schema) -> "Rules":
        stored = {name: per_step(each) for name, each in schema.fields.items()}
        unbounded = {name for name, each in stored.items() if isinstance(each, Raw) and not each.finite}
        checked = Schema({name: only_validating(each) for name, each in schema.fields.items()})
        return replace(self, decoders=(checked.decode_features, *self.decoders), unbounded=self.unbounded | unbounded)

    def with_sample(self, foreign: Foreign, recognise: bool) -> "Rules":
        """A sample cannot prove a size or that a feature is required, so only its kind or its types bind the rest."""
        if recognise and foreign.kind and (layout := layout_of(foreign.kind)):
            choose = layout.sampled_decoders
            decoders = choose(foreign.schema, foreign.options) if choose else (layout.decode,)
            return replace(self, kind=foreign.kind, layout=layout, decoders=decoders)
        typed = {name: each for name, each in foreign.schema.fields.items() if name not in foreign.untyped}
        return replace(
            self,
            types={name: each.list_type for name, each in typed.items() if not isinstance(each, Sequence)},
            step_types={name: each.of.list_type for name, each in typed.items() if isinstance(each, Sequence)},
            images=frozenset(name for name, each in typed.items() if isinstance(per_step(each), Jpeg | Png)),
        )


def check_values(features: Features, rules: Rules) -> set[str]:
    """Raises `SchemaError` at the first fault. Gives the fields with NaN or infinity where the rules allow those."""
    not_finite = set()
    for decoder in rules.decoders:
        values = decoder(features)
        for name in rules.unbounded & values.keys():
            arrays = values[name] if isinstance(values[name], list) else [values[name]]
            if not all(np.isfinite(array).all() for array in arrays):
                not_finite.add(name)
    for name, step, feature in _lists(features):
        usual = (rules.types if step is None else rules.step_types).get(name)
        if usual and feature.type and feature.type != usual:
            raise SchemaError(name, f"a list of {usual}, as other records have", f"a list of {feature.type}", step)
        if feature.type == "float" and np.count_nonzero(finite := np.isfinite(feature.values)) < len(finite):
            if not rules.decoders:
                raise SchemaError(name, "finite numbers", f"{feature.values[~finite][0]} at [{finite.argmin()}]", step)
            not_finite.add(name)
        elif feature.type == "bytes" and name in rules.images:
            _require_whole_images(name, step, feature.values)
    if rules.classes:
        _require_class(features, rules.classes)
    if rules.layout and rules.layout.check:
        rules.layout.check(features)
    if rules.labels is not None:
        _require_range(features, rules, rules.labels)
    return not_finite


def _lists(features: Features) -> Iterator[tuple[str, int | None, Feature]]:
    """Each list of a record, after its name and, in a sequence, its step."""
    for name, feature in features.context.items():
        yield name, None, feature
    for name, steps in features.sequences.items():
        for step, feature in enumerate(steps):
            yield name, step, feature


def labels_in(features: Features, rules: Rules) -> Iterator[tuple[str, int | None, Feature]]:
    for name, step, feature in _lists(features):
        if feature.type == "int64" and (name == rules.label if rules.label else _LABEL.search(name)):
            yield name, step, feature


def _require_whole_images(name: str, step: int | None, values: list[bytes]) -> None:
    for value in values:
        try:
            image_header(value)
        except ValueError as error:
            raise SchemaError(name, "a whole image", str(error), step) from None


def _require_range(features: Features, rules: Rules, labels: range | int) -> None:
    first = rules.layout.first_label if rules.layout and _FROM_ZERO not in features.context else 0
    allowed = labels if isinstance(labels, range) else range(first, first + labels)
    for name, step, feature in labels_in(features, rules):
        for label in feature.values.tolist():
            if label not in allowed:
                raise SchemaError(name, f"a label from {allowed.start} to {allowed.stop - 1}", str(label), step)


def _require_class(features: Features, classes: Mapping[str, int]) -> None:
    if (ids := features.context.get(_FROM_ZERO)) and (texts := features.context.get("clip/label/text")):
        expected = [classes.get(bytes(text).decode(errors="replace")) for text in texts.values]
        if (found := list(map(int, ids.values))) != expected:
            raise SchemaError(_FROM_ZERO, f"{expected}, which the manifest gives to its names", str(found))
    label, stored = features.single("label", "int64"), features.single("text", "bytes")
    if label is None:
        return
    text = None if stored is None else stored.decode(errors="replace")
    if text is not None and text in classes:
        if label != classes[text]:
            raise SchemaError("label", f"{classes[text]}, which the manifest gives to {text!r}", str(label))
    elif label:  # 0 is the label of a record that has none.
        name = next((name for name, number in classes.items() if number == label), None)
        if name is None:
            raise SchemaError("label", f"the label of one of the manifest's {len(classes)} classes", str(label))
        if text is not None:
            raise SchemaError("text", f"{name!r}, the manifest's name for label {label}", repr(text))
