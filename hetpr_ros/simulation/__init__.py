"""Seeded worlds, ray-cast with the scan patterns of four LiDARs. For the demo, tests and benchmarks."""
