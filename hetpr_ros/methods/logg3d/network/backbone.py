"""The sparse point-voxel U-Net, which gives each point its local features."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .convolution import Layer, upload
from .grids import AROUND, CENTRE, Batch, Grid

# channels before and after each stage
ENCODER = (20, 20, 40, 81, 163)
DECODER = (163, 163, 81, 61, 61)
INPUTS = 4
FEATURES = 16
DROPOUT = 0.3
QUIET = 0.05  # the voxel branch's first gain, beside the point branch's 1


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Layer(27, inputs, outputs), Layer(27, outputs, outputs)
        self.shortcut = Layer(1, inputs, outputs) if inputs != outputs else None

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        shortcut = self.shortcut(features, grid.own, rectify=False) if self.shortcut else features
        out: Tensor = self.second(self.first(features, grid.around), grid.around, shortcut)
        return out


class Stage(nn.Module):
    """A change of stride and two residual blocks. A decoder's stage takes in the encoder's `skipped`."""

    def __init__(self, inputs: int, outputs: int, skipped: int = 0) -> None:
        super().__init__()
        resized = outputs if skipped else inputs
        self.resize = Layer(8, inputs, resized)
        self.blocks = nn.ModuleList([Residual(resized + skipped, outputs), Residual(outputs, outputs)])

    def forward(self, features: Tensor, finer: Grid, skipped: Tensor | None = None) -> Tensor:
        if skipped is None:
            features, grid = self.resize(features, finer.down), finer.coarser
        else:
            features, grid = torch.cat([self.resize(features, finer.up), skipped], 1), finer
        for block in self.blocks:
            features = block(features, grid)
        return features


class Bridge:
    """Carries features between the points and the voxels of a coarser stride."""

    def __init__(self, batch: Batch, halvings: int, device: torch.device) -> None:
        rows, corners, shares = batch.corners(halvings)
        parts = (upload(part, device) for part in (rows, corners, shares, np.bincount(rows)[:, None]))
        self.rows, self.corners, self.shares, self.counts = parts

    def to_points(self, features: Tensor) -> Tensor:
        shares = self.shares.to(features.dtype)
        return functional.embedding_bag(self.corners, features, mode="sum", per_sample_weights=shares)

    def to_voxels(self, features: Tensor) -> Tensor:
        sums = features.new_zeros(len(self.counts), features.shape[1]).index_add_(0, self.rows, features)
        return sums / self.counts


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.ModuleList([Layer(27, INPUTS, ENCODER[0]), Layer(27, ENCODER[0], ENCODER[0])])
        self.encoder = nn.ModuleList(Stage(*widths) for widths in pairwise(ENCODER))
        self.decoder = nn.ModuleList(map(Stage, DECODER, DECODER[1:], ENCODER[-2::-1]))
        branch = pairwise((ENCODER[0], *DECODER[::2]))
        self.branch = nn.ModuleList(Layer(1, *widths, bias=True) for widths in branch)
        self.head = nn.Linear(DECODER[-1], FEATURES)

    @torch.no_grad()
    def quieten(self) -> None:
        """Draw first weights with which features vary smoothly with position, and hardly with the voxel grid.

        With the usual ones, two scans of a place begin no more alike than any two, and stay so for long.
        """
        for module in self.modules():
            if isinstance(module, Layer):
                offsets, inputs, _ = module.kernel.shape
                matrix = torch.empty_like(module.kernel[0]).uniform_(-(inputs**-0.5), inputs**-0.5)
                module.kernel.zero_()[CENTRE if offsets == len(AROUND) else slice(None)] = matrix
            elif isinstance(module, Residual):
                module.second.norm.weight.zero_()
                if module.shortcut:
                    module.shortcut.norm.weight.fill_(QUIET)

    def forward(self, batch: Batch) -> Tensor:
        """Return a row for each of the batch's points. They are the finest voxels, so need no bridge."""
        device, levels, skipped = self.head.weight.device, [batch.grid], []
        voxels = upload(batch.points, device).to(self.head.weight.dtype)
        for layer in self.stem:
            voxels = layer(voxels, batch.grid.around)
        points = voxels
        for stage in self.encoder:
            skipped.append(voxels)
            voxels = stage(voxels, levels[-1])
            levels.append(levels[-1].coarser)
        for number, stage in enumerate(self.decoder):
            levels.pop()
            if number % 2 == 0:
                bridge = Bridge(batch, len(levels), device)
                points = bridge.to_points(voxels).add_(self.branch[number // 2](points, batch.grid.own))
                voxels = functional.dropout(bridge.to_voxels(points), DROPOUT, self.training)
            voxels = stage(voxels, levels[-1], skipped.pop())
        features: Tensor = self.head(voxels + self.branch[-1](points, batch.grid.own))
        return features
