"""Declares the kind `episodes`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Robot episodes as RLDS, from LeRobot datasets and from ALOHA's and robomimic's HDF5 files.",
    job="shardwright.pipelines.jobs.episodes:JOB",
    layout="shardwright.schemas.kinds.episodes:LAYOUT",
    training="shardwright.dataset.kinds.episodes:EpisodeSteps",
    picture="shardwright.dataset.kinds.episodes:PICTURE",
    statistics="shardwright.schemas.kinds.episodes:vectors_of",
    attachments="shardwright.pipelines.jobs.episodes:tfds_files",
    tfds="shardwright.schemas.kinds.episodes:tfds_features",
    demo="shardwright.pipelines.demo.episodes:make_inputs",
)
