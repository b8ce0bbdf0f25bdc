"""Declares the kind `detection`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Images with boxes or masks, from COCO, Pascal VOC, YOLO or CSV annotations.",
    job="shardwright.pipelines.jobs.detection:JOB",
    layout="shardwright.schemas.kinds.detection.records:LAYOUT",
    training="shardwright.dataset.kinds.detection.training:DetectionSteps",
    picture="shardwright.dataset.kinds.detection.picture:PICTURE",
    attachments="shardwright.dataset.kinds.detection.label_map:attach_label_map",
    demo="shardwright.pipelines.demo.detection:make_inputs",
    labels=("image/object/class/label", "image/segmentation/class/encoded", "cls_targets"),
    unique="image/source_id",
)
