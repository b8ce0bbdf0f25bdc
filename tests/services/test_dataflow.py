"""The job that Dataflow would be given. Beam's --dry_run puts it together without a word to Google."""

import os
import shutil
import subprocess
import sys
import sysconfig
import uuid
import venv
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.portability.api import beam_runner_api_pb2 as api
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from deploy.dataflow import launcher
from shardwright.formats import UsageError, storage
from shardwright.pipelines import Job, build, build_status
from shardwright.pipelines.cli import cli
from shardwright.pipelines.runners.dataflow import DataflowRunner
from shardwright.transforms import Inventory, Source
from shardwright.transforms.kinds.egomotion import discovery
from tests.support.demos import MAKERS
from tests.support.lines import LineOptions, LineRecipe, TextFile, files_of
from tests.support.media import write_video

CLOUD = {"project": "my-project", "region": "europe-west4", "temp_location": "gs://my-bucket/tmp"}
IMAGE = "europe-west4-docker.pkg.dev/my-project/images/shardwright:1"


def beam_args(**changes):
    return ["--dry_run=true", "--no_auth", *(f"--{name}={value}" for name, value in (CLOUD | changes).items() if value)]


def shardwright(*arguments):
    """As the command does, but for its signal handlers."""
    arguments = list(map(str, arguments))
    end = arguments.index("--") if "--" in arguments else len(arguments)
    cli.main(arguments[:end], standalone_mode=False, obj=arguments[end + 1 :])


@pytest.fixture
def s3(s3):
    """A folder of this test's own."""
    return f"{s3}/{uuid.uuid4().hex}"


@pytest.fixture
def jobs(monkeypatch, tmp_path):
    """Each job that Beam puts together, with copies of the wheels to stage, which last only as long as the launch."""
    seen, submit = [], DataflowRunner.submit

    def watched(runner, *arguments):
        result = submit(runner, *arguments)
        graph = result.job.proto_pipeline
        (environment,) = graph.components.environments.values()
        staged = [api.ArtifactFilePayload.FromString(each.type_payload).path for each in environment.dependencies]
        job = SimpleNamespace(
            graph=graph,
            options=result.job.options.get_all_options(),
            image=api.DockerPayload.FromString(environment.payload).container_image,
            wheels=[Path(shutil.copy(path, tmp_path)) for path in staged if path.endswith(".whl")],
            detaches=runner.detaches,
        )
        seen.append(job)
        return result

    monkeypatch.setattr(DataflowRunner, "submit", watched)
    return seen


@pytest.fixture
def videos(s3, tmp_path):
    storage.write(f"{s3}/in/walk/a.mp4", write_video(tmp_path / "a.mp4").read_bytes())
    return f"{s3}/in"


def test_the_job_has_the_options_and_the_wheel_and_nothing_is_written(jobs, s3, videos):
    summary = build("clips", videos, f"{s3}/out", runner="dataflow", beam_args=beam_args(max_num_workers=50))
    (job,) = jobs
    assert (summary.state, summary.sources) == ("planned", 1)
    assert not storage.is_folder(f"{s3}/out")
    wanted = {"project": "my-project", "region": "europe-west4", "max_num_workers": 50}
    assert wanted.items() <= job.options.items()
    assert not job.options["streaming"]
    assert not job.options["save_main_session"]
    assert job.options["temp_location"].startswith("gs://my-bucket/tmp/shardwright-clips-")
    assert job.image.endswith(f"_sdk:{metadata.version('apache-beam')}")
    assert [wheel.name for wheel in job.wheels] == [f"shardwright-{metadata.version('shardwright')}-py3-none-any.whl"]


@pytest.mark.parametrize(
    ("name", "given", "disk_gb"),
    [
        ("mcap", {}, None),
        ("db3", {}, 25 + 60 + 50 + 40 + 30),
        ("db3", {"machine_type": "n2-standard-2"}, 25 + 60 + 50),
        ("db3", {"disk_size_gb": 70}, 70),
    ],
)
def test_the_disk_holds_the_bags_that_a_machine_copies_at_once(jobs, s3, monkeypatch, name, given, disk_gb):
    for tens in range(1, 7):
        storage.write(f"{s3}/in/{tens}.{name}", bytes(tens))
    copy_bytes = discovery.copy_bytes
    monkeypatch.setattr(discovery, "copy_bytes", lambda *bag: copy_bytes(*bag) * 10**10)  # A byte stands for 10 GB.
    arguments = beam_args(sdk_container_image=IMAGE, **given)
    build("egomotion", f"{s3}/in", f"{s3}/out", runner="dataflow", beam_args=arguments)
    assert jobs[0].options["disk_size_gb"] == disk_gb


def test_a_given_image_gets_no_wheel(jobs, s3, videos):
    build("clips", videos, f"{s3}/out", runner="dataflow", beam_args=beam_args(sdk_container_image=IMAGE))
    assert (jobs[0].image, jobs[0].wheels) == (IMAGE, [])


def test_the_template_passes_each_argument_to_its_owner(jobs, s3, videos, monkeypatch, capsys):
    monkeypatch.setenv("SHARDWRIGHT_IMAGE", IMAGE)
    storage.write(f"{s3}/job.yaml", b"splits: {only: 1}")
    parameters = ["--kind=clips", f"--input={videos}", f"--output={s3}/out", f"--config={s3}/job.yaml"]
    googles = ["--runner=DataflowRunner", "--job_name=nightly", '--labels={"team": "video"}']
    given = beam_args(template_location="gs://my-bucket/launch/job_object")
    shardwright(*launcher.build_command([*googles, *parameters, "--options=--json --exclude 'a b'", *given]))
    (job,) = jobs
    assert (job.image, job.wheels, job.detaches) == (IMAGE, [], True)
    assert (job.options["job_name"], job.options["template_location"]) == (
        "nightly",
        "gs://my-bucket/launch/job_object",
    )
    assert '"splits":{"only":' in capsys.readouterr().out


