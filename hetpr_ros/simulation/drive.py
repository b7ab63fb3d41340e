"""One pass through a world with one LiDAR."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, planar, rigid
from ..scans.scan import Scan
from ..support.kernels import Array
from .mesh import BoxCaster, RayCaster
from .sensors import SENSORS, SWEEP_NS
from .traffic import Traffic, person
from .world import STEP, World, length_of

FIRST_STAMP_NS = 1_700_000_000 * 10**9
POSES_PER_SWEEP = 2
RANGE_NOISE = 0.02
MIN_RANGE = 0.5
FOLLOWER_GAP = 1.5  # metres between the sensor and the person who follows it


class Drive:
    """A sequence of scans, cast when asked for. `number` picks lane, furniture, noise and date.

    `traffic` adds moving cars and people, and `follower` a person who walks behind the sensor.
    """

    def __init__(
        self,
        world: World,
        sensor: str,
        number: int = 0,
        reverse: bool = False,
        speed: float = 10.0,
        traffic: bool = False,
        follower: bool = False,
        caster: type[RayCaster | BoxCaster] = RayCaster,
    ) -> None:
        self.sensor, self.number = SENSORS[sensor], number
        rng = np.random.default_rng([number, 2])
        furniture = world.movable(np.random.default_rng([number, 5]))
        self._caster = caster(np.concatenate([world.triangles, *world.parked(rng), *furniture]))
        keeps_right = (number + reverse) % 2 == 0
        self._traffic = (
            Traffic(world, np.random.default_rng([number, 6]), reverse, keeps_right) if traffic else None
        )
        self._follower = np.array([-FOLLOWER_GAP, 0, -world.sensor_height, 1]) if follower else None
        self._frames = int(length_of(world.route) / speed * 1e9 / SWEEP_NS)
        ticks = np.arange(self._frames * POSES_PER_SWEEP + 1) * (SWEEP_NS // POSES_PER_SWEEP)
        along, route = ticks / 1e9 * speed, world.route[::-1] if reverse else world.route
        positions, forward = (
            np.column_stack([np.interp(along / STEP, np.arange(len(route)), axis) for axis in curve.T])
            for curve in (route, np.gradient(route, axis=0))
        )
        yaw = np.arctan2(forward[:, 1], forward[:, 0])
        pitch = -np.arctan2(forward[:, 2], np.hypot(forward[:, 0], forward[:, 1]))
        sway = np.sin(along[:, None] / [3.1, 4.3, 27] + rng.uniform(0, 2 * np.pi, 3))
        angles = np.column_stack([yaw, pitch + 0.005 * sway[:, 0], 0.008 * sway[:, 1]])
        right = world.lane * ((1 if keeps_right else -1) + 0.2 * sway[:, 2])
        positions += np.column_stack(
            [right * np.sin(yaw), -right * np.cos(yaw), 0 * yaw + world.sensor_height]
        )
        self._poses = rigid(Rotation.from_euler("ZYX", angles).as_matrix(), positions)
        self.truth = Trajectory.from_matrices(FIRST_STAMP_NS + number * 86_400 * 10**9 + ticks, self._poses)

    @cached_property
    def odometry(self) -> Trajectory:
        """The poses as an odometer would give them: from its own origin, and drifting."""
        rng = np.random.default_rng([self.number, 3])
        poses = [np.eye(4)]
        for before, after in zip(self._poses, self._poses[1:], strict=False):
            step = inverse(before) @ after
            metres = np.linalg.norm(step[:3, 3])
            yaw, x, y = rng.normal(
                [2e-4 * metres, 0.005 * metres, 0], np.sqrt(metres) * np.array([5e-4, 0.005, 0.005])
            )
            poses.append(poses[-1] @ step @ planar(yaw, x, y))
        return Trajectory.from_matrices(self.truth.stamps_ns, poses)

    def __len__(self) -> int:
        return self._frames

    def __iter__(self) -> Iterator[Scan]:
        return map(self.scan, range(len(self)))

    def scan(self, frame: int) -> Scan:
        """Return a frame as the driver would: each point in the sensor's frame at that point's time."""
        return self._cast(frame)[0]

    def moving(self, frame: int) -> Array:
        """Return, for each record of a frame, whether it hit a moving car or a person."""
        return self._cast(frame)[1]

    def _movers(self, frame: int) -> list[Array]:
        """Return what moves, where it is halfway through a sweep."""
        pose = self._poses[frame * POSES_PER_SWEEP + POSES_PER_SWEEP // 2]
        movers = self._traffic.around(pose[:3, 3], (frame + 0.5) * SWEEP_NS / 1e9) if self._traffic else []
        if self._follower is not None:
            movers.append(person((pose @ self._follower)[:3], np.arctan2(pose[1, 0], pose[0, 0])))
        return movers

    def _cast(self, frame: int) -> tuple[Scan, Array]:
        sensor, stamp_ns = self.sensor, int(self.truth.stamps_ns[frame * POSES_PER_SWEEP])
        directions = sensor.pattern(frame)
        firings, beams = directions.shape[:2]
        offsets_ns = np.arange(firings) * SWEEP_NS // firings
        poses = self.truth.at(stamp_ns + offsets_ns)
        rays = (directions @ poses[:, :3, :3].transpose(0, 2, 1)).reshape(-1, 3)
        origins = poses[:, :3, 3].repeat(beams, axis=0)
        ranges = still = self._caster.ranges(origins, rays)
        if movers := self._movers(frame):
            ranges = np.minimum(still, RayCaster(np.concatenate(movers)).ranges(origins, rays))
        hit = (ranges > MIN_RANGE) & (ranges < sensor.max_range)
        noise = np.random.default_rng([self.number, 4, frame]).normal(0, RANGE_NOISE, len(ranges))
        points = directions.reshape(-1, 3) * np.where(hit, ranges + noise, 0)[:, None]

        records = np.zeros(len(points), sensor.layout)
        records["x"], records["y"], records["z"] = points.T
        in_seconds = sensor.layout[sensor.time_field].kind == "f"
        records[sensor.time_field] = (offsets_ns / 1e9 if in_seconds else offsets_ns).repeat(beams)
        records[sensor.beam_field] = np.tile(np.arange(beams), firings)
        records["reflectivity" if sensor.livox else "intensity"] = 50 * hit
        kept = slice(None) if sensor.keeps_misses else hit
        return Scan(stamp_ns, records[kept], sensor.name, sensor.livox), (hit & (ranges < still))[kept]
