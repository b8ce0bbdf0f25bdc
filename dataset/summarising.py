"""Decoded values as JSON values that fit on a screen."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images import codecs as image_codecs
from shardwright.schemas.inference import image_header, readable_text

_MOST_NUMBERS = 32
_MOST_ITEMS = 8
_MOST_CHARACTERS = 400


def summarise(value: Any) -> Any:
    """A decoded value as strict JSON: itself where it is small, and otherwise an object that describes it."""
    if isinstance(value, bytes):
        return _summarise_bytes(value)
    if isinstance(value, str):
        return value if len(value) <= _MOST_CHARACTERS else {"characters": len(value), "start": value[:80]}
    if isinstance(value, np.ndarray) and value.size > _MOST_NUMBERS:
        return _summarise_array(value)
    if isinstance(value, list) and len(value) > _MOST_ITEMS:
        return {"length": len(value), "start": summarise(value[:2])}
    if isinstance(value, list | np.ndarray):
        return [summarise(item) for item in value]
    if isinstance(value, np.floating):
        # By way of text, which gives a float32 its shortest digits. JSON has no number for NaN or infinity.
        return float(str(value)) if math.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def _summarise_array(array: NDArray[Any]) -> dict[str, Any]:
    summary: dict[str, Any] = {"dtype": array.dtype.name, "shape": list(array.shape)}
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        summary["not_finite"] = int(array.size - finite.sum())
        array = array[finite]
    if array.size:
        with np.errstate(over="ignore"):
            mean = np.float64(f"{array.mean(dtype=np.float64):.6g}")
        summary |= {"min": summarise(array.min()), "max": summarise(array.max()), "mean": summarise(mean)}
    return summary


def _summarise_bytes(data: bytes) -> Any:
    with suppress(ValueError):
        if header := image_header(data):
            shape = [header.height, header.width, header.channels]
            return {"image": image_codecs.image_format(data), "shape": shape, "bytes": len(data)}
    if (text := readable_text(data)) is not None:
        return summarise(text)
    return {"bytes": len(data), "start_hex": data[:16].hex()}