def test_the_graph_does_not_grow_with_the_inputs(jobs, s3, videos):
    def prepare(search, options):
        names = (f"{number}.txt" for number in range(count))
        return LineRecipe(0, None), Inventory([Source(name, TextFile(name), "1", 0.05) for name in names], "files")

    for count in (100, 100_000):
        summary = build(Job(LineOptions, prepare), videos, f"{s3}/out", runner="dataflow", beam_args=beam_args())
        assert summary.sources == count
    small, large = (job.graph.ByteSize() for job in jobs)
    assert large == pytest.approx(small, rel=0.02)  # The functions are compressed, and hold a random id.


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"project": None}, "as in: -- --project my-project$"),
        ({"region": None}, "as in: -- --region us-central1$"),
        ({"temp_location": None}, "as in: -- --temp_location gs://"),
        ({"temp_location": "/tmp"}, "--temp_location /tmp must be a folder in a bucket"),
        ({"temp_location": "gs://my-bucket"}, "--temp_location gs://my-bucket must be a folder in a bucket"),
        ({"staging_location": "stage"}, "--staging_location stage must be a folder in a bucket"),
    ],
)
def test_a_missing_or_wrong_option_is_named(s3, changes, message):
    with pytest.raises(UsageError, match=message):
        build("clips", f"{s3}/in", f"{s3}/out", runner="dataflow", beam_args=beam_args(**changes))


def test_a_value_that_beam_finds_invalid_is_wrong_usage(s3, videos):
    with pytest.raises(UsageError, match="Invalid job_name"):
        build("clips", videos, f"{s3}/out", runner="dataflow", beam_args=beam_args(job_name="My Job"))


@pytest.mark.parametrize(("place", "name"), [("input", "INPUT"), ("output", "OUTPUT"), ("cache", "--cache")])
def test_a_local_path_is_refused(s3, tmp_path, place, name):
    places = {"input": f"{s3}/in", "output": f"{s3}/out", place: str(tmp_path)}
    with pytest.raises(UsageError, match=f"{name} .* is a local path, which Dataflow's workers cannot see"):
        build("clips", **places, runner="dataflow", beam_args=beam_args())


def installed_for(requirements):
    """The distributions here that some requirements lead to."""
    found, seen, pending = {}, set(), list(map(Requirement, requirements))
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        found[name] = metadata.distribution(name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, found[name].requires or ())
                pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return found.values()


def whole_package(file):
    """The outermost package that holds a file, with its bytecode. A namespace such as `google` is not one."""
    site = Path(sysconfig.get_path("purelib"))
    return next((folder for folder in Path(file).parents[-2::-1] if (site / folder / "__init__.py").exists()), file)


def environment_with(folder, requirements):
    """A new environment with only what the requirements lead to. It is linked from this one, to need no index."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    for distribution in installed_for(requirements):
        files = {line.rsplit(",", 2)[0] for line in distribution.read_text("RECORD").splitlines()}
        for name in {whole_package(file) for file in files if not file.startswith(("..", "__pycache__"))}:
            if not (site / name).exists():
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                (site / name).symlink_to(distribution.locate_file(name))
    return folder / "bin" / "python"


def run_clean(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, check=False, timeout=300)


def install(wheel, folder):
    """pip resolves the wheel's requirements against what is linked, and fails if one is lacking."""
    described = next(iter(metadata.distributions(path=[str(wheel)])))
    python = environment_with(folder, ["apache-beam[gcp]", *described.requires])
    assert run_clean(python, "-c", "import shardwright", cwd=folder).returncode == 1
    done = run_clean(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel, cwd=folder)
    assert done.returncode == 0, done.stderr
    return python


def test_a_missing_extra_names_its_install_command(s3, monkeypatch):
    import apache_beam.runners.dataflow.internal as internal

    monkeypatch.delattr(internal, "apiclient", raising=False)
    monkeypatch.setitem(sys.modules, f"{internal.__name__}.apiclient", None)
    with pytest.raises(UsageError, match=r"pip install 'shardwright\[gcp\]'"):
        build("clips", f"{s3}/in", f"{s3}/out", runner="dataflow", beam_args=beam_args())


def test_the_functions_give_the_local_bytes_with_only_what_a_worker_has(jobs, s3, tmp_path, monkeypatch):
    # Shardwright saves its plan as for a real job, while Beam still submits nothing.
    monkeypatch.setattr(DataflowRunner, "rehearses", property(lambda _: False, lambda *_: None), raising=False)
    python = None
    for kind, make_inputs in MAKERS.items():
        local = tmp_path / kind
        input, *options = make_inputs(local / "in")
        shardwright("build", kind, input, local / "out", *options)
        for name, data in files_of(local / "in").items():
            storage.write(f"{s3}/{kind}/in/{name}", data)
        remote = [str(argument).replace(str(local), f"{s3}/{kind}") for argument in (input, local / "out", *options)]
        shardwright("build", kind, *remote, "--runner=dataflow", "--detach", "--", *beam_args())

        python = python or install(jobs[-1].wheels[0], tmp_path / "worker")
        (local / "graph").write_bytes(jobs[-1].graph.SerializeToString())
        done = run_clean(python, "-P", Path(__file__).with_name("dataflow_worker.py"), "graph", cwd=local)
        assert done.returncode == 0, done.stderr
        assert (status := build_status(f"{s3}/{kind}/out")).state == "published", status.error
        assert files_of(f"{s3}/{kind}/out") == files_of(local / "out")
