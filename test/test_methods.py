import numpy as np
import pytest
from helpers import still_cloud

from hetpr_ros import Recognizer, Region, Settings
from hetpr_ros.geometry.transforms import inverse, planar, separation, transform
from hetpr_ros.geometry.voxels import downsample
from hetpr_ros.scans.aggregation import Submap
from hetpr_ros.scene.levelling import View
from hetpr_ros.settings import METHODS


def raw(site, method, **own):
    return Recognizer(site, Settings(method=method, verify=False).updated({method: own}))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("yaw", [0, 1.0, 3.0, -2.0])
def test_a_turned_place_is_recognised_with_its_yaw(site, method, yaw):
    recognizer = raw(site, method)
    answer = recognizer.recognize_submap(
        Submap(0, transform(planar(-yaw), site.cloud(12, recognizer.settings)))
    )
    distance, angle = separation(answer.pose, site.poses[12] @ planar(yaw))
    assert abs(answer.place - 12) <= 2 * (method == "std")  # its windows share half their frames that far
    assert distance < 1.5
    assert angle < 4


@pytest.mark.parametrize("method", ["ring_pp", "bev_search"])
def test_translation_is_recovered(site, method):
    recognizer, offset = raw(site, method), planar(2.2, 1.5, -3.5)
    answer = recognizer.recognize(transform(inverse(offset), site.cloud(12, recognizer.settings)))
    assert separation(answer.pose, site.poses[12] @ offset)[0] < 1.7


@pytest.mark.parametrize("method", METHODS)
def test_a_region_keeps_the_search_inside_it(site, method):
    recognizer = raw(site, method)
    answer = recognizer.recognize(site.cloud(20, recognizer.settings), region=Region(site.positions[2], 5))
    assert answer.place is None or np.linalg.norm(site.positions[answer.place] - site.positions[2]) < 35


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("points", [np.empty((0, 3)), np.ones((1, 3)), np.ones((500, 3)), np.eye(3) * 900])
def test_next_to_no_points_are_no_match(site, method, verify, points):
    answer = Recognizer(site, Settings(method=method, verify=verify)).recognize(points)
    assert answer.reason.startswith("no match") or not verify
    assert answer.score is None or np.isfinite(answer.score)


def plain_context(points):
    context = np.full((20, 60), -np.inf)
    for x, y, z, _ in points.tolist():
        if (r := np.hypot(x, y)) <= 80:
            ring = max(int(np.ceil(r / 4)), 1) - 1
            sector = max(int(np.ceil(np.degrees(np.arctan2(y, x)) % 360 / 6)), 1) - 1
            context[ring, sector] = max(context[ring, sector], z + 2)
    return np.where(np.isinf(context), 0, context)


def plain_distance(query, candidate):
    distances = []
    for shift in range(60):
        shifted = np.roll(candidate, shift, axis=1)
        norms = np.linalg.norm(query, axis=0) * np.linalg.norm(shifted, axis=0)
        distances.append(1 - np.mean((query * shifted).sum(axis=0)[norms > 0] / norms[norms > 0]))
    return min(distances)


def test_scan_context_follows_its_definition(site, revisit):
    recognizer = raw(site, "scan_context", exhaustive=True)
    points = downsample(still_cloud(revisit, 50)[0], 0.2, 100)
    query = plain_context(points)
    ours = recognizer.method.describe(View.of(points, None))
    assert np.mean(np.abs(ours - query) < 1e-4) > 0.995  # a point on a cell's edge may fall either way
    distances = [plain_distance(query, plain_context(site.cloud(i, Settings()))) for i in range(len(site))]
    best = recognizer.method.search(ours, 1)[0]
    assert best.place == np.argmin(distances)
    assert 1 - best.score == pytest.approx(min(distances), abs=2e-3)


def test_lateral_augmentation_helps_in_the_next_lane(site):
    points = transform(planar(0, y=-2), site.cloud(12, Settings()))
    plain, augmented = (raw(site, "scan_context", lateral_shift=y).recognize(points) for y in (0, 2))
    assert augmented.place == 12
    assert augmented.score > plain.score + 0.05
    assert separation(augmented.pose, site.poses[12] @ planar(0, y=2))[0] < 0.1


def test_the_ring_shortlist_finds_what_the_exhaustive_search_does(site, revisit):
    short, full = raw(site, "ring_pp", shortlist=8), raw(site, "ring_pp", shortlist=0)
    for frame in range(10, 110, 20):
        points = still_cloud(revisit, frame)[0]
        assert short.recognize(points).place == full.recognize(points).place
