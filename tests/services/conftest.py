"""Real object stores on loopback. Each fixture sets the environment, which the processes that tests start inherit."""

import json
import os
import uuid
from contextlib import contextmanager, suppress

import pytest

from shardwright.formats import storage
from tests.services.processes import TOOLS, Servers, free_port, wait_for
from tests.services.proxy import Proxy


@contextmanager
def environment(**variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.delenv(name, raising=False) if value is None else patch.setenv(name, value)
        storage._object_stores.clear()
        yield
    storage._object_stores.clear()


def _require(program, name):
    if not program.exists():
        pytest.skip(f"run .ci/install {name}")
    return program


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The URL of a fresh bucket on SeaweedFS."""
    boto3, weed = pytest.importorskip("boto3"), _require(TOOLS / "seaweedfs/bin/weed", "s3")
    from botocore.exceptions import ClientError

    folder, secret = tmp_path_factory.mktemp("s3"), uuid.uuid4().hex
    rights = {"writer": ["Admin", "Read", "List", "Write"], "lister": ["List"]}
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": secret}], "actions": actions}
        for name, actions in rights.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = {
        **ports,
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
        "dir": folder,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",  # It elects itself sooner.
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    variables = dict.fromkeys(name for name in os.environ if name.startswith("AWS_")) | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "writer",
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
    }
    with Servers(folder) as servers, environment(**variables):
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        servers.start("seaweedfs", command, port=ports["s3.port"], env=os.environ | one_volume)

        def create_bucket():
            with suppress(ClientError):
                return boto3.Session().client("s3").create_bucket(Bucket="bucket")

        wait_for(create_bucket, "a bucket", 30)
        yield "s3://bucket"


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    """The URL of a fresh bucket on fake-gcs-server."""
    library, server = pytest.importorskip("google.cloud.storage"), _require(TOOLS / "bin/fake-gcs-server", "gcs")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Servers(tmp_path_factory.mktemp("gcs")) as servers, environment(STORAGE_EMULATOR_HOST=url):
        place = ["-scheme=http", "-host=127.0.0.1", f"-port={port}", f"-external-url={url}"]
        servers.start("gcs", [server, *place, f"-public-host=127.0.0.1:{port}", "-backend=memory"], port=port)
        library.Client(project="tests").create_bucket("bucket")
        yield "gs://bucket"


@pytest.fixture(params=["s3", "gcs"])
def remote(request):
    """An empty folder in each kind of store."""
    return f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"


@pytest.fixture
def proxy(remote):
    """Stands between the clients and the store of `remote`."""
    variable = "AWS_ENDPOINT_URL" if remote.startswith("s3") else "STORAGE_EMULATOR_HOST"
    with Proxy(int(os.environ[variable].rpartition(":")[2])) as proxy, environment(**{variable: proxy.url}):
        yield proxy
