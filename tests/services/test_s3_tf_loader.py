import uuid

from shardwright.dataset import open_dataset, tf_dataset
from shardwright.pipelines import build
from tests.support.lines import LINES, write_sources


def test_tf_data_reads_from_s3_which_tensorflow_itself_cannot(tf, s3, tmp_path):
    lines, out = write_sources(tmp_path, count=3), f"{s3}/{uuid.uuid4().hex}"
    build(LINES, tmp_path, out, shuffle=False, compression="gzip", shards=2)
    shares = [tf_dataset(open_dataset(out), host=host, hosts=3) for host in range(3)]
    assert [record["text"].numpy().decode() for share in shares for record in share] == lines
