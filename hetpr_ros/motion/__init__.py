"""How the sensor moves: from TF, from an odometry topic, or from its own scans."""

# What users can name as a source of poses, beside a topic or a file.
BUILTIN = "builtin"
FROM_TF = "tf"
NO_ODOMETRY = "none"
