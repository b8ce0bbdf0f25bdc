"""The stores themselves, on real servers: the contract, the cost in requests, and failures."""

import itertools
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardwright.formats import BadInput, StorageError, UsageError, storage
from shardwright.formats.inputs import input_bytes
from shardwright.formats.storage import objects
from tests.services.conftest import environment
from tests.services.proxy import refusal
from tests.support.store_contract import LARGE, StoreContract, walked

only_s3 = pytest.mark.parametrize("remote", ["s3"], indirect=True)
only_gcs = pytest.mark.parametrize("remote", ["gcs"], indirect=True)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(objects, "PAUSES_S", (0,) * len(objects.PAUSES_S))


def failure_of(kind, function, *arguments):
    """The message, after the journey from a decoding process."""
    with pytest.raises(kind) as caught:
        function(*arguments)
    return str(pickle.loads(pickle.dumps(caught.value)))


class TestObjectStore(StoreContract):
    @pytest.fixture
    def top(self, remote):
        return remote


def test_listings_page_and_deleting_goes_in_batches(remote, request):
    names = sorted([f"many/{number}" for number in range(1050)] + ["a/b", "z"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: storage.write(f"{remote}/{name}", b""), names))
    proxy = request.getfixturevalue("proxy")
    assert (walked(remote), len(proxy.seen("GET", "prefix="))) == (names, 2)
    assert len(storage.files(f"{remote}/many")) == 1050
    proxy.reset()
    if remote.startswith("s3"):
        storage.delete_tree(remote)
        assert (len(proxy.requests), walked(remote)) == (4, [])


def test_equal_contents_have_one_version_wherever_they_lie(remote):
    for name, data in [("first", b"same"), ("second", b"same"), ("other", b"else")]:
        storage.write(f"{remote}/{name}", data)
    storage.copy(f"{remote}/first", f"{remote}/copied")
    versions = {file.name: file.version for file in storage.files(remote)}
    assert versions == {name: storage.stat(f"{remote}/{name}").version for name in versions}
    assert versions["first"] == versions["second"] == versions["copied"] != versions["other"]


def test_folder_markers_are_no_files(remote):
    for name in ("a/", "a/file", "empty/", "b_$folder$"):
        storage.write(f"{remote}/{name}", b"")
    assert (walked(remote), storage.files(remote), storage.stat(f"{remote}/a/")) == (["a/file"], [], None)


@only_gcs
def test_a_key_with_a_double_slash_does_not_become_a_local_path(remote):
    storage.write(f"{remote}//data/a.mp4", b"")
    assert "Rename it" in failure_of(UsageError, walked, remote)


def test_reading_ahead_grows_and_is_small_after_a_seek(remote, proxy):
    storage.write(f"{remote}/file", LARGE)
    with storage.open(f"{remote}/file") as file:
        proxy.reset()
        assert b"".join(iter(lambda: file.read(1000), b"")) == LARGE
        assert len(proxy.requests) <= 7
        proxy.reset()
        file.seek(1 << 20)
        file.read(100)
        assert [request.received for request in proxy.requests] == [256 << 10]


def test_a_file_that_is_replaced_while_open_is_not_mixed(remote):
    storage.write(f"{remote}/file", bytes(1 << 20))
    with storage.open(f"{remote}/file") as file:
        storage.write(f"{remote}/file", LARGE[: 1 << 20])
        assert "was replaced" in failure_of(StorageError, file.read)


@only_s3
def test_writing_streams_and_an_abandoned_upload_is_removed(remote, proxy):
    import boto3

    def pending():
        return len(boto3.Session().client("s3").list_multipart_uploads(Bucket="bucket").get("Uploads", ()))

    storage.write(f"{remote}/small", b"x")
    assert len(proxy.requests) == 1
    before = pending()
    with pytest.raises(KeyError), storage.create(f"{remote}/large") as file:  # noqa: PT012
        file.write(LARGE)
        assert [request.sent for request in proxy.seen("PUT", "large")] == [8 << 20] * 2
        assert pending() == before + 1
        raise KeyError
    assert pending() == before


@only_s3
def test_a_file_too_large_for_one_copy_is_copied_in_parts_on_the_server(remote, proxy, monkeypatch):
    monkeypatch.setattr("shardwright.formats.storage.s3.COPY_BYTES", 6 << 20)
    storage.write(f"{remote}/a", LARGE)
    proxy.reset()
    storage.copy(f"{remote}/a", f"{remote}/b")
    assert len(proxy.seen("PUT", "partNumber")) == 3
    assert sum(request.sent + request.received for request in proxy.requests) < 10_000
    assert (walked(remote), storage.read(f"{remote}/b") == LARGE) == (["a", "b"], True)


