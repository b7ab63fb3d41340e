"""The eigenvalues and the normal of a 3 x 3 covariance, given as xx, yy, zz, xy, xz and yz."""

import numpy as np

from ..support.kernels import kernel

Triple = tuple[float, float, float]


@kernel
def eigenvalues(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> Triple:
    """Return them in falling order, from the trigonometric solution of the cubic."""
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(min(max(determinant / max(2 * spread**3, 1e-300), -1.0), 1.0)) / 3
    first = mean + 2 * spread * np.cos(angle)
    third = max(mean + 2 * spread * np.cos(angle + 2 * np.pi / 3), 0.0)
    return first, max(3 * mean - first - third, third), third


@kernel
def normal(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float, smallest: float) -> Triple:
    """Return the unit eigenvector of the smallest eigenvalue, or zeros if it has none of its own."""
    a, b, c = xx - smallest, yy - smallest, zz - smallest
    best, found = 1e-300, (0.0, 0.0, 0.0)
    # It is perpendicular to every row of the shifted covariance: take the longest cross product.
    for x, y, z in (
        (xy * yz - xz * b, xz * xy - a * yz, a * b - xy * xy),
        (xy * c - xz * yz, xz * xz - a * c, a * yz - xy * xz),
        (b * c - yz * yz, yz * xz - xy * c, xy * yz - b * xz),
    ):
        length = np.sqrt(x * x + y * y + z * z)
        if length > best:
            best, found = length, (x / length, y / length, z / length)
    return found
