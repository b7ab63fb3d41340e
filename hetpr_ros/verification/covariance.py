"""How uncertain a registered pose is."""

import numpy as np

from ..support.kernels import Array

# Registration takes its points for independent, and the map for exact. These widen its covariance for both.
CORRELATION = 4.0
MAP_ERROR = np.repeat([0.01, np.radians(0.03)], 3)  # m and radians
UNCONSTRAINED = 30.0  # m; the deviation along a direction that no surface fixes


def covariance_of(axes: Array, information: Array, T_map_local: Array) -> Array:
    """Turn a fit's constraints into the covariance of position and then rotation, about the map's axes."""
    axes = np.kron(np.eye(2), T_map_local[:3, :3]) @ axes
    return axes / (information / CORRELATION + UNCONSTRAINED**-2) @ axes.T + np.diag(MAP_ERROR**2)
