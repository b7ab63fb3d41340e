"""The losses on descriptors, and the local consistency loss on the features of matching points."""

from typing import NamedTuple

import numpy as np
import small_gicp
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from ..geometry.transforms import transform
from ..support.kernels import Array
from .recipe import LossSettings

ICP_DISTANCE = 0.2
ICP_ITERATIONS = 200
MOST_PAIRS = 5192
MOST_CANDIDATES = 2048
POSITIVE_MARGIN = 0.1
NEGATIVE_MARGIN = 2.0


class Matches(NamedTuple):
    """Rows of the anchor's points and of the first positive's."""

    pairs: Array  # all that correspond, as two columns
    chosen: Array  # those that the loss is taken over
    candidates: tuple[Array, Array]  # of each cloud, among which the hardest negatives are sought


def quadruplet_loss(descriptors: Tensor, positives: int, settings: LossSettings) -> Tensor:
    """The rows are the anchor, the positives, the negatives and the other negative."""
    negatives = descriptors[1 + positives : -1]
    furthest = _squared(descriptors[1 : 1 + positives], descriptors[0]).max()
    from_anchor = (settings.margin + furthest - _squared(negatives, descriptors[0])).relu()
    from_other = (settings.other_margin + furthest - _squared(negatives, descriptors[-1])).relu()
    return from_anchor.max() + from_other.max() if settings.lazy else from_anchor.sum() + from_other.sum()


def contrastive_loss(descriptors: Tensor, apart: Array, temperature: float) -> Tensor:
    """The rows come in pairs. Each must pick its partner from among those that are marked `apart` from it."""
    partners = np.arange(len(descriptors)) ^ 1
    compared = torch.as_tensor(apart | np.eye(len(partners), dtype=bool)[partners], device=descriptors.device)
    odds = (descriptors @ descriptors.T / temperature).where(compared, -torch.inf)
    return functional.cross_entropy(odds, torch.as_tensor(partners, device=descriptors.device))


def match_points(
    first: Array, second: Array, T_second_first: Array, metres: float, rng: np.random.Generator
) -> Matches:
    """Refine the true pose by ICP, and pair all points that are then within `metres`."""
    source, target = (cloud[:, :3].astype(np.float64) for cloud in (transform(T_second_first, first), second))
    refined = small_gicp.align(
        small_gicp.PointCloud(target),
        small_gicp.PointCloud(source),
        registration_type="ICP",
        max_correspondence_distance=max(ICP_DISTANCE, metres),
        max_iterations=ICP_ITERATIONS,
    ).T_target_source
    moved = transform(refined, source) if np.isfinite(refined).all() else source
    found = KDTree(moved).sparse_distance_matrix(KDTree(target), metres, output_type="ndarray")
    pairs = np.column_stack([found["i"], found["j"]])
    own, other = (rng.permutation(len(cloud))[:MOST_CANDIDATES] for cloud in (first, second))
    return Matches(pairs, rng.permutation(pairs)[:MOST_PAIRS], (own, other))


def local_loss(first: Tensor, second: Tensor, matches: Matches) -> Tensor:
    """Pull the features of matching points together, and push each from the nearest that is no match."""
    if not len(matches.chosen):
        return first.new_zeros(())
    features, steps = (first, second), np.array([len(second), 1])
    ends = [_rows(features[side], matches.chosen[:, side]) for side in (0, 1)]
    loss = (_squared(*ends) - POSITIVE_MARGIN).relu().mean()
    for side, across in ((0, 1), (1, 0)):
        candidates = _rows(features[across], matches.candidates[across])
        nearest = torch.cdist(ends[side].detach(), candidates.detach()).argmin(dim=1)
        hardest = matches.chosen.copy()
        hardest[:, across] = matches.candidates[across][nearest.cpu().numpy()]
        apart = np.flatnonzero(~np.isin(hardest @ steps, matches.pairs @ steps))
        gaps = _rows((ends[side] - candidates.index_select(0, nearest)).norm(dim=1), apart)
        loss = loss + (NEGATIVE_MARGIN - gaps).relu().square().sum() / (2 * max(len(apart), 1))
    return loss


def _squared(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(dim=-1)


def _rows(table: Tensor, rows: Array) -> Tensor:
    return table.index_select(0, torch.as_tensor(rows, device=table.device))
