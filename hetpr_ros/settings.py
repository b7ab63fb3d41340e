"""Every setting, declared once. Flags, YAML keys and ROS parameters derive from these fields.

This module imports nothing heavy, so that `hetpr --help` stays quick.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .errors import HetprError
from .node_options import Options
from .support.declarations import Group, flatten, setting
from .support.yaml_files import load_yaml

METHODS = ("bev_search", "scan_context", "std", "ring_pp")  # these work as they are
LEARNED = "logg3d"  # and this one needs weights
SPARSE_FRAMES = 20
# The HeLiPR benchmark's protocol, in metres: between places, between queries, and to a right place.
PLACE_SPACING = 5.0
QUERY_SPACING = 10.0
RIGHT_WITHIN = 7.5
GRID_CELL = 0.1  # m, of an exported occupancy grid
GRID_HEIGHTS = (0.25, 1.8)  # m above the ground, between which things are obstacles in it
VIEW_PORT = 8080


@dataclass(frozen=True)
class Needs:
    """What a method asks of the clouds that it is given."""

    frames: int = 1  # merged into one cloud, even of a dense LiDAR
    # If set, frames are thinned to this voxel size, and a cloud's fourth value counts their points.
    counted_voxel: float = 0.0
    levelled: bool = False  # even when it runs unverified
    any_extent: bool = False  # whether a cloud may span more of the path than the map's places do


class MethodSettings:
    @property
    def needs(self) -> Needs:
        return Needs()


@dataclass(frozen=True)
class ScanContextSettings(MethodSettings):
    rings: int = setting(20, "radial bins", 1, 200)
    sectors: int = setting(60, "azimuth bins", 4, 720)
    radius: float = setting(80.0, "range that the descriptor covers, m", 1, 1000)
    height_offset: float = setting(2.0, "added to every height, m", -100, 100)
    lateral_shift: float = setting(0.0, "also describe places this far to each side, m (2 in SC++)", 0, 20)
    neighbours: int = setting(10, "nearest ring keys to compare in full", 1)
    exhaustive: bool = setting(False, "compare with every place at every yaw")
    min_shared_sectors: int = setting(1, "sectors that both descriptors must have seen", 1)
    max_distance: float = setting(0.13, "accept below this distance when verification is off", 0, 2)


@dataclass(frozen=True)
class StdSettings(MethodSettings):
    preset: str = setting(
        "auto", "parameters to use; auto follows the map's LiDAR", choices=("auto", "spinning", "livox")
    )
    frame_voxel: float = setting(0.25, "downsample each frame to this before counting points, m", 0.01, 5)
    plane_icp: bool = setting(True, "refine the pose on the planes")

    @property
    def needs(self) -> Needs:
        return Needs(SPARSE_FRAMES, self.frame_voxel)


@dataclass(frozen=True)
class RingSettings(MethodSettings):
    min_z: float = setting(-1.0, "drop points below this height, m", -100, 100)
    max_z: float = setting(10.0, "drop points above this height, m", -100, 100)
    shortlist: int = setting(48, "places to score exactly; 0 scores them all")
    max_distance: float = setting(0.48, "accept below this distance when verification is off", 0, 1)


@dataclass(frozen=True)
class Logg3dSettings(MethodSettings):
    device: str = setting("auto", "where to run; auto takes a GPU if any", choices=("auto", "cpu", "cuda"))
    max_distance: float = setting(0.1, "accept below this cosine distance when verification is off", 0, 2)


@dataclass(frozen=True)
class BevSearchSettings(MethodSettings):
    points: int = setting(240, "structure cells of the query in the exhaustive pass", 16, 2000)
    peaks: int = setting(96, "poses from that pass to refine", 1, 10000)
    min_margin: float = setting(0.2, "accept above this lead over other poses when verification is off", 0, 1)

    @property
    def needs(self) -> Needs:
        return Needs(levelled=True, any_extent=True)


@dataclass(frozen=True)
class VerificationSettings:
    candidates: int = setting(
        5, "the method's candidates to consider; twice as many rivals are sought", 1, 100
    )
    min_overlap: float = setting(0.25, "share of the query's structure that must lie on the map's", 0, 1)
    min_constraint: float = setting(0.07, "score that a slide or turn of the pose must lose", 0, 1)
    min_margin: float = setting(0.15, "lead in score over every other pose, and over being off the map", 0, 1)


@dataclass(frozen=True)
class BodySettings:
    """A box around the robot in the LiDAR's frame, whose points are dropped. All zeros mean none."""

    min_x: float = setting(0.0, "drop points in this box around the robot, in the LiDAR's frame, m", -50, 50)
    max_x: float = setting(0.0, "the same box, m", -50, 50)
    min_y: float = setting(0.0, "the same box, m", -50, 50)
    max_y: float = setting(0.0, "the same box, m", -50, 50)
    min_z: float = setting(0.0, "the same box, m", -50, 50)
    max_z: float = setting(0.0, "the same box, m", -50, 50)

    @property
    def spans(self) -> dict[str, tuple[float, float]]:
        """The box along each axis, or nothing if there is no box."""
        spans = {axis: (getattr(self, f"min_{axis}"), getattr(self, f"max_{axis}")) for axis in "xyz"}
        return spans if any(map(any, spans.values())) else {}


