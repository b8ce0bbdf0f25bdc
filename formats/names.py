"""What a file's name tells: whether it is a video, an image, a sound or a system's litter, and its place in order."""

import os
import re

VIDEO_EXTENSIONS = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".flv", ".f4v", ".wmv", ".asf", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".mxf", ".dv", ".nut", ".gif", ".y4m", ".ivf"}
    | {".h264", ".264", ".hevc", ".h265", ".265", ".m2v"}
)
SOUND_EXTENSIONS = frozenset({".wav", ".flac", ".mp3", ".opus", ".ogg", ".oga", ".m4a", ".aac", ".aif", ".aiff"})
JPEG_EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif")
IMAGE_EXTENSIONS = frozenset(
    {*JPEG_EXTENSIONS, ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"}
    | {".avif", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"}
)

_STILL_EXTENSIONS = IMAGE_EXTENSIONS - VIDEO_EXTENSIONS
_DIGITS = re.compile(r"([0-9]+)")
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"})


def is_video(name: str) -> bool:
    return _extension(name) in VIDEO_EXTENSIONS


def is_sound(name: str) -> bool:
    return _extension(name) in SOUND_EXTENSIONS


def is_photo(name: str) -> bool:
    """Whether it is an image, in an input that holds no videos."""
    return _extension(name) in IMAGE_EXTENSIONS


def is_image(name: str) -> bool:
    """Whether it is an image, in an input that may hold videos too. There, a GIF is a video."""
    return _extension(name) in _STILL_EXTENSIONS


def _extension(name: str) -> str:
    """Gives what `splitext` does, which is too slow to ask several times of each of a million files."""
    _, dot, extension = name.rpartition("/")[2].lstrip(".").rpartition(".")
    return f".{extension.lower()}" if dot else ""


def natural_key(path: str) -> bytes:
    """Sorts folder by folder, without regard to case or locale, and `frame10` after `frame9`.

    The key is bytes, so that Arrow and SQLite can sort by it too. The end of a path comes before the end of a folder,
    that before a number, and that before any letter. A number follows its length.
    """
    runs = _DIGITS.split(path.casefold().replace("/", "\1"))
    for place in range(1, len(runs), 2):
        number = runs[place].lstrip("0")
        runs[place] = f"\2{len(number):c}{number}"
    return "".join([*runs, "\0", path]).encode(errors="surrogatepass")


def is_stray(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was left by a file browser or an archiver."""
    return name.startswith(".") or name.casefold() in _LITTER


def as_text(name: str) -> str:
    r"""Makes a file name valid UTF-8, by spelling any other bytes as `\xe9`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def as_unicode(text: str) -> str:
    """Spells out any lone surrogates, which a message gets from such a name and which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
