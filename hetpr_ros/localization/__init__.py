"""Staying localised: a pose for every scan of a stream. None of it needs ROS or reads a clock."""
