"""Sparse convolution, forward and backward, and the layer that is built on it."""

import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....support.kernels import Array
from .grids import AROUND, Pairs
from .microkernels import convolve_blocks
from .rows import LANES, padded, round_columns, round_rows

X86 = platform.machine() in ("x86_64", "AMD64")
MOST_GATHERED = 1 << 26  # values at a time, which bounds the memory that a GPU needs for them


def upload(array: Array, device: torch.device) -> Tensor:
    """Return an array on a device, without waiting for the work that is queued there."""
    tensor = torch.as_tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def convolve(features: Tensor, kernel: Tensor, pairs: Pairs) -> Tensor:
    """Return the output at each target. `kernel` is offsets x inputs x outputs."""
    out: Tensor = _Convolution.apply(features, kernel, pairs)
    return out


class Kernel:
    """A kernel in the form that its device multiplies by. With `rounded`, an x86 CPU works in 16 bits."""

    def __init__(self, matrices: Tensor, rounded: bool = False) -> None:
        self._matrices = matrices.detach().contiguous()
        self._compiled = _suits_microkernels(matrices)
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
            for span, gathered in _gathered(features, pairs):
                out[span].addmm_(gathered, self._matrices.flatten(0, 1))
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
        slope, by_features, by_kernel = slope.contiguous(), None, kernel.new_zeros(kernel.shape)
        if context.needs_input_grad[0]:
            # Neighbourhood is mutual: the same pairs serve, each under the opposite offset.
            back, way = (kernel.flip(0), pairs) if len(kernel) == len(AROUND) else (kernel, pairs.reversed())
            by_features = Kernel(back.mT).apply(slope, way)
        if _suits_microkernels(kernel):
            sources, targets = torch.as_tensor(pairs.sources), torch.as_tensor(pairs.targets)
            for k, (first, end) in enumerate(pairs.starts[:, [0, -1]].tolist()):
                read = features.index_select(0, sources[first:end])
                torch.mm(read.T, slope.index_select(0, targets[first:end]), out=by_kernel[k])
        else:
            for span, gathered in _gathered(features, pairs):
                by_kernel.view(-1, kernel.shape[2]).addmm_(gathered.T, slope[span])
        return by_features, by_kernel, None


def _suits_microkernels(matrices: Tensor) -> bool:
    return matrices.is_cpu and matrices.dtype == torch.float32 and matrices.shape[2] > LANES


def _gathered(features: Tensor, pairs: Pairs) -> Iterator[tuple[slice, Tensor]]:
    """Yield spans of outputs, each with the rows that it reads at all offsets side by side, or zeros.

    A GPU does one large product, zeros and all, sooner than it starts a small one for each offset.
    """
    table, rows = _table(pairs, features.device), functional.pad(features, (0, 0, 0, 1))
    width = table.shape[1] * features.shape[1]
    step = max(MOST_GATHERED // width, 1)
    for first in range(0, len(table), step):
        span = slice(first, first + step)
        yield span, rows.index_select(0, table[span].flatten()).view(-1, width)


def _table(pairs: Pairs, device: torch.device) -> Tensor:
    """Return the row that each output reads at each offset, or the one after the last."""
    if device not in pairs.tables:
        offsets, counts = len(pairs.starts), pairs.starts[:, -1] - pairs.starts[:, 0]
        columns = torch.repeat_interleave(upload(counts, device), output_size=len(pairs.targets))
        cells = upload(pairs.targets, device) * offsets + columns
        table = torch.full((pairs.outputs * offsets,), pairs.inputs, device=device)
        pairs.tables[device] = table.scatter_(0, cells, upload(pairs.sources, device)).view(-1, offsets)
    found: Tensor = pairs.tables[device]
    return found


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
