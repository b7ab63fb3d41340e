"""Fitting the whitening of descriptors, once the network is trained (after Radenović et al., 2018)."""

import numpy as np
from scipy.spatial.distance import cdist

from ..methods.logg3d.network.model import Network
from ..methods.logg3d.network.outputs import Whitening
from ..settings import Logg3dSettings
from ..support.kernels import Array
from ..support.progress import progress
from .clouds import Clouds, augment
from .recipe import Recipe
from .tuples import Miner

MOST_ANCHORS = 1000
DAMPING = 0.01  # of the mean variance, added to each, so that no direction is stretched without bound
FALSE_SHARE = 0.01  # of clouds whose likest wrong place is within the default `logg3d.max_distance`


def learn_whitening(network: Network, clouds: Clouds, miner: Miner, recipe: Recipe) -> Whitening:
    """Describe some anchors and their positives, as they are and augmented, and fit to those."""
    rng, tuples = np.random.default_rng(recipe.seed), recipe.tuples
    drawn = [miner.draw(anchor, rng) for anchor in rng.permutation(miner.anchors)[:MOST_ANCHORS]]
    chosen = np.unique([[mined.anchor, mined.positives[0]] for mined in drawn])
    plain, moved = [], []
    for number in progress(chosen, "whitening"):
        points = clouds.read(number)
        plain.append(network.describe(points))
        moved.append(network.describe(augment(points, recipe.augment, rng)[0]))
    metres = cdist(clouds.positions[chosen], clouds.positions[chosen])
    metres[clouds.groups[chosen, None] != clouds.groups[chosen]] = np.inf
    same, other = metres <= tuples.positive_within, metres > tuples.negative_beyond
    return fit_whitening(np.array(plain), np.array(moved), same, other)


def fit_whitening(places: Array, queries: Array, same: Array, other: Array) -> Whitening:
    """`same` and `other` mark, for each query, the places that it should and should not match."""
    rows, columns = np.nonzero(same)
    differences = queries[rows].astype(np.float64) - places[columns]
    variances, axes = np.linalg.eigh(differences.T @ differences / len(differences))
    matrix = axes / np.sqrt(variances.clip(0) + DAMPING * variances.mean() + 1e-12)
    whitening = Whitening(places.mean(axis=0), matrix.astype(np.float32), np.ones((), np.float32))
    likest = np.where(other, whitening.apply(queries) @ whitening.apply(places).T, 0).max(axis=1)
    scale = Logg3dSettings.max_distance / max(np.quantile(1 - likest, FALSE_SHARE), 1e-3)
    return whitening._replace(scale=np.array(scale, np.float32))
