"""The Flex Template's entry point, for every kind of build.

Google's launcher gives it the parameters of metadata.json and Beam's options in one list, each as `--name=value`.
It plans the build and leaves the job at `--template_location`, where the service picks it up.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from shardwright.formats import storage
from shardwright.pipelines.cli import main


def build_command(arguments: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("--kind", "--input", "--output"):
        parser.add_argument(name, required=True)
    parser.add_argument("--config")
    parser.add_argument("--options", type=shlex.split, default=[])
    parser.add_argument("--runner", choices=["DataflowRunner"])
    parser.add_argument("--sdk_container_image", default=os.environ.get("SHARDWRIGHT_IMAGE"))
    given, beam_args = parser.parse_known_args(arguments)
    config = [f"--config={given.config}"] if given.config else []
    image = [f"--sdk_container_image={given.sdk_container_image}"] if given.sdk_container_image else []
    own = [given.kind, given.input, given.output, "--runner=dataflow", *config, *given.options]
    return ["build", *own, "--", *beam_args, *image]


def launch(arguments: Sequence[str]) -> None:
    """Plans the build. The service fails a launch that leaves no job, so one with nothing to do leaves an empty one."""
    command = build_command(arguments)
    try:
        main(command)
    except SystemExit as ended:
        if ended.code:
            raise
    options = PipelineOptions([argument for argument in command[command.index("--") :] if argument != "--"])
    location = options.view_as(GoogleCloudOptions).template_location
    if location and storage.stat(location) is None:
        pipeline = beam.Pipeline("DataflowRunner", options)
        _ = pipeline | "NothingToBuild" >> beam.Create([None])
        pipeline.run()


if __name__ == "__main__":
    launch(sys.argv[1:])
