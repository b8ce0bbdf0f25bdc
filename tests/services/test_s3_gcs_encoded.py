"""Objects with a Content-Encoding, uploaded by each store's own library, give what the plain files give."""

import gzip
import io
import random

import pytest

from shardwright.dataset import check_paths, open_dataset
from shardwright.formats import BadInput, storage
from shardwright.formats.inputs import input_bytes
from shardwright.formats.storage import encoded
from shardwright.pipelines import build
from tests.support.lines import files_of, rejects_of
from tests.support.media import write_frames, write_video

TEXT = random.Random(0).randbytes(1 << 20).hex().encode()


def upload(url, stored, encoding="gzip"):
    bucket, _, key = url[len("s3://") :].partition("/")
    if url.startswith("s3"):
        import boto3

        boto3.client("s3").put_object(Bucket=bucket, Key=key, Body=stored, ContentEncoding=encoding)
    else:
        from google.cloud.storage import Client

        blob = Client(project=None).bucket(bucket).blob(key)
        blob.content_encoding = encoding
        blob.upload_from_file(io.BytesIO(stored), size=len(stored))
    return url


def upload_folder(url, folder):
    for name, data in files_of(folder).items():
        upload(f"{url}/{name}", gzip.compress(data))
    return url


@pytest.mark.parametrize("data", [b"", b"short", bytes(5000) + b"end", TEXT], ids=len)
@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("GZIP, aws-chunked", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
        ("gzip", bytes),
        ("identity", bytes),
    ],
    ids=["gzip", "two members", "only labelled", "identity"],
)
def test_every_way_to_read_gives_the_contents(remote, data, encoding, pack):
    path = upload(f"{remote}/file", pack(data), encoding)
    assert (storage.size(path), storage.read_whole(path) == data) == (len(data), True)
    near_end = max(0, len(data) - 2)
    for offset, length in [(0, None), (0, 2), (2, 0), (3, 9), (-2, None), (-4, 2), (near_end, 9), (len(data) + 99, 1)]:
        assert storage.read(path, offset, length) == data[offset:][:length], (offset, length)
    with storage.open(path) as file:
        file.seek(near_end)
        assert file.read() == data[near_end:]
        file.seek(0)
        assert file.read() == data
    assert storage.files(remote) == [storage.stat(path)]


def test_a_gzip_file_without_the_header_stays_as_it_is(remote):
    storage.write(f"{remote}/a.gz", stored := gzip.compress(b"text"))
    assert storage.read(f"{remote}/a.gz") == input_bytes(f"{remote}/a.gz") == stored


def test_spans_share_one_download_until_the_object_changes(remote, proxy):
    path = upload(f"{remote}/file", stored := gzip.compress(TEXT))
    proxy.reset()
    for offset in range(0, len(TEXT), 100_000):
        assert storage.read(path, offset, 10) == TEXT[offset : offset + 10]
    assert sum(request.received for request in proxy.requests) < 1.1 * len(stored)
    upload(path, gzip.compress(TEXT[::-1]))
    assert storage.read(path, 0, 10) == TEXT[::-1][:10]


@pytest.mark.parametrize(
    ("stored", "encoding", "reason", "said"),
    [
        (gzip.compress(TEXT)[:-100], "gzip", "undecodable", "cannot be unpacked"),
        (gzip.compress(b"text")[:-8] + bytes(8), "gzip", "undecodable", "CRC"),
        (gzip.compress(bytes(3 << 20)), "gzip", "too_large", "more than 2,097,152"),
        (b"anything", "br", "undecodable", "Content-Encoding: br"),
    ],
    ids=["cut", "damaged", "expands", "brotli"],
)
def test_what_cannot_be_unpacked_is_a_reject(remote, monkeypatch, stored, encoding, reason, said):
    monkeypatch.setattr(encoded, "ALWAYS_ALLOWED_BYTES", 2 << 20)
    with pytest.raises(BadInput, match=f"^a.csv has .*{said}") as caught:
        input_bytes(upload(f"{remote}/a.csv", stored, encoding), 100)
    assert caught.value.reason == reason


def test_the_limit_on_a_whole_file_counts_its_contents(remote, monkeypatch):
    monkeypatch.setattr("shardwright.formats.storage.store.MOST_WHOLE_BYTES", 4999)
    with pytest.raises(BadInput, match="has 5,000 bytes"):
        input_bytes(upload(f"{remote}/a.png", gzip.compress(bytes(5000))))


def write_table(folder):
    folder.mkdir()
    rows = (f"{number},{TEXT[number * 20 : number * 20 + 20].decode()}\n" for number in range(80_000))
    (folder / "rows.csv").write_text("id,code\n" + "".join(rows))


def write_footage(folder):
    write_video(folder / "a" / "video.mp4", 40)
    write_frames(folder / "b" / "frames", 32)


@pytest.mark.parametrize(("kind", "write"), [("table", write_table), ("clips", write_footage)])
def test_a_build_and_its_readers(remote, tmp_path, kind, write):
    write(tmp_path / "in")
    build(kind, tmp_path / "in", plain := tmp_path / "plain", compression="gzip")
    build(kind, upload_folder(f"{remote}/in", tmp_path / "in"), tmp_path / "out", compression="gzip")
    assert (files_of(tmp_path / "out"), rejects_of(plain)) == (files_of(plain), [])

    copy = upload_folder(f"{remote}/copy", plain)
    assert check_paths(copy) == check_paths(plain)
    assert repr(open_dataset(copy)[-1]) == repr(open_dataset(plain)[-1])
