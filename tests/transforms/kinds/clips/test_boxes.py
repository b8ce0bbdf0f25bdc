import pytest

from shardwright.formats.errors import UsageError
from shardwright.transforms.kinds.clips.footage import Box
from tests.transforms.kinds.clips.trees import find, told, touch, write


@pytest.mark.parametrize(
    "text",
    [
        "video,frame,left,top,right,bottom\na,2,0,0,4,4\na,0,10,20,40,60.5\n",
        "Frame;File;x;y;w;h\n0;a.mp4;10;20;30;40,5\n2;a.mp4;0;0;4;4\n",
        "video,frame,width,height,xmin,ymin,xmax,ymax\na,0,640,480,10,20,40,60.5\na,2,640,480,0,0,4,4\n",
        "video,frame,x0,y0,x1,y1\na,0,10,20,40,60.5\na,2,0,0,4,4\n",
        "video,frame,cx,cy,w,h\na,0,25,40.25,30,40.5\na,2,2,2,4,4\n",
    ],
)
def test_boxes(tmp_path, text):
    (source,) = find(touch(tmp_path, "a.mp4"), boxes=write(tmp_path / "b.csv", text)).sources
    assert source.spec.boxes == (Box(0, 10, 20, 40, 60.5), Box(2, 0, 0, 4, 4))


def test_boxes_may_count_frames_from_one(tmp_path):
    boxes = write(touch(tmp_path, "a.mp4") / "b.csv", "video,frame,x,y,w,h\na,1,0,0,4,4\n")
    with pytest.raises(UsageError, match="--boxes-first-frame 1"):
        find(tmp_path, boxes=boxes)
    assert find(tmp_path, boxes=boxes, boxes_first_frame=0).sources[0].spec.boxes == (Box(1, 0, 0, 4, 4),)
    assert find(tmp_path, boxes=boxes, boxes_first_frame=1).sources[0].spec.boxes == (Box(0, 0, 0, 4, 4),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0,1,2,3,4\n", "needs the columns"),
        ("video,frame,x1,y1,x2,y2\na,0,50,50,10,10\n", "line 2: the box ends before"),
        ("video,frame,x,y,w,h\na,0,.1,.1,.5,.5\n", "fractions"),
        ("video,frame,x,y,w,h\na,0.5,1,1,5,5\n", "line 2: the frame is 0.5"),
        ("video,frame,x,y,w,h\nz,0,1,1,5,5\n", "a box for no source"),
    ],
)
def test_doubtful_boxes(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        find(touch(tmp_path, "a.mp4"), boxes=write(tmp_path / "b.csv", text))


def test_a_video_needs_a_row_even_if_it_is_empty(tmp_path):
    rows = "cat\\a.mp4,0,1,2,3,4\na,1,,,,\ngone,0,1,2,3,4\nc,,,,,\n"
    boxes = write(tmp_path / "b.csv", "video,frame,x,y,w,h\n" + rows)
    found = find(touch(tmp_path, "cat/a.mp4", "cat/b.mp4", "cat/c.mp4"), boxes=boxes)
    assert [source.spec.boxes for source in found.sources] == [(Box(0, 1, 2, 4, 6), Box(1, 0, 0, 0, 0)), ()]
    assert "not found (1): gone" in told(found)
    assert [(reject.source, reject.reason) for reject in found.rejects] == [("cat/b.mp4", "missing_boxes")]
