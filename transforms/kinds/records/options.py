"""The options of `build records`."""

import warnings
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from shardwright.formats.errors import UsageError
from shardwright.transforms.options import Location, Settings, Strings, option

# The option hides only a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "FileSettings"', UserWarning)

_Locations = Annotated[
    tuple[Location, ...], BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
]


class RecordInputs(Settings):
    more_inputs: _Locations = option((), "Further datasets, files or folders to read beside INPUT.", "INPUT")
    only_split: Strings = option((), "Take only the records that INPUT has in this split.", "NAME")
    resplit: bool = option(False, "Forget the splits of INPUT, so that --splits divides all its records.")

    def chosen_splits(self, present: list[str]) -> list[str]:
        if unknown := [name for name in self.only_split if name not in present]:
            raise UsageError(f"--only-split {unknown[0]}: INPUT has no such split. It has {', '.join(present)}.")
        return [name for name in present if name in (self.only_split or present)]


class MergeSettings(Settings):
    prefix: bool = option(False, "For datasets: put each one's name before its keys and sources, so that none clash.")


class FileSettings(Settings):
    schema: Location | None = option(  # type: ignore[assignment]
        None, "For TFRecord files: the fields, in YAML or JSON. [default: what a sample shows]", "FILE"
    )
    plain: bool = option(False, "For TFRecord files: copy the records without a schema, and check no value.")
    source_field: str | None = option(
        None,
        "For TFRecord files: the feature that names a record's source, which stays in one split. [default: filename]",
        "NAME",
    )

    @model_validator(mode="after")
    def _one_way_to_check(self) -> Self:
        if self.schema and self.plain:
            raise ValueError("give only one of --schema and --plain")
        return self
