"""What the node does between its subscriptions and its publishers. None of it needs ROS."""
