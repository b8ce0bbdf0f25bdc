import unicodedata

import pytest

from shardwright.transforms.inputs.matching import AmbiguousName, Matcher

CAFE = unicodedata.normalize("NFD", "Café/é 1.MP4")
SOURCES = ["A/v1.avi", "B/v1.avi", "A/v2.avi", "A/v2.mp4", "007.webm", "k/-a_b_000004_000014.mp4", "take.2", CAFE]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("A\\v1.avi", "A/v1.avi"),
        ("./b/V1", "B/v1.avi"),
        ("D:\\data\\B\\v1.avi", "B/v1.avi"),
        ("v2.mp4", "A/v2.mp4"),
        ("007", "007.webm"),
        ("7", "007.webm"),
        ("-a_b", "k/-a_b_000004_000014.mp4"),
        ("/frames/take.2/00000.jpg", "take.2"),
        ("Café/é 1.mp4", CAFE),
        ("C/v1.avi", None),
        ("take", None),
        ("-a", None),
    ],
)
def test_find(name, source):
    assert Matcher(SOURCES).find(name) == source


@pytest.mark.parametrize("name", ["v1", "v1.avi", "A/v2"])
def test_a_name_that_fits_two_is_refused(name):
    with pytest.raises(AmbiguousName):
        Matcher(SOURCES).find(name)


def test_case_and_zeros_count_where_they_tell_files_apart():
    matcher = Matcher(["aB.mp4", "Ab.mp4", "7.mp4", "007.mp4"])
    assert [matcher.find(name) for name in ("aB", "Ab", "7", "007")] == ["aB.mp4", "Ab.mp4", "7.mp4", "007.mp4"]
