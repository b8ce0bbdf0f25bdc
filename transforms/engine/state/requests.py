"""What the build of the published dataset was asked to do, which `rebuild` repeats and the next `build` is held to.

It names paths, and so cannot be in the manifest. It is filed under the manifest's name before that is committed, so
a kill at any moment leaves the dataset with its own request.
"""

from pydantic import BaseModel

from shardwright.dataset.manifest import Manifest
from shardwright.transforms.engine.state import BuildFolder, Request, load, published, save

_UNPUBLISHED = ""


class _Requests(BaseModel, frozen=True):
    by_dataset: dict[str, Request] = {}


def last_request(folder: BuildFolder) -> Request | None:
    """Returns that of the published dataset or, in a folder that has none yet, that of the latest attempt."""
    requests, dataset = _read(folder), published.manifest(folder)
    return requests.get(_name_of(dataset)) if dataset else next(reversed(requests.values()), None)


def note_request(folder: BuildFolder, request: Request | None, dataset: Manifest | None = None) -> None:
    """Keeps the request that gives a dataset. Without a dataset it is an attempt, which counts until one is there."""
    if request:
        current = _name_of(published.manifest(folder))
        kept = {name: earlier for name, earlier in _read(folder).items() if name == current}
        save(folder.path("requests.json"), _Requests(by_dataset=kept | {_name_of(dataset): request}), durable=True)


def _read(folder: BuildFolder) -> dict[str, Request]:
    return (load(folder.path("requests.json"), _Requests) or _Requests()).by_dataset


def _name_of(dataset: Manifest | None) -> str:
    return published.name_of(dataset) if dataset else _UNPUBLISHED
