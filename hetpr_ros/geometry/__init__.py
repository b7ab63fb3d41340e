"""Geometry on arrays. `T_a_b` takes points from frame b into frame a."""