@pytest.mark.parametrize("fault", [refusal(503, "SlowDown"), refusal(429, "TooMany"), "reset", "cut"], ids=str)
def test_every_request_may_fail_once(remote, proxy, fault):
    turns = itertools.cycle([fault, None])
    proxy.fault = lambda request: next(turns) if fault != "cut" or request.method == "GET" else None
    storage.write(f"{remote}/small", b"small")
    storage.write(f"{remote}/a", LARGE[: 9 << 20])
    storage.copy(f"{remote}/a", f"{remote}/b")
    storage.delete(f"{remote}/a")
    with storage.open(f"{remote}/b") as file:
        assert file.read() == LARGE[: 9 << 20]
    assert (walked(remote), storage.read(f"{remote}/small")) == (["b", "small"], b"small")
    storage.delete_tree(remote)
    assert walked(remote) == []
    assert sum(request.fault is not None for request in proxy.requests) > 8


@only_s3
def test_what_botocore_would_retry_is_retried_whatever_its_status(remote, proxy):
    from botocore.loaders import Loader
    from botocore.retries.standard import ThrottledRetryableChecker, TransientRetryableChecker

    legacy = Loader().load_data("_retry")
    rules = [*legacy["definitions"].values(), *legacy["retry"]["s3"]["__default__"]["policies"].values()]
    codes = {rule["applies_when"].get("response", {}).get("service_error_code") for rule in rules} - {None}
    codes |= {*ThrottledRetryableChecker._THROTTLED_ERROR_CODES, *TransientRetryableChecker._TRANSIENT_ERROR_CODES}
    assert {"SlowDown", "Throttling", "BadDigest", "RequestTimeoutException"} < codes
    storage.write(f"{remote}/a", b"data")
    for code in sorted(codes):
        proxy.reset()
        proxy.fault = lambda request, code=code: refusal(400, code) if len(proxy.requests) == 1 else None
        assert (storage.read(f"{remote}/a"), len(proxy.requests)) == (b"data", 2), code


@only_s3
@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("GET", "<ListBucketResult><Contents>"),
        ("PUT", refusal(200, "SlowDown")[1]),
        (
            "POST",
            "<DeleteResult><Error><Key>a</Key><Code>ServiceUnavailable</Code></Error></DeleteResult>",
        ),
    ],
)
def test_a_failure_under_status_200_is_retried(remote, proxy, method, body):
    storage.write(f"{remote}/in/a", b"data")
    faults = iter([(200, body)])
    proxy.fault = lambda request: next(faults, None) if request.method == method else None
    storage.copy(f"{remote}/in/a", f"{remote}/b")
    storage.delete_tree(f"{remote}/in")
    assert (walked(remote), next(faults, None)) == (["b"], None)


@only_s3
def test_a_role_that_cannot_be_assumed_is_no_reject(remote, proxy, tmp_path):
    """As on Kubernetes, where the token is a file. The proxy also answers for the token service."""
    role = {
        "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/build",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "jwt"),
    }
    proxy.fault = lambda request: (403, f"<ErrorResponse>{refusal(403, 'AccessDenied')[1]}</ErrorResponse>")
    with environment(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None, **role):
        assert "jwt" in failure_of(StorageError, input_bytes, f"{remote}/a")
        (tmp_path / "jwt").write_text("a token")
        assert "AssumeRoleWithWebIdentity" in failure_of(StorageError, input_bytes, f"{remote}/a")


def test_an_object_that_is_too_large_is_refused_by_its_size(remote, proxy, monkeypatch):
    storage.write(f"{remote}/small", b"small")
    storage.write(f"{remote}/large", LARGE)
    assert input_bytes(f"{remote}/large") == LARGE
    monkeypatch.setattr("shardwright.formats.storage.store.MOST_WHOLE_BYTES", len(LARGE) - 1)
    proxy.reset()
    assert (input_bytes(f"{remote}/small"), len(proxy.requests)) == (b"small", 1)
    assert f"large has {len(LARGE):,} bytes" in failure_of(BadInput, input_bytes, f"{remote}/large")
    assert sum(request.received for request in proxy.requests) < 9 << 20


def test_names_that_no_bucket_can_hold(remote):
    assert "not UTF-8" in failure_of(UsageError, storage.write, f"{remote}/caf\udce9", b"")
    assert "does not exist" in failure_of(BadInput, input_bytes, f"{remote}/{'é' * 600}")


