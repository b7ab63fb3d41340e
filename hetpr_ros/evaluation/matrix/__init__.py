"""Every method on every pair of LiDARs and sequences, cached and in parallel."""
