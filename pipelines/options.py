"""The options of every build, and how flags, keyword arguments and job files become one checked set."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator

from shardwright.formats import UsageError, storage
from shardwright.transforms.options import WriteOptions, option


def _as_list(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


class BuildOptions(WriteOptions):
    read_by_workers: ClassVar[tuple[str, ...]] = ("cache",)
    """The options that name a place which workers open. All other files are read before the job is submitted."""

    apply: Annotated[tuple[Any, ...], BeforeValidator(_as_list)] = option(
        (), "A step of your own, which gets each record and returns it, None or several.", "FILE.py:NAME"
    )
    workers: int | None = option(
        None, "The cores to use here, or to plan for on a cluster. [default: all usable cores]", ge=1
    )
    runner: Literal["direct", "dataflow", "flink", "spark", "prism", "dask"] = option(
        "direct", "Where to run. Beam's own options follow a bare --."
    )
    detach: bool = option(False, "Submit the job to a cluster and return. It publishes by itself.")
    shared_disk: bool = option(False, "Every worker has the local paths mounted under the same names.")
    take_over: bool = option(False, "Build although a detached job may be at work in OUTPUT, and end it.")
    dry_run: bool = option(False, "Say what was found and would be built. Write nothing.")


def read_job_file(path: str) -> dict[str, Any]:
    """Reads options from YAML or JSON. They are named as the flags are, with `-` or `_`."""
    import yaml

    from shardwright.formats.documents import MOST_YAML_BYTES, PastLimit, yaml_tree, yaml_value

    try:
        top = yaml_tree(storage.read(path, 0, MOST_YAML_BYTES + 1))
        if top is None:
            raise UsageError(f"{path} sets no options. Write them as in `frames: 16`, or leave out --config.")
        if not isinstance(top, yaml.MappingNode):
            raise UsageError(f"{path} must map options to their values, as in `frames: 16`.")
        stated = [(key, node, yaml_value(node)) for key, node in top.value]
    except OSError as error:
        raise UsageError(f"The job file {path} cannot be read: {error.strerror}.") from None
    except PastLimit as error:
        raise UsageError(f"{path} {error}, which is too large for a job file.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid YAML: {error}".replace('"<unicode string>", ', "")) from None
    options: dict[str, Any] = {}
    for key, node, value in stated:
        where = f"{path}, line {key.start_mark.line + 1}"
        name = str(key.value).strip().lstrip("-").lower().replace("-", "_")
        if not name.isidentifier():
            raise UsageError(f"{where}: expected an option's name, a colon, a space and a value, as in `frames: 16`.")
        if name == "no_shuffle" and isinstance(value, bool):
            name, value = "shuffle", not value
        elif isinstance(node, yaml.ScalarNode) and value is not None:
            value = node.value  # As typed, like a flag: YAML would read 010 as 8 and 1:30 as 90.
        if name in options:
            raise UsageError(f"{where}: {name} is given twice. Keep one.")
        options[name] = value
    return {name: value for name, value in options.items() if value is not None}
