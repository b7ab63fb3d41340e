"""LiDAR frames: their points and times, and the windows that they are merged in."""
