"""How uncertain a registered pose is."""

import numpy as np

from ..support.kernels import Array

# Registration takes its points for independent, and the map for exact. These widen its covariance for both.
CORRELATION = 9.0
MAP_ERROR = np.array([0.005, 0.005, 0.001, *np.radians([0.02] * 3)])  # m and radians
UNCONSTRAINED = 30.0  # m; the deviation along a direction that no surface fixes


def in_map(axes: Array, T_map_local: Array) -> Array:
    """Return changes of pose, given as columns, about the map's axes."""
    return (T_map_local[:3, :3] @ axes.reshape(2, 3, -1)).reshape(6, -1)


def covariance_of(axes: Array, information: Array, T_map_local: Array) -> Array:
    """Turn a fit's constraints into the covariance of position and then rotation, about the map's axes."""
    axes = in_map(axes, T_map_local)
    return axes / (information / CORRELATION + UNCONSTRAINED**-2) @ axes.T + np.diag(MAP_ERROR**2)