@dataclass(frozen=True)
class Settings(Group):
    """Settings of the whole pipeline. Invalid values are refused on construction."""

    method: str = setting(METHODS[0], "place recognition method", choices=(*METHODS, LEARNED))
    weights: str = setting("", "trained weights for logg3d; a map that is built with them carries them")
    aggregate: int = setting(
        0, "frames per cloud; 0 means 20 for sparse LiDARs or for std, and 1 otherwise", 0, 1000
    )
    anchor: str = setting("newest", "frame that a window is moved into", choices=("newest", "first"))
    deskew: bool = setting(True, "undo motion during a sweep, where points carry times")
    max_range: float = setting(100.0, "crop clouds to this range, m", 1, 1000)
    voxel: float = setting(0.2, "downsample clouds to this voxel size, m", 0.01, 5)
    upkeep: bool = setting(True, "leave out of a map what moved, and what a further drive finds gone")
    level: str = setting(
        "auto",
        "find the ground and turn clouds upright; auto does, unless a published method runs unverified",
        choices=("auto", "always", "never"),
    )
    verify: bool = setting(True, "register candidates and accept only a certain answer")
    verification: VerificationSettings = VerificationSettings()
    bev_search: BevSearchSettings = BevSearchSettings()
    scan_context: ScanContextSettings = ScanContextSettings()
    std: StdSettings = StdSettings()
    ring_pp: RingSettings = RingSettings()
    logg3d: Logg3dSettings = Logg3dSettings()
    min_range: float = setting(0.0, "drop points nearer than this to their LiDAR, m", 0, 100)
    body: BodySettings = BodySettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights and self.method != LEARNED:
            raise HetprError(f"{self.method} takes no weights; leave them out, or choose method {LEARNED}")
        if self.ring_pp.min_z >= self.ring_pp.max_z:
            raise HetprError("ring_pp.min_z must be below ring_pp.max_z")
        if self.min_range >= self.max_range:
            raise HetprError("min_range must be below max_range")
        for axis, (low, high) in self.body.spans.items():
            if low >= high:
                raise HetprError(f"body.min_{axis} must be below body.max_{axis}; give all six sides")

    @property
    def needs(self) -> Needs:
        chosen: MethodSettings = getattr(self, self.method)
        return chosen.needs

    @property
    def levelled(self) -> bool:
        return self.level == "always" or (self.level == "auto" and (self.verify or self.needs.levelled))

    @property
    def counted(self) -> bool:
        """Whether a cloud's fourth value counts its frames' points in each voxel, in place of intensity."""
        return self.needs.counted_voxel > 0

    def frames(self, sparse: bool = False) -> int:
        """Return how many frames make one cloud."""
        return self.aggregate or (SPARSE_FRAMES if sparse else self.needs.frames)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the values of a settings file by dotted name. A ROS parameter file serves as well."""
    content = load_yaml(path)
    values = {name.rpartition("ros__parameters.")[2]: value for name, value in flatten(content)}
    nodes_own = {"use_sim_time", *(field.name for field in fields(Options))}
    return {name: value for name, value in values.items() if name not in nodes_own or name in content}
