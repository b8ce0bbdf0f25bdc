"""The robot datasets that docs/episodes.md names."""

from tests.support import robots
from tests.support.demos import MAKERS as DEMOS


def _pick_block(folder):
    DEMOS["episodes"](folder)
    for path in list(folder.rglob("episode_000006.*")):  # The demo's reject.
        path.unlink()


MAKERS = {
    "pick_block": _pick_block,
    "aloha": lambda folder: robots.aloha(folder / "episode_0.hdf5", 0, 10, compress=True),
}
