"""A flicker between the reference frame and each moved one, which shows motion that is lost side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.dataset.view.cards import Card, Pane, Player
from shardwright.dataset.view.pictures import as_text, picture
from shardwright.dataset.view.subject import Pick
from shardwright.schemas.kinds.magnification import FACTOR

_FRAMES = ("frameA", "frameB", "amplified")
NEEDS = (*_FRAMES, FACTOR)
_SIDE = 512


def card(pick: Pick, options: Mapping[str, Any]) -> Card:
    headline = " · ".join(filter(None, [f"Factor {pick.values[FACTOR]:.3g}", as_text(pick.values.get("group"))]))
    frames = [pick.values[name] for name in _FRAMES]
    if any(np.ndim(frame) != 3 for frame in frames):  # Without a manifest, only square frames get their shape back.
        return Card(f"{headline} · the frames are not square, and their shape is not stored")
    # A JPEG's noise would flicker more than frameB moves.
    urls = [picture(frame, _SIDE, lossless=True) for frame in frames]
    panes = [Pane("frameA ↔ frameB", urls[:2]), Pane("frameA ↔ amplified", urls[::2])]
    return Card(headline, Player(panes, ["frameA", "moved"], step_ms=400))
