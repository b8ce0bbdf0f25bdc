"""Walks INPUT once, and tells videos and folders of frames from everything else."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from shardwright.formats import storage
from shardwright.formats.names import as_text, is_image, is_video
from shardwright.transforms.inputs.listing import Stamps, file_stamps, folder_stamps, folders_in
from shardwright.transforms.inputs.matching import some

_BYTES_PER_S = 6e6
_S_PER_FRAME = 0.002
_LEAST_S = 0.02
_MOST_COVER_IMAGES = 4
_THUMBNAIL_FOLDERS = frozenset({"thumbs", "thumbnails"})
_PAPERWORK_STARTS = ("readme", "license", "licence", "notice", "citation")
_PAPERWORK_ENDS = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".log", ".py", ".sh")


@dataclass(frozen=True, slots=True)
class Found:
    """A video, or a folder with this many `frames`."""

    path: str
    stamps: Stamps
    size: int
    frames: int = 0

    @property
    def cost_s(self) -> float:
        return max(_LEAST_S, self.size / _BYTES_PER_S, self.frames * _S_PER_FRAME)


def image_folder(top: str, folder: storage.Folder) -> Found | None:
    images = [file for file in folder.files if is_image(file.name)]
    if not images:
        return None
    size = sum(file.size for file in images)
    return Found(storage.join(top, folder.name), folder_stamps(top, folder), size, len(images))


def scan(root: str, skip: Callable[[str], bool]) -> tuple[dict[str, Found], list[str]]:
    """The sources by name, and notices of the files that are none."""
    own_name = as_text(posixpath.basename(root))
    if file := storage.stat(root):  # Whatever its extension: the user has said that it is a video.
        return {own_name: Found(root, file_stamps(root, file), file.size)}, []
    videos: dict[str, Found] = {}
    pictures: dict[str, Found] = {}
    unknown = []
    for folder in folders_in(root, skip):
        if images := image_folder(root, folder):
            pictures[as_text(folder.name)] = images
        for file in folder.files:
            name = posixpath.join(folder.name, file.name)
            if is_video(file.name):
                path = storage.join(root, name)
                videos[as_text(name)] = Found(path, file_stamps(path, file), file.size)
            elif not is_image(file.name) and not _is_paperwork(file.name):
                unknown.append(as_text(name))

    notices = []
    if unknown:
        notices.append(f"Skipped {len(unknown):,} file(s) of unknown type: {some(unknown)}")
    if annotations := _annotation_folders(pictures):
        notices.append(f"Skipped {len(annotations):,} folder(s) of annotations ({some(annotations)}). See --masks.")
        pictures = {name: found for name, found in pictures.items() if name not in annotations}
    if loose := _loose_image_folders(pictures, videos):
        count = sum(pictures[name].frames for name in loose)
        places = some([f"{name or '.'}/" for name in loose])
        notices.append(f"Skipped {count:,} image(s) that lie beside other sources and are not frames, in {places}")
    frames = {name or own_name: found for name, found in pictures.items() if name not in loose}
    if "" in pictures and "" not in loose and own_name in pictures:  # A folder inside has taken INPUT's own name.
        frames |= {".": pictures[""], own_name: pictures[own_name]}
    return dict(sorted((videos | frames).items())), notices


def _is_paperwork(name: str) -> bool:
    return name.lower().startswith(_PAPERWORK_STARTS) or name.lower().endswith(_PAPERWORK_ENDS)


def _annotation_folders(folders: Iterable[str]) -> set[str]:
    """DAVIS and its kin keep `Annotations` beside `JPEGImages`, and its images are masks, not frames."""
    rooted = [f"/{name}/" for name in folders]
    tops = {path.partition("/JPEGImages/")[0] for path in rooted if "/JPEGImages/" in path}
    return {path[1:-1] for path in rooted if "/Annotations" in path and path.partition("/Annotations")[0] in tops}


def _loose_image_folders(pictures: dict[str, Found], videos: Iterable[str]) -> set[str]:
    above_videos, above_pictures = _ancestors(videos), _ancestors(pictures)
    return {
        name
        for name, found in pictures.items()
        if name in above_videos
        or (name in above_pictures and found.frames <= _MOST_COVER_IMAGES)
        or (posixpath.basename(name).lower() in _THUMBNAIL_FOLDERS and posixpath.dirname(name) in above_videos)
    }


def _ancestors(names: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while name and (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    return folders