@only_gcs
def test_a_failed_write_to_google_names_its_target(remote, proxy):
    storage.write(f"{remote}/a", b"data")
    proxy.fault = lambda request: (403, "The caller does not have storage.objects.create access")
    assert f"{remote}/b" in failure_of(PermissionError, storage.copy, f"{remote}/a", f"{remote}/b")


@only_gcs
def test_google_is_asked_only_about_objects(remote, proxy):
    """The documented rights do not let a client ask about the bucket."""
    storage.write(f"{remote}/a", b"data")
    assert [storage.stat(f"{remote}/{name}") is None for name in "abc"] == [False, True, True]
    assert [request.path for request in proxy.requests if "/b/bucket/o" not in request.path] == []


@only_s3
def test_a_directory_bucket_lists_in_no_order_and_gives_each_folder_once(remote, proxy):
    keys = ["a/1", "b/1", "top", "a/c/1", "a/2", "b/2"]
    contents = "".join(f"<Contents><Key>{key}</Key><Size>1</Size><ETag>e</ETag></Contents>" for key in keys)
    page = f"<ListBucketResult><IsTruncated>false</IsTruncated>{contents}</ListBucketResult>"
    proxy.fault = lambda request: (200, page)
    with environment(AWS_S3_DISABLE_EXPRESS_SESSION_AUTH="true"):
        folders = list(storage.walk("s3://frames--use1-az4--x-s3"))
    assert sorted((folder.name, len(folder.files)) for folder in folders) == [("", 1), ("a", 2), ("a/c", 1), ("b", 2)]


@only_s3
@pytest.mark.parametrize(
    ("answer", "kind", "said"),
    [
        (refusal(403, "AccessDenied"), StorageError, "CreateSession"),
        (refusal(404, "NoSuchBucket"), UsageError, "does not exist"),
        (refusal(503, "SlowDown"), StorageError, "failed 9 times"),
    ],
)
def test_a_directory_bucket_that_gives_no_session_makes_no_reject(remote, proxy, answer, kind, said):
    proxy.fault = lambda request: answer
    assert said in failure_of(kind, input_bytes, "s3://frames--use1-az4--x-s3/a.png")
    assert all(request.path.endswith("?session") for request in proxy.requests)


def test_a_store_that_keeps_failing(remote, proxy):
    proxy.fault = lambda request: refusal(500, "InternalError")
    assert "failed 9 times" in failure_of(StorageError, storage.read, f"{remote}/a")
    assert len(proxy.seen("GET", "/a")) == 9


@pytest.mark.parametrize("use", [storage.read, storage.open, storage.stat, storage.is_folder, walked])
def test_a_missing_bucket_is_no_missing_file(remote, use):
    assert "//absent does not exist" in failure_of(UsageError, use, remote.replace("bucket", "absent"))


@pytest.mark.parametrize("use", [storage.read, storage.open, storage.stat])
@pytest.mark.parametrize(
    ("variables", "kind", "text"),
    [
        ({"AWS_ACCESS_KEY_ID": "lister"}, PermissionError, "s3://bucket/guarded"),
        ({"AWS_ACCESS_KEY_ID": "unknown"}, StorageError, "credentials"),
        ({"AWS_SECRET_ACCESS_KEY": "mistyped"}, StorageError, "credentials"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, StorageError, "credentials"),
        ({"AWS_PROFILE": "absent"}, UsageError, "absent"),
    ],
)
def test_only_a_forbidden_object_is_a_permission_error(s3, use, variables, kind, text):
    storage.write(f"{s3}/guarded", b"x")
    with environment(**variables):
        assert text in failure_of(kind, use, f"{s3}/guarded")


@only_gcs
@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((401, "Invalid Credentials"), StorageError),
        ((403, "The billing account is disabled"), StorageError),
        ((403, "The caller does not have storage.objects.get access"), PermissionError),
    ],
)
def test_what_googles_refusals_mean(remote, proxy, answer, kind):
    proxy.fault = lambda request: answer
    for use in (storage.read, storage.open):
        assert remote in failure_of(kind, use, f"{remote}/a")


def test_missing_google_credentials(gcs, tmp_path):
    with environment(STORAGE_EMULATOR_HOST=None, GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "absent.json")):
        assert "gcloud auth" in failure_of(StorageError, storage.read, f"{gcs}/a")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_readers_do_not_share_a_connection(remote):
    paths = [f"{remote}/{number}" for number in range(20)]
    for path in paths:
        storage.write(path, path.encode())
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map_async(storage.read, paths * 3, 1).get(30) == [path.encode() for path in paths * 3]
