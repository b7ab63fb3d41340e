"""The occupied voxels of a batch of clouds at each stride, and which of them a convolution connects.

Voxels are sorted along a Z-order curve. Siblings then lie together, near voxels are near in memory, and
a voxel's neighbours are found among the children of its parent's neighbours, with no hashing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ....support.kernels import Array, kernel

BITS = 16  # of a voxel's index along each axis
BLOCK = 768  # voxels whose features stay in a CPU's cache while all offsets are applied
CENTRE = 13
# The order of a kernel's offsets: x runs fastest in 3 x 3 x 3, and z in 2 x 2 x 2.
AROUND = np.indices((3, 3, 3)).reshape(3, -1).T[:, ::-1] - 1
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
_STEPS = CORNERS[:, None] + AROUND  # from a parent's corner to each neighbour of each child
_UNCLE = ((_STEPS >> 1) + 1) @ [1, 3, 9]
_COUSIN = (_STEPS & 1) @ [4, 2, 1]


@dataclass(frozen=True)
class Pairs:
    """Row `sources[i]` of the input adds to row `targets[i]` of the output.

    The pairs of offset k and block b are `starts[k, b]` to `starts[k, b + 1]`. They write the rows from
    `target_edges[b]` to `target_edges[b + 1]`.
    """

    sources: Array
    targets: Array
    starts: Array
    source_edges: Array
    target_edges: Array
    tables: dict[Any, Any] = field(default_factory=dict)  # the same pairs as each device takes them

    @property
    def inputs(self) -> int:
        return int(self.source_edges[-1])

    @property
    def outputs(self) -> int:
        return int(self.target_edges[-1])

    @classmethod
    def of(cls, table: Array, inputs: int) -> "Pairs":
        """Convert a table of the input row, or -1, that each output reads at each offset."""
        firsts = np.where(table[::BLOCK] < 0, inputs, table[::BLOCK]).min(axis=1).astype(np.int64)
        edges = np.append(firsts, inputs), np.append(np.arange(0, len(table), BLOCK), len(table))
        return cls(*_list_pairs(table), *edges)

    def reversed(self) -> "Pairs":
        """Swap inputs and outputs. Each input must be read once, and in order."""
        return Pairs(self.targets, self.sources, self.starts, self.target_edges, self.source_edges)


class Grid:
    """The occupied voxels at one stride. A key is a cloud's number, then the bits of x, y and z in turn."""

    def __init__(self, keys: Array, bits: int = BITS) -> None:
        self.keys, self._bits = keys, bits

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def parents(self) -> Array:
        """Each voxel's row among the coarser ones."""
        return np.cumsum(np.diff(self.keys >> 3, prepend=-1) > 0) - 1

    @cached_property
    def coarser(self) -> "Grid":
        keys = np.empty(self.parents[-1] + 1, np.int64)
        keys[self.parents] = self.keys >> 3
        return Grid(keys, self._bits - 1)

    @cached_property
    def neighbours(self) -> Array:
        """The row, or -1, of the voxel at each of the 27 offsets."""
        if self._bits:
            return _neighbours(self.keys, self.parents, self.coarser.neighbours, self._siblings)
        alone = np.full((len(self), len(AROUND)), -1, np.int32)
        alone[:, CENTRE] = np.arange(len(self))
        return alone

    @cached_property
    def own(self) -> Pairs:
        return Pairs.of(np.arange(len(self), dtype=np.int32)[:, None], len(self))

    @cached_property
    def around(self) -> Pairs:
        return Pairs.of(self.neighbours, len(self))

    @cached_property
    def down(self) -> Pairs:
        return Pairs.of(self._siblings, len(self))

    @property
    def up(self) -> Pairs:
        """From the coarser voxels back to these."""
        return self.down.reversed()

    @cached_property
    def _siblings(self) -> Array:
        table = np.full((len(self.coarser), len(CORNERS)), -1, np.int32)
        table[self.parents, self.keys & 7] = np.arange(len(self))
        return table


class Batch:
    """Clouds as the network takes them: the first point in each voxel, in the order of the voxels."""

    def __init__(self, clouds: Sequence[Array], voxel: float) -> None:
        """No cloud may be empty, or span more than 2 ** BITS voxels."""
        cells = [np.rint(cloud[:, :3] / voxel).astype(np.int64) for cloud in clouds]
        indices = np.concatenate([own - own.min(axis=0) for own in cells])
        sizes = [len(cloud) for cloud in clouds]
        keys = np.arange(len(clouds)).repeat(sizes) << 3 * BITS | _interleave(indices)
        keys, kept = np.unique(keys, return_index=True)
        self.grid, self.indices, self.points = Grid(keys), indices[kept], np.concatenate(clouds)[kept]
        starts = np.searchsorted(keys >> 3 * BITS, np.arange(len(clouds) + 1)).tolist()
        self.clouds = [slice(*span) for span in pairwise(starts)]  # the rows of each

    def corners(self, halvings: int) -> tuple[Array, Array, Array]:
        """Return each point's voxel at a coarser stride, the 8 voxels around it, and their trilinear shares.

        A voxel stands at its lowest corner. Missing ones get no share, and the others make up for them.
        """
        grid, rows = self.grid, np.arange(len(self.grid))
        for _ in range(halvings):
            grid, rows = grid.coarser, grid.parents[rows]
        return rows, *_corners(self.indices, 1 << halvings, rows, grid.neighbours)


@kernel
def _interleave(indices: Array) -> Array:
    keys = np.zeros(len(indices), np.int64)
    for i in range(len(indices)):
        x, y, z = indices[i, 0], indices[i, 1], indices[i, 2]
        for bit in range(BITS):
            keys[i] |= ((x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1) << 3 * bit
    return keys


@kernel
def _neighbours(keys: Array, parents: Array, uncles: Array, children: Array) -> Array:
    table = np.empty((len(keys), 27), np.int32)
    for i in range(len(keys)):
        for k in range(27):
            uncle = uncles[parents[i], _UNCLE[keys[i] & 7, k]]
            table[i, k] = children[max(uncle, 0), _COUSIN[keys[i] & 7, k]] | uncle >> 31
    return table


@kernel
def _list_pairs(table: Array) -> tuple[Array, Array, Array]:
    (rows, offsets), total = table.shape, np.count_nonzero(table >= 0)
    sources, targets = np.empty(total + 1, np.int64), np.empty(total + 1, np.int64)
    starts, count = np.empty((offsets, (rows + BLOCK - 1) // BLOCK + 1), np.int64), np.uint64(0)
    for k in range(offsets):
        for block in range(starts.shape[1]):
            starts[k, block] = count
            for row in range(block * BLOCK, min((block + 1) * BLOCK, rows)):
                source = table[np.uint64(row), k]
                sources[count], targets[count] = source, row
                count += np.uint64(source >= 0)
    return sources[:total], targets[:total], starts


@kernel
def _corners(indices: Array, stride: int, rows: Array, neighbours: Array) -> tuple[Array, Array]:
    corners, shares = np.empty((len(rows), 8), np.int64), np.empty((len(rows), 8), np.float32)
    for i in range(len(rows)):
        total = 0
        for c in range(8):
            row = neighbours[rows[i], CENTRE + CORNERS[c, 0] + 3 * CORNERS[c, 1] + 9 * CORNERS[c, 2]]
            share = int(row >= 0)
            for axis in range(3):
                within = indices[i, axis] & (stride - 1)
                share *= within if CORNERS[c, axis] else stride - within
            corners[i, c], shares[i, c], total = row if row >= 0 else rows[i], share, total + share
        for c in range(8):
            shares[i, c] /= total
    return corners, shares
