"""Every kind gives the same bytes from an archive as from its folder: on a disk, in a bucket, and after a stop."""

import json
import shutil
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from click.testing import CliRunner

from shardwright.dataset import open_dataset
from shardwright.formats import storage
from shardwright.pipelines import BuildFailed, build
from shardwright.pipelines.cli import cli
from shardwright.transforms import MakeClips, WriteDataset
from tests.services.readers import run_reader
from tests.support.archives import pack
from tests.support.demos import MAKERS
from tests.support.lines import LINES, files_of
from tests.support.media import write_video


def run(*arguments):
    result = CliRunner().invoke(cli, ["build", *map(str, arguments)])
    assert result.exit_code == 0, (result.output, result.exception)


@pytest.mark.parametrize("kind", MAKERS)
def test_every_kind_reads_an_archive_in_a_bucket(kind, s3, tmp_path):
    folder = tmp_path / "inputs"
    folder.mkdir()
    arguments = MAKERS[kind](folder)
    run(kind, arguments[0], tmp_path / "expected", *arguments[1:])
    formats = {"zip": "zip", "tar": "tar", "gztar": "tar.gz"}
    format, extension = list(formats.items())[list(MAKERS).index(kind) % len(formats)]
    archive = f"{s3}/{kind}/inputs.{extension}"
    storage.write(archive, storage.read(shutil.make_archive(str(folder), format, folder)))
    shutil.rmtree(folder)
    input, *options = (argument.replace(str(folder), archive) for argument in arguments)
    run(kind, input, f"{s3}/{kind}/out", *options)
    assert files_of(f"{s3}/{kind}/out") == files_of(tmp_path / "expected")


def test_a_stopped_build_of_a_folder_of_archives_reads_none_of_them_again(remote, proxy, tmp_path):
    shards = {
        f"shard-00{number}.{extension}": {f"{number}-{each}.txt": f"line {number} {each}" for each in range(4)}
        for number, extension in enumerate(["tar", "tar.gz", "zip"])
    }
    shards["shard-002.zip"]["bad.txt"] = "!reject undecodable"
    for name, files in shards.items():
        storage.write(f"{remote}/in/{name}", pack(tmp_path / name, files).read_bytes())
        shutil.unpack_archive(tmp_path / name, tmp_path / "unpacked", **{"filter": "data"} if ".tar" in name else {})
    build(LINES, tmp_path / "unpacked", tmp_path / "expected", max_rejects=1)
    with pytest.raises(BuildFailed):
        build(LINES, f"{remote}/in", f"{remote}/out", max_rejects=0)
    assert proxy.seen("GET", "shard-00")

    proxy.reset()
    summary = build(LINES, f"{remote}/in", f"{remote}/out", max_rejects=1)
    assert (summary.built, summary.reused) == (0, 13)
    assert proxy.seen("GET", "shard-00") == []
    assert files_of(f"{remote}/out") == files_of(tmp_path / "expected")
    assert not storage.is_folder(f"{remote}/out/.cache")


def test_shards_of_webdatasets_writer_give_the_samples_of_its_reader(tmp_path):
    expected = run_reader("loaders", Path(__file__).with_name("scripts") / "write_webdataset.py", tmp_path / "shards")
    build("table", tmp_path / "shards", tmp_path / "out")
    found = {
        record["filename"].removesuffix(".jpg"): {
            "txt": record["txt"],
            "cls": record["cls"],
            "json": json.loads(record["json"]),
            "npy": record["npy"].tolist(),
            "jpg": record["image"].tolist(),
            "seg.png": record["seg_png"][..., 0].tolist(),
        }
        for record in open_dataset(tmp_path / "out")
    }
    assert len(found) == 5
    assert found == expected


def test_a_transform_reads_an_archive(tmp_path):
    videos = {f"oak/{number}.mp4": write_video(tmp_path / f"in/oak/{number}.mp4", 40 + number) for number in range(2)}
    archive = pack(tmp_path / "videos.tar.gz", {name: path.read_bytes() for name, path in videos.items()})
    build("clips", tmp_path / "in", tmp_path / "expected")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | MakeClips(archive) | WriteDataset(tmp_path / "out")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "expected")
