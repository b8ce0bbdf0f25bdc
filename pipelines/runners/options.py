"""The options that say where a job runs."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from shardwright.transforms.options import option


class RunnerOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    workers: int | None = option(
        None, "The cores to use here, or to plan for on a cluster. [default: all usable cores]", ge=1
    )
    runner: Literal["direct", "dataflow", "flink", "spark", "prism", "dask"] = option(
        "direct", "Where to run. Beam's own options follow a bare --."
    )
    shared_disk: bool = option(False, "Every worker has the local paths mounted under the same names.")
