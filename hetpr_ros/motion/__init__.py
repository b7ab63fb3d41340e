"""How the sensor moves: from TF, from an odometry topic, or from its own scans."""
