"""LoGG3D-Net's backbone on one core, beside the same backbone on spconv's CPU build if that is installed.

If PyTorch finds a GPU, the descriptor is timed there too, and compared with the CPU's.
"""

import copy
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from hetpr_ros.geometry.voxels import downsample
from hetpr_ros.methods.logg3d.network import convolution
from hetpr_ros.methods.logg3d.network.backbone import Backbone
from hetpr_ros.methods.logg3d.network.convolution import Layer
from hetpr_ros.methods.logg3d.network.grids import Batch
from hetpr_ros.methods.logg3d.network.model import Network
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import town
from hetpr_ros.support.kernels import Array

from .common import SEED, Rows, median_ms, one_core, shared_recordings

POINTS, SCANS, ROUNDS, VOXEL = 25_000, 5, 3, 0.1

try:
    import spconv.pytorch as spconv
except ImportError:
    spconv = None


def run(options: Namespace) -> Rows:
    yield "Job", "Ours, ms", "spconv, ms", "Ratio", "Largest relative difference"
    kind, scans = _scans()
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    network, job = Network().eval(), f"{kind} scans of {POINTS} points"

    with one_core(), torch.no_grad():
        unrounded = copy.deepcopy(network)
        with patch.object(convolution, "X86", False):
            unrounded.describe(scans[0])  # the first pass settles the form of its kernels
        network.describe(scans[0])
        yield f"descriptor, {job}", median_ms(network.describe, scans), "", "", ""
        if torch.cuda.is_available():
            milliseconds, difference = _on_gpu(network, scans)
            yield f"the same on {torch.cuda.get_device_name()}, wall time", milliseconds, "", "", difference
        else:
            print("skipping the GPU: PyTorch finds none", file=sys.stderr)
        if spconv is None:
            print("skipping the peer: spconv is not installed", file=sys.stderr)
        peer = spconv and _on_spconv(unrounded.backbone)
        for name, own in ((f"backbone, {job}", network), ("the same, all in float32", unrounded)):
            yield name, *_beside(own.backbone, peer, scans)


def _on_gpu(network: Network, scans: list[Array]) -> tuple[float, float]:
    """Return the median time from an array to its descriptor's, and the largest difference from the CPU."""
    moved, times, difference = copy.deepcopy(network).cuda().eval(), [], 0.0
    for points in scans:
        wanted = network.describe(points)
        difference = max(difference, np.abs(moved.describe(points) - wanted).max() / np.abs(wanted).max())
        for _ in range(ROUNDS):
            start = time.perf_counter()
            moved.describe(points)
            times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times)), float(difference)


def _beside(backbone: Backbone, peer: Backbone | None, scans: list[Array]) -> tuple[Any, ...]:
    def ours(points: Array) -> torch.Tensor:
        return backbone(Batch([points], VOXEL))

    if peer is None:
        return median_ms(ours, scans), "", "", ""
    times, difference = [], 0.0
    for points in scans:
        theirs, wanted = _peer_run(peer, points), ours(points)
        difference = max(difference, float((theirs() - wanted).abs().max() / wanted.abs().max()))
        for _ in range(ROUNDS):
            times.append((median_ms(ours, [points]), median_ms(lambda work: work(), [theirs])))
    own, other = np.transpose(times)
    return np.median(own), np.median(other), np.median(other / own), difference


def _scans() -> tuple[str, list[Array]]:
    """Return scans as the pipeline gives them, cut to their nearest points."""
    if recordings := shared_recordings():
        kind, scans = "real", recordings.recording("kitti00_dense").clouds
    else:
        kind, scans = "simulated", [scan.points() for scan in Drive(town(100, SEED), "ouster", speed=50)]
    clouds = [cloud for scan in scans if len(cloud := downsample(scan, 0.2, 100)) >= POINTS]
    spread = clouds[:: max(len(clouds) // SCANS, 1)][:SCANS]
    return kind, [cloud[np.argsort(np.linalg.norm(cloud[:, :3], axis=1))[:POINTS]] for cloud in spread]


class _PeerGrid:
    """Stands in for `Grid`. In place of pairs it hands a layer the job, for spconv to find its own."""

    def __init__(self, tensor: Any, halvings: int = 0) -> None:
        self.tensor, self.halvings = tensor, halvings
        self.own, self.around, self.down, self.up = ((job, self) for job in ("own", "around", "down", "up"))


class _PeerLayer(torch.nn.Module):
    """A layer on spconv, with its norm folded in as ours is."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.kernel, self.shift = layer.fold()
        self.convolution: Any = None

    def forward(self, features: Any, pairs: Any, shortcut: Any = None, rectify: bool = True) -> Any:
        job, grid = pairs
        if job == "own":
            out = torch.addmm(self.shift, features, self.kernel[0])
        else:
            self.convolution = self.convolution or self._convolution(job, grid.halvings)
            source = grid.coarser if job == "up" else grid
            result = self.convolution(source.tensor.replace_feature(features))
            if job == "down":
                grid.coarser = _PeerGrid(result, grid.halvings + 1)
            elif job == "around":
                grid.tensor.indice_dict = result.indice_dict  # so that the level's pairs are found once
            out = result.features.add_(self.shift)
        out = out if shortcut is None else out.add_(shortcut)
        return out.relu_() if rectify else out

    def _convolution(self, job: str, halvings: int) -> Any:
        kind, side, axes = {
            "around": (spconv.SubMConv3d, 3, (2, 1, 0)),
            "down": (partial(spconv.SparseConv3d, stride=2), 2, (0, 1, 2)),
            "up": (spconv.SparseInverseConv3d, 2, (0, 1, 2)),
        }[job]
        made = kind(*self.kernel.shape[1:], side, bias=False, indice_key=f"{side} at {halvings}")
        made.weight.copy_(self.kernel.unflatten(0, (side,) * 3).permute(4, *axes, 3))
        return made.eval()


def _on_spconv(backbone: Backbone) -> Backbone:
    peer = copy.deepcopy(backbone)
    for parent in list(peer.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Layer):
                setattr(parent, name, _PeerLayer(child))
    return peer


def _peer_run(peer: Backbone, points: Array) -> Callable[[], torch.Tensor]:
    """Return the peer's pass over a scan. It is given our sorted voxels and interpolation tables free."""
    batch, tables = Batch([points], VOXEL), {}
    indices = torch.tensor(np.pad(batch.indices, [(0, 0), (1, 0)]), dtype=torch.int32)
    shape = ((batch.indices.max(axis=0) // 16 + 1) * 16).tolist()

    def work() -> torch.Tensor:
        finest = _PeerGrid(spconv.SparseConvTensor(torch.tensor(batch.points), indices, shape, 1))

        def corners(halvings: int) -> tuple[Array, Array, Array]:
            if halvings not in tables:
                tables[halvings] = _renumbered(batch, halvings, finest)
            return tables[halvings]

        return peer(SimpleNamespace(points=batch.points, grid=finest, corners=corners))

    return work


def _renumbered(batch: Batch, halvings: int, grid: Any) -> tuple[Array, Array, Array]:
    """Return our interpolation tables in spconv's order of voxels."""
    for _ in range(halvings):
        grid = grid.coarser
    theirs = {tuple(cell): row for row, cell in enumerate(grid.tensor.indices[:, 1:].tolist())}
    rows, corners, shares = batch.corners(halvings)
    numbers = np.empty(len(theirs), np.int64)
    numbers[rows] = [theirs[tuple(cell)] for cell in (batch.indices >> halvings).tolist()]
    return numbers[rows], numbers[corners], shares
