"""Other implementations, timed on the clouds that we are timed on.

A peer is a command. On standard input it gets two int32, the numbers of places and of queries, and
then that many clouds: an int32 count, and float32 rows of x, y, z and intensity. It prints one JSON
object of median CPU milliseconds per query: `describe`, `search` and, for Scan Context, `exhaustive`.
STD adds `kib_per_place`, the memory that its database grew by.
"""

import json
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from hetpr_ros.errors import HetprError
from hetpr_ros.support.kernels import Array

from .common import median_ms

# The RING++ reference's CUDA kernels, compiled for a CPU, took 96 ms on a KITTI scan where Open3D took 10.5.
RING_DESCRIBE_PER_OPEN3D = 96 / 10.5


def run_peer(command: str, count: int, places: Iterable[Array], queries: Sequence[Array]) -> dict[str, float]:
    with subprocess.Popen(shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
        assert peer.stdin
        with suppress(BrokenPipeError):
            peer.stdin.write(np.int32([count, len(queries)]).tobytes())
            for cloud in chain(places, queries):
                peer.stdin.write(np.int32(len(cloud)).tobytes() + cloud.astype(np.float32).tobytes())
        output = peer.communicate()[0]
    if peer.returncode:
        raise HetprError(f"`{command}` ended with status {peer.returncode}")
    return json.loads(output.splitlines()[-1])


def open3d_ms(scans: Sequence[Array]) -> float | None:
    """Time Open3D from array to array, cropping to 100 m and taking 0.2 m voxels."""
    try:
        import open3d
    except ImportError:
        return None

    def crop_and_downsample(points: Array) -> Array:
        xyz = points[:, :3]
        kept = xyz[np.einsum("ij,ij->i", xyz, xyz) <= 100**2].astype(np.float64)
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(kept))
        return np.asarray(cloud.voxel_down_sample(0.2).points)

    return median_ms(crop_and_downsample, scans)
