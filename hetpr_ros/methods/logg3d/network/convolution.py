"""Sparse convolution, forward and backward, and the layer that is built on it."""

import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....support.kernels import Array
from .grids import AROUND, Pairs
from .microkernels import convolve_blocks
from .rows import LANES, padded, round_columns, round_rows

X86 = platform.machine() in ("x86_64", "AMD64")


def convolve(features: Tensor, kernel: Tensor, pairs: Pairs) -> Tensor:
    """Return the output at each target. `kernel` is offsets x inputs x outputs."""
    out: Tensor = _Convolution.apply(features, kernel, pairs)
    return out


class Kernel:
    """A kernel in the form that its device multiplies by. With `rounded`, an x86 CPU works in 16 bits."""

    def __init__(self, matrices: Tensor, rounded: bool = False) -> None:
        self._matrices = matrices.detach().contiguous()
        self._compiled = matrices.is_cpu and matrices.dtype == torch.float32 and matrices.shape[2] > LANES
        self._rounded = rounded and X86 and matrices.shape[1] > LANES

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        """The matrices as the microkernels take them, and the scale of each column."""
        matrices = self._matrices.numpy()
        return round_columns(matrices) if self._rounded else (padded(matrices), np.ones_like(matrices[0, 0]))

    def apply(
        self,
        features: Tensor,
        pairs: Pairs,
        shift: Tensor | None = None,
        shortcut: Tensor | None = None,
        rectify: bool = False,
    ) -> Tensor:
        """Return the convolution plus `shift` and `shortcut`, with no gradient."""
        offsets, inputs, outputs = self._matrices.shape
        assert features.shape == (pairs.inputs, inputs) and len(pairs.starts) == offsets
        shift = features.new_zeros(outputs) if shift is None else shift
        if not self._compiled:
            out = shift.repeat(pairs.outputs, 1) if shortcut is None else shortcut + shift
            for k, sources, targets in _by_offset(pairs, out.device):
                out.index_add_(0, targets, features.index_select(0, sources) @ self._matrices[k])
            return out.relu_() if rectify else out
        out, threads = features.new_empty(pairs.outputs, outputs), torch.get_num_threads()
        given = (
            features,
            shift,
            torch.zeros_like(shift)[None] if shortcut is None else shortcut.view(out.shape),
        )
        rows, *added = (tensor.detach().contiguous().numpy() for tensor in given)
        values, scales = self._columns
        work = partial(
            convolve_blocks,
            (round_rows(rows) if self._rounded else rows, values),
            (pairs.sources, pairs.targets, pairs.starts, pairs.target_edges),
            (scales, *added, np.float32(0 if rectify else -np.inf)),
            out.numpy(),
        )
        shares = np.array_split(np.arange(len(pairs.target_edges) - 1), threads)
        list((_pool(threads).map if threads > 1 else map)(work, shares))
        return out


class Layer(nn.Module):
    """A convolution with batch norm, to which a shortcut may be added before it is rectified."""

    def __init__(self, offsets: int, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        bound = (offsets * inputs) ** -0.5
        self.kernel = nn.Parameter(torch.empty(offsets, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.norm = nn.BatchNorm1d(outputs)
        self._folded: tuple[Kernel, Tensor] | None = None

    def train(self, mode: bool = True) -> "Layer":
        """Call this, or `eval`, after any change to the weights or their device."""
        self._folded = None
        return super().train(mode)

    def forward(
        self, features: Tensor, pairs: Pairs, shortcut: Tensor | None = None, rectify: bool = True
    ) -> Tensor:
        if self.training or torch.is_grad_enabled():
            out = convolve(features, self.kernel, pairs)
            out = self.norm(out if self.bias is None else out + self.bias)
            out = out if shortcut is None else out.add_(shortcut)
            return out.relu_() if rectify else out
        if self._folded is None:
            matrices, shift = self.fold()
            self._folded = Kernel(matrices, rounded=True), shift
        kernel, shift = self._folded
        return kernel.apply(features, pairs, shift, shortcut, rectify)

    def fold(self) -> tuple[Tensor, Tensor]:
        """Return the kernel and the shift that do the work of the norm as well."""
        norm: Any = self.norm
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        mean = norm.running_mean if self.bias is None else norm.running_mean - self.bias
        return self.kernel * scale, norm.bias - mean * scale


class _Convolution(torch.autograd.Function):
    """Keeps only its input for the backward pass, and not the many times larger gathered rows."""

    @staticmethod
    def forward(context: Any, features: Tensor, kernel: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(features, kernel)
        context.pairs = pairs
        return Kernel(kernel).apply(features, pairs)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (features, kernel), pairs = context.saved_tensors, context.pairs
        slope, by_features, by_kernel = slope.contiguous(), None, torch.zeros_like(kernel)
        if context.needs_input_grad[0]:
            # Neighbourhood is mutual: the same pairs serve, each under the opposite offset.
            back, way = (kernel.flip(0), pairs) if len(kernel) == len(AROUND) else (kernel, pairs.reversed())
            by_features = Kernel(back.mT).apply(slope, way)
        for k, sources, targets in _by_offset(pairs, features.device):
            torch.mm(features.index_select(0, sources).T, slope.index_select(0, targets), out=by_kernel[k])
        return by_features, by_kernel, None


def _by_offset(pairs: Pairs, device: torch.device) -> Iterator[tuple[int, Tensor, Tensor]]:
    sources, targets = (torch.as_tensor(rows, device=device) for rows in (pairs.sources, pairs.targets))
    for k, (first, end) in enumerate(pairs.starts[:, [0, -1]].tolist()):
        if end > first:
            yield k, sources[first:end], targets[first:end]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
