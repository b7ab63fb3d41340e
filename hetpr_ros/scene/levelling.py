"""Finding which way is up, and how far down the ground is, from a cloud alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.neighbours import surface_normals
from ..geometry.transforms import UP, rigid, transform, upright
from ..geometry.voxels import strided, thin
from ..support.kernels import Array, kernel
from .ground import SENSOR_HEIGHT, follow_ground, heights_above

SAMPLE_POINTS = 2000
SAMPLE_RANGE = 50.0
ENOUGH_POINTS = 40_000  # to find the ground by
SEEDS = 48
TOLERANCE = np.sin(np.radians(8))  # of a normal that counts as a floor's or a wall's
SAME_AXIS = np.cos(np.radians(20))
SAME_UP = np.cos(np.radians(2))
# A wall is a fine floor too, geometrically. These are the odds of each way to mount a sensor.
UPRIGHT = 1.0
INVERTED = 0.7
SIDEWAYS = 0.08
MOUNT_CONE = np.cos(np.radians(52))
LOOKS_DOWN = np.sin(np.radians(4))
UNSEEN_FLOOR = 0.3  # the share of floor that is credited to a sensor that cannot see one
USUAL_HEIGHT = 1.0  # m, of a sensor whose floor is not in view
PLAUSIBLE = 0.35  # of the best hypothesis' merit


@dataclass(frozen=True)
class Level:
    """A hypothesis: the up direction in the sensor's frame and the sensor's height above the ground."""

    up: Array
    height: float
    merit: float
    floored: bool = True  # whether the floor is in view; if not, the height is a guess

    @property
    def T_level_sensor(self) -> Array:
        return rigid(upright(self.up), UP * (self.height - SENSOR_HEIGHT))


@dataclass(frozen=True)
class View:
    """A cloud in its level frame: z is up, and the ground beneath the sensor is at z = -SENSOR_HEIGHT."""

    points: Array
    T_level_sensor: Array
    floored: bool = True
    merit: float = 1.0

    @classmethod
    def of(cls, points: Array, level: Level | None) -> "View":
        """Level a cloud that is in the sensor's frame. Without a level, take it as it is."""
        T_level_sensor = level.T_level_sensor if level else np.eye(4)
        return cls(
            transform(T_level_sensor, points),
            T_level_sensor,
            *((level.floored, level.merit) if level else ()),
        )

    @cached_property
    def ground(self) -> Array:
        return follow_ground(strided(self.points, ENOUGH_POINTS))

    @cached_property
    def heights(self) -> Array:
        """Each point's height above the ground beneath it."""
        return heights_above(self.ground, self.points)


class Surfaces:
    """A thinned cloud with its normals, from which levels are estimated."""

    def __init__(self, points: Array) -> None:
        sample, _ = thin(strided(points, ENOUGH_POINTS), 0.35, SAMPLE_POINTS, SAMPLE_RANGE)
        self._xyz = sample[:, :3].astype(np.float64)
        self._normals, flatness = surface_normals(sample)
        self._weights = flatness**2 / max(np.sum(flatness**2), 1e-9)
        self._ranges = np.linalg.norm(self._xyz, axis=1)

    def levels(self, gravity_up: Array | None = None) -> list[Level]:
        """Return the plausible levels, best first. If a floor can be seen, it must bear `gravity_up` out."""
        levels = []
        for axis, fit in dominant_axes(
            self._normals, self._weights, [UP] if gravity_up is None else [UP, gravity_up]
        ):
            for up in (axis, -axis):
                height, share = self._floor(up)
                mount = mount_odds(up)
                if gravity_up is not None and up @ gravity_up > SAME_AXIS and share > 0.03:
                    mount = max(1.5 * mount, UPRIGHT)
                # A sensor that does not look down sees no floor, and that is no fault of the level.
                looks_down = self._looks_down(up)
                merit = mount * fit**2 * (0.12 + (share if looks_down else UNSEEN_FLOOR) ** 0.6)
                levels.append(
                    Level(up, height if looks_down else USUAL_HEIGHT, merit, bool(looks_down and share))
                )
        levels.sort(key=lambda level: -level.merit)
        # Foliage with no floor beneath it shows the way up only roughly.
        if (
            gravity_up is not None
            and gravity_up @ levels[0].up < SAME_UP
            and not self._looks_down(gravity_up)
        ):
            levels.insert(0, Level(gravity_up, USUAL_HEIGHT, levels[0].merit, False))
        return [level for level in levels[:3] if level.merit > PLAUSIBLE * levels[0].merit] or levels[:1]

    def level_near(self, up: Array) -> Level:
        """Return the level that the surfaces give near a known up direction."""
        axis, _ = _refine(self._normals, self._weights, np.array(up))
        up = axis if axis @ up > SAME_AXIS else up
        return Level(up, *self._floor(up))

    def _looks_down(self, up: Array) -> bool:
        return not len(self._xyz) or bool(np.mean(self._xyz @ up < -LOOKS_DOWN * self._ranges) > 0.01)

    def _floor(self, up: Array) -> tuple[float, float]:
        """Return the depth of the floor below the sensor, and the share of all surface that is floor."""
        depth = -self._xyz @ up
        flat = (np.abs(self._normals @ up) > np.cos(np.radians(15))) & (depth > 0.02)
        weights = self._weights[flat]
        if weights.sum() < 0.01:
            return max(float(np.percentile(depth, 98)) if len(depth) else 0.0, USUAL_HEIGHT), 0.0
        # The floor is near, unlike a road beneath a bridge, and has little under it, unlike a table.
        nearness, slack = 1 / (4 + self._ranges**2), 0.25 + 0.04 * self._ranges
        layers = np.convolve(
            np.bincount((depth[flat] / 0.2).astype(int), weights * nearness[flat]), [1, 2, 1]
        )
        depths = 0.2 * np.arange(len(layers)) - 0.1
        layer = ((depth - slack + 0.3) / 0.2).clip(0, len(layers)).astype(int)  # 0 is above them all
        beneath = np.bincount(layer, nearness / nearness.sum(), len(layers) + 1)[1:]
        clear = np.maximum(1 - 4 * np.cumsum(beneath[::-1])[::-1], 0.03)
        peak = np.argmax(layers * clear)
        gap = np.abs(depth[flat] - depths[peak])
        height = np.average(depth[flat], weights=weights * nearness[flat] * (gap < 0.31))
        return float(height), float(weights[gap < slack[flat]].sum() * clear[peak])


