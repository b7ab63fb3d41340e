"""STD's parameters for spinning and for Livox LiDARs."""

from typing import NamedTuple


class Preset(NamedTuple):
    voxel: float  # side of the voxels that planes are fitted in, m
    merge_gap: float  # between the normals of voxels that form one plane
    pixel: float  # of the projection, m
    key_points: int
    neighbours: int  # of a key point, itself included
    longest_side: float  # m
    side_tolerance: float
    strength_tolerance: float
    min_overlap: float  # of planes, for an answer to be accepted


PRESETS = {
    "spinning": Preset(2.0, 0.2, 0.5, 100, 10, 50.0, 0.01, 0.5, 0.4),
    "livox": Preset(1.0, 0.1, 0.25, 500, 15, 30.0, 0.015, 0.8, 0.2),
}
