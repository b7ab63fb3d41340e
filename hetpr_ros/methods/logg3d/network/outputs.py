"""What becomes of the local features, beyond the published network. Weights carry these settings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....support.declarations import Group, setting
from ....support.kernels import Array


@dataclass(frozen=True)
class OutputSettings(Group):
    pooling: str = setting("max", "of the features' products over the points", choices=("max", "mean"))
    headings: int = setting(1, "describe each place of a map turned this many ways", 1, 72)


class Whitening(NamedTuple):
    """A linear map that shrinks the directions in which descriptors of one place differ."""

    centre: Array
    matrix: Array
    scale: Array  # of cosine distances, so that one threshold suits any weights

    def apply(self, vectors: Array) -> Array:
        whitened = (vectors - self.centre) @ self.matrix
        return whitened / np.maximum(np.linalg.norm(whitened, axis=-1, keepdims=True), 1e-12)
