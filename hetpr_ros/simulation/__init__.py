"""Seeded worlds, ray-cast with the scan patterns of six LiDARs. For the demo, tests and benchmarks."""
