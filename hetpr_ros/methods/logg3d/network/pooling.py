"""From a cloud's local features to its descriptor: second-order pooling and power normalisation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def pool(features: Tensor, clouds: Sequence[slice], pooling: str = "max") -> Tensor:
    """Return a unit vector for each cloud's rows."""
    pooled = _greatest_products if pooling == "max" else _mean_products
    products = torch.stack([pooled(features[rows]) for rows in clouds])
    roots = _SignedRoot.apply(products.cpu().double())  # matrices this small are quicker on a CPU
    return functional.normalize(roots.flatten(1)).to(features)


def _mean_products(features: Tensor) -> Tensor:
    return features.T @ features / len(features)


def _greatest_products(features: Tensor) -> Tensor:
    """Find the point that wins each product first, so that only the winners are kept for the gradient."""
    size, channels = features.shape[1], features.detach().T.contiguous()
    if features.is_cpu:
        winners = torch.zeros(size, size, dtype=torch.long)
        for a in range(size):
            winners[a, a:] = winners[a:, a] = (channels[a] * channels[a:]).max(dim=1).indices
    else:
        winners = (channels[:, None] * channels).argmax(dim=2)
    factors = features.gather(0, winners)
    return factors * factors.T


class _SignedRoot(torch.autograd.Function):
    """U sqrt(S) V' of symmetric matrices. Unlike an SVD's, its gradient is finite where eigenvalues tie."""

    @staticmethod
    def forward(context: Any, matrices: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(matrices.nan_to_num(0, 0, 0))  # which raises on NaN
        context.save_for_backward(values, vectors)
        root: Tensor = vectors * (values.sign() * values.abs().sqrt())[..., None, :] @ vectors.mT
        return root.where(matrices.isfinite(), torch.nan)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Tensor:
        values, vectors = context.saved_tensors
        roots = values.abs().clamp_min(1e-12).sqrt()
        a, b = roots[..., :, None], roots[..., None, :]
        same_sign = values[..., :, None] * values[..., None, :] > 0
        quotients = torch.where(same_sign, 1 / (a + b), (a + b) / (a * a + b * b))
        by_matrices: Tensor = vectors @ (quotients * (vectors.mT @ slope @ vectors)) @ vectors.mT
        return by_matrices
