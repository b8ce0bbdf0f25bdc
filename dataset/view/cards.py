"""How a kind draws a record: as a card, whose parts page.html lays out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.figures import Figure

_MOST_STEPS = 64


@dataclass(frozen=True)
class Pick:
    """A record that was read. Only one that is `shown` gets a card, and has its key looked up."""

    split: str
    values: dict[str, Any]
    shown: bool
    key: str = ""
    dataset: Dataset | None = None


@dataclass(frozen=True)
class Pane:
    """A picture for each step of a player, and perhaps one to lay over each."""

    label: str
    frames: Sequence[str]
    overlays: Sequence[str] = ()


@dataclass(frozen=True)
class Player:
    """Panes that step together."""

    panes: Sequence[Pane]
    captions: Sequence[str]
    step_ms: int

    def to_json(self) -> dict[str, Any]:
        """Holds each picture once, as blank masks and a flicker's reference frame repeat."""
        places: dict[str, int] = {}
        panes = [
            [[places.setdefault(url, len(places)) for url in layer] for layer in (pane.frames, pane.overlays)]
            for pane in self.panes
        ]
        return {"pictures": list(places), "panes": panes, "captions": self.captions, "stepMs": self.step_ms}


@dataclass(frozen=True)
class Card:
    """What is shown of one record.

    Attributes:
        stills: Pictures by their captions.
        table: Rows, of which the first is the header.
        figures: Charts by their captions.
    """

    headline: str = ""
    player: Player | None = None
    stills: dict[str, str] = field(default_factory=dict)
    table: Sequence[Sequence[str]] = ()
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def has_overlays(self) -> bool:
        return self.player is not None and any(pane.overlays for pane in self.player.panes)


@dataclass(frozen=True)
class Picture:
    """What a kind declares to have its records drawn.

    Attributes:
        draw: Makes the card of a record, given the options that the dataset was built with.
        needs: The fields without which a record cannot be drawn.
        samples: How many cards a page shows, unless the user says otherwise.
        css: Style rules that arrange the cards, which are the `article` elements of `.cards`.
    """

    draw: Callable[[Pick, Mapping[str, Any]], Card]
    needs: Sequence[str] = ()
    samples: int = 4
    css: str = ""

    def card(self, pick: Pick, options: Mapping[str, Any]) -> Card:
        # A record of loose files comes without the values that it lacks or that do not decode.
        if absent := [name for name in self.needs if name not in pick.values]:
            return Card(f"No sound {', '.join(absent)}: `shardwright check` says why")
        return self.draw(pick, options)


def steps_shown(count: int, most: int = _MOST_STEPS) -> range:
    """Every step, or evenly spaced ones where there are too many."""
    return range(0, count, max(1, math.ceil(count / most)))
