import uuid

from shardwright.dataset import open_dataset, tf_dataset
from shardwright.pipelines import build
from tests.services.test_s3_gcs_encoded import upload_folder
from tests.support.lines import LINES, write_sources


def test_tf_data_reads_from_s3_which_tensorflow_itself_cannot(tf, s3, tmp_path):
    lines, out = write_sources(tmp_path, count=3), f"{s3}/{uuid.uuid4().hex}"
    build(LINES, tmp_path, out, shuffle=False, compression="gzip", shards=2)
    shares = [tf_dataset(open_dataset(out), host=host, hosts=3) for host in range(3)]
    assert [record["text"].numpy().decode() for share in shares for record in share] == lines


def test_tensorflow_is_not_given_objects_with_a_content_encoding(tf, s3, tmp_path, monkeypatch):
    """S3 stands in for Cloud Storage, which TensorFlow reads by itself."""
    monkeypatch.setattr(tf.io.gfile, "get_registered_schemes", lambda: ["s3"])
    lines = write_sources(tmp_path / "in", count=3)
    build(LINES, tmp_path / "in", tmp_path / "out", shuffle=False, shards=2)
    dataset = open_dataset(upload_folder(f"{s3}/{uuid.uuid4().hex}", tmp_path / "out"))
    assert [record["text"].numpy().decode() for record in tf_dataset(dataset)] == lines
