"""The sound files that docs/sound.md names."""

from tests.support.sounds import write_sound


def _speech(folder):
    for name in ("one.flac", "two.mp3"):
        write_sound(folder / name, 0.2)


MAKERS = {"speech": _speech}
