"""Files of poses and stamps."""
