"""The options of every build, and how flags, keyword arguments and job files become one checked set."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from shardwright.formats import UsageError, storage
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.transforms.options import Location, WriteOptions, option


def _as_list(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


class BuildOptions(RunnerOptions, WriteOptions):
    read_by_workers: ClassVar[tuple[str, ...]] = ("cache",)
    """The options that name a place which workers open. All other files are read before the job is submitted."""

    apply: Annotated[tuple[Any, ...], BeforeValidator(_as_list)] = option(
        (), "A step of your own, which gets each record and returns it, None or several.", "FILE.py:NAME"
    )
    exclude_from: Location | None = option(
        None, "Leave out the sources that a file names, one on each line, as the index does.", "FILE"
    )
    stratify: bool = option(False, "Give every class its share of each of --splits, and train one source first.")
    detach: bool = option(False, "Submit the job to a cluster and return. It publishes by itself.")
    take_over: bool = option(False, "Build although a detached job may be at work in OUTPUT, and end it.")
    dry_run: bool = option(False, "Say what was found and would be built. Write nothing.")
    trial: int | None = option(
        None, "Build N sources, drawn across the classes, and project the whole. Publish nothing.", ge=1
    )
    replace: bool = option(False, "Discard the dataset in OUTPUT, although it has other options, classes or input.")

    @model_validator(mode="after")
    def _refuse_idle_options(self) -> Self:
        if self.stratify and not self.splits:
            raise ValueError("--stratify needs shares to give. Add them, as in --splits train=0.8,val=0.2.")
        if self.trial and (self.dry_run or self.detach):
            raise ValueError(
                "--trial builds a sample and waits for it, so it goes with neither --dry-run nor --detach."
            )
        return self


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
