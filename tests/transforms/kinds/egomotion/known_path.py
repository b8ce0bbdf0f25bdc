"""A climbing right turn that pitches and rolls, and the targets that it must give, in plain NumPy."""

import numpy as np

from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe
from shardwright.transforms.recipe import Record, Tally
from tests.support.media import number_of

RADIUS, RATE, CLIMB = 30, 0.3, 0.8
SPEED = np.hypot(RADIUS * RATE, CLIMB)
EPOCH_NS = 1_403_636_579_763_555_527  # No float64 holds it.
PERIOD_NS = 100_000_000

# The columns are the x, y and z of each convention, in forward, right, down.
FRD = np.eye(3)
RDF = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
FLU = np.diag([1, -1, -1])


def turn(roll, pitch, yaw):
    (sr, sp, sy), (cr, cp, cy) = np.sin([roll, pitch, yaw]), np.cos([roll, pitch, yaw])
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    return about_z @ about_y @ about_x


def angles_of(r):
    return np.array([np.arctan2(r[2, 1], r[2, 2]), -np.arcsin(r[2, 0]), np.arctan2(r[1, 0], r[0, 0])])


def xyzw_of(r):
    """The axis is the direction that a rotation leaves alone."""
    axis = np.linalg.svd(r - np.eye(3))[2][-1]
    sine = axis @ [r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]] / 2
    half = np.arctan2(sine, (np.trace(r) - 1) / 2) / 2
    return np.array([*axis * np.sin(half), np.cos(half)])


def rigid(rotation, translation=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def camera(t, axes=FRD):
    """Camera to world, where the world is north, east, down."""
    heading = RATE * t
    position = RADIUS * np.sin(heading), RADIUS * (1 - np.cos(heading)), -CLIMB * t
    return rigid(turn(0.2 * np.sin(1.3 * t + 0.5), 0.1 + 0.15 * np.sin(0.9 * t), heading) @ axes, position)


def velocity(t):
    return np.array([RADIUS * RATE * np.cos(RATE * t), RADIUS * RATE * np.sin(RATE * t), -CLIMB])


def prepare(root, span_s=3.0, **options):
    settings = EgomotionSettings(**{"size": "64x48", **options})
    return EgomotionRecipe(settings, span_s), find_recordings(str(root), settings.conventions(), lambda name: False)


def run(root, **options):
    """The records' values and the tallies of the one recording under `root`."""
    recipe, inventory = prepare(root, **options)
    (source,) = inventory.sources
    made = list(recipe.records(source, None))
    tallies = {each.what: each.count for each in made if isinstance(each, Tally) and each.count}
    return [each.values for each in made if isinstance(each, Record)], tallies


def numbers_in(record):
    return [number_of(record[f"frame_{word}"]) for word in ("one", "two", "three", "four")]


def assert_on_path(records, starts, step=1):
    """Frame n was taken at n / 10 s, so the pictures themselves say which targets are right."""
    assert [numbers_in(record) for record in records] == [[n + k * step for k in range(4)] for n in starts]
    for record in records:
        first, *later = (camera(number / 10) for number in numbers_in(record))
        for word, pose in zip(("one", "two", "three"), later, strict=True):
            seen = np.linalg.inv(first) @ pose
            np.testing.assert_allclose(record[f"plus_{word}_position"], seen[:3, 3], atol=2e-4)
            np.testing.assert_allclose(record[f"plus_{word}_orientation"], angles_of(seen), atol=2e-5)
        np.testing.assert_allclose(record["speed"], SPEED, atol=5e-3)
