from shardwright.dataset.export.folder import ExportFolder
from shardwright.pipelines.export import plan_export


def export_in_this_process(dataset, output, to):
    """Does an export's work without a runner, which would take longer to start than the work takes."""
    job = plan_export(str(dataset), ExportFolder(str(output)), to)
    return job.finish([job.do_task(task) for task in job.tasks])
