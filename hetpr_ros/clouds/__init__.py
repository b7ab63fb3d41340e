"""Point clouds and poses. `T_a_b` takes points from frame b into frame a."""
