"""Lists the videos and folders of frames under INPUT, and the folders of masks that go with them."""

import posixpath
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from shardwright.formats import UsageError, storage
from shardwright.formats.names import as_text, is_image, is_video
from shardwright.formats.video.series import is_derived
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.listing import Stamps, file_stamps, folder_stamps, folders_in
from shardwright.transforms.inputs.matching import AmbiguousName, Matcher, without_extension

# Asking whether a video can be cut costs opening it twice. That repays only for a long one, or one among few.
_DIVISIBLE_FRAMES = 500
_DIVISIBLE_BYTES_AMONG_FEW, _DIVISIBLE_BYTES = 2_000_000, 16_000_000
_FEW = 32
_BYTES_PER_S = 6e6
_S_PER_FRAME = 0.002
_LEAST_S = 0.02
_MOST_COVER_IMAGES = 4
_FRAME_FOLDERS = frozenset({"rgb", "color", "img", "imgs", "image", "images", "frames"})
_THUMBNAIL_FOLDERS = frozenset({"thumbs", "thumbnails"})


@dataclass(frozen=True, slots=True)
class ListedFiles:
    """A video, or a folder with this many `frames`."""

    path: str
    stamps: Stamps
    size: int
    frames: int = 0

    @property
    def cost_s(self) -> float:
        return max(_LEAST_S, self.size / _BYTES_PER_S, self.frames * _S_PER_FRAME)

    def is_divisible(self, total_bytes: int) -> bool:
        if self.frames:
            return self.frames > _DIVISIBLE_FRAMES
        among_few = self.size * _FEW > total_bytes
        return self.size > (_DIVISIBLE_BYTES_AMONG_FEW if among_few else _DIVISIBLE_BYTES)


def _image_folder(top: str, folder: storage.Folder) -> ListedFiles | None:
    images = [file for file in folder.files if is_image(file.name)]
    if not images:
        return None
    size = sum(file.size for file in images)
    return ListedFiles(storage.join(top, folder.name), folder_stamps(top, folder), size, len(images))


def list_footage(root: str, skip: Callable[[str], bool]) -> tuple[dict[str, ListedFiles], list[str]]:
    """Returns the sources by name, and notices of the files that are none."""
    own_name = as_text(posixpath.basename(root))
    if file := storage.stat(root):  # Whatever its extension: the user has said that it is a video.
        return {own_name: ListedFiles(root, file_stamps(root, file), file.size)}, []
    videos: dict[str, ListedFiles] = {}
    pictures: dict[str, ListedFiles] = {}
    for folder in folders_in(root, skip):
        if images := _image_folder(root, folder):
            pictures[as_text(folder.name)] = images
        for file in folder.files:
            name = posixpath.join(folder.name, file.name)
            if is_video(file.name):
                path = storage.join(root, name)
                videos[as_text(name)] = ListedFiles(path, file_stamps(path, file), file.size)

    notices = []
    if annotations := _annotation_folders(pictures):
        notices.append(
            f"Folders of masks, flow or depth are not clips ({len(annotations):,}): {list_first_few(annotations)}"
        )
        pictures = {name: found for name, found in pictures.items() if name not in annotations}
    if loose := _loose_image_folders(pictures, videos):
        count = sum(pictures[name].frames for name in loose)
        places = list_first_few([f"{name or '.'}/" for name in loose])
        notices.append(f"Images that lie beside other sources are not frames ({count:,}), in {places}")
    frames = {name or own_name: found for name, found in pictures.items() if name not in loose}
    if "" in pictures and "" not in loose and own_name in pictures:  # A folder inside has taken INPUT's own name.
        frames |= {".": pictures[""], own_name: pictures[own_name]}
    return dict(sorted((videos | frames).items())), notices


def _annotation_folders(folders: Collection[str]) -> set[str]:
    """DAVIS and its kin keep `Annotations` beside `JPEGImages`, and others keep `flow_x` or `depth` beside `rgb`."""
    rooted = [f"/{name}/" for name in folders]
    tops = {path.partition("/JPEGImages/")[0] for path in rooted if "/JPEGImages/" in path}
    masks = {path[1:-1] for path in rooted if "/Annotations" in path and path.partition("/Annotations")[0] in tops}
    places = list(map(posixpath.split, folders))
    with_frames = {parent for parent, name in places if name.lower() in _FRAME_FOLDERS}
    return masks | {
        posixpath.join(parent, name) for parent, name in places if parent in with_frames and is_derived(name)
    }


def _loose_image_folders(pictures: dict[str, ListedFiles], videos: Iterable[str]) -> set[str]:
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


def find_mask_folders(top: str, sources: Collection[str], skip: Callable[[str], bool]) -> dict[str, ListedFiles]:
    """Returns the mask folder of each source that has one: `Diving/v1` or `Diving/v1.avi` for `Diving/v1.avi`."""
    if not storage.is_folder(top):
        raise UsageError(f"--masks {top}: no such folder.")
    folders = {as_text(folder.name): found for folder in folders_in(top, skip) if (found := _image_folder(top, folder))}
    if len(sources) == 1 and list(folders) == [""]:
        return dict.fromkeys(sources, folders[""])
    matcher = Matcher(folders)
    owners: dict[str, list[str]] = {}
    for source in sources:
        try:
            if folder := matcher.find(source, by_id=False):
                owners.setdefault(folder, []).append(source)
        except AmbiguousName as error:
            raise UsageError(f"--masks {top}: {error} Name the folder that mirrors INPUT.") from None
    if sources and not owners:
        expected = without_extension(min(sources))
        raise UsageError(
            f"--masks {top} has masks for no source. It should mirror INPUT, with images in folders such as "
            f"{expected}/, but has {f'them in {list_first_few(folders)}' if folders else 'none'}."
        )
    masks = {}  # Where several sources fit a folder, it belongs to the one whose path it mirrors.
    for folder, claims in owners.items():
        mirrored = [source for source in claims if folder in (source, without_extension(source))] or claims
        if len(mirrored) > 1:
            raise UsageError(
                f"--masks {top}: {folder} could belong to any of {list_first_few(mirrored)}. "
                "Give each a folder of its full name."
            )
        masks[mirrored[0]] = folders[folder]
    return masks
