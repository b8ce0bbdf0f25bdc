import json

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from tests.support.media import decode_image
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import EPOCH_NS, assert_on_path, camera, prepare, rigid, run, turn


@pytest.mark.parametrize(("stride", "step", "starts"), [(3, 1, range(0, 17, 3)), (1, 3, range(11)), (9, 2, [0, 9])])
def test_stride_and_step(tmp_path, stride, step, starts):
    assert_on_path(run(write.video_with_rows(tmp_path, 20), stride=stride, step=step, clock_offset=5)[0], starts, step)


@pytest.mark.parametrize(
    ("options", "focal_lengths"),
    [
        ({"size": "416x128"}, (325, 52 * 128 / 20)),
        ({"size": "128x48", "fit": "stretch"}, (100, 52)),
        ({"size": "200x96", "fit": "pad"}, (100, 104)),
        ({"size": "96x144", "fit": "stretch", "crop": "10,2,14,2"}, (100, 208)),
        ({"size": "24x24"}, (25, 26)),
    ],
)
def test_intrinsics_project_a_point_to_where_it_is_drawn(tmp_path, options, focal_lengths):
    ray = np.array([0.13, 0.04])
    u, v = ray * write.INTRINSICS[:2] + write.INTRINSICS[2:]
    rows, columns = np.indices((48, 64))
    spot = 255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 8)
    for path in write.kitti_odometry(tmp_path, 4).rglob("*.png"):
        Image.fromarray(spot.round().astype(np.uint8)).save(path)
    (record,), _ = run(tmp_path, quality=100, **options)
    light = decode_image(record["frame_one"])[..., 0].astype(float)
    assert "{1}x{0}".format(*light.shape) == options["size"]
    drawn = (np.indices(light.shape) * light).sum(axis=(1, 2))[::-1] / light.sum()
    np.testing.assert_allclose(ray * record["intrinsics"][:2] + record["intrinsics"][2:], drawn, atol=0.1)
    np.testing.assert_allclose(record["intrinsics"][:2], focal_lengths)


def test_comma2k19_loses_its_sky_and_bonnet(tmp_path):
    picture = np.full((874, 1164, 3), 255, np.uint8)
    picture[219:-218] = 0
    write.comma2k19(tmp_path, 4, [picture] * 4)

    def brightness(**options):
        return decode_image(run(tmp_path, size="416x437", **options)[0][0]["frame_one"]).mean(axis=(1, 2))

    assert brightness().max() < 40
    one_more = brightness(crop="218,217,0,0", fit="stretch")
    assert min(one_more[0], one_more[-1]) > 200


def test_records_fit_the_schema_and_options_fit_the_manifest(tmp_path):
    recipe, found = prepare(write.euroc(tmp_path, 4), clock_offset="0.000000001", mount="0,0,0,0,0,0")
    record = next(recipe.records(found.sources[0], None))
    stored = recipe.schema.decode(b"".join(recipe.schema.encode(record.values)))
    assert_on_path([stored], [0])
    assert stored["stamps_ns"][0] == EPOCH_NS + 1
    assert EgomotionSettings(**json.loads(json.dumps(recipe.options))) == recipe.settings


@pytest.mark.parametrize(
    "options",
    [{"axes": "fru"}, {"axes": "ffd"}, {"mount": "1,2,3"}, {"mount": "0,0,0,0,0,nan"}, {"clock_offset": "soon"}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValidationError):
        EgomotionSettings(**options)


@pytest.mark.parametrize(
    ("options", "direction"),
    [({"axes": "frd"}, "up or down"), ({"axes": "ldb"}, "backwards"), ({"axes": "fur"}, "sideways")],
)
def test_wrong_axes_are_warned_of(tmp_path, options, direction):
    (warning,) = run(write.kitti_odometry(tmp_path), **options)[1]
    assert f"mostly {direction}" in warning
    assert "--axes" in warning


def test_a_wrong_quaternion_order_is_warned_of(tmp_path):
    video = write.video_with_rows(tmp_path, header=False, roll=1)
    (warning,) = run(video, clock_offset=5, axes="rdf", quaternion="xyzw")[1]
    assert "--quaternion" in warning
    records, tallies = run(video, clock_offset=5, axes="rdf", quaternion="wxyz")
    assert_on_path(records, range(9))
    assert not tallies


@pytest.mark.parametrize(
    "path",
    [
        lambda t, axes: rigid(axes, (0, 0.5 * t, 0)),
        lambda t, axes: rigid(axes, (0, np.sin(4 * t), np.cos(4 * t))),
        lambda t, axes: rigid(axes),
        lambda t, axes: camera(t) @ rigid(turn(0, -0.3, 0.3) @ axes),
    ],
    ids=["carried sideways", "waved about", "parked", "mounted askew"],
)
def test_other_motion_is_not_warned_of(tmp_path, path):
    assert not run(write.kitti_odometry(tmp_path, 24, path=path))[1]