def mount_odds(up: Array) -> float:
    return UPRIGHT if up[2] > MOUNT_CONE else INVERTED if up[2] < -MOUNT_CONE else SIDEWAYS


def dominant_axes(normals: Array, weights: Array, hints: list[Array]) -> list[tuple[Array, float]]:
    """Return directions that most surfaces are parallel or perpendicular to, each with that share."""
    seeds = [np.array(hint, np.float64) for hint in hints]
    if weights.any():
        quantiles = (np.arange(SEEDS) + 0.5) / SEEDS * weights.sum()
        drawn = normals[np.searchsorted(np.cumsum(weights), quantiles)]
        support = (np.abs(drawn @ normals.T) > np.sqrt(1 - TOLERANCE**2)) @ weights
        faces: list[Array] = []
        for normal in drawn[np.argsort(-support)]:
            if len(faces) < 3 and all(abs(normal @ face) < SAME_AXIS for face in faces):
                faces.append(normal)
        if len(faces) > 1:  # two walls give the vertical even where no floor is seen
            edge = np.cross(faces[0], faces[1])
            faces.append(edge / np.linalg.norm(edge))
        seeds += faces
    axes: list[tuple[Array, float]] = []
    for axis, fit in sorted((_refine(normals, weights, seed) for seed in seeds), key=lambda found: -found[1]):
        if all(abs(axis @ other) < SAME_AXIS for other, _ in axes):
            axes.append((axis, fit))
    return axes


@kernel
def _refine(normals: Array, weights: Array, axis: Array) -> tuple[Array, float]:
    """Turn an axis until floors' normals lie along it and walls' across it; return it and their share."""
    x, y, z = axis[0], axis[1], axis[2]
    fit = 0.0
    for tolerance in (2.5, 2.5, 2.5, 2.0, 2.0, 1.5, 1.5, 1.0, 1.0, 1.0):
        limit = (2 * tolerance * TOLERANCE) ** 2
        dx = dy = dz = fit = 0.0
        for i in range(len(normals)):
            along = normals[i, 0] * x + normals[i, 1] * y + normals[i, 2] * z
            floor = weights[i] * max(1 - (1 - along * along) / limit, 0.0) ** 2
            wall = weights[i] * max(1 - along * along / limit, 0.0) ** 2
            pull = (floor - wall) * along
            dx += pull * (normals[i, 0] - along * x)
            dy += pull * (normals[i, 1] - along * y)
            dz += pull * (normals[i, 2] - along * z)
            fit += floor + wall
        step = 1.3 / max(fit, 1e-9)
        x, y, z = x + step * dx, y + step * dy, z + step * dz
        length = np.sqrt(x * x + y * y + z * z)
        x, y, z = x / length, y / length, z / length
    return np.array([x, y, z]), fit
