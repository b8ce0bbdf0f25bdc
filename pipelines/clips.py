"""Declares the kind `clips`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Video clips with labels, masks, sound and captions, from videos or folders of frames.",
    job="shardwright.pipelines.jobs.clips:JOB",
    layout="shardwright.schemas.kinds.clips:LAYOUT",
    training="shardwright.dataset.kinds.clips:ClipSteps",
    picture="shardwright.dataset.kinds.clips:PICTURE",
    labels=("label", "clip/label/index"),
    demo="shardwright.pipelines.demo.clips:make_inputs",
)
