"""The node. Only this package imports ROS."""
