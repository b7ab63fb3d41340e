"""The vector kernels of `bev_search`, beside plain sums."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros.methods.bev_search.fields import COARSE_STEP
from hetpr_ros.methods.bev_search.lanes import LEVELS, ROWS, RUN, halved
from hetpr_ros.methods.bev_search.sweep import TILES, origin_runs, scores_at, sweep

SIDE = 41


def origins_of(runs):
    return [(row, column + step) for row, column in runs.tolist() for step in range(RUN)]


@given(st.integers(0, 10**6), st.sampled_from([0, LEVELS - 2]), st.integers(1, 4))
def test_packed_tiles_score_as_plain_ones(seed, least, groups):
    rng, runs = np.random.default_rng(seed), origin_runs(3.5)
    tiles = rng.integers(least, LEVELS, (4, SIDE, SIDE, TILES), np.uint8)
    rows, columns, bands = rng.integers([-12, -12, 0], [13, 13, 4], (groups * ROWS, 3)).T
    cells = np.column_stack([rows * COARSE_STEP, columns * COARSE_STEP, bands]).astype(np.float32)
    expected = [
        tiles[bands, SIDE // 2 + row + rows, SIDE // 2 + column + columns].sum(axis=0)
        for row, column in origins_of(runs)
    ]
    assert np.array_equal(scores_at(halved(tiles), cells, runs, 0), expected)
    few = cells * np.float32([0.5, 0.5, 1])  # these stay inside the tile at every heading
    best = sweep(halved(tiles), few, runs)
    assert np.array_equal(best[17], scores_at(halved(tiles), few, runs, 17).max(axis=0))


@given(st.floats(1, 12))
def test_the_runs_cover_their_disc_once_and_little_more(radius):
    origins, reach = origins_of(origin_runs(radius)), range(-13, 14)
    assert len(set(origins)) == len(origins)
    assert {(r, c) for r in reach for c in reach if np.hypot(r, c) <= radius} <= set(origins)
    assert np.abs(origins).max() <= radius + 2.5
