import pickle

import numpy as np
import pytest

from shardwright.formats.errors import BadInput
from shardwright.formats.video import scaler
from shardwright.transforms.recipe import Indivisible, Record, Tally
from tests.support.media import number_of, write_video_with_a_hidden_frame, write_video_with_a_silent_frame
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import assert_on_path, numbers_in, prepare, run

FRAMES = 70
GAPPED_NS = [ns for ns in write.pose_times_ns(FRAMES) if ns > 0.15e9 and not 2.55e9 < ns < 3.45e9]
POSED = {*range(2, 26), *range(35, FRAMES)}
WRITERS = {
    "video": lambda at: write.video_with_rows(at, FRAMES, GAPPED_NS),
    "images": lambda at: write.tum(at, FRAMES, GAPPED_NS),
    "ros1": lambda at: write.bag(at / "a.bag", FRAMES, times_ns=GAPPED_NS),
    "ros1 in chunks": lambda at: write.bag(
        at / "a.bag", FRAMES, times_ns=GAPPED_NS, compression="lz4", chunk_bytes=20_000
    ),
    "sqlite": lambda at: write.bag(at / "a", FRAMES, "sqlite", times_ns=GAPPED_NS),
    "mcap": lambda at: write.bag(at / "a", FRAMES, "mcap", times_ns=GAPPED_NS),
}


@pytest.fixture(scope="module", params=WRITERS)
def recording(request, tmp_path_factory):
    return WRITERS[request.param](tmp_path_factory.mktemp("spans")), 5 * (request.param == "video")


@pytest.mark.parametrize(("stride", "step"), [(1, 1), (3, 2), (7, 1)])
def test_spans_give_the_records_of_the_whole(recording, stride, step):
    recipe, found = prepare(recording[0], 1e-6, clock_offset=recording[1], stride=stride, step=step)
    recipe, (source,) = pickle.loads(pickle.dumps((recipe, found.sources)))
    spans = pickle.loads(pickle.dumps(recipe.divide(source)))
    assert len(spans) > 1
    whole = list(recipe.records(source, None))
    parts = [each for span in spans for each in recipe.records(source, span)]
    records = [[(each.key, each.values) for each in made if isinstance(each, Record)] for made in (whole, parts)]
    np.testing.assert_equal(*records)
    assert [each for each in parts if isinstance(each, Tally)] == [each for each in whole if isinstance(each, Tally)]
    starts = [n for n in range(0, FRAMES, stride) if POSED.issuperset(range(n, n + 3 * step + 1))]
    assert_on_path([values for _, values in records[1]], starts, step)
    assert [key for key, _ in records[1]] == [f"{source.name}#{n:06}" for n in starts]


def test_a_frame_that_does_not_decode_sends_the_recording_to_be_read_whole(tmp_path):
    write.video_with_rows(tmp_path, 40)
    write_video_with_a_silent_frame(tmp_path / "drive.mp4", 40, silent=19, fps=10)
    recipe, found = prepare(tmp_path, 1e-6, clock_offset=5)
    (source,) = found.sources
    with pytest.raises(Indivisible):
        [list(recipe.records(source, span)) for span in recipe.divide(source)]
    with pytest.raises(BadInput, match=r"damaged at 1\.90 s"):
        list(recipe.records(source, None))


def test_a_frame_that_is_not_shown_is_passed_over(tmp_path):
    write.video_with_rows(tmp_path, 40)
    write_video_with_a_hidden_frame(tmp_path / "drive.mp4", 40, hidden=19, fps=10)
    decoded = [n for n in range(40) if n != 19]
    assert list(map(numbers_in, run(tmp_path, clock_offset=5)[0])) == [decoded[n : n + 4] for n in range(36)]


def test_a_bare_stream_stays_whole(tmp_path):
    recipe, found = prepare(write.comma2k19(tmp_path, 40), 1e-6)
    assert not recipe.divide(found.sources[0])


@pytest.mark.parametrize(("stride", "used"), [(1, range(12)), (7, [0, 1, 2, 3, 7, 8, 9, 10])])
def test_each_used_frame_is_encoded_once(tmp_path, monkeypatch, stride, used):
    encoded, encode = [], scaler._Picture.jpeg

    def counting(picture, quality):
        encoded.append(number_of(picture.rgb()))
        return encode(picture, quality)

    monkeypatch.setattr(scaler._Picture, "jpeg", counting)
    run(write.comma2k19(tmp_path), stride=stride)
    assert encoded == list(used)
